"""No password or token of a URL is printed, logged or stored."""

import base64
import random
import re
import string
import threading
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from helpers import as_flags, git, workshop, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.credentials import without_credentials
from pytorch_semantic_dataset.files.records import read_records
from pytorch_semantic_dataset.sources.fetch import address_of, name_of
from pytorch_semantic_dataset.sources.tree import open_source

# It is written in halves, so that no traceback's line of source holds it.
TOKEN = "Zq7" + "Xw9"
# The start of a password that makes the name before it look like a host.
PORT_LIKE = "424" + "24"
# Each URL, and how it must be shown.
SHOWN = {
    "http://user:SECRET@host/x.zip": "http://host/x.zip",
    "HTTPS://SECRET@host:8443": "HTTPS://host:8443",
    "https://user:SECRET@[::1]:80/x": "https://[::1]:80/x",
    "https://user:SECRET@host:port/x": "https://host:port/x",
    "https://user:SE?C#R ET@host/x": "https://host/x",
    "git+https://me:2024#SECRET@host/r.git@v1": "git+https://host/r.git@v1",
    "git+https://me:p@ss#SECRET@host/r.git": "git+https://host/r.git",
    "https://me@corp:SEC/RET@host/x": "https://host/x",
    "/lists/http:/user:SECRET@host/x.zip": "/lists/http:/host/x.zip",
    "https://me:42/rest@host": "https://host",
    "https://me:42?re/st@host:8443/x": "https://host:8443/x",
    "https://ada.l:42/rest@host.org/x": "https://host.org/x",
    "git+https://me:42/rest@host/r.git@v1": "git+https://host/r.git@v1",
    "git+https://me:42/rest@host.org/r": "git+https://host.org/r",
    "s3://KEY:ab/cd@bucket/x": "s3://bucket/x",
    "s3://KEY:12/cd@bucket": "s3://bucket",
    "s3://KEY:/a@b@bucket/x": "s3://bucket/x",
    "s3://KEY:ab/cd@bucket/runs/me@lab/store": "s3://bucket/runs/me@lab/store",
    "s3://KEY:SECRET@bucket/runs/me@lab/store": "s3://bucket/runs/me@lab/store",
    "https://host/store?sig=SEC/R@ET&se=1#part": "https://host/store#part",
    "https://host?sig=SEC@RET": "https://host",
    "git+http://host/r.git?private_token=SECRET@main": "git+http://host/r.git@main",
    "git+http://host/r.git?user=me@lab&token=SECRET": "git+http://host/r.git",
    "git+http://host/r.git@main?token=SECRET#egg=r": "git+http://host/r.git@main#egg=r",
    "git+https://me:SEC/RET@host/r@release/1": "git+https://host/r@release/1",
    "git+ssh://git:SECRET@host/r@v1": "git+ssh://git@host/r@v1",
    "hf://hf_SECRET@datasets/me/r@v1": "hf://datasets/me/r@v1",
    "pip:a @ https://me:SECRET@host/a.whl#sha256=0": "pip:a @ https://host/a.whl#sha256=0",
    "simplecache::zip://a::s3://KEY:a/b@bucket/x.zip": "simplecache::zip://a::s3://bucket/x.zip",
    "odd://a?sig=SECRET::http://me:SECRET@host?sig=SECRET": "odd://a::http://host",
}
WITHOUT_CREDENTIALS = [
    "s3://bucket/runs/me@lab/store",
    "http://127.0.0.1:8000/runs/me@lab",
    "git+http://127.0.0.1:8000/r.git@main#subdirectory=a/b",
    "git+https://host:8443/lab/r@release/1",
    "https://host.org:8443/runs/me@lab",
    "git+ssh://git@host:22/r@v1",
    "git+ssh://git@host:org/r@v1",
    "git+ssh://deploy@host:/srv/r@v1",
    "git+git@host:/r.git@v1",
    "git+file:///home/me@lab/r@v1",
    "hf://datasets/me/r@refs/pr/1/store",
    "hf://gpt2@main",
    "abfs://container@account.dfs.core.windows.net/store",
    "/home/me@lab/what?",
    "Is http://host:80 up? Ask me@lab.",
]


