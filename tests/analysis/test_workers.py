"""Analyzers that are new, or that fail, die or hang, and the cache that their workers share."""

import os
import signal
from contextlib import closing

import psutil
import pytest
from helpers import TOKENIZER, last_named, run_python, wait_until, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.analysis.pool import WorkerPool, _Worker
from pytorch_semantic_dataset.analysis.worker import ResolverState
from pytorch_semantic_dataset.errors import Failure, SemanticDatasetError
from pytorch_semantic_dataset.processes.language_server import LanguageServer
from pytorch_semantic_dataset.python.analyzers.jedi.resolver import JediResolver
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS, Analyzer
from pytorch_semantic_dataset.python.analyzers.resolver import DefinitionLocation
from pytorch_semantic_dataset.python.analyzers.ty.resolver import TyResolver
from pytorch_semantic_dataset.python.causal.tasks import CausalTask
from pytorch_semantic_dataset.python.resolve.annotate import AnnotateTask, annotate
from pytorch_semantic_dataset.python.resolve.definition_index import DefinitionIndex
from pytorch_semantic_dataset.python.syntax.parsed_file import ParsedFile
from pytorch_semantic_dataset.sources.tree import open_source
from pytorch_semantic_dataset.symbols.cursor_context import CursorContexts
from pytorch_semantic_dataset.symbols.symbol import FileAnalysis


class OneAnswerResolver:
    """A made-up analyzer, to which every name is the `wheel` of parts.py."""

    infers_returns = False

    def __init__(self, layout, scratch):
        self._wheel = DefinitionLocation(layout.root / "parts.py", 1, 0, "parts")

    def open(self, file, text):
        pass

    def locate(self, identifiers):
        return [[self._wheel] for _ in identifiers]

    def infer(self, identifiers):
        return ["Optional[parts.Wheel]" for _ in identifiers]

    def members(self, identifiers, receivers):
        return [["spin", "_wear"] for _ in identifiers]

    def parameters(self, positions):
        return [["turns"] for _ in positions]

    def close(self):
        pass


def test_an_analyzer_in_the_registry_serves_both_streams(tmp_path, monkeypatch):
    made_up = Analyzer(OneAnswerResolver, packages=(), identifiers_per_second=1)
    monkeypatch.setitem(ANALYZERS, "made-up", made_up)
    text = "wheel\nwheel.spin("
    files = {"parts.py": "wheel = make()  # It turns.\n", "m.py": text}
    layout = open_source(str(write_tree(tmp_path / "source", files))).layout
    with closing(ResolverState("made-up", layout, tmp_path)) as state:
        analysis = FileAnalysis.from_bytes(state.run(AnnotateTask("m.py")))
        cursors = (text.index("spin"), len(text))
        contexts = CursorContexts.from_bytes(state.run(CausalTask("m.py", cursors)))
    assert analysis.symbol_infos[0].describe() == (
        "name: wheel. kind: variable. type: Wheel | None. definition: wheel = make(). "
        "description: It turns. module: parts. scope: module."
    )
    after_dot, in_call = contexts.distinct
    assert (after_dot.type, after_dot.members) == ("Wheel | None", ".spin")
    assert in_call.parameters == "turns"


def descendants(word):
    """Return the processes below this one whose command line holds the word."""
    found = []
    for process in psutil.Process().children(recursive=True):
        try:
            if word in " ".join(process.cmdline()):
                found.append(process)
        except psutil.Error:
            continue
    return found


@pytest.fixture
def signal_on_next_task(monkeypatch):
    """Send a signal to the worker that is given garage/trip3.py, once or more."""

    def arm(number, times=1):
        ask = _Worker.ask

        def sabotaged(worker, request, seconds):
            nonlocal times
            if times and getattr(request[0], "path", None) == "garage/trip3.py":
                times -= 1
                os.kill(worker._process.pid, number)
            return ask(worker, request, seconds)

        monkeypatch.setattr(_Worker, "ask", sabotaged)

    return arm


