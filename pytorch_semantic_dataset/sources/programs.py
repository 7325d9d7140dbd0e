"""Run the programs that fetch code, and repeat no password that they were given."""

import re
import subprocess
from pathlib import Path

from ..errors import SourceError


def run_program(
    command: list[str], folder: str | Path, environment: dict[str, str]
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace"
        )
    except FileNotFoundError as error:
        raise SourceError(f"{command[0]} is needed to fetch this source. Install it.") from error


def without_secrets(text: str) -> str:
    return re.sub(r"(https?://)[^/\s]+@", r"\1", text)
