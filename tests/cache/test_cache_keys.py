"""A cache's key covers all the code that shapes its values."""

import grimp
import pytest

from pytorch_semantic_dataset.version import PACKAGE_FOLDER, modules_behind


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph(PACKAGE_FOLDER.name, cache_dir=None)


@pytest.mark.parametrize(
    "subpackage", ["analysis", "explore", "policy", "python", "rows", "sources"]
)
def test_a_digest_covers_all_that_its_subpackage_imports(graph, subpackage):
    name = f"{PACKAGE_FOLDER.name}.{subpackage}"
    imported = graph.find_upstream_modules(name, as_package=True)
    paths = (path.relative_to(PACKAGE_FOLDER.parent) for path in modules_behind(subpackage))
    covered = {".".join(path.with_suffix("").parts).removesuffix(".__init__") for path in paths}
    assert f"{PACKAGE_FOLDER.name}.digests" in imported
    assert imported <= covered
    assert f"{PACKAGE_FOLDER.name}.cli.main" not in covered
