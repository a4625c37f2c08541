//! Joins the files of `lua/` into one script, with the codes and layouts filled in.

use std::{fmt::Write, sync::LazyLock};

use sha2::{Digest, Sha256};

use super::{
    field::{Kind, Layout},
    *,
};
use crate::limits::{HOLDERS, WAITERS};

type Files = &'static [(&'static str, &'static str)];

macro_rules! lua {
    ($($file:literal),*) => {
        &[$((concat!("lua/", $file, ".lua"), include_str!(concat!("../../lua/", $file, ".lua")))),*]
    };
}

const BASE: Files = lua!(
    "base/call",
    "base/memory",
    "base/fields",
    "base/clock",
    "base/load",
    "base/gate",
    "base/grants",
    "base/shortcuts",
    "base/operations",
    "base/finish"
);
const LOCKS: Files = lua!(
    "locks/notes",
    "locks/servers",
    "locks/tombstones",
    "locks/holders",
    "locks/crowd",
    "locks/permits",
    "locks/locks",
    "locks/undo",
    "locks/queue",
    "ops/acquire",
    "ops/release",
    "ops/extend",
    "ops/withdraw",
    "ops/check"
);
const ROLL_CALL: Files = lua!(
    "roll_call/roster",
    "roll_call/epoch",
    "roll_call/roll_call",
    "roll_call/migration",
    "ops/restore",
    "ops/revoke",
    "ops/inspect",
    "ops/scan",
    "ops/repair",
    "ops/probe",
    "ops/adopt",
    "ops/roster"
);
const MAIN: Files = lua!("main");

pub static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::assemble(|_, source| source.into()));

/// The ways to call the script. Their line numbers are the same.
pub struct Script {
    /// For FUNCTION LOAD, after which Redis keeps the definitions.
    pub library: String,
    pub usual: Variant,
    /// For a Redis that is out of memory: it renews and releases, but adds nothing.
    pub when_full: Variant,
    /// Each file's name, first line and number of lines.
    files: Vec<(&'static str, usize, usize)>,
}

pub struct Variant {
    /// Its name in the library.
    pub function: String,
    /// For EVAL.
    pub source: String,
    pub sha: String,
}

impl Script {
    /// `edit` is given each file's name and text. The simulator breaks rules with it.
    pub fn assemble(edit: impl Fn(&str, &str) -> String) -> Self {
        let (mut body, mut files) = (String::from("\nlocal function define()\n"), Vec::new());
        let mut add = |body: &mut String, part: Files| {
            for (name, source) in part {
                let source = fill_in(&edit(name, source));
                files.push((*name, body.matches('\n').count() + 1, source.lines().count()));
                body.push_str(&source);
            }
        };
        let always = [BASE, MAIN].concat();
        add(&mut body, &BASE[..1]);
        body += &layout_functions(&always, &[]);
        // Lua searches for each local that a closure captures, but not for those of an outer function.
        body += "return (function()\n";
        add(&mut body, &BASE[1..]);
        for (name, marker, first, part) in
            [("need_locks", "Locks", "", LOCKS), ("define_roll_call", "RollCall", "need_locks()", ROLL_CALL)]
        {
            body += &format!("function {name}() if {marker} then return end {first}\n");
            body += &layout_functions(part, &always);
            add(&mut body, part);
            body += "end\n";
        }
        add(&mut body, MAIN);
        body += "return run end)() end\n";

        let name = format!("lockside_{}", hex::encode(&Sha256::digest(&body)[..8]));
        let variant = |suffix: &str, full: bool| {
            let source = format!("{body}return define()(KEYS, ARGV, {full})");
            let sha = redis::Script::new(&source).get_hash().to_owned();
            Variant { function: format!("{name}{suffix}"), source, sha }
        };
        // While a library loads, Lua's own functions are out of reach. So the first call defines.
        let library = format!(
            "#!lua name={name}{body}local run
local function entry(full) return function(keys, arguments) run = run or define() return run(keys, arguments, full) end end
redis.register_function('{name}', entry(false))
redis.register_function{{ function_name = '{name}_full', callback = entry(true), flags = {{ 'allow-oom' }} }}"
        );
        Self { library, usual: variant("", false), when_full: variant("_full", true), files }
    }

    /// Rewrites the places in an error message, such as `user_script:698`, as a file and a line.
    pub fn locate(&self, message: &str) -> String {
        let message = message.replace("user_function:", "user_script:");
        let mut pieces = message.split("user_script:");
        let mut located = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
            let line: usize = piece[..piece.len() - rest.len()].parse().unwrap_or(0);
            let _ = match self.files.iter().find(|(_, first, count)| (*first..first + count).contains(&line))
            {
                Some((file, first, _)) => write!(located, "{file}:{}{rest}", line - first + 1),
                None => write!(located, "src/script/layouts.rs{rest}"),
            };
        }
        located
    }
}

fn snake_case(name: &str) -> String {
    let letters = name
        .char_indices()
        .flat_map(|(i, c)| (i > 0 && c.is_uppercase()).then_some('_').into_iter().chain([c]));
    letters.collect::<String>().to_lowercase()
}

fn string_literal(bytes: &[u8]) -> String {
    format!("'{}'", bytes.iter().map(|byte| format!("\\{byte}")).collect::<String>())
}

