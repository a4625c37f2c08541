import uuid

import pytest

from harness.credentials import Credentials
from harness.driver import LANGUAGES, command
from harness.site import Site


def pytest_collection_modifyitems(items):
    for item in items:
        if clashes := [word for word in LANGUAGES if word in item.nodeid.partition("[")[0]]:
            raise pytest.UsageError(f"rename {item.nodeid}: -k {clashes[0]} would select it")


@pytest.fixture(params=LANGUAGES)
def language(request):
    command(request.param)
    return request.param


@pytest.fixture
def name():
    return f"case/{uuid.uuid4()}"


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture(scope="session")
def lasting_site():
    with Site() as site:
        yield site


@pytest.fixture(scope="session")
def server(lasting_site):
    """The server that no case harms, and through which the cases look at locks."""
    server = lasting_site.server(lasting_site.redis())
    server.await_grants()
    return server


@pytest.fixture
def victim(site, server):
    """A second server on the same Redis, which the case may freeze or kill."""
    victim = site.server(server.redis)
    victim.await_grants()
    return victim


@pytest.fixture
def isolated(site):
    """A server whose Redis the case may harm."""
    isolated = site.server(site.redis())
    isolated.await_grants()
    return isolated


@pytest.fixture(scope="session")
def paused(lasting_site):
    """A server that stays in the pause of its first start."""
    paused = lasting_site.server(lasting_site.redis(), grace="1h")
    paused.await_refusal("RECOVERING")
    return paused


@pytest.fixture(scope="session")
def credentials(lasting_site):
    return Credentials(lasting_site.folder())


@pytest.fixture(scope="session")
def guarded(lasting_site, server, credentials):
    """A second server on the same Redis, with TLS, client certificates and an auth file."""
    flags = ["--tls-client-ca", credentials.ca, "--auth-file", credentials.auth_file]
    return lasting_site.server(server.redis, *credentials.server_flags(), *flags)


@pytest.fixture
def connect(site, language):
    """Starts a driver of the case's own."""

    def connect(address, **settings):
        driver = site.driver(language, address, **settings)
        assert driver.greeting.succeeds() == {"ready": True}
        return driver

    return connect


@pytest.fixture(scope="session")
def shared_drivers():
    return {}


@pytest.fixture
def client(lasting_site, shared_drivers, server, language, name):
    """A driver on `server`. Cases share it, because starting one takes most of their time."""
    if language not in shared_drivers or not shared_drivers[language].reusable:
        driver = lasting_site.driver(language, server.address)
        driver.greeting.succeeds()
        driver.warm_up(name)
        shared_drivers[language] = driver
    return shared_drivers[language]


@pytest.fixture
def relay(site, server):
    return site.relay(server)


@pytest.fixture
def relayed(connect, relay, name):
    """A driver that reaches `server` through `relay`."""
    driver = connect(relay.address)
    driver.warm_up(name)
    return driver
