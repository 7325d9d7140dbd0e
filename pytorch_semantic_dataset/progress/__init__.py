"""Everything that is said to the user while work goes on. All of it goes to standard error."""

from .display import (
    Progress,
    announce,
    counted,
    erase_stages,
    escape_controls,
    logger,
    progress_bar,
    stage,
)
from .libraries import loading_stage, quiet_libraries

__all__ = [
    "Progress",
    "announce",
    "counted",
    "erase_stages",
    "escape_controls",
    "loading_stage",
    "logger",
    "progress_bar",
    "quiet_libraries",
    "stage",
]
