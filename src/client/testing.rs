//! A private server for your own tests.
//!
//! ```no_run
//! # async fn test() -> Result<(), Box<dyn std::error::Error>> {
//! let server = lockside::testing::Ephemeral::start()?;
//! let guard = server.client()?.acquire("job").await?;
//! assert!(guard.is_held());
//! # Ok(()) }
//! ```

use std::{
    io::{self, BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use super::{Client, Error};

/// A running `lockside dev --ephemeral`, which ends when this is dropped.
pub struct Ephemeral {
    process: Child,
    address: String,
}

impl Ephemeral {
    /// Starts the program named in `LOCKSIDE_BIN`, or else `lockside`, and waits until it is ready.
    pub fn start() -> io::Result<Self> {
        Self::start_program(super::environment::variable("LOCKSIDE_BIN").unwrap_or("lockside".into()))
    }

    /// The same with this program.
    pub fn start_program(program: impl AsRef<std::ffi::OsStr>) -> io::Result<Self> {
        let mut command = Command::new(&program);
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"LOCKSIDE_"))
        {
            command.env_remove(name);
        }
        command
            .args(["dev", "--ephemeral"])
            .env("RUST_LOG", "warn")
            .stdin(Stdio::null())
            .stdout(Stdio::piped());
        let cannot_run =
            |error| io::Error::other(format!("cannot run {:?}: {error}. Set LOCKSIDE_BIN", program.as_ref()));
        let mut server = Self { process: command.spawn().map_err(cannot_run)?, address: String::new() };
        let line = server.process.stdout.take().and_then(|output| BufReader::new(output).lines().next());
        server.address =
            line.unwrap_or_else(|| Err(io::Error::other("the server ended before it was ready")))?;
        Ok(server)
    }

    /// Where it listens.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// A new client. It needs a Tokio runtime.
    pub fn client(&self) -> Result<Client, Error> {
        Client::new(&self.address)
    }
}

impl Drop for Ephemeral {
    fn drop(&mut self) {
        // Its supervisor stops Redis and removes the folder.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
