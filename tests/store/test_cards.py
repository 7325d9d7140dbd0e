"""A store's card: what it says, and how people's edits survive when it is renewed."""

import hashlib
import json
import random
import re
import shlex
import shutil
from dataclasses import replace

import datasets
import pytest
from helpers import DATA, tables_of

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import StoreError
from pytorch_semantic_dataset.sharing.publish import _data_files
from pytorch_semantic_dataset.store.card.commands import install_command
from pytorch_semantic_dataset.store.card.document import Card, read_card
from pytorch_semantic_dataset.store.card.edits import merge_cards
from pytorch_semantic_dataset.store.card.text import data_card
from pytorch_semantic_dataset.store.package_commit import package_origin

CITATION = "\n## Citation\n\n```bibtex\n@misc{garage, url={https://example.com/?id=7}}\n```\n"


def edited(text):
    """Return a card with a new title, a citation, and more YAML that has comments."""
    text = re.sub("# Semantic code dataset.*", "# The garage corpus\n\nMade for a course.", text)
    text = text.replace(
        "\nconfigs:", "\nsource_datasets:\n- original  # for the Hub's search\nconfigs:"
    )
    mine = "- config_name: mine\n  data_files: mine.csv\n# This is a guess.\nmultilinguality: [monolingual]"
    return text.replace("\n---\n", f"\n{mine}\n---\n", 1) + CITATION


