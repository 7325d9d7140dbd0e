"""An editor completes the options. ty's language server stands for the editor."""

import os
from contextlib import closing

import pytest
from helpers import REPO
from ty import find_ty_bin

from pytorch_semantic_dataset.options import DECLARATIONS
from pytorch_semantic_dataset.processes.language_server import LanguageServer


@pytest.mark.parametrize("call", ['psd.build("store", ', "psd.load("])
def test_an_editor_completes_every_option(call, tmp_path):
    text = f"import pytorch_semantic_dataset as psd\n{call})\n"
    document = {"uri": (tmp_path / "script.py").as_uri(), "languageId": "python", "version": 1}
    workspace = {
        "workspaceFolders": [{"uri": tmp_path.as_uri(), "name": "project"}],
        "capabilities": {},
    }
    cursor = {"textDocument": document, "position": {"line": 1, "character": len(call)}}
    command = [os.fspath(find_ty_bin()), "server"]
    environment = {"HOME": str(tmp_path), "PYTHONPATH": str(REPO)}
    with closing(LanguageServer(command, tmp_path, environment)) as server:
        server.ask("initialize", [workspace])
        server.notify("initialized", {})
        server.notify("textDocument/didOpen", {"textDocument": document | {"text": text}})
        (reply,) = server.ask("textDocument/completion", [cursor])
    offered = {item.get("insertText") for item in reply["items"]}
    assert {f"{name}=" for name in DECLARATIONS} <= offered
