"""The Dockerfile, the Compose file, the unit and the pod: valid, and able to start a real server."""

import json
import os
import re
import shlex
import signal
import stat
import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest
import yaml

from support import DEPLOY, LOCKSIDE, ROOT, UNAVAILABLE, Env, Host, eventually, get, run

DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
UNIT = (DEPLOY / "lockside.service").read_text()
SHUTDOWN_SECONDS = 10
CLIENTS_DEFAULT = "127.0.0.1:7470"


def instructions(name: str) -> list[str]:
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


def directives(name: str) -> list[str]:
    return re.findall(rf"^{name}=(.*)", UNIT, re.MULTILINE)


def assignments(lines: list[str]) -> Env:
    return dict(word.split("=", 1) for line in lines for word in shlex.split(line))


IMAGE_ENV = assignments(instructions("ENV"))
ENTRYPOINT: list[str] = json.loads(instructions("ENTRYPOINT")[-1])
CMD: list[str] = json.loads(instructions("CMD")[-1])
IMAGE_GROUP = instructions("USER")[-1].split(":")[1]


@dataclass
class Container:
    """Runs a file's commands here, with its mounts in a temporary folder and its ports on loopback."""

    host: Host
    env: Env
    mounts: dict[str, str]
    """The name of the volume at each mount point."""

    def __post_init__(self) -> None:
        self.redis_port = self.host.port()
        self.http_port = self.host.port()
        self.grpc_port = self.host.port()

    def volume(self, folder: str) -> Path:
        assert folder in self.mounts, f"{folder} is on no volume"
        volume = self.host.folder / self.mounts[folder]
        volume.mkdir(exist_ok=True)
        return volume

    def path(self, inside: str) -> Path:
        folder, name = inside.rsplit("/", 1)
        return self.volume(folder) / name

    def address(self, inside: str) -> str:
        if inside == CLIENTS_DEFAULT:
            return f"127.0.0.1:{self.grpc_port}"
        assert inside.startswith("unix:")
        return f"unix:{self.path(inside.removeprefix('unix:'))}"

    def local(self, name: str, value: str) -> str:
        if name in ("LOCKSIDE_LISTEN", "LOCKSIDE_SERVER"):
            return ",".join(map(self.address, value.split(",")))
        if name == "XDG_STATE_HOME":
            return str(self.volume(f"{value}/lockside").parent)
        if name == "LOCKSIDE_STATE_DIR":
            return str(self.volume(value))
        if name == "LOCKSIDE_HTTP_LISTEN":
            return f"127.0.0.1:{self.http_port}"
        if name == "LOCKSIDE_REDIS":
            return urlsplit(value)._replace(netloc=f"127.0.0.1:{self.redis_port}").geturl()
        return str(self.path(value)) if name.endswith("_FILE") else value

    def local_env(self, address: str) -> Env:
        assert address in self.env, "the default address is not this test's to use"
        # The binary would ignore a misspelt variable.
        manual = run(LOCKSIDE, "serve", "--help") + run(LOCKSIDE, "health", "--help")
        assert set(self.env) - {"XDG_STATE_HOME"} <= set(re.findall(r"LOCKSIDE_\w+", manual))
        return {name: self.local(name, value) for name, value in self.env.items()}

    def serve(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        assert Path(program).name == "lockside"
        return self.host.start(LOCKSIDE, *arguments, env=self.local_env("LOCKSIDE_LISTEN"))

    def run(self, program: str, *arguments: str, status: int = 0) -> str:
        assert program == "lockside"
        return run(LOCKSIDE, *arguments, env=self.local_env("LOCKSIDE_SERVER"), status=status)

    def takes_a_lock(self) -> None:
        lease = self.run("lockside", "acquire", "example", "--wait", "50s")
        self.run("lockside", "release", lease)

    def serves_loopback(self) -> None:
        address = self.address(CLIENTS_DEFAULT)
        run(LOCKSIDE, "run", "--server", address, "--wait", "50s", "over-tcp", "--", "true")

    def keeps_state(self) -> None:
        folder = self.volume(self.env.get("LOCKSIDE_STATE_DIR") or self.env["XDG_STATE_HOME"] + "/lockside")
        assert any(path.is_file() for path in folder.rglob("*"))


def stops_cleanly(server: subprocess.Popen[bytes]) -> None:
    assert server.poll() is None
    server.send_signal(signal.SIGTERM)
    assert server.wait(SHUTDOWN_SECONDS) == 0


def test_image_has_what_cargo_needs() -> None:
    manifest = tomllib.loads((ROOT / "Cargo.toml").read_text())
    assert instructions("FROM")[0].startswith(f"rust:{manifest['package']['rust-version']}-")
    copied = {path for line in instructions("COPY") if "--from" not in line for path in line.split()[:-1]}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert [path for path in copied if not (ROOT / path).exists()] == []

    needed = {"Cargo.toml", "Cargo.lock"}
    needed |= {path.split("/")[1] for path in manifest["package"]["include"] if not path.endswith(".md")}
    for kind, folder in {"bench": "benches", "example": "examples", "test": "tests"}.items():
        # Cargo looks for a declared target's file even when it does not build it, unless given its path.
        needed |= {folder for target in manifest.get(kind, []) if "path" not in target}
    for source in (ROOT / "src").rglob("*.rs"):
        built = re.sub(r"#\[cfg\(doctest\)\]\n.*", "", source.read_text())
        for path in re.findall(r'include_(?:str|bytes)!\("([^"]+)"', built):
            needed.add((source.parent / path).resolve().relative_to(ROOT).parts[0])
    assert needed <= copied


def test_image_is_healthy_without_redis_and_serves_with_it(host: Host) -> None:
    assert int(instructions("USER")[-1].split(":")[0]) != 0
    mounts = {"/run/lockside": "socket", instructions("VOLUME")[0]: "lockside"}
    image = Container(host, IMAGE_ENV | {"LOCKSIDE_REDIS": "redis://redis"}, mounts)
    healthcheck = json.loads(instructions("HEALTHCHECK")[-1].split(" CMD ")[1])
    image.run(*healthcheck, status=UNAVAILABLE)

    server = image.serve(*ENTRYPOINT, *CMD)
    eventually(lambda: image.run(*healthcheck))
    host.redis(image.redis_port)
    image.takes_a_lock()
    stops_cleanly(server)
    image.keeps_state()


def test_compose_file_fits_its_schema() -> None:
    run("check-jsonschema", "--builtin-schema", "vendor.compose-spec", DEPLOY / "compose.yaml")


def test_compose_app_runs_under_a_lock(host: Host) -> None:
    def container(service: dict[str, Any]) -> Container:
        assert (DEPLOY / service["build"]["context"] / service["build"]["dockerfile"]).is_file()
        volumes = (volume.split(":") for volume in service["volumes"])
        mounts = {path: name for name, path in volumes}
        assert set(mounts.values()) <= set(compose["volumes"])
        return Container(host, IMAGE_ENV | service["environment"], image_volumes | mounts)

    compose = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
    services = compose["services"]
    image_volumes = {instructions("VOLUME")[0]: "anonymous"}
    lockside, app = services["lockside"], services["app"]
    sidecar = container(lockside)
    assert urlsplit(sidecar.env["LOCKSIDE_REDIS"]).hostname in services
    assert sidecar.env["LOCKSIDE_HTTP_LISTEN"] == f"0.0.0.0:{lockside['ports'][0].split(':')[-1]}"
    assert IMAGE_GROUP in app["group_add"]

    host.redis(sidecar.redis_port)
    server = sidecar.serve(*ENTRYPOINT, *lockside.get("command", CMD))
    eventually(lambda: sidecar.run(*lockside["healthcheck"]["test"][1:]))
    get(sidecar.http_port, "/readyz")
    assert int(container(app).run(*ENTRYPOINT, *app["command"])) > 0
    stops_cleanly(server)
    sidecar.keeps_state()
    # An anonymous volume would not outlive `docker compose down`.
    assert sidecar.mounts[sidecar.env["LOCKSIDE_STATE_DIR"]] in compose["volumes"]


def test_unit_is_valid_and_hardened(host: Host, capfd: pytest.CaptureFixture[str]) -> None:
    unit = host.folder / "lockside.service"
    unit.write_text(UNIT.replace("/usr/local/bin/lockside", LOCKSIDE))
    assert host.start("systemd-analyze", "verify", "--recursive-errors=no", unit).wait() == 0
    # An unknown directive or a bad value is only a warning.
    assert unit.name not in capfd.readouterr().err
    # An exposure of at most 2.0 out of 10.
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_unit_never_gives_up() -> None:
    assert directives("Restart") == ["always"]
    assert "\nStartLimitIntervalSec=0\n" in UNIT.partition("[Service]")[0]


def test_unit_serves_its_group_and_loopback(host: Host) -> None:
    env = assignments(directives("Environment")) | {"LOCKSIDE_REDIS": "redis://redis"}
    mounts = {
        f"/run/{directives('RuntimeDirectory')[0]}": "runtime",
        f"/var/lib/{directives('StateDirectory')[0]}": "state",
    }
    service = Container(host, env, mounts)
    host.redis(service.redis_port)
    host.cleanup.callback(os.umask, os.umask(int(directives("UMask")[0], 8)))
    server = service.serve(*shlex.split(directives("ExecStart")[0]))

    eventually(lambda: get(service.http_port, "/readyz"))
    address = env["LOCKSIDE_LISTEN"].split(",")[0]
    socket = service.path(address.removeprefix("unix:"))
    assert stat.S_IMODE(socket.stat().st_mode) == 0o660
    Container(host, {"LOCKSIDE_SERVER": address}, mounts).takes_a_lock()
    service.serves_loopback()
    stops_cleanly(server)
    service.keeps_state()


@pytest.mark.parametrize("version", ["1.29", "1.37"])
def test_pod_fits_its_schema(version: str) -> None:
    assert "INFO" in run("kubernetes-validate", "--strict", "-k", version, DEPLOY / "pod.yaml")


def test_pod_serves_its_app_and_passes_its_probes_without_redis(host: Host) -> None:
    def container(spec: dict[str, Any], image_env: Env) -> Container:
        mounts = {mount["mountPath"]: mount["name"] for mount in spec["volumeMounts"]}
        assert set(mounts.values()) <= {volume["name"] for volume in pod["volumes"]}
        return Container(host, image_env | {entry["name"]: entry["value"] for entry in spec["env"]}, mounts)

    def probe(kind: str) -> None:
        request = lockside[kind]["httpGet"]
        assert sidecar.env["LOCKSIDE_HTTP_LISTEN"] == f"0.0.0.0:{request['port']}"
        get(sidecar.http_port, request["path"])

    pod = yaml.safe_load((DEPLOY / "pod.yaml").read_text())["spec"]
    lockside = pod["initContainers"][0]
    assert lockside["restartPolicy"] == "Always"
    assert "readinessProbe" not in lockside
    assert pod["securityContext"]["fsGroup"] == int(IMAGE_GROUP)
    sidecar, app = container(lockside, IMAGE_ENV), container(pod["containers"][0], {})
    sidecar.path(sidecar.env["LOCKSIDE_REDIS_PASSWORD_FILE"]).write_text("sesame")

    server = sidecar.serve(*lockside.get("command", ENTRYPOINT), *lockside.get("args", CMD))
    eventually(lambda: probe("startupProbe"))
    # The kubelet starts the application now, so the socket must be there.
    app.run("lockside", "health", "--live")

    redis = host.redis(sidecar.redis_port, "--requirepass", "sesame")
    app.takes_a_lock()
    sidecar.serves_loopback()
    eventually(lambda: get(sidecar.http_port, "/readyz"))
    redis.kill()
    eventually(lambda: get(sidecar.http_port, "/readyz", status=503))
    probe("livenessProbe")
    stops_cleanly(server)
    sidecar.keeps_state()
    # The state can hold lease ids, which are secrets.
    assert sidecar.mounts[sidecar.env["LOCKSIDE_STATE_DIR"]] not in app.mounts.values()
