"""Writes out those of a page's Python examples that begin with a file name in a comment."""

import re
import sys
from pathlib import Path

page, folder = sys.argv[1:]
for code, name in re.findall(r"```python\n(# (\w+\.py)\n.*?)```", Path(page).read_text(), re.S):
    Path(folder, name).write_text(code)
