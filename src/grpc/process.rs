//! The process at the other end of a Unix socket.

use std::sync::Arc;

use tokio::net::{UnixStream, unix::pipe};

/// A pidfd, which names one process for good, in whatever container it runs.
#[derive(Clone)]
pub struct Process(Arc<pipe::Receiver>);

impl Process {
    /// The process that connected, or why it cannot be watched.
    #[cfg(target_os = "linux")]
    pub fn behind(stream: &UnixStream) -> Result<Self, String> {
        use nix::sys::socket::{getsockopt, sockopt::PeerPidfd};
        let pidfd = getsockopt(stream, PeerPidfd).map_err(std::io::Error::from);
        // It is no pipe, but is never read: it only becomes readable.
        let watched = pidfd.and_then(pipe::Receiver::from_owned_fd_unchecked);
        watched.map(|pidfd| Self(Arc::new(pidfd))).map_err(|error| {
            format!("needs Linux 6.5 or later: the socket does not name the calling process ({error})")
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn behind(_: &UnixStream) -> Result<Self, String> {
        Err("needs a server on Linux".into())
    }

    /// Completes when all of the process's threads have ended. Cancel-safe.
    pub async fn ended(self) {
        if self.0.readable().await.is_err() {
            // The runtime is stopping, which says nothing about the process.
            std::future::pending().await
        }
    }
}
