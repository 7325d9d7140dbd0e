"""A real llama.cpp server as the model."""

import re
import threading
import time

import httpx2
import pytest
from helpers import write_tree
from llama import free_port, llama_server
from relay import relay

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset import model_server
from pytorch_semantic_dataset.errors import ModelError, OptionError

PROJECT = {
    "lamps.py": "class Lamp:\n    def flicker_twice(self): ...\n    def größe(self): ...\n    fade = 1\n"
}
LAMP = "from lamps import Lamp\n\nlamp = Lamp()\n"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("shop"), PROJECT)


@pytest.fixture(scope="module")
def url(base_gguf):
    with llama_server(base_gguf) as address:
        yield address


@pytest.fixture
def between(url):
    with relay(url) as server:
        yield server


def events(*pieces):
    lines = (f'data: {{"choices": [{{"text": "{piece}"}}]}}\n\n' for piece in pieces)
    return 200, {"Content-Type": "text/event-stream"}, "".join(lines).encode()


def test_the_server_writes_what_the_same_model_does_here(url, base_model, project):
    texts = [f"{LAMP}lamp.{typed}" for typed in ("", "f", "fl", "g", "grö", "zz")]
    texts += [f'{LAMP}print("a\\\\', "import os\nos.path.", "x = '<|endoftext|>'\nx."]
    with (
        psd.Completer(f"{url}/v1/", project, tokenizer=base_model) as there,
        psd.Completer(base_model, project, template="plain") as here,
    ):
        for text in texts:
            theirs, ours = (
                one.complete("a.py", text, 12, True, stop=r"\W") for one in (there, here)
            )
            assert theirs == ours, text
        assert there.complete("a.py", texts[2], constrain=True, stop=r"\W") == "icker_twice"
        assert there.complete("a.py", LAMP, 3) == here.complete("a.py", LAMP, 3) != ""


def test_a_later_name_that_does_not_exist_is_asked_for_again_from_its_dot(
    between, base_model, project
):
    with psd.Completer(between.url, project, tokenizer=base_model) as completer:
        scripted = [events(" lamp", ".", "explode", "()")]
        between.on_answer = lambda answer: scripted and scripted.pop()
        text = completer.complete("a.py", f"{LAMP}x = é or ", 12, constrain=True, stop=r"[^\w.]")
    assert re.fullmatch(r"lamp\.(flicker_twice|größe|fade|__\w+__)(\..*)?", text)
    _, again = between.requests[-1]
    assert again["prompt"].endswith("or lamp") and '"flicker_twice"' in again["grammar"]


def test_a_server_that_ignores_grammars_is_sampled_and_says_so(
    between, base_model, project, caplog
):
    between.on_request = lambda body: {key: body[key] for key in body if key != "grammar"}
    with_password = between.url.replace("//", "//me:made-up@")
    with psd.Completer(with_password, project, tokenizer=base_model) as completer:
        assert completer.complete("a.py", f"{LAMP}lamp.", constrain=True) == ""
        scripted = [events("fade", " + 1"), events("fad", "ed"), events("glow"), events("!")]
        between.on_answer = lambda answer: scripted.pop()
        assert completer.complete("a.py", f"{LAMP}lamp.", constrain=True) == "fade + 1"
    assert [body["temperature"] > 0 for _, body in between.requests[-4:]] == [
        False,
        False,
        True,
        True,
    ]
    assert caplog.text.count("obeys no grammar") == 1 and "made-up" not in caplog.text


def test_the_server_stops_at_a_lines_end_unless_it_must_write_one_again(
    between, base_model, project
):
    with psd.Completer(between.url, project, tokenizer=base_model) as completer:
        for text, is_stopped in (("x = ", True), ("if x:\n    ", False)):
            assert "\n" not in completer.complete("a.py", text, 4, stop="\n")
            assert ("\n" in between.requests[-1][1]["stop"]) == is_stopped


def test_an_answer_that_ends_before_the_typed_text_is_asked_for_again(between, base_model, project):
    between.on_request = lambda body: {key: body[key] for key in body if key != "grammar"}
    with psd.Completer(between.url, project, tokenizer=base_model) as completer:
        scripted = [events("al"), events("")]
        between.on_answer = lambda answer: scripted.pop()
        assert completer.complete("a.py", "x = tot", stop="\n") == "al"


