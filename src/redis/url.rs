//! The value of `--redis`. No error repeats any of it, because it may hold a password.

use std::{fmt, path::PathBuf};

use percent_encoding::percent_decode_str;
use redis::{ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo};

/// Where one Redis or Sentinel listens.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(out, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(out, "{host}:{port}"),
            Self::Unix(path) => write!(out, "{}", path.display()),
        }
    }
}

#[derive(Clone)]
pub struct RedisUrl {
    /// The one Redis, a Cluster's seeds, or the Sentinels.
    pub addresses: Vec<Address>,
    /// The name by which the Sentinels know the primary.
    pub sentinel_name: Option<String>,
    pub tls: bool,
    /// The user, password and database, for the nodes that hold data.
    pub login: RedisConnectionInfo,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadUrl {
    #[error("it must start with redis://, rediss://, redis+unix://, redis+sentinel:// or rediss+sentinel://")]
    Scheme,
    #[error(
        "it must look like redis://[USER:PASSWORD@]HOST[:PORT][/DB], with any / ? # in the password percent-encoded"
    )]
    Shape,
    #[error("it must look like redis+sentinel://HOST:PORT[,HOST:PORT...]/PRIMARY-NAME[/DB]")]
    SentinelShape,
    #[error("several URLs must be seeds of one Cluster, all redis:// or all rediss://")]
    Mixed,
}

impl RedisUrl {
    /// More seeds may follow a URL's host after commas, or come as whole URLs.
    pub fn parse(texts: &[impl AsRef<str>]) -> Result<Self, BadUrl> {
        let mut urls = texts.iter().flat_map(|text| split_urls(text.as_ref())).map(Self::parse_one);
        let mut url = urls.next().ok_or(BadUrl::Scheme)??;
        for more in urls {
            let more = more?;
            if more.tls != url.tls || more.sentinel_name.is_some() || url.sentinel_name.is_some() {
                return Err(BadUrl::Mixed);
            }
            url.addresses.extend(more.addresses);
        }
        url.addresses.sort();
        url.addresses.dedup();
        Ok(url)
    }

    fn parse_one(text: &str) -> Result<Self, BadUrl> {
        let (scheme, rest) = text.split_once("://").ok_or(BadUrl::Scheme)?;
        let (tls, sentinel) = match scheme {
            "redis+unix" => return Self::from_nodes([text.to_owned()], false),
            "redis" => (false, false),
            "rediss" => (true, false),
            "redis+sentinel" => (false, true),
            "rediss+sentinel" => (true, true),
            _ => return Err(BadUrl::Scheme),
        };
        if rest.contains(['?', '#']) {
            return Err(BadUrl::Shape);
        }
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (name, db) = if sentinel { path.split_once('/').unwrap_or((path, "")) } else { ("", path) };
        let nodes = hosts.split(',').map(|host| {
            let has_port = host.rsplit(']').next().is_some_and(|end| end.contains(':'));
            let port = if sentinel && !has_port { ":26379" } else { "" };
            format!("redis://{login}@{host}{port}/{db}")
        });
        if !sentinel {
            return Self::from_nodes(nodes, tls);
        }
        match (Self::from_nodes(nodes, tls), percent_decode_str(name).decode_utf8()) {
            (Ok(url), Ok(name)) if !name.is_empty() => Ok(Self { sentinel_name: Some(name.into()), ..url }),
            _ => Err(BadUrl::SentinelShape),
        }
    }

    fn from_nodes(nodes: impl IntoIterator<Item = String>, tls: bool) -> Result<Self, BadUrl> {
        let (mut addresses, mut login) = (Vec::new(), RedisConnectionInfo::default());
        for node in nodes {
            let info = node.into_connection_info().map_err(|_| BadUrl::Shape)?;
            addresses.push(match info.addr() {
                ConnectionAddr::Tcp(host, port) => Address::Tcp(host.clone(), *port),
                ConnectionAddr::Unix(path) => Address::Unix(path.clone()),
                _ => return Err(BadUrl::Shape),
            });
            login = info.redis_settings().clone().set_protocol(redis::ProtocolVersion::RESP2);
        }
        Ok(Self { addresses, sentinel_name: None, tls, login })
    }
}

/// Splits only at a comma that a scheme follows, as hosts and passwords may have commas too.
fn split_urls(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let is_boundary = |at: &usize| ["redis://", "rediss://"].iter().any(|s| text[at + 1..].starts_with(s));
    let ends = text.match_indices(',').map(|(at, _)| at).filter(is_boundary);
    ends.chain([text.len()]).map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}
