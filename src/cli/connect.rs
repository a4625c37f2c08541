//! The flags with which client commands reach a server.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{Args, builder::BoolishValueParser};

use crate::{
    Client, Error,
    client::{Builder, Certificate, ClientTlsConfig, Identity},
    server::read,
};

/// How long a command that someone is waiting for bears with a server that is away.
const SHORT_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// HOST:PORT or unix:PATH
    #[arg(long, env = "LOCKSIDE_SERVER", value_name = "ADDRESS", default_value = "127.0.0.1:7470")]
    server: String,
    /// Connect over TLS, trusting the system's CAs; the next three flags imply it
    #[arg(long, env = "LOCKSIDE_TLS", value_parser = BoolishValueParser::new())]
    tls: bool,
    /// Trust this CA instead
    #[arg(long, env = "LOCKSIDE_SERVER_CA", value_name = "PEM")]
    server_ca: Option<PathBuf>,
    /// A client certificate
    #[arg(long, env = "LOCKSIDE_CLIENT_CERT", value_name = "PEM", requires = "client_key")]
    client_cert: Option<PathBuf>,
    /// The key of --client-cert
    #[arg(long, env = "LOCKSIDE_CLIENT_KEY", value_name = "PEM", requires = "client_cert")]
    client_key: Option<PathBuf>,
    /// A bearer token; other users can see flags, so prefer the variable or a file
    #[arg(long, env = "LOCKSIDE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file with the bearer token
    #[arg(long, env = "LOCKSIDE_TOKEN_FILE", value_name = "FILE", conflicts_with = "token")]
    token_file: Option<PathBuf>,
}

impl Connection {
    pub fn builder(&self) -> Result<Builder> {
        let mut builder = Client::builder(&self.server);
        if self.tls || self.server_ca.is_some() || self.client_cert.is_some() {
            let mut tls = match &self.server_ca {
                Some(ca) => {
                    ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read("--server-ca", ca)?))
                }
                None => ClientTlsConfig::new().with_native_roots(),
            };
            if let Some((cert, key)) = self.client_cert.as_ref().zip(self.client_key.as_ref()) {
                tls = tls
                    .identity(Identity::from_pem(read("--client-cert", cert)?, read("--client-key", key)?));
            }
            builder = builder.tls(tls);
        }
        if let Some(file) = &self.token_file {
            builder = builder.token(String::from_utf8_lossy(&read("--token-file", file)?).trim());
        }
        Ok(self.token.iter().fold(builder, Builder::token))
    }

    pub fn client(&self) -> Result<Client> {
        Ok(self.builder()?.patience(SHORT_PATIENCE).build()?)
    }
}

/// The message of a stub's call.
pub async fn answer<T>(
    call: impl Future<Output = Result<tonic::Response<T>, tonic::Status>>,
) -> Result<T, Error> {
    Ok(call.await?.into_inner())
}