def test_a_cancelled_completion_sends_nothing(between, base_model, project):
    with psd.Completer(between.url, project, tokenizer=base_model) as completer:
        count, cancelled = len(between.requests), threading.Event()
        cancelled.set()
        assert completer.complete("a.py", LAMP, cancelled=cancelled) == ""
    assert len(between.requests) == count


def test_a_context_sends_no_secret_and_nothing_that_git_ignores(between, base_model, tmp_path):
    settings = 'DB_PASSWORD = "{}"\n'.format
    files = {".gitignore": "local.py\n", "settings.py": settings("kq83Hs7wPz1x"), "local.py": ""}
    folder = write_tree(tmp_path / "shop", files)
    text = "from settings import DB_PASSWORD\nfrom local import HOME\nfrom late import SOON\n"
    text += "print(DB_PASSWORD, HOME, SOON, "
    with psd.Completer(between.url, folder, tokenizer=base_model, context_length=1000) as completer:

        def prompt():
            completer.complete("a.py", text, 1)
            return between.requests[-1][1]["prompt"]

        assert "DB_PASSWORD = " in prompt() and "kq83" not in prompt()
        write_tree(folder, {"late.py": "SOON = 1\n"})
        completer.set_unsaved("late.py", "SOON = 2\n")
        completer.set_unsaved("settings.py", settings("Zt59mmQv02Lr"))
        completer.set_unsaved("local.py", "HOME = 'Elm Street'\n")
        assert "DB_PASSWORD = " in prompt() and "SOON = 2" in prompt()
        assert "Zt59" not in prompt() and "Elm" not in prompt()


def test_a_key_is_sent_and_never_shown(between, base_model, project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    with psd.Completer(between.url, project, tokenizer=base_model) as completer:
        between.on_answer = lambda answer: (500, {}, b"No good: sk-made-up")
        with pytest.raises(ModelError, match=r"with 500: No good: \*\*\*$"):
            completer.complete("a.py", LAMP)
    assert {headers["Authorization"] for headers, _ in between.requests} == {"Bearer sk-made-up"}


def test_code_goes_to_no_proxy_and_follows_no_redirect(
    between, url, base_model, project, monkeypatch
):
    with relay(url) as other:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, other.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with psd.Completer(between.url, project, tokenizer=base_model) as completer:
            between.on_answer = lambda answer: (
                307,
                {"Location": f"{other.url}/v1/completions"},
                b"",
            )
            with pytest.raises(ModelError, match="with 307"):
                completer.complete("a.py", LAMP)
        assert other.requests == []


def test_a_slow_or_garbled_answer_is_one_error_and_the_next_call_works(
    between, base_model, project, monkeypatch
):
    monkeypatch.setattr(model_server, "_TIMEOUT", httpx2.Timeout(2))
    faults = {
        "is too slow": lambda answer: time.sleep(2.5),
        "cannot be used": lambda answer: (200, {"Content-Type": "text/html"}, b"<p>"),
        "holds the error full": lambda answer: (*events()[:2], b'data: {"error": "full"}\n\n'),
        "is empty": lambda answer: events(),
    }
    with psd.Completer(between.url, project, tokenizer=base_model) as completer:
        for message, between.on_answer in faults.items():
            with pytest.raises(ModelError, match=f"The server {between.url} .*{message}"):
                completer.complete("a.py", LAMP, 2)
        between.on_answer = lambda answer: None
        assert completer.complete("a.py", LAMP, 2)


def test_mistakes(url, base_model, project):
    down = f"127.0.0.1:{free_port()}"
    with pytest.raises(ModelError, match=f"The server http://{down} cannot be used"):
        psd.Completer(f"http://me:secret@{down}", project, tokenizer=base_model)
    with pytest.raises(ModelError, match="is on a server, so give its tokenizer"):
        psd.Completer(url, project)
    with pytest.raises(OptionError, match="lacks the template's"):
        psd.Completer(url, project, tokenizer=base_model, template="qwen")
    with pytest.raises(OptionError, match="without a query"):
        psd.Completer(f"{url}?key=1", project, tokenizer=base_model)
