import os
import sqlite3
import subprocess
import sys
import textwrap
import time
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

import pytorch_semantic_dataset as psd

REPO = Path(__file__).parents[2]
DATA = REPO / "tests/data"
TOKENIZER = "HuggingFaceTB/SmolLM2-135M"
FIELDS = [
    "input_ids", "semantic_embeddings", "semantic_positions", "attention_mask",
    "file_path", "chunk_info", "num_symbols",
]  # fmt: skip

CORE = '''\
"""The parts of a car."""


class Engine:
    """A motor that can be started."""

    def __init__(self, power: float = 1.0) -> None:
        self.power = power

    def start(self, speed: int = 1) -> bool:
        """Spin the motor up."""
        return speed > 0
'''
GARAGE = {
    "LICENSE": "Anyone may use this.\n",
    "garage/__init__.py": "",
    "garage/core.py": CORE,
    **{
        f"garage/trip{n}.py": f"""\
from garage.core import Engine


def drive{n}(motor: Engine, miles: list[int]) -> int:
    total = {n}
    for mile in miles:
        if motor.start(mile):
            total += mile * int(motor.power)
    return total


distance = drive{n}(Engine(), [{n}, 2])
"""
        for n in range(8)
    },
}


def write_tree(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
    return root


def last_named(records, name):
    return [record for record in records if record["name"] == name][-1]


def analyse_snippet(folder, code, analyzer):
    return list(psd.analyze(write_tree(folder, {"m.py": code}), analyzer=analyzer, workers=1))


def run_python(code, *arguments, cwd, env=None, flags=()):
    result = subprocess.run(
        [sys.executable, *flags, "-c", textwrap.dedent(code), *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def as_flags(options):
    return [part for k, v in options.items() for part in (f"--{k.replace('_', '-')}", str(v))]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return result


def assert_same_rows(actual, expected, tolerance=1e-5):
    actual, expected = list(actual), list(expected)
    assert len(actual) == len(expected) > 0
    for one, other in zip(actual, expected, strict=True):
        assert list(one) == FIELDS
        for field in FIELDS:
            if field == "semantic_embeddings":
                np.testing.assert_allclose(one[field], other[field], atol=tolerance)
            else:
                np.testing.assert_array_equal(one[field], other[field])


def tables_of(store):
    return {name: store.table(name) for name in store.manifest.tables}


def cached_entries(cache, folder):
    """How many results have been put into a cache, counting one that replaced another."""
    total = 0
    for path in (cache / folder).glob("*.sqlite"):
        with closing(sqlite3.connect(path, 60)) as database, suppress(sqlite3.OperationalError):
            total += database.execute("SELECT max(rowid) FROM entries").fetchone()[0] or 0
    return total


def write_wheel(folder, name, version, files, *headers):
    about = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *headers]
    files = files | {
        f"{about}/METADATA": "\n".join(metadata) + "\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{about}/licenses/LICENSE": f"Anyone may use {name}.",
    }
    files[f"{about}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{about}/RECORD"])
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return f"pip:{name}=={version}"


def workshop(name, files=6):
    """A project with the same paths as any other workshop, but other code in every file."""
    return {
        "LICENSE": f"The {name} licence\n\nAnyone may use this.\n",
        "shop/tool.py": f"class Tool:\n    def {name}(self) -> int:\n        return 1\n",
        **{
            f"shop/job{n}.py": f"from shop.tool import Tool\n\n{name}_{n} = Tool().{name}() + {n}\n"
            for n in range(files)
        },
    }


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()
