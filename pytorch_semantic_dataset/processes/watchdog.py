"""End a process's children when it dies without warning.

A small process of its own does this, because a child may be hung, or busy in code that never returns
to Python. It polls its parent's id. A pipe would not do, as forked children keep it open, and Linux's
parent-death signal comes as soon as the thread that started the child ends.
"""

import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from ..version import PACKAGE_FOLDER

_POLL_SECONDS = 0.25


class Watchdog:
    """A process that kills the watched ones, and removes `scratch`, if this one dies before `close`."""

    def __init__(self, scratch: Path | None = None) -> None:
        folder = str(scratch) if scratch else None
        # A session of its own keeps it out of reach of a signal to the build's process group.
        self._process = subprocess.Popen(
            python_command(__name__, f"stand_watch({os.getpid()}, {folder!a})"),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def watch(self, pids: Iterable[int]) -> None:
        """Replace the watched ids. As for `kill`, a negative one stands for a process group."""
        assert self._process.stdin
        # The work can go on without a watchdog.
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{' '.join(map(str, pids))}\n".encode())

    def close(self) -> None:
        """Stop watching. The watched processes are left as they are."""
        # Leaving a `Popen` context closes its pipe and waits for the process.
        with self._process:
            self._process.kill()


@contextmanager
def watching(list_pids: Callable[[], Iterable[int]]) -> Iterator[None]:
    """Watch processes that come and go. `list_pids` is called again and again, in a thread."""
    watchdog, is_over = Watchdog(), threading.Event()

    def keep_watching() -> None:
        while not is_over.wait(_POLL_SECONDS):
            watchdog.watch(list_pids())

    thread = threading.Thread(target=keep_watching, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
        watchdog.close()


def watching_num_proc() -> AbstractContextManager[None]:
    """Watch the processes that `datasets` starts from now on."""
    from multiprocess import active_children  # type: ignore[import-untyped]

    earlier = set(active_children())
    return watching(lambda: [child.pid for child in active_children() if child not in earlier])


def stand_watch(parent: int, scratch: str | None) -> None:
    """Be the watchdog's process: wait until `parent` is gone, and then clean up after it."""
    for pid in _wait_for_death(parent):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
    if scratch:
        # Imported late, since most watchdogs never get here and should start quickly.
        from ..cache.scratch import remove_scratch_folder

        remove_scratch_folder(Path(scratch))


def _wait_for_death(parent: int) -> list[int]:
    """Wait until the parent is gone, and return the ids that it last sent on standard input."""
    pids: list[int] = []
    with open(0, "rb", buffering=0) as requests:
        while True:
            readable, _, _ = select.select([requests], [], [], _POLL_SECONDS)
            if readable:
                line = requests.readline()
                # The end of the pipe also means the end of the parent.
                if not line:
                    return pids
                pids = [int(word) for word in line.split()]
            elif os.getppid() != parent:
                return pids


def python_command(module: str, call: str) -> list[str]:
    """Return the command for a new process that makes a `call`, like "serve()", in `module`.

    That process imports from this one's path, except from the working directory, which may hold the
    code to be analysed. It gets this very copy of the package, even if another is earlier on that path,
    as when the loading script of a clone is used beside an installed release.
    """
    package_home = str(PACKAGE_FOLDER.parent)
    here = Path.cwd().resolve()
    path = [os.path.abspath(entry) for entry in sys.path if entry]
    path = [entry for entry in path if entry == package_home or Path(entry).resolve() != here]
    if package_home not in path:
        path.append(package_home)
    statements = [
        "import sys; sys.path[:] = sys.argv[1:]",
        "from importlib import machinery, util",
        f"spec = machinery.PathFinder.find_spec({PACKAGE_FOLDER.name!a}, [{package_home!a}])",
        "package = sys.modules[spec.name] = util.module_from_spec(spec)",
        "spec.loader.exec_module(package)",
        f"import {module} as main; main.{call}",
    ]
    code = "; ".join(statements)
    return [sys.executable, "-c", code, *path]
