"""Everything that is said to the user while work goes on. All of it goes to standard error."""

from .display import Progress as Progress
from .display import announce as announce
from .display import counted as counted
from .display import erase_stages as erase_stages
from .display import escape_controls as escape_controls
from .display import logger as logger
from .display import progress_bar as progress_bar
from .display import stage as stage
from .libraries import loading_stage as loading_stage
from .libraries import quiet_libraries as quiet_libraries
