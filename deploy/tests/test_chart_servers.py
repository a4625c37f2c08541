"""The pods that the chart makes, as real servers with the API server's settings and Secrets."""

import hashlib
import re
import stat
from pathlib import Path

from certificates import Certificates
from cluster import Namespace, Object
from container import CMD, ENTRYPOINT, Container, stops_cleanly
from sentinel import NAME, Sentinels
from support import (
    DEPLOY,
    LOCK_HELD,
    LOCKSIDE,
    NOT_ALLOWED,
    PATIENCE_SECONDS,
    ROOT,
    UNAVAILABLE,
    Host,
    eventually,
    get,
    run,
)

MANUAL = (ROOT / "docs/kubernetes.md").read_text()
# Shortens the pause of a first start.
SETTINGS = {"grace": "1s"}


def redis_user(service: str) -> str:
    """The manual's line, for another service and with a password."""
    (line,) = re.findall(r"^user billing .*", MANUAL, re.MULTILINE)
    return str(line).replace("billing", service).replace("PASSWORD", f"{service}-password")


def passes(server: Container, spec: Object, probe: str) -> None:
    request = spec[probe]["httpGet"]
    assert server.env["LOCKSIDE_HTTP_LISTEN"] == f"0.0.0.0:{request['port']}"
    eventually(lambda: get(server.http_port, request["path"]))


def test_services_keep_their_locks_apart_on_sentinel_with_tls(
    host: Host, namespace: Namespace, example: Path
) -> None:
    tls = Certificates(host.folder / "tls")
    redis = Sentinels(
        host,
        tls,
        ["requirepass admin-password", redis_user("billing"), redis_user("search")],
        [
            f"sentinel auth-pass {NAME} admin-password",
            "requirepass admin-password",
            "user watcher on >sentinel-password +@all",
        ],
    )
    namespace.secret("redis-tls", tls.secret())

    def pod_of(release: str, user: str, locks: str) -> Object:
        namespace.secret(release, {"password": f"{user}-password", "sentinel-password": "sentinel-password"})
        login = {
            "url": redis.url,
            "user": user,
            "password": {"secret": release},
            "sentinelUser": "watcher",
            "sentinelPassword": {"secret": release},
            "ca": {"secret": "redis-tls"},
            "clientCertificate": {"secret": "redis-tls"},
        }
        namespace.install(
            release, example, {"lockside": {"namespace": locks, "redis": login, "settings": SETTINGS}}
        )
        return namespace.pod(release, namespace.get("deployment", release)["spec"]["template"])

    def app_of(release: str, service: str) -> Container:
        pod = pod_of(release, service, service)
        sidecar = namespace.container(host, pod, "lockside")
        sidecar.serve(*ENTRYPOINT, *CMD)
        passes(sidecar, pod["spec"]["initContainers"][0], "startupProbe")
        # The application runs as another user, in no group of the sidecar's.
        assert stat.S_IMODE(sidecar.path("/run/lockside/lockside.sock").stat().st_mode) == 0o666
        sidecar.serves_loopback()
        return namespace.container(host, pod, "app")

    billing = app_of("billing", "billing")
    canary = app_of("canary", "billing")
    search = app_of("search", "search")
    billing.run("lockside", "acquire", "report", "--ttl", "1h", "--wait", "50s")
    canary.run("lockside", "acquire", "report", status=LOCK_HELD)
    assert "report" not in search.run("lockside", "list")
    search.run("lockside", "acquire", "report", "--wait", "50s")

    # Redis itself keeps a service out of another's namespace.
    mistaken = namespace.container(host, pod_of("mistaken", "search", "billing"), "lockside")
    assert mistaken.serve(*ENTRYPOINT, *CMD).wait(PATIENCE_SECONDS) == 1


def test_sidecar_passes_its_probes_without_redis(host: Host, namespace: Namespace, example: Path) -> None:
    no_secrets = {
        "user": "",
        "url": "redis://redis",
        "password": {"secret": ""},
        "sentinelPassword": {"secret": ""},
    }
    namespace.install("billing", example, {"lockside": {"redis": no_secrets}})
    pod = namespace.pod("billing", namespace.get("deployment", "billing")["spec"]["template"])
    sidecar = namespace.container(host, pod, "lockside")
    server = sidecar.serve(*ENTRYPOINT, *CMD)
    passes(sidecar, pod["spec"]["initContainers"][0], "startupProbe")
    # The kubelet starts the application now, so the socket must be there.
    namespace.container(host, pod, "app").run("lockside", "health", "--live")
    passes(sidecar, pod["spec"]["initContainers"][0], "livenessProbe")
    stops_cleanly(server)


def shared_server(host: Host, namespace: Namespace, shared: Object) -> Container:
    values = {
        "namespace": "tools",
        "image": {"repository": "lockside"},
        "redis": {"url": "redis://redis"},
        "settings": SETTINGS,
        "shared": shared | {"enabled": True},
    }
    namespace.install("lockside", DEPLOY / "chart", values)
    spec = namespace.get("statefulset", "lockside")["spec"]
    for claim in spec["volumeClaimTemplates"]:
        name = claim["metadata"]["name"]
        spec["template"]["spec"]["volumes"].append(
            {"name": name, "persistentVolumeClaim": {"claimName": name}}
        )
    pod = namespace.pod("lockside-0", spec["template"])

    service = namespace.get("service", "lockside")["spec"]
    budget = namespace.get("poddisruptionbudget", "lockside")["spec"]
    for labels in (service["selector"], budget["selector"]["matchLabels"]):
        assert labels.items() <= pod["metadata"]["labels"].items()
    (container,) = pod["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    server = namespace.container(host, pod, "lockside")
    assert f"0.0.0.0:{ports[service['ports'][0]['targetPort']]}" in server.env["LOCKSIDE_LISTEN"].split(",")

    host.redis(server.redis_port)
    server.serve(*ENTRYPOINT, *CMD)
    passes(server, container, "readinessProbe")
    return server


def test_shared_service_admits_only_its_clients(host: Host, namespace: Namespace) -> None:
    tls = Certificates(host.folder / "tls")
    namespace.secret("tls", tls.secret())
    digest = hashlib.sha256(b"sesame").hexdigest()
    rules = f'[[client]]\nname = "ci"\ntoken_sha256 = "{digest}"\nrole = "lock"\nprefixes = ["ci/"]\n'
    namespace.secret("auth", {"auth.toml": rules})
    secrets = {"tls": {"secret": "tls"}, "clientCa": {"secret": "tls"}, "auth": {"secret": "auth"}}
    server = shared_server(host, namespace, secrets)

    acquire = [LOCKSIDE, "acquire", f"--server=127.0.0.1:{server.grpc_port}", f"--server-ca={tls.ca}"]
    certificate = [f"--client-cert={tls.cert}", f"--client-key={tls.key}"]
    run(*acquire, *certificate, "--token=sesame", "--wait=50s", "ci/deploy")
    run(*acquire, *certificate, "--token=sesame", "other", status=NOT_ALLOWED)
    run(*acquire, *certificate, "ci/build", status=NOT_ALLOWED)
    run(*acquire, "--token=sesame", "ci/build", status=UNAVAILABLE)
    assert "ci/deploy" in server.run("lockside", "list", "--token=sesame")
    server.keeps_state()


def test_insecure_shared_service_needs_no_secret(host: Host, namespace: Namespace) -> None:
    server = shared_server(host, namespace, {"insecure": True})
    assert server.env["LOCKSIDE_INSECURE"] == "true"
    server.serves_loopback()
