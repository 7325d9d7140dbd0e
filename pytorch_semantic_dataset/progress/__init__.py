"""Everything that is said to the user while work goes on. All of it goes to standard error."""

from .display import Progress, announce, erase_stages, escape_controls, logger, progress_bar, stage
from .libraries import loading_stage, quiet_libraries
from .wording import counted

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
