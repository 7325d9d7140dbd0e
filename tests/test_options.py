import configparser
import dataclasses
import re

import pytest
from helpers import REPO

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.cli.flags import ALL_OPTIONS
from pytorch_semantic_dataset.errors import OptionError
from pytorch_semantic_dataset.options import Options, resolve_options


def test_a_source_drops_what_the_preset_says_about_pytorch():
    options = resolve_options("small", {"source": "code", "max_bytes": 99})
    assert (options.include, options.max_sequences) == ((), None)
    assert (options.min_bytes, options.max_bytes) == (1, 99)
    assert options.tokenizer == "HuggingFaceTB/SmolLM2-135M"


def test_description_fields_have_one_order():
    options = resolve_options("default", {"description_fields": ["scope, name", "kind"]})
    assert options.description_fields == ("name", "kind", "scope")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"max_lenght": 3}, "Did you mean 'max_length'"),
        ({"max_length": 0}, "at least 1"),
        ({"max_length": "256"}, "whole number"),
        ({"workers": True}, "whole number"),
        ({"analyzer": "pyright"}, "jedi, ty"),
        ({"test_size": 20}, "from 0 to 1"),
        ({"min_bytes": 10**9}, "above max_bytes"),
        ({"description_fields": "name,colour"}, "'colour'"),
        ({"description_fields": []}, "needs one of"),
        ({"include": 3}, "list of strings"),
        ({"tokenizer": ""}, "non-empty"),
        ({"source": []}, "No source"),
        ({"source": ["a", 3]}, "non-empty"),
        ({"sources": ["a", "b"]}, "Give a list as `source`"),
        ({"dependencies": "no"}, "True or False"),
        ({"split_by": "package"}, "file, source"),
        ({"max_similarity": 80}, "from 0.5 to 1"),
        ({"ray_address": "auto"}, "engine ray"),
    ],
)
def test_wrong_options_are_explained(overrides, message):
    with pytest.raises(OptionError, match=message):
        resolve_options("default", overrides)


def test_every_option_has_a_flag_and_is_in_the_manual():
    names = [field.name for field in dataclasses.fields(Options)]
    names.insert(1, "sources")  # a file, which becomes `source`
    assert list(ALL_OPTIONS) == names
    manual = (REPO / "docs/options.md").read_text()
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_the_version_is_the_same_everywhere():
    setup = configparser.ConfigParser()
    setup.read(REPO / "setup.cfg")
    script = re.search(r'VERSION = "(.*)"', (REPO / "pytorch_semantic_dataset.py").read_text())
    assert setup["metadata"]["version"] == script[1] == psd.__version__


def test_every_public_name_can_be_imported():
    assert all(getattr(psd, name) for name in psd.__all__)