/// What each constant in the Lua stands for.
fn constants() -> Vec<(String, String)> {
    let micros = |span: Duration| span.as_micros().to_string();
    let blank_server = [pack(&Member::default()), pack(&Contact::default())].concat();
    let others = [
        ("Limit.FORMAT_VERSION", FORMAT_VERSION.to_string()),
        ("Limit.EVERYONE", EVERYONE.to_string()),
        ("Limit.NOBODY", string_literal(&[0; 16])),
        ("Limit.MARGIN", micros(MARGIN)),
        ("Limit.TIMEOUT", micros(BATCH_TIMEOUT)),
        ("Limit.PRESENCE", micros(PRESENCE)),
        ("Limit.CLOCK_TOLERANCE", micros(CLOCK_TOLERANCE)),
        ("Limit.HOLDERS", HOLDERS.to_string()),
        ("Limit.WAITERS", WAITERS.to_string()),
        ("Mark.REVOKED", REVOKED.to_string()),
        ("Mark.RELEASED", RELEASED.to_string()),
        ("Blank.SERVER", string_literal(&blank_server)),
        ("Blank.TEXT", string_literal(&pack(&bytes::Bytes::new()))),
        ("Blank.META", string_literal(&pack(&Meta::default()))),
        ("Blank.RECORD", string_literal(&pack(&Record::default()))),
    ];
    let codes = codes::CODES.iter().flat_map(|codes| {
        codes.values.iter().map(|(variant, code)| {
            let value = if codes.as_text { string_literal(&[*code]) } else { code.to_string() };
            (format!("{}.{}", codes.name, snake_case(variant).to_uppercase()), value)
        })
    });
    let mut all: Vec<_> = codes.chain(others.map(|(name, value)| (name.into(), value))).collect();
    // One name may be part of another.
    all.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
    all
}

fn format_of(fields: &[(&str, Kind)]) -> String {
    let code = |(_, kind): &(&str, Kind)| match kind {
        Kind::Plain(code) => *code,
        Kind::Flag => "B",
        Kind::Text => "I4c0",
        Kind::Layout => unreachable!("layouts do not nest"),
    };
    format!("<{}", fields.iter().map(code).collect::<String>())
}

/// Replaces constants, and each `format_of('Layout', 'some of its fields')` with their format. The
/// fields must lie in that order, and `...` stands for the rest as bytes. Line numbers stay.
fn fill_in(source: &str) -> String {
    let mut pieces = source.split("format_of(");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (call, rest) = piece.split_once(')').expect("format_of is closed");
        let mut names: Vec<_> =
            call.split([' ', '\n', ',', '\'', '[', ']']).filter(|word| !word.is_empty()).collect();
        let tail = names.pop_if(|last| *last == "...").map_or("", |_| "c0");
        let layout =
            layouts::LAYOUTS.iter().find(|layout| layout.name == names[0]).expect("the layout exists");
        let matches = |fields: &&[(&str, Kind)]| fields.iter().map(|(name, _)| name).eq(&names[1..]);
        let fields = layout.fields.windows(names.len() - 1).find(matches).expect("the fields are in order");
        filled += &format!("'{}{tail}'{}{rest}", format_of(fields), "\n".repeat(call.matches('\n').count()));
    }
    constants().iter().fold(filled, |text, (name, value)| text.replace(name, value))
}

/// The functions that `files` use, less those that `defined` use too.
fn layout_functions(files: &[(&str, &str)], defined: &[(&str, &str)]) -> String {
    let uses = |files: &[(&str, &str)], function: &str| {
        let is_boundary = |c: char| !c.is_alphanumeric() && c != '_';
        files.iter().any(|(_, source)| source.split(is_boundary).any(|word| word == function))
    };
    let all = layouts::LAYOUTS.iter().flat_map(functions_of);
    let needed = all.filter(|(name, _)| uses(files, name) && !uses(defined, name));
    needed.map(|(name, definition)| format!("local function {name}{definition} end\n")).collect()
}

fn functions_of(Layout { name, fields }: &Layout) -> [(String, String); 3] {
    let (name, format) = (snake_case(name), format_of(fields));
    let each = |show: &dyn Fn(&str, Kind) -> String| {
        fields.iter().map(|(name, kind)| show(name, *kind)).collect::<String>()
    };
    let compare = |kind| if kind == Kind::Flag { " == 1" } else { "" };
    let locals =
        format!("local {}next_at = unpack_from('{format}', bytes, at)", each(&|name, _| format!("{name}, ")));
    let entries = each(&|name, kind| format!("{name} = {name}{}, ", compare(kind)));
    let assignments = each(&|name, kind| format!("into.{name} = {name}{} ", compare(kind)));
    let values = each(&|name, kind| match kind {
        Kind::Flag => format!(", from.{name} and 1 or 0"),
        Kind::Text => format!(", #from.{name}, from.{name}"),
        _ => format!(", from.{name}"),
    });
    [
        (format!("unpack_{name}"), format!("(bytes, at) {locals} return {{ {entries}}}, next_at")),
        (format!("read_{name}"), format!("(into, bytes, at) {locals} {assignments}return next_at")),
        (format!("pack_{name}"), format!("(from) return pack('{format}'{values})")),
    ]
}

#[test]
fn every_constant_in_the_lua_is_known() {
    for group in codes::CODES.iter().map(|codes| codes.name).chain(["Limit", "Mark", "Blank"]) {
        let is_code =
            |line: &&str| line.split("--").next().is_some_and(|code| code.contains(&format!("{group}.")));
        assert_eq!(SCRIPT.library.lines().find(is_code), None);
    }
}

#[test]
fn an_error_names_its_file_and_line() {
    let is_raise = |line: &str| line.contains("return Queue.find(lock, key) or error");
    let in_script = 1 + SCRIPT.usual.source.lines().position(is_raise).unwrap();
    let in_file = 1 + include_str!("../../lua/locks/queue.lua").lines().position(is_raise).unwrap();
    let located = SCRIPT.locate(&format!("@user_function:{in_script}: oops"));
    assert_eq!(located, format!("@lua/locks/queue.lua:{in_file}: oops"));
}
