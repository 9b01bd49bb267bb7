"""Runs the code of a page in docs/."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def run_guide(name):
    """Executes the page's Python blocks in order, and returns what they defined."""
    path, variables = DOCS / name, {"__name__": "guide"}
    text = path.read_text()
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        # So that a traceback has the page's line numbers.
        blank_lines = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(blank_lines + block[1], path, "exec"), variables)
    return variables
