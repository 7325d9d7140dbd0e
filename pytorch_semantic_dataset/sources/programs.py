"""Run the programs that fetch code."""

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
