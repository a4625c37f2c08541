//! The owner of a lease whose caller names none.

use crate::limits::OWNER_BYTES;

/// "PROGRAM on HOST (pid N)", less the program where the system does not tell it.
pub fn describe_process(pid: i32) -> String {
    let program = std::fs::read(format!("/proc/{pid}/comm")).ok();
    describe(program.as_deref().map(String::from_utf8_lossy).as_deref().map(str::trim_end), pid)
}

pub fn describe(program: Option<&str>, pid: i32) -> String {
    let program = program.map(|name| format!("{name} on ")).unwrap_or_default();
    let mut owner = format!("{program}{} (pid {pid})", gethostname::gethostname().display());
    owner.truncate(owner.floor_char_boundary(OWNER_BYTES));
    owner
}
