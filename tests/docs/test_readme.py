"""The README's code and the manual's links. test_pytorch.py checks the README's row of PyTorch."""

import re

from helpers import GARAGE, REPO, run_python, write_tree
from pages import code_blocks

README = REPO / "README.md"
PAGES = sorted(REPO.glob("docs/*.md"))


def test_the_readmes_python_runs(tmp_path):
    write_tree(tmp_path / "my_project", GARAGE)
    assert "garage/" in run_python("\n".join(code_blocks(README, "python")), cwd=tmp_path)


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", README.read_text(), re.MULTILINE)
    assert sorted(listed) == [page.name for page in PAGES]


def test_links_lead_to_pages_and_headings():
    for page in (README, *PAGES):
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
                assert anchor in anchors, f"{page.name}: {path}#{anchor}"
