//! The flags of `serve`, and the checks that they pass before anything binds.

use std::{
    fs,
    net::{SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, builder::BoolishValueParser};
use humantime::parse_duration;
use redis::{ClientTlsConfig, RedisConnectionInfo, TlsCertificates};

use super::log::LogFormat;
use crate::{
    limits::{LONGEST_MAX_TTL, MIN_TTL},
    model::Ttls,
    store::topology::{Access, Dialer, RedisUrl},
};

/// How to reach Redis.
#[derive(Args, Default)]
#[command(next_help_heading = "Redis")]
pub struct RedisFlags {
    /// redis://, rediss://, redis+unix:// or redis+sentinel://HOST:PORT,HOST:PORT/PRIMARY-NAME.
    /// A Cluster is detected; give more of its nodes after commas, or repeat the flag
    #[arg(long, env = "LOCKSIDE_REDIS", value_name = "URL", required = true, hide_env_values = true)]
    pub redis: Vec<String>,
    /// A file with Redis's password, read again for each new connection
    #[arg(long, env = "LOCKSIDE_REDIS_PASSWORD_FILE", value_name = "FILE")]
    pub redis_password_file: Option<PathBuf>,
    /// Trust this CA for rediss://, in place of the system's
    #[arg(long, env = "LOCKSIDE_REDIS_CA", value_name = "PEM")]
    pub redis_ca: Option<PathBuf>,
    /// A client certificate for Redis
    #[arg(long, env = "LOCKSIDE_REDIS_CERT", value_name = "PEM", requires = "redis_key")]
    pub redis_cert: Option<PathBuf>,
    /// The key of --redis-cert
    #[arg(long, env = "LOCKSIDE_REDIS_KEY", value_name = "PEM", requires = "redis_cert")]
    pub redis_key: Option<PathBuf>,
    /// The ACL user for the Sentinels; the URL's is for the data nodes
    #[arg(long, env = "LOCKSIDE_SENTINEL_USER", value_name = "NAME")]
    pub sentinel_user: Option<String>,
    /// The Sentinels' password
    #[arg(long, env = "LOCKSIDE_SENTINEL_PASSWORD", value_name = "PASSWORD", hide_env_values = true)]
    pub sentinel_password: Option<String>,
    /// A file with the Sentinels' password
    #[arg(
        long,
        env = "LOCKSIDE_SENTINEL_PASSWORD_FILE",
        value_name = "FILE",
        conflicts_with = "sentinel_password"
    )]
    pub sentinel_password_file: Option<PathBuf>,
}

/// Everything but Redis.
#[derive(Args)]
#[command(next_help_heading = "Server")]
pub struct ServerFlags {
    /// HOST:PORT or unix:PATH; may be repeated
    #[arg(long, env = "LOCKSIDE_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:7470", value_delimiter = ',', value_parser = Listen::parse)]
    pub listen: Vec<Listen>,
    /// The permissions of Unix sockets, in octal
    #[arg(long, env = "LOCKSIDE_SOCKET_MODE", value_name = "MODE", default_value = "0660", value_parser = socket_mode)]
    pub socket_mode: u32,
    /// Keeps these locks apart from others in the same Redis
    #[arg(long, env = "LOCKSIDE_NAMESPACE", value_name = "NAME", default_value = "default", value_parser = namespace)]
    pub namespace: String,
    /// The ttl of a request that sets none
    #[arg(long, env = "LOCKSIDE_DEFAULT_TTL", value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    pub default_ttl: Duration,
    /// The longest ttl and min_hold accepted
    #[arg(long, env = "LOCKSIDE_MAX_TTL", value_name = "DURATION", default_value = "24h", value_parser = parse_duration)]
    pub max_ttl: Duration,
    /// Leases up to this long stay exclusive whatever Redis forgets. Grants then pause for this and 3 s
    #[arg(long, env = "LOCKSIDE_GRACE", value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    pub grace: Duration,
    /// Serve /metrics, /livez and /readyz here
    #[arg(long, env = "LOCKSIDE_HTTP_LISTEN", value_name = "HOST:PORT", value_parser = socket_address)]
    pub http_listen: Option<SocketAddr>,
    /// How to write the log, which goes to standard error
    #[arg(long, env = "LOCKSIDE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// Serve TCP over TLS with this certificate chain; it is reloaded when it changes
    #[arg(long, env = "LOCKSIDE_TLS_CERT", value_name = "PEM", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The key of --tls-cert
    #[arg(long, env = "LOCKSIDE_TLS_KEY", value_name = "PEM", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Require client certificates from this CA
    #[arg(long, env = "LOCKSIDE_TLS_CLIENT_CA", value_name = "PEM", requires = "tls_cert")]
    pub tls_client_ca: Option<PathBuf>,
    /// Who may do what to which locks; it is reloaded when it changes
    #[arg(long, env = "LOCKSIDE_AUTH_FILE", value_name = "TOML")]
    pub auth_file: Option<PathBuf>,
    /// Allow --listen off loopback without TLS and authentication
    #[arg(long, env = "LOCKSIDE_INSECURE", value_parser = BoolishValueParser::new())]
    pub insecure: bool,
}

