"""The files and the card of a Hub repo that holds the loading script in place of data."""

import shlex
from importlib.metadata import version
from pathlib import Path

from ..errors import OptionError
from ..options import PRESETS
from ..options.provenance import DESCRIPTION
from ..pipeline.tools import EMBEDDING_PACKAGES, table_tools
from ..store.card.markdown import code_block, front_matter
from ..store.card.pins import pinned_requirements
from ..store.card.tables import DENSE_FIELDS
from ..store.manifest import CARD
from ..store.package_commit import DISTRIBUTION
from .upload import PACKAGE, Files, files_below

_PACKAGE_SUFFIXES = (".py", ".html", ".css", ".js")
_BESIDE_THE_SCRIPT = ("dataset_infos.json", "LICENSE", "setup.cfg")


def script_files(script: Path, repo: str) -> Files:
    """Return what to upload for the loading script: itself, the package that it imports, and a card."""
    if repo.partition("/")[2] != PACKAGE:
        raise OptionError(
            f"`datasets` finds a script only in a repo of its own name. Use OWNER/{PACKAGE}."
        )
    clone = script.parent
    if not (script.is_file() and (clone / PACKAGE / "__init__.py").is_file()):
        raise OptionError(
            f"{script} needs the folder {PACKAGE}/ beside it. Give the script in a clone."
        )
    package = [path for path in (clone / PACKAGE).rglob("*") if path.suffix in _PACKAGE_SUFFIXES]
    beside = [clone / name for name in _BESIDE_THE_SCRIPT]
    return files_below(clone, [script, *package, *beside]) | {CARD: _script_card(repo).encode()}


def _script_card(repo: str) -> str:
    call = f'datasets.load_dataset("{repo}", "small", trust_remote_code=True)'
    sections = [
        front_matter({"license": "mit", "viewer": False}),
        f"# PyTorch semantic dataset\n\n{DESCRIPTION}",
        "This repo holds the loading script, which builds the rows on your machine. It needs "
        f"`datasets` 3.6 and the packages that `setup.cfg` lists.\n\n{code_block(call)}",
        "The package comes with the script, so `revision` pins both. These are the versions of the "
        f"tools that shape the rows, as the publisher had them:\n\n{code_block(_install_tools())}",
        f"## Fields\n\n{DENSE_FIELDS}",
        "## Licence\n\nThe script is MIT. The rows come from PyTorch's source, which is BSD-3-Clause.",
    ]
    return "\n\n".join(sections) + "\n"


def _install_tools() -> str:
    """Return the command that installs the tools of every preset, without this package."""
    tools = {name: version(name) for name in EMBEDDING_PACKAGES}
    for options in PRESETS.values():
        tools |= table_tools(options)
    del tools[DISTRIBUTION]
    return f"pip install {shlex.join(pinned_requirements(tools))}"
