//! Charts and templates render a setting that is not given as an empty variable.

use clap::{Arg, Command, builder::Resettable};

/// Taking these for unset would silently change whose locks these are, or who gets in.
const NEVER_EMPTY: [&str; 5] = [
    "LOCKSIDE_NAMESPACE",
    "LOCKSIDE_AUTH_FILE",
    "LOCKSIDE_TLS_CERT",
    "LOCKSIDE_TLS_KEY",
    "LOCKSIDE_TLS_CLIENT_CA",
];

fn is_blank(text: &std::ffi::OsStr) -> bool {
    text.as_encoded_bytes().trim_ascii().is_empty()
}

pub fn ignoring_empty(command: Command) -> Command {
    command.mut_subcommands(|command| {
        let (flags, name) = (std::env::args_os().collect::<Vec<_>>(), command.get_name().to_owned());
        command.mut_args(|argument| {
            let Some(variable) =
                argument.get_env().filter(|name| std::env::var_os(name).is_some_and(|it| is_blank(&it)))
            else {
                return argument;
            };
            let is_given = |flag: &std::ffi::OsString| {
                flag.to_string_lossy().split('=').next() == Some(&long(&argument))
            };
            if NEVER_EMPTY.iter().any(|never| variable == *never)
                && flags.get(1).is_some_and(|it| *it == *name)
                && !flags.iter().any(is_given)
            {
                let message = format!(
                    "{} is empty. Give it a value, or remove it if you mean to have none\n",
                    variable.display()
                );
                clap::Error::raw(clap::error::ErrorKind::InvalidValue, message).exit();
            }
            argument.env(Resettable::Reset)
        })
    })
}

fn long(argument: &Arg) -> String {
    format!("--{}", argument.get_long().unwrap_or_default())
}
