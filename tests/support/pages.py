"""Read the code blocks of the README and the manual, so that tests can run them."""

import re

from helpers import REPO


def code_blocks(page, language):
    """Return the text of a page's fenced blocks in this language, in order."""
    blocks = re.findall(
        r"^```(\w*)\n(.*?)^```", (REPO / page).read_text(), re.DOTALL | re.MULTILINE
    )
    return [text for found, text in blocks if found == language]


def substituted(code, old, new):
    """Return the code with `old` replaced, and fail if the page no longer has it."""
    assert old in code, f"the page no longer has {old!r}"
    return code.replace(old, str(new))