@pytest.mark.parametrize("release", [None, "release-1", "release-3"])
@pytest.mark.parametrize(
    "save", [str.encode, lambda t: t.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_edits_survive_and_the_rest_is_renewed(store, options, tmp_path, release, save):
    folder = shutil.copytree(
        DATA / release / "store" if release else store.path, tmp_path / "store"
    )
    card = folder / "README.md"
    card.write_bytes(save(edited(card.read_text())))
    psd.verify(folder)
    psd.build(folder, **options | {"max_length": 20, "alignment": "causal"})
    new = psd.embed(folder, options["embedding_model"], embedding_dim=8)
    actual, expected = read_card(folder), Card.parse(edited(new.manifest.card))
    assert (actual.metadata, actual.body) == (expected.metadata, expected.body)
    assert "# for the Hub's search" in actual.front_matter
    assert "# This is a guess." in actual.front_matter
    psd.verify(folder)


@pytest.mark.parametrize("release", ["release-1", "release-2"])
def test_the_card_of_an_earlier_release_is_reproduced_exactly(release):
    manifest = psd.Store(DATA / release / "store").manifest
    digest = hashlib.sha256(manifest.card.encode()).hexdigest()
    assert digest == manifest.files["README.md"]["sha256"]


def test_the_card_of_an_earlier_release_has_its_words_and_defaults_and_no_local_path(tmp_path):
    content = json.loads((DATA / "release-2/store/manifest.json").read_text())
    content["stats"]["files"] = 1
    changes = {"source": ["/home/ada/saw", "drill"], "dependencies": True, "max_similarity": 0.8}
    content["options"] |= changes
    (tmp_path / "manifest.json").write_text(json.dumps(content))
    card = psd.Store.unchecked(tmp_path).manifest.card
    assert "\n1 files, 214 identifiers: " in card and "--max-similarity" not in card
    assert (
        "saw drill > sources.txt\nsemantic-dataset build STORE --sources=sources.txt --dep" in card
    )
    assert "/home" not in card


@pytest.mark.parametrize("environment", ["/home/lovelace/.venv", "../lovelace/.venv/"])
def test_the_new_options_are_spelled_as_flags_without_a_local_path(
    own_store, tmp_path, environment
):
    changes = {"environment": environment, "import_roots": ["lib", "tools"], "gitignore": False}
    manifest = psd.Store(own_store).manifest
    assert "gitignore" not in manifest.card
    manifest = replace(manifest, options=manifest.options | changes)
    (own_store / "manifest.json").write_text(manifest.to_json())
    exported = (psd.export(own_store, tmp_path / "dense") / "README.md").read_text()
    flags = "--environment=.venv --import-root=lib --import-root=tools --no-gitignore"
    for card in (str(data_card(manifest)), exported):
        assert flags in card and "lovelace" not in card
    assert b"lovelace" not in _data_files(psd.Store(own_store), "lab/data")["manifest.json"]
    assert "lovelace" not in psd.report(own_store, tmp_path / "report.html").read_text()


def test_a_line_that_both_changed_stays_the_users(own_store, options, caplog):
    card = own_store / "README.md"
    line = next(line for line in card.read_text().split("\n") if line.startswith("Rows:"))
    card.write_text(card.read_text().replace(line, f"{line} Checked twice."))
    psd.build(own_store, **options | {"max_length": 20})
    assert card.read_text().count("Rows:") == 1 and f"{line} Checked twice." in card.read_text()
    assert "keeps your text in place of these lines" in caplog.text and "\nRows: " in caplog.text


@pytest.mark.parametrize(
    "front_matter", ["", "---\n{license: mit}\n---\n", "---\nconfigs: []\n---\n"]
)
def test_a_card_written_from_scratch_gets_only_the_shards(own_store, options, front_matter):
    (own_store / "README.md").write_text(f"{front_matter}# Mine\n\nAll my own words.\n")
    with pytest.raises(StoreError, match="does not list the store's shards"):
        psd.verify(own_store)
    store = psd.build(own_store, **options | {"max_length": 20})
    assert read_card(own_store).body == "# Mine\n\nAll my own words.\n"
    assert len(datasets.load_dataset(str(own_store), split="test")) == store.stats["rows"]["test"]


@pytest.mark.parametrize(
    ("content", "message"),
    [("café".encode("utf-16"), "not UTF-8"), (b"---\ntags: [a\n---\n", "YAML at the top")],
)
def test_a_card_that_cannot_be_merged_is_refused(own_store, options, content, message):
    (own_store / "README.md").write_bytes(content)
    with pytest.raises(StoreError, match=message):
        psd.build(own_store, **options)
    assert (own_store / "README.md").read_bytes() == content


def test_no_edit_is_lost_in_any_merge():
    rng = random.Random(0)

    def change(lines, author):
        lines = list(lines)
        for number in range(rng.randrange(5)):
            start = rng.randint(0, len(lines))
            added = [f"{author} {number}.{n}\n" for n in range(rng.randrange(3))]
            lines[start : start + rng.randrange(3)] = added
        return lines

    for _ in range(500):
        base = [rng.choice(["\n", "```\n", f"line {n}\n"]) for n in range(12)]
        theirs, ours = change(base, "theirs"), change(base, "ours")
        old, edit, new = (Card("", "".join(lines)) for lines in (base, theirs, ours))
        merged = merge_cards(old, edit, new).body.splitlines(keepends=True)
        assert [line for line in merged if "theirs" in line] == [t for t in theirs if "theirs" in t]
        assert merge_cards(old, old, new).body == new.body
        assert merge_cards(old, edit, old).body == edit.body


@pytest.fixture
def cards():
    """A generated card, and the next one, with another source, figure and shard."""
    old = psd.Store(DATA / "release-2/store").manifest.card
    new = old.replace("|  |\n\n## Provenance", "|  |\n| `shop` |  |  |  |  |\n\n## Provenance")
    return old, new.replace("9 files", "16 files").replace("train-00000-ae", "train-00000-ff")


def merged(old, edit, new):
    return merge_cards(*map(Card.parse, (old, edit, new)))


def test_moved_sections_are_renewed_where_they_are(cards, caplog):
    def reordered(text):
        head, fields, figures, sources, *rest = text.split("\n## ")
        return "\n## ".join([head, sources, figures, fields, *rest])

    old, new = cards
    assert merged(old, reordered(old), new).body == Card.parse(reordered(new)).body
    assert merged(old, new, new).body == Card.parse(new).body and not caplog.text


@pytest.mark.parametrize("line_end", ["\r", "  \n"])
def test_a_card_is_renewed_however_its_lines_end(cards, tmp_path, line_end):
    old, new = cards
    (tmp_path / "README.md").write_bytes(old.replace("\n", line_end).encode())
    card = merge_cards(Card.parse(old), read_card(tmp_path), Card.parse(new))
    assert (card.configs, card.body.split()) == (
        Card.parse(new).configs,
        Card.parse(new).body.split(),
    )


def test_nothing_is_put_into_prose_that_replaced_a_table(cards, caplog):
    def with_prose(text):
        return re.sub(r"\| Source .*?\n\n", "One,\ntwo,\nthree,\nfour.\n\n", text, flags=re.DOTALL)

    old, new = cards
    assert merged(old, with_prose(old), new).body == Card.parse(with_prose(new)).body
    assert "| `shop` |" in caplog.text


def test_added_splits_and_settings_of_a_config_stay(cards):
    def with_more(text):
        more = '  - {split: validation, path: [extra.parquet]}\n  description: "Rows, see #12"  # Ada\'s\n'
        return text.replace("- config_name: descriptions", f"{more}- config_name: descriptions")

    old, new = cards
    card = merged(old, with_more(old), new)
    assert card.metadata["configs"] == Card.parse(with_more(new)).metadata["configs"]
    assert card.front_matter.count("#12") == card.front_matter.count("# Ada's") == 1


def test_a_config_goes_with_its_table_unless_a_split_was_added(cards, caplog):
    old, _ = cards
    entry = re.search(r"- config_name: outlooks\n(?:  .*\n)+", old)[0]
    new = old.replace(entry, "")
    assert "outlooks" not in merged(old, old, new).configs and not caplog.text
    described = old.replace(entry, f"{entry}  description: Mine.\n")
    assert "outlooks" not in merged(old, described, new).configs and "Mine." in caplog.text
    extended = old.replace(entry, f"{entry}  - {{split: extra, path: mine.csv}}\n")
    assert merged(old, extended, new).splits("outlooks") == {"extra": ["mine.csv"]}


@pytest.mark.parametrize(
    "front_matter",
    ["  tags: [a]\n  configs: []\n", "configs: [\n] \ntags: [a]\n", '{"tags": ["a"]}\n'],
)
def test_any_layout_of_yaml_is_merged(cards, front_matter):
    old, new = cards
    card = merged(old, f"---\n# Mine.\n{front_matter}---\n", new)
    assert card.metadata == {"tags": ["a"], "configs": Card.parse(new).metadata["configs"]}
    assert "# Mine." in card.front_matter


def test_the_cards_command_makes_the_same_store(store, options, tmp_path, cli):
    card = (store.path / "README.md").read_text()
    assert f"```\n{install_command(store.manifest.tools, package_origin())}\nsemantic-" in card
    precision = store.manifest.vectors["precision"]
    assert f"embedding_precision: {precision}\n" in card and f"-precision={precision}" in card
    assert "not checked for the texts of any benchmark" in card
    assert "` | the standard library alone |" in card
    assert "Antoine Descamps" in card and options["source"] not in card
    command = shlex.split(
        next(line for line in card.splitlines() if line.startswith("semantic-dataset build"))
    )
    # The card gives only the names of local folders.
    local = {"--source": options["source"], "--embedding-model": options["embedding_model"]}
    flags = dict(flag.split("=") for flag in command[3:]) | local
    cli("build", tmp_path, *(f"{flag}={value}" for flag, value in flags.items()))
    assert tables_of(psd.Store(tmp_path)) == tables_of(store)