@pytest.mark.parametrize(
    ("number", "cause"), [(signal.SIGKILL, "died"), (signal.SIGSTOP, "deadline")]
)
def test_a_lost_worker_costs_one_file_until_the_rerun(
    tmp_path, options, cold_cache, signal_on_next_task, caplog, capsys, number, cause
):
    signal_on_next_task(number)
    options = options | {"embedding_model": None, "deadline": 4}
    store = psd.build(tmp_path / "store", **options)
    assert store.stats["cut_short"] == ["garage/trip3.py"]
    assert store.table("files", cut_short=True)["file_path"].to_pylist() == ["garage/trip3.py"]
    assert "'garage/trip3.py' was cut short" in caplog.text and cause in caplog.text
    symbols = store.table("symbols", file_path="garage/trip3.py").to_pylist()
    assert (
        last_named(symbols, "start")["description"]
        == "name: start. kind: attribute. type: unknown."
    )
    assert last_named(symbols, "miles")["kind"] == "unknown"

    assert psd.build(tmp_path / "store", **options).stats["cut_short"] == []
    assert "This run analysed 1 file and" in capsys.readouterr().err
    assert not descendants("serve")


@pytest.mark.any_datasets
def test_rows_with_a_lost_file_are_not_reused(tmp_path, options, cold_cache, signal_on_next_task):
    # The builder tries a lost file again when it writes the rows.
    signal_on_next_task(signal.SIGKILL, times=2)
    for expected in (["garage/trip3.py"], []):
        builder = psd.PyTorchSemanticDataset(cache_dir=str(tmp_path), **options)
        builder.download_and_prepare()
        assert builder.statistics.cut_short == expected


def test_a_language_server_that_dies_is_restarted(garage):
    pool, layout = WorkerPool("ty", size=1), open_source(str(garage)).layout
    try:
        first = pool.run(AnnotateTask("garage/trip0.py"), layout, 60)
        (server,) = descendants("ty server")
        server.kill()
        assert pool.run(AnnotateTask("garage/trip0.py"), layout, 60) == first
        assert not FileAnalysis.from_bytes(first).cut_short
    finally:
        pool.close()


def test_a_worker_that_dies_between_tasks_is_replaced(garage):
    task, layout = AnnotateTask("garage/trip0.py"), open_source(str(garage)).layout
    with closing(WorkerPool("ty", size=1)) as pool:
        first = pool.run(task, layout, 60)
        (server,) = descendants("ty server")
        worker = server.parent()
        worker.kill()
        wait_until(lambda: worker.status() == psutil.STATUS_ZOMBIE)
        assert pool.run(task, layout, 60) == first
        assert not worker.is_running()


@pytest.mark.parametrize("analyzer", ["ty", "auto"])
def test_the_servers_of_a_large_source_are_started_anew(tmp_path, monkeypatch, analyzer):
    text = "from parts import make\nmake().upper()\n"
    files = {"parts.py": "def make():\n    return 'a'\n", "a.py": text, "b.py": text}
    layout = open_source(str(write_tree(tmp_path / "source", files))).layout
    monkeypatch.setattr(f"{ResolverState.__module__}._BYTES_PER_RESOLVER", 2 * len(text))
    with closing(ResolverState(analyzer, layout, tmp_path)) as state:
        first = state.run(AnnotateTask("a.py"))
        servers = descendants("ty server") + descendants("pyrefly lsp")
        assert len(servers) == (2 if analyzer == "auto" else 1)
        state.run(AnnotateTask("b.py"))
        # What is typed in an editor never waits for a restart.
        state.run(AnnotateTask("b.py", text=text))
        assert all(server.is_running() for server in servers)
        assert state.run(AnnotateTask("a.py")) == first
        assert not any(server.is_running() for server in servers)


def answering(monkeypatch, method, replies):
    """Put these replies in place of a server's first ones to a method. Return those not yet used."""
    exchange, left = LanguageServer._exchange, list(replies)

    def replaced(server, asked, questions):
        real = exchange(server, asked, questions)
        return [left.pop(0) if asked == method and left else reply for reply in real]

    monkeypatch.setattr(LanguageServer, "_exchange", replaced)
    return left


REQUEST_FAILED = {"error": {"code": -32803, "message": "no such thing"}}


def test_a_failed_request_is_only_repeated_if_the_queue_was_full(tmp_path, monkeypatch):
    layout = open_source(str(write_tree(tmp_path / "source", {"m.py": "a = 1\n"}))).layout
    names = ParsedFile("a = 1\n").identifiers()
    with closing(TyResolver(layout, tmp_path)) as resolver:
        resolver.open(layout.root / "m.py", "a = 1\n")
        left = answering(monkeypatch, "textDocument/hover", [REQUEST_FAILED] * 2)
        assert resolver.infer(names) == [Failure.FAILED] and len(left) == 1
        left[:] = [{"error": {"code": -32803, "message": "ty is busy: too many queued requests"}}]
        assert resolver.infer(names) == ["Literal[1]"] and not left


