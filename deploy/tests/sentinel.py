"""A Redis primary and three Sentinels. There is no replica, so an election never ends."""

import subprocess
from collections.abc import Sequence

from certificates import Certificates
from support import Host

NAME = "mymaster"


class Sentinels:
    def __init__(
        self,
        host: Host,
        tls: Certificates | None = None,
        primary_config: Sequence[str] = (),
        sentinel_config: Sequence[str] = (),
    ) -> None:
        self.host = host
        self.tls = tls
        self.primary_port = host.port()
        self.primary = self.start(self.primary_port, ['save ""', *primary_config])

        ports = [host.port() for _ in range(3)]
        config = [f"sentinel monitor {NAME} 127.0.0.1 {self.primary_port} 2", *sentinel_config]
        self.sentinels = [self.start(port, config, "--sentinel") for port in ports]
        scheme = "rediss+sentinel" if tls else "redis+sentinel"
        addresses = ",".join(f"127.0.0.1:{port}" for port in ports)
        self.url = f"{scheme}://{addresses}/{NAME}"

    def start(self, port: int, config: list[str], *flags: str) -> subprocess.Popen[bytes]:
        listening = [f"port {port}"]
        if self.tls:
            listening = [
                "port 0",
                f"tls-port {port}",
                "tls-replication yes",
                f"tls-ca-cert-file {self.tls.ca}",
                f"tls-cert-file {self.tls.cert}",
                f"tls-key-file {self.tls.key}",
            ]
        file = self.host.folder / f"redis-{port}.conf"
        file.write_text("\n".join(["bind 127.0.0.1", "loglevel warning", *listening, *config, ""]))
        return self.host.start("redis-server", file, *flags)
