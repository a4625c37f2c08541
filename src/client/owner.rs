//! The owner of a lease whose caller names none.

use crate::limits::OWNER_BYTES;

/// "PROGRAM on HOST (pid N)", less the program where the system does not tell it.
pub fn describe_process(pid: i32) -> String {
    let program = std::fs::read(format!("/proc/{pid}/comm"));
    let program = program.map(|name| format!("{} on ", String::from_utf8_lossy(&name).trim_end()));
    let mut owner =
        format!("{}{} (pid {pid})", program.unwrap_or_default(), gethostname::gethostname().display());
    owner.truncate(owner.floor_char_boundary(OWNER_BYTES));
    owner
}
