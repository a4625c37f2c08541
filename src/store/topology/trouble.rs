//! Why Redis cannot be used, in words for whoever runs the server.

use redis::{ErrorKind, RedisError};

use super::Address;

/// All that Lockside needs of a Redis user.
pub const ACL_RULES: &str = "~lockside:* &lockside:* +eval +evalsha +info +time +hget +hmget +hset \
    +hdel +hlen +hscan +publish +subscribe +ping +select +asking +cluster|nodes";

#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error("cannot reach Redis at {0}: {1}")]
    Unreachable(Address, RedisError),
    #[error("Redis at {0} refused the login: check the user and password (Sentinels have their own flags)")]
    Login(Address),
    #[error("Redis at {0} has no such database: check the number at the end of --redis")]
    Database(Address),
    #[error(
        "Redis at {0} forbids {1}, which Lockside needs. Allow it with this line, less the ~ or & pattern \
         if the user has all keys or channels: ACL SETUSER <user> {ACL_RULES}"
    )]
    Forbidden(Address, String),
    #[error("Redis at {0} is a replica: give --redis the primary's address, or a redis+sentinel:// URL")]
    Replica(Address),
    #[error("{0} is a Sentinel: use redis+sentinel://{0}/PRIMARY-NAME")]
    IsSentinel(Address),
    #[error("the Sentinel at {0} knows no primary of that name: check the name at the end of --redis")]
    UnknownPrimary(Address),
    #[error("the certificate of Redis at {0} is not trusted ({1}): check the host name and --redis-ca")]
    Certificate(Address, RedisError),
    #[error("Redis at {0} is not in Cluster mode, so --redis takes one address only")]
    NotCluster(Address),
    #[error("Redis answers too slowly to be trusted")]
    TooSlow,
    #[error(
        "no majority of the {voters} {kind} agrees on a primary{}",
        .cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default()
    )]
    NoMajority { voters: usize, kind: &'static str, cause: Option<Box<Trouble>> },
}

impl Trouble {
    pub fn at(address: &Address, error: RedisError) -> Self {
        let (address, text) = (address.clone(), error.to_string());
        match error.code() {
            _ if error.kind() == ErrorKind::AuthenticationFailed => Self::Login(address),
            Some("NOAUTH" | "WRONGPASS") => Self::Login(address),
            _ if text.contains("NOAUTH") => Self::Login(address),
            _ if text.contains("DB index is out of range") || text.contains("SELECT is not allowed") => {
                Self::Database(address)
            }
            _ if text.contains("no permissions") || text.contains("unknown command") => {
                // Redis quotes the command, in one of two ways.
                let command = text.split(['\'', '`']).nth(1).unwrap_or("a key or channel");
                Self::Forbidden(address, command.to_uppercase())
            }
            _ if text.contains("No such master") => Self::UnknownPrimary(address),
            _ if text.contains("invalid peer certificate") => Self::Certificate(address, error),
            _ => Self::Unreachable(address, error),
        }
    }

    /// Whether it will last until somebody changes a setting.
    pub fn needs_operator(&self) -> bool {
        !matches!(self, Self::Unreachable(..) | Self::TooSlow | Self::NoMajority { .. })
    }
}
