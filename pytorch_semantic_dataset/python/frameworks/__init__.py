"""What `auto` knows of the libraries that call their users' code, or make attributes for them.

Each module here defines one `Framework`, which `inference/findings.py` describes. To add another,
write such a module and list it below.
"""

from . import pytorch, standard_library

FRAMEWORKS = (pytorch.FRAMEWORK, standard_library.FRAMEWORK)
