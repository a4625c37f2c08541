//! Who is calling, and what they may do.

use std::sync::Arc;

use tokio::{sync::watch, time::Instant};
use tonic::Request;

use super::{
    Core, Process,
    auth::{Policy, Rights, Role, TokenHash, hash_token},
};
use crate::{
    limits::NAME_BYTES,
    model::{Details, Error, Name, Result},
    proto::AcquireRequest,
};

const PROXY_HEADERS: [&str; 4] = ["forwarded", "via", "x-forwarded-for", "x-forwarded-proto"];

/// The other end of a connection.
pub struct Peer {
    pub address: String,
    /// For requests that give neither an owner nor labels.
    pub default_details: Details,
    pub certificate_names: Vec<String>,
    /// Or why it cannot be watched.
    pub process: Result<Process, String>,
    /// That of the Unix socket's file.
    pub socket_inode: u64,
}

impl Default for Peer {
    fn default() -> Self {
        Self {
            address: String::new(),
            default_details: Details::default(),
            certificate_names: Vec::new(),
            socket_inode: 0,
            process: Err(
                "needs a connection over a Unix socket, by which the server can watch the caller".into()
            ),
        }
    }
}

/// The sender of one call or stream. Rights are looked up at each use, so that a change to the
/// auth file reaches streams that are already open.
#[derive(Clone)]
pub struct Caller {
    pub peer: Arc<Peer>,
    pub received: Instant,
    /// An HTTP proxy has left its mark on the call.
    is_forwarded: bool,
    token: Option<TokenHash>,
    policy: Option<watch::Receiver<Arc<Policy>>>,
}

impl Core {
    pub(super) fn caller<T>(&self, request: &Request<T>) -> Caller {
        let header = self.policy.as_ref().and_then(|_| request.metadata().get("authorization"));
        let token = header.map(|header| {
            let bearer = header.to_str().ok().and_then(|header| header.split_once(' '));
            // A header of another form stands for the empty token, which no auth file may have.
            hash_token(
                bearer
                    .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
                    .map_or("", |(_, token)| token.trim()),
            )
        });
        let peer = request.extensions().get::<Arc<Peer>>().cloned().unwrap_or_default();
        let is_forwarded =
            peer.process.is_ok() && PROXY_HEADERS.iter().any(|name| request.metadata().contains_key(*name));
        Caller { peer, received: Instant::now(), is_forwarded, token, policy: self.policy.clone() }
    }
}

impl Caller {
    /// `None` on a server without an auth file.
    pub fn rights(&self) -> Result<Option<Arc<Rights>>> {
        let identify = |policy: &watch::Receiver<Arc<Policy>>| {
            policy.borrow().identify(self.token.as_ref(), &self.peer.certificate_names)
        };
        self.policy.as_ref().map(identify).transpose()
    }

    /// Its name in the auth file.
    pub fn client(&self) -> Option<String> {
        self.rights().ok().flatten().map(|rights| rights.client.clone())
    }

    /// What it may see of the names that start with `prefix`.
    pub fn visible_prefixes(&self, prefix: &str) -> Result<Vec<String>> {
        if prefix.len() > NAME_BYTES {
            return Err(Error::bad_field("prefix", format!("must be at most {NAME_BYTES} bytes")));
        }
        self.rights()?.map_or_else(|| Ok(vec![prefix.into()]), |rights| rights.narrow(prefix))
    }

    /// The process whose end should release a lease, if the request asks for that.
    pub fn process_to_watch(&self, request: &AcquireRequest) -> Result<Option<Process>> {
        if !request.release_on_exit {
            return Ok(None);
        }
        let process = self.peer.process.clone().map_err(|why| Error::bad_field("release_on_exit", why))?;
        if self.is_forwarded || ![0, self.peer.socket_inode].contains(&request.socket_inode) {
            let rule = "needs a connection to the server's own socket: through a proxy, the server would watch the proxy";
            return Err(Error::bad_field("release_on_exit", rule));
        }
        Ok(Some(process))
    }

    pub fn check(&self, role: Role, name: &Name) -> Result<(), Error> {
        self.rights()?.map_or(Ok(()), |rights| rights.check(role, name))
    }
}
