//! Connections to Redis, and who is primary.

mod authority;
mod ballot;
mod cluster;
mod cluster_nodes;
mod dialer;
pub mod keys;
mod link;
mod node;
mod plain;
pub mod preflight;
mod sentinel;
mod sentinel_votes;
mod tls;
mod transport;
mod trouble;
mod url;
mod view;

pub use authority::{Access, Authority};
pub use dialer::{Dialer, PasswordFile};
pub use link::{Undelivered, deliver};
pub use node::{Node, TIMEOUT};
pub use tls::{Tls, TlsFiles};
pub use transport::{Connection, Transport};
pub use trouble::{ACL_RULES, Trouble};
pub use url::{Address, BadUrl, RedisUrl};
pub use view::{Findings, Route, View};
