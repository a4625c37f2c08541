use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// A certificate authority for one test.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// Writes its certificate to `ca.pem` and its key to `ca.key` in `folder`.
    pub fn new(folder: &Path) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, format!("test CA {}", rand::random::<u32>()));
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        std::fs::write(folder.join("ca.pem"), issuer.pem()).unwrap();
        std::fs::write(folder.join("ca.key"), issuer.key().serialize_pem()).unwrap();
        Self(issuer)
    }

    /// Writes `NAME.pem` and `NAME.key`, valid for that name and for loopback, and returns their paths.
    pub fn issue(&self, folder: &Path, name: &str) -> (String, String) {
        self.issue_for(folder, &[name, "127.0.0.1"])
    }

    /// The same for just these names. The first is that of the files.
    pub fn issue_for(&self, folder: &Path, names: &[&str]) -> (String, String) {
        let (key, name) = (KeyPair::generate().unwrap(), names[0]);
        let params = CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>());
        let certificate = params.unwrap().signed_by(&key, &self.0).unwrap();
        let write = |extension, contents| {
            let path = folder.join(name).with_extension(extension);
            std::fs::write(&path, contents).unwrap();
            path.display().to_string()
        };
        (write("pem", certificate.pem()), write("key", key.serialize_pem()))
    }
}
