"""Nothing but names and types comes from a file that git ignores or `exclude` names."""

import ast
import os
import sys

import pytest
from helpers import TOKENIZER, git, write_tree
from made_up import MIT, all_text

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import SourceError
from pytorch_semantic_dataset.policy.left_out import without_values

QUICK = {"analyzer": "ty", "tokenizer": TOKENIZER, "embedding_model": None}
# Each value and each word of prose has "zq" or "7391" in it. None would pass for a secret.
PRIVATE = '''\
"""Zq module."""
from enum import Enum
from typing import Annotated, Literal, Optional

__all__ = ["DOOR", "PIN", "RATE", "LONG", "Client", "Mode", "Side", "opener", "LIVE"]
DOOR = "zq_door"  # Was zq_before.
"""Zq attribute."""
PIN, RATE, LIVE = 0x7391, 7391.5, True
LONG = {"zq_key": b"zq" b"bytes", 7391: f"{DOOR}zq{PIN:7391}", "zq_lines": """zq
zq""".strip()}
Mode = Literal["zq_mode", 7391]


class Side(Enum):
    LEFT = 7391


# Zq comment.
class Client:
    """Zq class."""

    limit: Annotated[int, "zq_note"] = 7391

    def connect(self, other: Optional["Client"], mode: Mode = "zq_mode", port=7391) -> "Client":
        "Zq method."
        self.last = "zq_last"
        match port:
            case -7391 | "zq_case" as found:
                return found


def opener(door="zq_default", pin=7391):
    return [7391]
'''
USER = """\
from vault import hidden
from vault.hidden import *

handlers = [opener]
client = Client().connect(None, port=1)
print(DOOR, PIN, RATE, LONG, LIVE, Mode, Side.LEFT.value, client.limit, client.last, handlers[0])
print(opener(), hidden.PIN, client.connect)
"""


def leaks(text):
    return [
        mark
        for mark in ("zq_", "Zq ", '"zq', "'zq", " 7391", "=7391", "0x7391", "29585")
        if mark in text
    ]


def test_only_names_and_types_are_left_of_a_file():
    result = without_values(PRIVATE)
    assert "zq" not in result.lower() and "7391" not in result and "True" not in result
    lines = [
        [node.lineno for node in ast.walk(ast.parse(code)) if isinstance(node, ast.stmt)]
        for code in (PRIVATE, result)
    ]
    assert lines[0] == lines[1]
    assert without_values('KEY = "zq\nOTHER = 1\n') == ""


@pytest.mark.parametrize(
    ("analyzer", "way"), [("ty", "exclude"), ("jedi", "exclude"), ("auto", "gitignore")]
)
def test_no_value_or_prose_of_it_reaches_a_store(tmp_path, tokenizer, analyzer, way):
    project = {"vault/__init__.py": "", "vault/hidden.py": PRIVATE, "user.py": USER}
    source = write_tree(
        tmp_path / "source", project | {".gitignore": "hidden.py" * (way != "exclude")}
    )
    choice = {"analyzer": analyzer, "exclude": "hidden.py" if way == "exclude" else None}
    store = psd.build(tmp_path / "store", source=source, alignment="causal", **QUICK | choice)
    assert leaks(all_text(store.path, tokenizer)) == []
    symbols = {row["name"]: row for row in store.table("symbols").to_pylist()}
    assert (symbols["DOOR"]["definition"], symbols["DOOR"]["type"]) == ('DOOR = "..."', "str")
    assert [symbols[name]["type"] for name in ("PIN", "RATE", "client")] == [
        "int",
        "float",
        "Client",
    ]
    assert symbols["opener"]["definition"] == 'def opener(door="...", pin=int(...))'
    assert symbols["opener"]["defined_line"] == 32


def test_a_file_that_include_did_not_choose_keeps_its_docstrings(tmp_path):
    source = write_tree(tmp_path, {"vault/hidden.py": PRIVATE, "user.py": USER})
    records = {one["name"]: one for one in psd.analyze(source, analyzer="ty", include="user.py")}
    assert records["connect"]["docstring"] == "Zq method."
    assert records["DOOR"]["definition"] == 'DOOR = "..."'


