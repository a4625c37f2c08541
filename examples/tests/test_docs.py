"""Every code block in the docs is run, or is an excerpt of a file that is."""

import re
import sys

import lockside.testing
import pytest

from harness import EXAMPLES, Spawn

BLOCK = re.compile(r"(?:<!-- from (\S+) -->\n)?^```\w+\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def unindented(text: str) -> str:
    return "\n".join(line.strip() for line in text.splitlines())


@pytest.mark.parametrize("page", ["clients.md", "recipes.md"])
def test_code_blocks_match_their_source(page: str) -> None:
    blocks = BLOCK.findall((EXAMPLES.parent / "docs" / page).read_text())
    assert blocks
    for source, code in blocks:
        assert source, f"no '<!-- from PATH -->' line above:\n{code}"
        assert unindented(code) in unindented((EXAMPLES.parent / source).read_text())


def test_the_readmes_python_runs(spawn: Spawn) -> None:
    readme = (EXAMPLES.parent / "README.md").read_text()
    blocks = re.findall(r"^```python\n(.*?)^```$", readme, re.MULTILINE | re.DOTALL)
    assert blocks
    for code in blocks:
        with lockside.testing.server() as address:
            program = [sys.executable, "-c", code.replace("127.0.0.1:7470", address)]
            env = {"LOCKSIDE_SERVER": address, "PYTHONPATH": str(EXAMPLES / "stubs/python")}
            assert spawn(program, env).status() == 0
