from collections.abc import Iterator
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("support")

from support import Host  # noqa: E402


@pytest.fixture
def host() -> Iterator[Host]:
    with ExitStack() as cleanup:
        yield Host(cleanup)
