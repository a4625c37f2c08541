"""A private CA, and a certificate from it that serves for loopback's servers and clients alike."""

from pathlib import Path

from support import run

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]


class Certificates:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.ca = folder / "ca.crt"
        self.cert = folder / "tls.crt"
        self.key = folder / "tls.key"
        ca_key = folder / "ca.key"
        run("openssl", "req", "-x509", *NEW_KEY, "-subj", "/CN=ca", "-keyout", ca_key, "-out", self.ca)
        run(
            *("openssl", "req", "-x509", *NEW_KEY, "-subj", "/CN=localhost"),
            *("-CA", self.ca, "-CAkey", ca_key, "-keyout", self.key, "-out", self.cert),
            *("-addext", "basicConstraints=CA:FALSE"),
            *("-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"),
        )

    def secret(self) -> dict[str, str]:
        """The keys that cert-manager would give a Secret."""
        return {path.name: path.read_text() for path in (self.ca, self.cert, self.key)}
