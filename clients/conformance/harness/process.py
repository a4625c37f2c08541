"""Child processes and the ports that they use."""

import os
import signal
import socket
import subprocess
from collections.abc import Mapping


def environment(settings: Mapping[str, str]) -> dict[str, str]:
    """The developer's own settings must not steer a case to another server."""
    inherited = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith("LOCKSIDE_") and not key.lower().endswith("_proxy")
    }
    return {**inherited, **settings}


def reserve_port() -> socket.socket:
    """A port that refuses connections, that a server may listen on, and that nobody else gets."""
    reserved = socket.socket()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind(("127.0.0.1", 0))
    return reserved


def address_of(bound: socket.socket) -> str:
    return f"127.0.0.1:{bound.getsockname()[1]}"


class Process:
    child: subprocess.Popen[bytes]

    @property
    def alive(self) -> bool:
        return self.child.poll() is None

    def freeze(self) -> None:
        self.child.send_signal(signal.SIGSTOP)
        os.waitpid(self.child.pid, os.WUNTRACED)

    def thaw(self) -> None:
        self.child.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()
