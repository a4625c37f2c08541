"""Certificates, tokens and an auth file, made afresh for each run."""

import hashlib
import secrets
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization

AUTH_FILE = """
[[client]]
name = "by-token"
token_sha256 = "{digest}"
role = "lock"
prefixes = ["case/"]

[[client]]
name = "by-certificate"
certificate = "client.test"
role = "lock"
prefixes = ["case/"]
"""


class Credentials:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._authority = trustme.CA()
        self.token = secrets.token_hex(32)
        self.ca = self._write("ca.pem", self._authority.cert_pem.bytes())
        self.other_ca = self._write("other-ca.pem", trustme.CA().cert_pem.bytes())
        digest = hashlib.sha256(self.token.encode()).hexdigest()
        self.auth_file = self._write("auth.toml", AUTH_FILE.format(digest=digest).encode())

    def server_flags(self, host: str = "127.0.0.1") -> list[str]:
        certificate, key = self._issue(host, "pkcs8")
        return ["--tls-cert", certificate, "--tls-key", key]

    def client_settings(self, name: str, key_format: str = "pkcs8") -> dict[str, str]:
        certificate, key = self._issue(name, key_format)
        return {"LOCKSIDE_CLIENT_CERT": certificate, "LOCKSIDE_CLIENT_KEY": key}

    def _issue(self, name: str, key_format: str) -> tuple[str, str]:
        kind = trustme.KeyType.RSA if key_format == "pkcs1" else trustme.KeyType.ECDSA
        issued = self._authority.issue_cert(name, key_type=kind)
        formats = serialization.PrivateFormat
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
        pem = key.private_bytes(
            serialization.Encoding.PEM,
            formats.PKCS8 if key_format == "pkcs8" else formats.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        stem = secrets.token_hex(4)
        certificate = self._write(f"{stem}.pem", issued.cert_chain_pems[0].bytes())
        return certificate, self._write(f"{stem}.key", pem)

    def _write(self, name: str, content: bytes) -> str:
        (self._folder / name).write_bytes(content)
        return str(self._folder / name)
