"""Sources whose comments say what is expected: `#: name: type; other: type` ends a line."""

import sys

from helpers import write_tree

import pytorch_semantic_dataset as psd


class Analysed:
    """A source with its records. A type of `?` stands for any answer that claims no class as certain."""

    def __init__(self, root, files, environment=sys.prefix):
        self.root = write_tree(root, files)
        self.records = list(psd.analyze(root, analyzer="auto", environment=environment, workers=1))
        self._last = {(one["file_path"], one["line"], one["name"]): one for one in self.records}

    def lines(self, path):
        return (self.root / path).read_text().splitlines()

    def check(self, *paths):
        expected, found = {}, {}
        for path in paths:
            for number, line in enumerate(self.lines(path), start=1):
                for claim in filter(None, line.partition("#: ")[2].split("; ")):
                    name, _, wanted = claim.partition(": ")
                    key = path, number, name
                    expected[key], found[key] = wanted, self._last[key]["type"] or "Unknown"
                    if wanted == "?" and {"Unknown", "Any", "object"} & set(
                        found[key].split(" | ")
                    ):
                        found[key] = "?"
        assert expected
        assert found == expected, sorted(found.items() - expected.items())
        assert [one for one in self.records if "_hint_" in one["description"]] == []

    def record(self, path, code, name):
        """Return the last record of a name on the first line that has some code."""
        number = next(n for n, line in enumerate(self.lines(path), start=1) if code in line)
        return self._last[path, number, name]

    def defining_line(self, path, code, name):
        record = self.record(path, code, name)
        return self.lines(record["defined_in"])[record["defined_line"] - 1].strip()