@pytest.mark.parametrize(
    ("method", "reply"),
    [
        ("types/provide-type", REQUEST_FAILED),
        ("types/provide-type", {"result": None}),
        ("textDocument/inlayHint", REQUEST_FAILED),
    ],
)
def test_a_failure_on_a_whole_file_is_no_answer(tmp_path, monkeypatch, method, reply):
    text = "@staticmethod\ndef one(): return 1\n"
    layout = open_source(str(write_tree(tmp_path / "source", {"m.py": text}))).layout
    answering(monkeypatch, method, [reply])
    with closing(ResolverState("auto", layout, tmp_path)) as state:
        first, second = (state.run(AnnotateTask("m.py")) for _ in range(2))
    assert first == second
    assert FileAnalysis.from_bytes(first).symbol_infos[-1].type == "() -> int"


def test_a_failure_of_the_second_analyzer_is_counted(tmp_path, monkeypatch):
    layout = open_source(str(write_tree(tmp_path / "source", {"m.py": "a\n"}))).layout
    monkeypatch.setattr(TyResolver, "_check_hovers", lambda resolver: None)
    answering(monkeypatch, "textDocument/hover", [REQUEST_FAILED])
    with closing(ResolverState("auto", layout, tmp_path)) as state:
        assert FileAnalysis.from_bytes(state.run(AnnotateTask("m.py"))).failures == 1


def test_a_symbol_that_the_analyzer_fails_on_is_kept_and_counted(tmp_path, monkeypatch):
    source = write_tree(tmp_path / "source", {"m.py": "a = 'x'\na.upper\n"})
    layout = open_source(str(source)).layout
    locate = JediResolver._locate

    def overflowing(resolver, identifier):
        if identifier.name == "upper":
            raise RecursionError
        return locate(resolver, identifier)

    monkeypatch.setattr(JediResolver, "_locate", overflowing)
    analysis = annotate(
        AnnotateTask("m.py"), layout, JediResolver(layout, tmp_path), DefinitionIndex(layout)
    )
    assert analysis.failures == 1
    assert [(info.name, info.kind, info.type) for info in analysis.symbol_infos] == [
        ("a", "variable", "str"), ("upper", "attribute", None),
    ]  # fmt: skip


def test_closing_the_records_early_ends_their_workers(garage, cold_cache):
    records = psd.analyze(garage, analyzer="ty", tokenizer=TOKENIZER)
    next(records)
    records.close()
    wait_until(lambda: not descendants("serve"))


FULL_DISK = """
import resource, sys
from pytorch_semantic_dataset.python.resolve.annotate import AnnotateTask
from pytorch_semantic_dataset.analysis.pool import WorkerPool
from pytorch_semantic_dataset.errors import SemanticDatasetError
from pytorch_semantic_dataset.sources.tree import open_source

pool, layout = WorkerPool(sys.argv[1], size=1), open_source(sys.argv[2]).layout
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[3]),) * 2)  # writes fail as on a full disk
try:
    pool.run(AnnotateTask("garage/trip0.py"), layout, 60)
except SemanticDatasetError as error:
    print(error)
"""


@pytest.mark.parametrize(("analyzer", "room"), [("ty", 0), ("ty", 150), ("jedi", 10_000)])
def test_a_full_temporary_folder_is_named(garage, tmp_path, analyzer, room):
    environment = {"TMPDIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    message = run_python(FULL_DISK, analyzer, garage, room, cwd=garage, env=environment)
    assert f"Cannot write to the temporary folder {tmp_path}" in message and "TMPDIR" in message
    assert list(tmp_path.iterdir()) == []


def test_a_ty_with_other_hovers_is_refused(garage, tmp_path, monkeypatch):
    def ask(resolver, request, identifiers, real=TyResolver._ask):
        replies = real(resolver, request, identifiers)
        return [{"contents": {"value": f"(variable) {r['contents']['value']}"}} for r in replies]

    monkeypatch.setattr(TyResolver, "_ask", ask)
    with pytest.raises(SemanticDatasetError, match=r"\(variable\).*install ty 1\.5"):
        TyResolver(open_source(str(garage)).layout, tmp_path)
    assert not descendants("ty server")