@pytest.mark.parametrize(
    ("url", "shown"), [*SHOWN.items(), *((url, url) for url in WITHOUT_CREDENTIALS)]
)
def test_a_url_is_shown_without_credentials(url, shown):
    assert without_credentials(url) == shown
    assert without_credentials(shown) == shown
    message = "Cannot use {0} (no '{0}': 404). Try {0}, or {0}."
    assert without_credentials(message.format(url)) == message.format(shown)


def test_any_secret_key_is_removed():
    draw = random.Random(0)
    for marks in ("/+=", "@:%!") * 1000:
        secret = "".join(draw.choices(string.ascii_letters + string.digits + marks * 4, k=40))
        for url in (f"s3://KEY:{secret}@bucket/me@lab", f"s3://bucket/me@lab?sig=a{secret}a"):
            assert without_credentials(url) == "s3://bucket/me@lab"


class GitFiles(SimpleHTTPRequestHandler):
    """Git's "dumb" protocol, which has no shallow fetch. The token may be a password or a query."""

    def do_GET(self):
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if TOKEN in self.path + login.decode():
            self.path = re.sub(rf"\?private_token={TOKEN}|[?&]service=.*", "", self.path)
            super().do_GET()
        else:
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The address of a server that holds `repo.git`, and the commits of its two branches."""
    root = tmp_path_factory.mktemp("served")
    work = write_tree(root / "work", workshop("repo", files=1))
    git(work, "init", "-qb", "main")
    git(work, "add", ".")
    git(work, "commit", "-qm", "One")
    git(work, "branch", "old")
    git(work, "commit", "-qm", "Two", "--allow-empty")
    git(root, "clone", "-q", "--bare", "work", "repo.git")
    git(root / "repo.git", "update-server-info")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(GitFiles, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", git(work, "rev-parse", "main", "old").split()
        server.shutdown()


@pytest.fixture
def private_git(monkeypatch):
    """Keeps the user's credential helper and proxy out of the tests."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_a_server_without_shallow_fetch_gives_every_kind_of_ref(served, private_git, cold_cache):
    host, (main, old) = served
    for ref, commit in {"": main, "@old": old, f"@{old}": old, f"@{old[:8]}": old}.items():
        tree = open_source(f"git+http://me:{TOKEN}@{host}/repo.git{ref}")
        assert tree.spec == f"git+http://{host}/repo.git@{commit}"


def wrong_sources(host):
    """Return sources that hold the token and cannot be fetched, each for another reason."""
    forms = [
        "git+http://{host}/gone.git?private_token={token}@main",
        "git+http://{host}/gone.git@main?private_token={token}#egg=a",
        "git+http://me:{token}@{host}/repo.git@nowhere",
        "git+http://me:{token}@{host}/repo.git@-x",
        "git+http://{token}x@{host}/gone.git",
        "git+odd://me:{token}/{token}@{host}/repo.git@main",
        "git+odd://me:a#b={token}@{host}/repo.git#subdir=a",
        "http://me:{token}@{host}/x.zip",
        "http://{host}/x.zip?sig={token}/{token}",
        "http:/me:{token}@{host}/x.zip?sig=a/{token}",
        "s3://KEY:{token}/{token}@bucket/x.zip",
        "zip://a::s3://KEY:{token}@bucket",
        "pip:a==1 -i http://me:{token}@{host}",
        "pip:a @ http://{host}/a.whl?sig={token}",
        "pip:http://me:{token}@{host}/a.whl",
    ]
    return [form.format(host=host, token=TOKEN) for form in forms]


