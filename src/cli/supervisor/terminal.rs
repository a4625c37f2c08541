//! The command has a process group of its own, so it must be lent the terminal to use it.

use std::{
    fs::File,
    io::{IsTerminal, stdin, stdout},
};

use nix::unistd::{Pid, tcgetpgrp, tcsetpgrp};

pub struct Terminal {
    tty: Option<File>,
    /// The shell's job: the group of `run`.
    job: Pid,
    command: Pid,
}

impl Terminal {
    pub fn new(job: Pid, command: Pid) -> Self {
        Self { tty: File::open("/dev/tty").ok(), job, command }
    }

    fn pass(&self, from: Pid, to: Pid) -> bool {
        self.tty.as_ref().is_some_and(|tty| {
            tcgetpgrp(tty).is_ok_and(|owner| owner == to || owner == from && tcsetpgrp(tty, to).is_ok())
        })
    }

    /// False if the job is in the background.
    pub fn lend(&self) -> bool {
        self.pass(self.job, self.command)
    }

    /// In a pipeline another process may need the terminal more, so there the command gets it
    /// only once it tries to use it.
    pub fn lend_if_interactive(&self) {
        if stdin().is_terminal() && stdout().is_terminal() {
            self.lend();
        }
    }

    pub fn is_lent(&self) -> bool {
        self.tty.as_ref().is_some_and(|tty| tcgetpgrp(tty) == Ok(self.command))
    }

    pub fn exists(&self) -> bool {
        self.tty.is_some()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.pass(self.command, self.job);
    }
}