@pytest.mark.parametrize("kind", ["folder", "git"])
def test_a_link_does_not_bring_it_back(tmp_path, tokenizer, kind):
    targets = ["prod.py", "local/db.py", ".private/db.py", "vault/db.py", "real.txt"]
    project = {target: f'name{n} = "zq_{n}"\n' for n, target in enumerate(targets[:-1])}
    project |= {".gitignore": "prod.py\nlocal/\n", "app.py": "from link3 import name3\n"}
    source = write_tree(tmp_path / "source", project | {"real.txt": "real = 1\n"})
    for number, target in enumerate(targets):
        (source / f"link{number}.py").symlink_to(target)
    (source / "chain.py").symlink_to("link3.py")
    git(source, "init", "-q")
    git(source, "add", ".")
    git(source, "commit", "-qm", "One")
    given = source if kind == "folder" else f"git+{source}"
    store = psd.build(tmp_path / "store", source=given, exclude="vault", **QUICK)
    assert leaks(all_text(store.path, tokenizer)) == []
    assert store.table("files")["file_path"].to_pylist() == ["app.py", "link4.py"]
    skipped = store.table("skipped")["file_path"].to_pylist()
    assert {"chain.py", *(f"link{number}.py" for number in range(4))} <= set(skipped)


def test_an_environment_does_not_bring_it_back(tmp_path):
    site = "env/lib/python3.11/site-packages"
    write_tree(tmp_path, {
        "project/.gitignore": "local_secrets.py\n",
        "project/local_secrets.py": 'OWN = "zq_own"\n',
        "project/more/deep/excluded.py": 'FAR = 7391\n',
        "project/app.py": "from local_secrets import OWN\nfrom excluded import FAR\n"
        "from corelib.local import NEAR\nfrom corelib import OPEN\nfrom wheeled import WHEELED\n",
        "core/.gitignore": "local.py\n",
        "core/src/corelib/__init__.py": 'OPEN = "open"\n',
        "core/src/corelib/local.py": 'NEAR = "zq_near"\n',
        "env/.gitignore": "*\n",
        f"{site}/wheeled.py": 'WHEELED = "wheeled"\n',
        f"{site}/core-1.dist-info/METADATA": "Name: core\nVersion: 1\n",
        f"{site}/core-1.dist-info/RECORD": "_core.pth,,\n",
        f"{site}/_core.pth": f"{tmp_path}/core/src\n",
        f"{site}/conda.pth": f"{tmp_path}/project\n{tmp_path}/project/more/deep\n",
    })  # fmt: skip
    records = psd.analyze(
        tmp_path / "project", analyzer="ty", environment=tmp_path / "env", exclude="more/"
    )
    assert [one["definition"] for one in records if one["name"].isupper()] == [
        'OWN = "..."', "FAR = int(...)", 'NEAR = "..."', 'OPEN = "open"', 'WHEELED = "wheeled"',
    ]  # fmt: skip


def test_without_git_a_folder_with_ignore_rules_is_refused(tmp_path, monkeypatch):
    source = write_tree(tmp_path, {".gitignore": "b.py\n", "a.py": "a = 1\n", "b.py": "b = 1\n"})
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable))
    with pytest.raises(SourceError, match=r"not installed.*--no-gitignore"):
        psd.analyze(source)
    assert len(list(psd.analyze(source, analyzer="ty", gitignore=False))) == 2


def test_the_notice_of_an_excluded_folder_goes_with_it(tmp_path):
    notice = "Licensed under our contract with zq_client."
    project = {"LICENSE.md": MIT, "a.py": "a = 1\n", "deal/b.py": "b = 1\n", "deal/NOTICE": notice}
    source = write_tree(tmp_path / "source", project | {"papers/NOTICE": notice})
    store = psd.build(
        tmp_path / "store", source=source, exclude=["deal", "papers", "*.md"], **QUICK
    )
    assert list(store.licences()) == ["licences/LICENSE.md"]