def test_no_token_is_printed_or_stored(
    served, private_git, options, tmp_path, cold_cache, cli, caplog
):
    host, (main, old) = served
    wrong = wrong_sources(host)
    right = [
        f"git+http://me:{TOKEN}@{host}/repo.git@{old}",
        f"git+http://{host}/repo.git?private_token={TOKEN}@{main}#subdirectory=shop",
    ]
    (tmp_path / "list").write_text("\n".join([*right, *wrong]))
    flags = as_flags(options | {"embedding_model": "none", "sources": tmp_path / "list"})
    output = cli("build", tmp_path / "store", *flags, code=2)
    store = psd.Store(tmp_path / "store")
    assert store.manifest.specs[1:] == [
        f"git+http://{host}/repo.git@{old}",
        f"git+http://{host}/repo.git@{main}#subdirectory=shop",
    ]
    assert len(store.stats["failed_sources"]) == len(wrong)
    assert f"The source http://{host}/x.zip is a URL" in output.err
    assert TOKEN not in output.out + output.err + caplog.text

    cli("report", store.path, "--output", tmp_path / "report.html")
    (tmp_path / "list").unlink()
    assert len(list(cold_cache.glob("commits/*"))) == 2
    for path in tmp_path.rglob("*"):
        assert TOKEN not in path.name
        assert path.is_dir() or TOKEN.encode() not in path.read_bytes(), path


def shown_by(action, *arguments, **keywords):
    """Return all that a user could be shown of the error that a call must raise."""
    with pytest.raises(psd.SemanticDatasetError) as error:
        action(*arguments, **keywords)
    return "".join(traceback.format_exception(error.value)) + repr(error.value)


def test_no_token_is_in_a_traceback_or_a_name(served, private_git):
    for source in wrong_sources(served[0]):
        assert TOKEN not in shown_by(open_source, source) + name_of(source) + address_of(source)


def test_what_ssh_says_of_a_password_is_not_repeated(monkeypatch):
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    monkeypatch.setenv("GIT_SSH_COMMAND", 'refuse() { echo "$1: denied" >&2; exit 1; }; refuse')
    shown = shown_by(open_source, f"git+ssh://git:{TOKEN}@host.invalid/r@v1")
    assert "from ssh://git@host.invalid/r (git:***@host.invalid: denied)" in shown
    assert TOKEN not in shown


@pytest.mark.parametrize("option", ["sources", "tokenizer", "analyzer", "seed"])
def test_a_url_in_the_wrong_option_is_shown_without_its_token(options, tmp_path, option):
    wrong = {option: f"odd://me:{TOKEN}@host/x"}
    shown = shown_by(psd.build, tmp_path / "store", **options | wrong)
    assert "odd://host/x" in shown and TOKEN not in shown


READERS = {"records": lambda url: list(read_records(url)), "store": psd.Store}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("scheme", ["https", "simplecache::https", "sftp"])
@pytest.mark.parametrize("rest", [f"/{TOKEN}", f"?a={TOKEN}", f"#{TOKEN}", f"x/{TOKEN}"])
def test_a_password_that_clients_would_cut_is_refused_before_any_request(
    monkeypatch, reader, scheme, rest
):
    # A client would look up the host `me`, so none is let near the URL.
    monkeypatch.setattr(fsspec, "url_to_fs", lambda *_, **__: pytest.fail("a client has the URL"))
    shown = shown_by(READERS[reader], f"{scheme}://me:{PORT_LIKE}{rest}@127.0.0.1:8000/x.jsonl")
    assert f"The password of {scheme}://127.0.0.1:8000/x.jsonl" in shown and "%2F" in shown
    assert TOKEN not in shown and PORT_LIKE not in shown


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    "form",
    [
        "http://me:{secret}@{host}/x.jsonl",
        "https://me:{secret}@{host}/x.jsonl",
        "http://me:{secret}@{host}/repo.git/*.jsonl",
        "http://{host}/x.jsonl?sig={secret}",
        "http://{host}/x.jsonl?{secret}",
    ],
)
def test_no_error_of_a_client_shows_an_escaped_password_or_a_query(served, reader, form, caplog):
    url = form.format(host=served[0], secret=f"{PORT_LIKE}%2F{TOKEN}")
    shown = shown_by(READERS[reader], url) + caplog.text
    assert served[0] in shown
    assert TOKEN not in shown and PORT_LIKE not in shown.replace(served[0], "")
