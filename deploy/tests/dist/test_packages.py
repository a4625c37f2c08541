"""The binary and the packages in target/dist, installed outside the checkout as a user would."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from support import DEPLOY, LOCKSIDE, ROOT, VERSION, Env, Host, eventually, run

DIST = ROOT / "target/dist"
INSTALL_SECONDS = 900

PYTHON_TEST = """
def test_lock(lockside_client):
    with lockside_client.lock("demo", wait=60) as lease:
        assert lease.token > 0
"""

NODE_PROGRAM = """
import { Client } from "lockside";
const client = new Client();
const lease = await client.lock("demo", { waitMs: 60000 });
console.log(String(lease.token));
await lease.release();
await client.close();
"""

JAVA_PROGRAM = """
import io.lockside.Lease;
import io.lockside.Lockside;
import java.time.Duration;

public class Demo {
  public static void main(String[] arguments) throws Exception {
    try (Lockside lockside = Lockside.connect();
        Lease lease = lockside.acquire("demo", Duration.ofSeconds(60))) {
      System.out.println(lease.token());
    }
  }
}
"""

POM = f"""
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>example</groupId>
  <artifactId>demo</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>io.lockside</groupId>
      <artifactId>lockside-spring-boot-starter</artifactId>
      <version>{VERSION}</version>
    </dependency>
  </dependencies>
</project>
"""


def install(folder: Path, *command: str | Path) -> None:
    """With the caller's whole environment, which may say where the registries are."""
    subprocess.run(command, cwd=folder, check=True, stdin=subprocess.DEVNULL, timeout=INSTALL_SECONDS)


@pytest.fixture
def server(host: Host) -> Env:
    """What a client needs to reach a server, which is a copy of the release's binary."""
    program = shutil.copy(LOCKSIDE, host.folder / "lockside")
    address = f"unix:{host.folder}/lockside.sock"
    process = host.start(program, "dev", "--dir=locks", f"--listen={address}")
    # In good order, so that it ends its Redis.
    host.cleanup.callback(process.wait)
    host.cleanup.callback(process.terminate)
    env = {"LOCKSIDE_SERVER": address}
    eventually(lambda: run(program, "health", env=env))
    return env


def test_every_file_has_its_checksum() -> None:
    run("env", f"--chdir={DIST}", "sha256sum", "--check", "--strict", "SHA256SUMS")
    listed = {line.split(maxsplit=1)[1] for line in (DIST / "SHA256SUMS").read_text().splitlines()}
    files = {str(path.relative_to(DIST)) for path in DIST.rglob("*") if path.is_file()}
    assert files == listed | {"SHA256SUMS"}


def test_binary_takes_a_lock(host: Host, server: Env) -> None:
    token = run(host.folder / "lockside", "run", "demo", "--", "printenv", "LOCKSIDE_FENCING_TOKEN", env=server)
    assert int(token) > 0


def test_binary_needs_only_what_the_wheels_tag_promises() -> None:
    dynamic = run("readelf", "--dynamic", "--version-info", LOCKSIDE)
    assert "RUNPATH" not in dynamic
    assert "RPATH" not in dynamic
    libraries = set(re.findall(r"Shared library: \[(.+?)\.so", dynamic))
    assert libraries <= {"ld-linux-x86-64", "libc", "libdl", "libgcc_s", "libm", "libpthread", "librt", "libutil"}
    needed = max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", dynamic))
    assert (DIST / f"python/lockside-{VERSION}-py3-none-manylinux_2_{max(needed, 17)}_x86_64.whl").is_file()


def test_wheel_brings_the_server_for_a_test(host: Host) -> None:
    venv = host.folder / "venv"
    install(host.folder, sys.executable, "-m", "venv", venv)
    (wheel,) = DIST.glob("python/*-manylinux_*.whl")
    install(host.folder, venv / "bin/pip", "install", "--quiet", wheel, "pytest")
    assert (venv / "bin/lockside").read_bytes() == Path(LOCKSIDE).read_bytes()

    (host.folder / "test_demo.py").write_text(PYTHON_TEST)
    assert "1 passed" in run("env", f"--chdir={host.folder}", venv / "bin/pytest", "test_demo.py")


def test_other_wheel_is_the_same_library_alone() -> None:
    def files(pattern: str) -> set[str]:
        (path,) = DIST.glob(pattern)
        with zipfile.ZipFile(path) as wheel:
            return set(wheel.namelist())

    script = f"lockside-{VERSION}.data/scripts/lockside"
    assert files("python/*-any.whl") == files("python/*-manylinux_*.whl") - {script}


def test_npm_package_takes_a_lock(host: Host, server: Env) -> None:
    (host.folder / "package.json").write_text("{}")
    install(host.folder, "npm", "install", "--no-audit", "--no-fund", DIST / f"npm/lockside-{VERSION}.tgz")
    (host.folder / "demo.mjs").write_text(NODE_PROGRAM)
    assert int(run("node", host.folder / "demo.mjs", env=server)) > 0


def test_jars_take_a_lock(host: Host, server: Env) -> None:
    # A repository of its own, because the user's may have other jars of this version.
    repository = host.folder / "repository"
    shutil.copytree(DIST / "maven", repository)
    (host.folder / "pom.xml").write_text(POM.strip())
    install(
        host.folder,
        *("mvn", "--batch-mode", "--quiet", f"-Dmaven.repo.local={repository}", "-Dmdep.outputFile=classpath"),
        "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath",
    )
    (host.folder / "Demo.java").write_text(JAVA_PROGRAM)
    classpath = (host.folder / "classpath").read_text()
    output = run("java", "--class-path", classpath, host.folder / "Demo.java", env=server)
    assert int(output.splitlines()[-1]) > 0


@pytest.mark.parametrize("artifact", ["lockside-client", "lockside-spring-boot-starter"])
def test_jar_has_its_sources(artifact: str) -> None:
    def classes(classifier: str, suffix: str) -> set[str]:
        path = DIST / f"maven/io/lockside/{artifact}/{VERSION}/{artifact}-{VERSION}{classifier}.jar"
        with zipfile.ZipFile(path) as jar:
            names = [name for name in jar.namelist() if name.endswith(suffix) and "$" not in name]
        return {name.removesuffix(suffix) for name in names}

    # That package has the generated stubs and the shaded dependencies.
    own = {name for name in classes("", ".class") if not name.startswith("io/lockside/internal/")}
    assert own
    assert own <= classes("-sources", ".java")


def test_chart_package_adds_the_sidecar_and_has_the_alerts(host: Host) -> None:
    chart = host.folder / "billing"
    shutil.copytree(DEPLOY / "example", chart, ignore=shutil.ignore_patterns("charts", "Chart.lock"))
    (chart / "charts").mkdir()
    shutil.copy(DIST / f"helm/lockside-{VERSION}.tgz", chart / "charts")
    rendered = run("helm", "template", chart, "--set=lockside.alerts.enabled=true", env={"HOME": str(host.folder)})
    specs = {manifest["kind"]: manifest["spec"] for manifest in yaml.safe_load_all(rendered)}
    assert specs["Deployment"]["template"]["spec"]["initContainers"][0]["image"].endswith(f":{VERSION}")
    assert specs["PrometheusRule"]["groups"][0]["rules"]
