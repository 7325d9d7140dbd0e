"""Start a Ray on this machine, or join a cluster, and explain what goes wrong there."""

import logging
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from functools import partial
from typing import Any
from unittest.mock import patch

import psutil  # type: ignore[import-untyped]
import ray
from ray.exceptions import RayError, RayTaskError

from ....embedding.machine import gpu_count
from ....errors import EngineError, SemanticDatasetError, first_line
from ....processes.watchdog import watching
from ....progress import logger
from ....version import PACKAGE_FOLDER

JOIN_SECONDS = 30
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_CACHE_VARIABLES = ("SEMANTIC_DATASET_CACHE", "HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME")


@contextmanager
def connected(address: str | None, *, with_gpus: bool = True) -> Iterator[None]:
    """Stay connected to Ray inside this. A connection that the caller has made is used, and left open.

    Without `with_gpus`, a Ray that is started here gets no GPUs, which spares the import of torch.
    """
    if ray.is_initialized():
        if address:
            logger.warning("This process is connected to Ray already, so ray_address is not used.")
        yield
        return
    _connect(address or os.environ.get("RAY_ADDRESS"), with_gpus)
    try:
        with watching(partial(_with_children, _own_daemons())):
            yield
    finally:
        ray.shutdown()


@contextmanager
def explaining_failures() -> Iterator[None]:
    """Raise a node's error as it was raised if a user can act on it, and any other as one line."""
    try:
        yield
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else None
        if isinstance(cause, SemanticDatasetError | OSError):
            raise cause from None
        raise EngineError(
            f"Work on the Ray cluster failed ({_gist(cause or error)}). Every node needs this package "
            "and enough memory. Finished work is cached, so mend this and run the same command again."
        ) from error


@contextmanager
def on_loopback_only() -> Iterator[None]:
    """Ray nodes that start inside this listen to no other machine, and call none.

    Even with the dashboard and usage statistics off, a head starts an API server that asks cloud
    metadata addresses where it runs. No setting stops that, so Ray's version is bounded and tested.
    """
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        patch.dict(os.environ, settings),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def _connect(address: str | None, with_gpus: bool) -> None:
    """Join the cluster at an address or, without one, start a Ray on this machine."""
    if address == "local":
        address = None
    if address:
        _try_joining(address)
    # Workers inherit these, and run in another folder.
    folders = {
        name: os.path.abspath(os.path.expanduser(os.environ[name]))
        for name in _CACHE_VARIABLES
        if os.environ.get(name)
    }
    try:
        # Ray lets workers import from the working directory, which may hold the code to be analysed.
        with patch.dict(os.environ, folders), chdir(PACKAGE_FOLDER.parent), _keeping_sigterm():
            if address:
                ray.init(address, **_QUIET)
            else:
                # Left to itself, Ray would also count GPUs that PyTorch cannot use.
                gpus = gpu_count() if with_gpus else 0
                with on_loopback_only():
                    ray.init("local", include_dashboard=False, num_gpus=gpus, **_QUIET)
    except Exception as error:  # Ray raises many unrelated kinds
        ray.shutdown()
        raise EngineError(f"Ray does not start ({_gist(error)}).") from error


def _own_daemons() -> list[psutil.Process]:
    """Return the processes of the Ray that this process has started: none if it joined a cluster."""
    node: Any = ray._private.worker._global_node
    return [
        psutil.Process(info.process.pid) for kind in node.all_processes.values() for info in kind
    ]


def _with_children(daemons: list[psutil.Process]) -> list[int]:
    """Return the ids to watch. Ray's daemons end with their driver, but their children linger."""
    pids = []
    for daemon in daemons:
        with suppress(psutil.NoSuchProcess):
            pids += [process.pid for process in (daemon, *daemon.children())]
    return pids


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Put back the program's handling of SIGTERM, which `ray.init` replaces for good."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _try_joining(address: str) -> None:
    """Raise an EngineError unless the cluster answers in time.

    This is tried in another process, because `ray.init` tries for minutes and cannot be interrupted.
    """
    remedy = "Give HOST:PORT of its head, or auto, and run this on one of its nodes."
    match = re.fullmatch(r"\[?([^/]+?)\]?:(\d{1,5})", address)
    if not match and address != "auto":
        raise EngineError(f"Cannot join a Ray cluster at {address!r}. {remedy}")
    code = "import ray, sys; ray.init(sys.argv[1], log_to_driver=False)"
    try:
        if match:  # a closed port need not take the whole time
            socket.create_connection((match[1], int(match[2])), JOIN_SECONDS / 3).close()
        command = [sys.executable, "-P", "-c", code, address]
        trial = subprocess.run(
            command, capture_output=True, text=True, timeout=JOIN_SECONDS * 2 / 3
        )
        if trial.returncode == 0:
            return
        cause = _gist(trial.stderr)
    except subprocess.TimeoutExpired:
        cause = "it does not answer in time"
    except (OSError, OverflowError, UnicodeError) as error:
        cause = first_line(error)
    raise EngineError(f"Cannot reach the Ray cluster at {address} ({cause}). {remedy}")


def _gist(error: object) -> str:
    """Shorten one of Ray's messages, which can hold a whole traceback, to the last error in it."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    named = re.findall(r"^[\w.]*(?:Error|Exception): .*", text, re.MULTILINE)
    return first_line(Exception(named[-1] if named else text or type(error).__name__))
