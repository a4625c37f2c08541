"""A mistake in the chart's values or in its include stops Helm, with a message that names it."""

from pathlib import Path

import pytest

from support import finish

JOB = "cronJobs.a.schedule=@daily,lockside.cronJobs.a.image=a"


def refusal(chart: Path, *flags: str) -> str:
    return finish("helm", "template", chart, *flags, env={"HOME": str(chart.parent)}, status=1).stderr


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("namespace=", "set `namespace`"),
        ("namespace=a:b", "/namespace"),
        ("image.repository=", "set `image.repository`"),
        ("redis.url=", "set `redis.url`"),
        ("redis.url=redis:6379", "must start with redis://"),
        ("redis.url=redis://:sesame@redis", "must have no login"),
        ("redis.ca.secret=ca", "starts with rediss"),
        ("redis.pasword.secret=a", "pasword"),
        ("redis.password=sesame", "/redis/password"),
        ("settings.namespace=other", "cannot have `namespace`"),
        ("settings.sentinel-password=sesame", "cannot have `sentinel-password`"),
        ("settings.defaultTtl=20s", "defaultTtl"),
        ("shared.enabled=true", "set `shared.tls`"),
        ("shared.enabled=true,lockside.shared.tls.secret=a", "set `shared.tls`"),
        ("shared.enabled=true,lockside.shared.auth.secret=a", "set `shared.tls`"),
        (
            "shared.enabled=true,lockside.shared.insecure=true,lockside.shared.clientCa.secret=a",
            "needs `shared.tls`",
        ),
        (JOB, "command"),
        (
            JOB + ",lockside.cronJobs.a.command={a},lockside.cronJobs.a.container.args={b}",
            "cannot have `args`",
        ),
        ("alerts.enabled=true,lockside.alerts.disabled={LocksidePause}", "has LocksidePause, which is none"),
    ],
)
def test_bad_value(example: Path, value: str, message: str) -> None:
    error = refusal(example, f"--set=lockside.{value}")
    assert message in error
    assert "sesame" not in error


@pytest.mark.parametrize(
    ("argument", "template", "message"),
    [
        (".", "kind: Pod", "write include"),
        ('(list . "app")', "kind: Service\nspec: {}", "is no workload"),
        ('(list . "app")', "kind: Pod\n---\nkind: Service", "must hold one document"),
        ('(list . "app")', "kind: [", "is not valid YAML"),
        ('(list (dict "Subcharts" dict) "app")', "kind: Pod", "needs the root context"),
    ],
)
def test_bad_include(example: Path, argument: str, template: str, message: str) -> None:
    include = '{{ include "lockside.sidecar" ' + argument + " }}"
    (example / "templates/deployment.yaml").write_text(
        f'{include}{{{{ define "app" }}}}\n{template}\n{{{{ end }}}}'
    )
    assert message in refusal(example)
