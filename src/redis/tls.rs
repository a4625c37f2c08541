//! TLS to Redis. The redis crate's own resumes no session, though a plain URL is polled over a new
//! connection each time, and it cannot verify a Cluster that announces IP addresses.

use std::{io, net::IpAddr, sync::Arc};

use anyhow::{Context, Result, ensure};
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{
        self, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
        client::{
            WebPkiServerVerifier,
            danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        },
        crypto::{
            CryptoProvider,
            ring::{self, kx_group},
        },
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    },
};
use x509_parser::parse_x509_certificate;

use super::TIMEOUT;

/// The contents of `--redis-ca`, and of `--redis-cert` and `--redis-key`.
pub struct TlsFiles {
    pub ca: Option<Vec<u8>>,
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

pub struct Tls(TlsConnector);

fn certificates(flag: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().unwrap_or_default();
    ensure!(!found.is_empty(), "{flag} holds no PEM certificate");
    Ok(found)
}

impl Tls {
    /// `hosts` are those in the URL.
    pub fn new(files: TlsFiles, hosts: &[&str]) -> Result<Self> {
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is small and easy to build")]
        let provider = ring::default_provider();
        // The provider would offer P-384 first, which costs Redis fifteen times as much for each poll.
        let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
        let provider = Arc::new(CryptoProvider { kx_groups, ..provider });
        let pinned = files.ca.map(|pem| certificates("--redis-ca", &pem)).transpose()?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            pinned.clone().unwrap_or_else(|| rustls_native_certs::load_native_certs().certs),
        );
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        let names = hosts.iter().filter(|host| host.parse::<IpAddr>().is_err());
        let verifier = Verifier {
            chains: chains.context("there is no CA to trust for rediss://: give --redis-ca")?,
            pinned: pinned.unwrap_or_default(),
            names: names.filter_map(|name| ServerName::try_from(name.to_string()).ok()).collect(),
        };
        let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = config.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let config = match files.identity {
            None => config.with_no_client_auth(),
            Some((chain, key)) => {
                let key = PrivateKeyDer::from_pem_slice(&key)
                    .ok()
                    .context("--redis-key holds no PEM private key")?;
                let config = config.with_client_auth_cert(certificates("--redis-cert", &chain)?, key);
                config.context("--redis-key does not go with --redis-cert")?
            }
        };
        Ok(Self(Arc::new(config).into()))
    }

    /// The certificate must be for `name`.
    pub async fn connect(&self, name: &str, host: &str, port: u16) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        let handshake = tokio::time::timeout(TIMEOUT * 3 / 4, self.0.connect(name, stream)).await;
        handshake.unwrap_or_else(|_| Err(io::Error::other("no answer to the TLS handshake")))
    }
}

/// The usual verification, and two cases more.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    /// A self-signed certificate that is given as the CA proves itself, whatever it names.
    pinned: Vec<CertificateDer<'static>>,
    /// A node that is announced by IP address may show a certificate for a name in the URL.
    names: Vec<ServerName<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.pinned.iter().any(|pinned| pinned == own) {
            let is_valid = parse_x509_certificate(own).is_ok_and(|(_, parsed)| parsed.validity().is_valid());
            return if is_valid {
                Ok(ServerCertVerified::assertion())
            } else {
                Err(CertificateError::Expired.into())
            };
        }
        let verify = |name: &ServerName| self.chains.verify_server_cert(own, intermediates, name, ocsp, now);
        let others = self.names.iter().filter(|_| matches!(name, ServerName::IpAddress(_)));
        others.fold(verify(name), |outcome, other| outcome.or_else(|_| verify(other)))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
