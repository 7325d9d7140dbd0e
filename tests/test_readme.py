import re

from helpers import GARAGE, REPO, run_python, write_tree


def test_the_readmes_python_runs(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (REPO / "README.md").read_text(), re.DOTALL)
    write_tree(tmp_path / "my_project", GARAGE)
    assert "garage/" in run_python("\n".join(blocks), cwd=tmp_path)


def test_links_lead_to_pages_and_headings():
    for page in (REPO / "README.md", *REPO.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
