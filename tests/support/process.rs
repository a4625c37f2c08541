use std::{
    fs::{self, File},
    net::{TcpStream, UdpSocket},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::Mutex,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;

use super::{eventually, until};

/// Binds the UDP port of the same number for good, to keep other tests off this one.
fn reserve(port: u16) -> bool {
    static RESERVED: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    let Ok(marker) = UdpSocket::bind(("127.0.0.1", port)) else { return false };
    RESERVED.lock().unwrap().push(marker);
    // Connecting, unlike binding, leaves nothing that a child being forked could keep open.
    TcpStream::connect(("127.0.0.1", port)).is_err()
}

/// A port that no outgoing connection can take during a restart.
pub fn free_port() -> u16 {
    // So many ports and connections need more files than a shell allows by default.
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
    let (soft, hard) = getrlimit(RLIMIT_NOFILE).unwrap();
    setrlimit(RLIMIT_NOFILE, soft.max(hard.min(10_000)), hard).unwrap();
    (0..1000).map(|_| rand::random_range(11_000..32_000)).find(|port| reserve(*port)).expect("no free port")
}

/// The same with a free port 10,000 above it, where Redis 6.2 has its Cluster bus.
pub fn port_with_bus() -> u16 {
    std::iter::repeat_with(free_port).find(|port| *port < 22_000 && reserve(port + 10_000)).unwrap()
}

/// A child in a folder of its own, which is killed when this is dropped.
pub struct Process {
    command: Command,
    child: Option<Child>,
    folder: TempDir,
}

impl Process {
    pub fn new(program: &str, arguments: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> Self {
        let (mut command, folder) = (Command::new(program), TempDir::new().unwrap());
        command
            .args(arguments)
            .current_dir(&folder)
            .env("XDG_STATE_HOME", folder.path())
            .stdin(Stdio::null());
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("LOCKSIDE_") || name == "RUST_LOG")
        {
            command.env_remove(name);
        }
        Self { command, child: None, folder }
    }

    pub fn spawn(program: &str, arguments: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> Self {
        let mut process = Self::new(program, arguments);
        process.start();
        process
    }

    pub fn command(&mut self) -> &mut Command {
        &mut self.command
    }

    pub fn start(&mut self) {
        self.kill();
        let append = |name| File::options().create(true).append(true).open(self.path(name)).unwrap();
        let (output, log) = (append("output"), append("log"));
        let child = self.command.stdout(output).stderr(log).spawn();
        self.child = Some(
            child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.command.get_program())),
        );
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            child.wait().unwrap();
        }
    }

    pub fn is_running(&mut self) -> bool {
        self.child.as_mut().is_some_and(|child| child.try_wait().unwrap().is_none())
    }

    pub fn pid(&self) -> i32 {
        self.child.as_ref().expect("it is not running").id() as i32
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            kill(Pid::from_raw(self.pid()), signal).unwrap();
        }
    }

    pub fn freeze(&mut self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&mut self) {
        self.signal(Signal::SIGCONT);
    }

    pub async fn exit(&mut self) -> ExitStatus {
        until("the process exits", async || self.child.as_mut().unwrap().try_wait().unwrap()).await
    }

    pub async fn exit_code(&mut self) -> i32 {
        self.exit().await.code().expect("a signal ended it")
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into()
    }

    /// Its standard output.
    pub fn output(&self) -> String {
        self.read("output")
    }

    /// Its standard error.
    pub fn log(&self) -> String {
        self.read("log")
    }

    pub async fn logs(&self, text: &str) {
        eventually(&format!("the log says {text:?}"), async || self.log().contains(text)).await;
    }

    /// A line of Linux's /proc/PID/status, such as VmRSS, in MB.
    pub fn megabytes(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.output() + &self.log();
            let tail: Vec<_> = log.lines().rev().take(12).collect();
            eprintln!("--- {:?}", self.command);
            tail.iter().rev().for_each(|line| eprintln!("{line}"));
        }
    }
}
