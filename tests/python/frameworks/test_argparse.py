"""The options of a parser are attributes of its namespace, wherever that goes."""

import pytest
from expectations import Analysed

FILES = {
    "run.py": """
        import argparse


        class Trainer:
            def __init__(self, args):
                self.rate = args.rate  #: rate: float
                self.epochs = args.epochs  #: epochs: int

            def fit(self):
                return self.rate  #: rate: float


        parser = argparse.ArgumentParser()
        parser.add_argument("--rate", type=float, default=0.1, help="Step size.")
        parser.add_argument("--epochs", type=int, default=3)
        Trainer(parser.parse_args())
    """,
    "kinds.py": """
        import argparse
        from pathlib import Path

        def size(text):  #: text: str
            return len(text)

        class Mine(argparse.Action): ...

        base = argparse.ArgumentParser(add_help=False)
        base.add_argument("--inherited", default="a")
        p = argparse.ArgumentParser(parents=[base])
        p.add_argument("source", type=Path)
        p.add_argument("rest", nargs="*")
        p.add_argument("maybe", nargs="?")
        p.add_argument("-n", "--dry-run", action="store_true")
        p.add_argument("-v", action="count", default=0)
        p.add_argument("--out", dest="target", type=Path, default="here")
        p.add_argument("--seed", type=int)
        p.add_argument("--name", required=True)
        p.add_argument("--sizes", type=size, nargs="+", default=[])
        p.add_argument("--tag", action="append")
        p.add_argument("--fast", action=argparse.BooleanOptionalAction)
        p.add_argument("--level", action="store_const", const=2, default=1)
        p.add_argument("--decay", type=float, default=0)
        p.add_argument("--log", type=argparse.FileType("w"), default="-")
        p.add_argument("--own", action=Mine)
        p.add_argument("--lambda", type=float)
        p.add_argument("--device", default="cpu")
        group = p.add_argument_group("more")
        group.add_mutually_exclusive_group().add_argument("--quiet", action="store_false")
        commands = p.add_subparsers(dest="command", required=True)
        serve = commands.add_parser("serve")
        serve.add_argument("--port", type=int, default=80)
        serve.set_defaults(retries=3)
        a = p.parse_args()  #: a: Namespace
        a.device = Path(a.device)
        a.extra = a.v * 2

        def show():
            a.inherited, a.source, a.rest  #: inherited: str; source: Path; rest: list[str]
            a.maybe, a.dry_run, a.v, a.target  #: maybe: str | None; dry_run: bool; v: int; target: Path
            a.seed, a.name, a.sizes  #: seed: int | None; name: str; sizes: list[int]
            a.tag, a.fast, a.level  #: tag: list[str] | None; fast: bool | None; level: int
            a.decay, a.log, a.own, a.absent  #: decay: float | int; log: IO; own: ?; absent: ?
            a.quiet, a.command, a.port, a.retries  #: quiet: bool; command: str; port: int; retries: int
            a.device, a.extra  #: device: Path | str; extra: int

        known, others = p.parse_known_args()  #: others: list[str]
        known.seed  #: seed: int | None
    """,
    "tool/__init__.py": "",
    "tool/options.py": """
        import argparse

        shared = argparse.ArgumentParser()
        shared.add_argument("--global-only", type=int, default=1)

        def add_common(parser):
            parser.add_argument("--workers", type=int, default=2)
            return parser

        def make():
            parser = argparse.ArgumentParser()
            parser.add_argument("--width", type=float, default=1.5)
            return add_common(parser)

        def parse() -> argparse.Namespace:
            settings = make().parse_args()
            return settings

        class Options:
            def __init__(self):
                self.parser = argparse.ArgumentParser()
                self.declare()

            def declare(self):
                self.parser.add_argument("--depth", type=int, default=2)

            def parse(self):
                return self.parser.parse_args()
    """,
    "tool/engine.py": """
        from argparse import Namespace

        class Engine:
            def __init__(self, settings):
                self.settings = settings

            def start(self):
                return step(self.settings)

        def step(settings):
            return settings.width, settings.workers  #: width: float; workers: int

        def declared(settings: Namespace):
            return deeper(settings)

        def deeper(settings: Namespace):
            return settings.width  #: width: float
    """,
    "first.py": """
        from tool.engine import Engine, declared
        from tool.options import Options, make, parse, shared

        def main():
            parser = make()
            parser.add_argument("--only-first", type=int, default=1)
            args = parser.parse_args()
            Engine(args)
            return args.only_first, args.only_second  #: only_first: int; only_second: ?

        declared(parse())
        parse().workers  #: workers: int
        Options().parse().depth  #: depth: int
        shared.parse_args().global_only  #: global_only: int
    """,
    "second.py": """
        import argparse

        from tool import options

        parser = argparse.ArgumentParser()
        options.add_common(parser)
        parser.add_argument("--only-second", default="x")
        args = parser.parse_args()
        args.workers, args.only_second  #: workers: int; only_second: str
        args.width, args.only_first  #: width: ?; only_first: ?
    """,
    "many.py": """
        import argparse

        class Command:
            def __init__(self):
                self.parser = argparse.ArgumentParser()
                self.parser.add_argument("--common", default="")

        def report(args):  #: args: Namespace
            pass
    """
    + "".join(
        f"""
        class Command{number}(Command):
            def run(self):
                self.parser.add_argument("--size", type={kind}, required=True)
                args = self.parser.parse_args()
                report(args)
                args.size, args.common  #: size: {kind}; common: str
        """
        for number, kind in enumerate(["int", "float", "str"] * 3)
    ),
    "lookalike.py": """
        class Parser:
            def add_argument(self, name, type): ...
            def parse_args(self):
                return {}

        parser = Parser()
        parser.add_argument("--size", type=int)
        parser.parse_args().size  #: size: ?
    """,
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return Analysed(tmp_path_factory.mktemp("parsers"), FILES, "none")


def test_each_option_has_the_type_of_its_values(source):
    source.check(*FILES)


def test_an_option_is_defined_where_it_is_added(source):
    assert source.defining_line("run.py", "args.rate", "rate").startswith(
        'parser.add_argument("--rate"'
    )
    assert "--workers" in source.defining_line("tool/engine.py", "settings.workers", "workers")


def test_an_edit_of_a_parser_gives_the_cold_result(tmp_path, request):
    edited = FILES | {
        "tool/options.py": FILES["tool/options.py"].replace("float, default=1.5", "str")
    }
    Analysed(tmp_path / "source", FILES, "none")
    warm = Analysed(tmp_path / "source", edited, "none")
    assert warm.record("tool/engine.py", "settings.width", "width")["type"] == "str | None"
    request.getfixturevalue("cold_cache")
    assert Analysed(tmp_path / "source", edited, "none").records == warm.records
