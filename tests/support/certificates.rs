use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// A certificate authority for one test.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// Writes its certificate to `ca.pem` in `folder`.
    pub fn new(folder: &Path) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, format!("test CA {}", rand::random::<u32>()));
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        std::fs::write(folder.join("ca.pem"), issuer.pem()).unwrap();
        Self(issuer)
    }

    /// Writes `NAME.pem` and `NAME.key`, valid for that name and for loopback, and returns their paths.
    pub fn issue(&self, folder: &Path, name: &str) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.into(), "127.0.0.1".into()])
            .unwrap()
            .signed_by(&key, &self.0)
            .unwrap();
        let write = |extension, contents| {
            let path = folder.join(name).with_extension(extension);
            std::fs::write(&path, contents).unwrap();
            path.display().to_string()
        };
        (write("pem", certificate.pem()), write("key", key.serialize_pem()))
    }
}
