import configparser
import dataclasses
import json
import os
import re
from typing import Literal, get_args, get_origin, get_type_hints

import pytest
from helpers import DATA, REPO, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import OptionError
from pytorch_semantic_dataset.options import (
    DECLARATIONS,
    AnalyzeOptions,
    AnalyzerName,
    BuildOptions,
    EmbedOptions,
    Options,
    ProblemOptions,
    declarations,
    resolve_options,
    resources,
)
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS


def test_a_source_drops_what_the_preset_says_about_pytorch():
    options = resolve_options("small", {"source": "code", "max_bytes": 99})
    assert (options.include, options.max_sequences) == ((), None)
    assert (options.min_bytes, options.max_bytes) == (1, 99)
    assert options.tokenizer == "HuggingFaceTB/SmolLM2-135M"


@pytest.mark.parametrize("preset", ["default", "small"])
def test_jedi_is_the_analyzer_only_on_the_presets_own_source(preset):
    assert resolve_options(preset, {}).analyzer == "jedi"
    assert resolve_options(preset, {"source": None}).analyzer == "jedi"
    assert resolve_options(preset, {"source": "code"}).analyzer == "auto"
    assert resolve_options(preset, {"source": "code", "analyzer": "jedi"}).analyzer == "jedi"


def test_the_words_of_the_environment_are_no_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = ["auto", "none", None, "./auto", "./none"]
    assert [Options().changed({"environment": one}).environment for one in given] == [
        "auto", None, None, str(tmp_path / "auto"), str(tmp_path / "none"),
    ]  # fmt: skip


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
        ({"sources": ["a", "b"]}, "Cannot read the list of sources"),
        ({"dependencies": "no"}, "True or False"),
        ({"split_by": "package"}, "file, source"),
        ({"max_similarity": 80}, "from 0.5 to 1"),
        ({"ray_address": "auto"}, "engine ray"),
    ],
)
def test_wrong_options_are_explained(overrides, message):
    with pytest.raises(OptionError, match=message):
        resolve_options("default", overrides)


@pytest.mark.parametrize("name", DECLARATIONS)
def test_every_option_is_checked(name):
    with pytest.raises(OptionError, match=name):
        Options().changed({name: 1j})


def test_none_is_taken_only_where_it_means_something():
    assert Options().changed({"workers": None, "include": None}) == Options()
    for name in ("tokenizer", "analyzer", "seed", "test_size", "dependencies"):
        with pytest.raises(OptionError, match=name):
            Options().changed({name: None})


def test_manifests_record_the_options_that_shape_the_data_in_a_fixed_order():
    stored = json.loads((DATA / "release-2/store/manifest.json").read_text())["options"]
    assert [name for name in Options().shaping_data() if name in stored] == list(stored)


def test_every_option_is_in_the_manual():
    manual = (REPO / "docs/options.md").read_text()
    assert [name for name in [*DECLARATIONS, "sources"] if f"`{name}`" not in manual] == []


def test_the_analyzer_option_names_the_registered_analyzers():
    assert get_args(AnalyzerName) == tuple(ANALYZERS)


def test_the_keyword_types_match_the_declarations():
    keywords = get_type_hints(BuildOptions)
    assert keywords.keys() == {*DECLARATIONS, "sources"}
    assert get_type_hints(AnalyzeOptions).keys() == keywords.keys() - {"source"}
    for declared in dataclasses.fields(Options):
        if get_origin(declared.type) is Literal or declared.type in (bool, int, float):
            assert keywords[declared.name] == declared.type, declared.name
    for keyword_type in (BuildOptions, AnalyzeOptions, EmbedOptions, ProblemOptions):
        assert not keyword_type.__required_keys__


def test_the_version_is_the_same_everywhere():
    setup = configparser.ConfigParser()
    setup.read(REPO / "setup.cfg")
    script = re.search(r'VERSION = "(.*)"', (REPO / "pytorch_semantic_dataset.py").read_text())
    assert setup["metadata"]["version"] == script[1] == psd.__version__


def test_every_public_name_can_be_imported():
    assert all(getattr(psd, name) for name in psd.__all__)


@pytest.mark.parametrize(
    ("gigabytes", "own_groups", "limits", "count"),
    [
        pytest.param(1, None, {}, 1, id="small machine"),
        pytest.param(16, None, {}, 8, id="no control groups"),
        pytest.param(256, "0::/\n", {"memory.max": "max"}, 16, id="no limit"),
        pytest.param(16, "0::/\n", {"memory.max": 64 * 10**9}, 8, id="limit above the machine"),
        pytest.param(256, "0::/\n", {"memory.max": 7 * 10**9}, 3, id="container"),
        pytest.param(
            256,
            "0::/jobs/7/step:0\n",
            {
                "jobs/7/memory.max": 10**10,
                "jobs/7/step:0/memory.max": "max",
                "jobs/8/memory.max": 1,
            },
            5,
            id="batch job",
        ),
        pytest.param(
            256,
            "5:cpu,cpuacct:/docker/ab\n4:memory:/docker/ab\n0::/\n",
            {"memory/memory.limit_in_bytes": 13 * 10**9},
            6,
            id="container of version 1",
        ),
    ],
)
def test_the_default_workers_fit_into_the_memory(
    monkeypatch, tmp_path, gigabytes, own_groups, limits, count
):
    write_tree(tmp_path, {name: f"{limit}\n" for name, limit in limits.items()})
    if own_groups:
        (tmp_path / "own").write_text(own_groups)
    monkeypatch.setattr(resources, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "_ALL_GROUPS", tmp_path)
    monkeypatch.setattr(declarations, "usable_cores", lambda: 16)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": gigabytes, "SC_PAGE_SIZE": 10**9}.get)
    assert Options().worker_count == count
    assert Options(workers=12).worker_count == 12
