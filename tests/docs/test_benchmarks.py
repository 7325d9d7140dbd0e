"""The benchmarks take too long to run here, but they must keep up with the package's names."""

from helpers import REPO, run_python

# A process of its own, because a benchmark may set variables as it is imported.
IMPORT_ALL = """
import pathlib, runpy, sys
for script in map(pathlib.Path, sys.argv[1:]):
    sys.path.insert(0, str(script.parent))
    runpy.run_path(str(script))
    print(script.name)
"""


def test_every_benchmark_can_be_imported(tmp_path):
    # Deeper down lies a Django site, which only the traced application can load.
    scripts = sorted([*REPO.glob("benchmarks/*.py"), *REPO.glob("benchmarks/*/*.py")])
    assert scripts
    imported = run_python(IMPORT_ALL, *scripts, cwd=tmp_path)
    assert imported.split() == [script.name for script in scripts]
