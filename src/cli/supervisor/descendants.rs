//! Reaches processes that have left the command's group, as daemons do. Only Linux allows that.

use std::{collections::HashMap, fs, time::Duration};

use nix::{
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, waitpid},
    },
    unistd::Pid,
};

/// Makes this process the parent of any descendant whose own parent dies.
pub fn adopt_orphans() -> nix::Result<()> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    Ok(())
}

/// A process's id, parent and group.
fn read_stat(entry: fs::DirEntry) -> Option<[Pid; 3]> {
    let pid = entry.file_name().to_str()?.parse().ok()?;
    let stat = fs::read(entry.path().join("stat")).ok()?;
    let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let mut numbers = after_name.split_whitespace().skip(1).map(|number| number.parse().ok());
    Some([pid, numbers.next()??, numbers.next()??].map(Pid::from_raw))
}

/// Signals every descendant of this process that is not in `except_group`. Says whether there
/// are any descendants at all.
pub fn signal(signal: Signal, except_group: Option<Pid>) -> bool {
    let mut children = HashMap::<Pid, Vec<(Pid, Pid)>>::new();
    for [pid, parent, group] in fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read_stat) {
        children.entry(parent).or_default().push((pid, group));
    }
    let has_descendants = children.contains_key(&Pid::this());
    let mut parents = vec![Pid::this()];
    while let Some(parent) = parents.pop() {
        for (pid, group) in children.remove(&parent).unwrap_or_default() {
            if Some(group) != except_group {
                let _ = kill(pid, signal);
            }
            parents.push(pid);
        }
    }
    has_descendants
}

/// Returns when this process has no child left.
pub fn kill_all() {
    while waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok() {
        signal(Signal::SIGKILL, None);
        std::thread::sleep(Duration::from_millis(2));
    }
}
