"""Every code block in the docs is an excerpt of a file that is run."""

import re

import pytest

from harness import EXAMPLES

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
