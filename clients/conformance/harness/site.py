"""Starts what a case needs, and ends all of it."""

import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path

from .driver import Driver
from .process import address_of, reserve_port
from .proxy import Proxy
from .relay import Relay
from .server import Redis, Server


class Site(ExitStack):
    def folder(self) -> Path:
        # Not pytest's, whose paths can be too long for a socket.
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="lockside-")))

    def port(self) -> socket.socket:
        return self.enter_context(reserve_port())

    def redis(self) -> Redis:
        redis = Redis(self.folder())
        self.callback(redis.kill)
        return redis

    def server(self, redis: Redis, *flags: str, address: str = "", grace: str = "3s") -> Server:
        address = address or address_of(self.port())
        flags = (*flags, "--grace", grace, "--default-ttl", grace)
        server = Server(self.folder(), redis, address, flags)
        self.callback(server.close)
        server.start()
        return server

    def relay(self, server: Server) -> Relay:
        relay = Relay(server)
        self.callback(relay.close)
        return relay

    def proxy(self, server: Server) -> Proxy:
        proxy = Proxy(self.folder(), server.unix)
        self.callback(proxy.close)
        return proxy

    def driver(self, language: str, address: str, **settings: str) -> Driver:
        """A driver whose greeting is still to be read."""
        driver = Driver(language, {"LOCKSIDE_SERVER": address, **settings})
        self.callback(driver.close)
        return driver