#[derive(Clone, Debug)]
pub enum Listen {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Listen {
    fn parse(text: &str) -> Result<Self> {
        match text.strip_prefix("unix://").or(text.strip_prefix("unix:")) {
            Some("") => anyhow::bail!("write unix:PATH"),
            Some(path) => Ok(Self::Unix(path.into())),
            None => socket_address(text).map(Self::Tcp),
        }
    }
}

impl std::fmt::Display for Listen {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(out),
            Self::Unix(path) => write!(out, "unix:{}", path.display()),
        }
    }
}

fn socket_address(text: &str) -> Result<SocketAddr> {
    let addresses = text.to_socket_addrs().context("write HOST:PORT, such as 127.0.0.1:7470")?;
    addresses.min_by_key(SocketAddr::is_ipv6).context("the host has no address")
}

fn socket_mode(text: &str) -> Result<u32> {
    u32::from_str_radix(text, 8).ok().filter(|mode| *mode <= 0o777).context("write it in octal, such as 0660")
}

fn namespace(text: &str) -> Result<String> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    ensure!(
        is_plain && (1..=64).contains(&text.len()),
        "use 1 to 64 letters, digits, dots, dashes or underscores"
    );
    Ok(text.into())
}

pub fn read(flag: &str, path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {flag} {}", path.display()))
}

impl ServerFlags {
    pub fn ttls(&self) -> Result<Ttls> {
        let ttls = Ttls { default: self.default_ttl, max: self.max_ttl, grace: self.grace };
        ensure!(ttls.max <= LONGEST_MAX_TTL, "--max-ttl must be at most 45 days");
        ensure!(
            (MIN_TTL..=ttls.max).contains(&ttls.default),
            "--default-ttl must be from 100ms to --max-ttl"
        );
        ensure!((MIN_TTL..=LONGEST_MAX_TTL).contains(&ttls.grace), "--grace must be from 100ms to 45 days");
        Ok(ttls)
    }

    pub fn check_exposure(&self) -> Result<()> {
        let is_guarded =
            self.tls_cert.is_some() && (self.tls_client_ca.is_some() || self.auth_file.is_some());
        for listen in &self.listen {
            let is_local =
                !matches!(listen, Listen::Tcp(address) if !address.ip().to_canonical().is_loopback());
            ensure!(
                is_local || is_guarded || self.insecure,
                "--listen {listen} is reachable from other hosts, where anyone could take or revoke locks. \
                 Add --tls-cert and --tls-key with --tls-client-ca or --auth-file, or accept that with --insecure"
            );
        }
        Ok(())
    }
}

impl RedisFlags {
    pub fn access(&self) -> Result<Access> {
        let url = RedisUrl::parse(&self.redis).context("--redis is not valid")?;
        let tls = self.certificates()?;
        let has_certificates = tls.root_cert.is_some() || tls.client_tls.is_some();
        ensure!(url.tls || !has_certificates, "--redis-ca and --redis-cert need a rediss:// URL");
        let tls = url.tls.then_some(tls);
        for (flag, file) in [
            ("--redis-password-file", &self.redis_password_file),
            ("--sentinel-password-file", &self.sentinel_password_file),
        ] {
            file.iter().try_for_each(|file| read(flag, file).map(drop))?;
        }
        let login =
            self.sentinel_user.iter().fold(RedisConnectionInfo::default(), RedisConnectionInfo::set_username);
        let login = self.sentinel_password.iter().fold(login, RedisConnectionInfo::set_password);
        let sentinels =
            Dialer { login, password_file: self.sentinel_password_file.clone(), tls: tls.clone() };
        let data = Dialer { login: url.login.clone(), password_file: self.redis_password_file.clone(), tls };
        for address in &url.addresses {
            data.client(address).context("--redis-ca, --redis-cert or --redis-key is not valid PEM")?;
        }
        Ok(Access { url, data: Arc::new(data), sentinels: Arc::new(sentinels) })
    }

    fn certificates(&self) -> Result<TlsCertificates> {
        let root_cert = self.redis_ca.as_deref().map(|path| read("--redis-ca", path)).transpose()?;
        let client_tls = match self.redis_cert.as_deref().zip(self.redis_key.as_deref()) {
            Some((cert, key)) => Some(ClientTlsConfig {
                client_cert: read("--redis-cert", cert)?,
                client_key: read("--redis-key", key)?,
            }),
            None => None,
        };
        Ok(TlsCertificates { client_tls, root_cert })
    }
}
