import io
import logging
import multiprocessing
import sys
import threading
from contextlib import ExitStack

import datasets
import huggingface_hub
import pytest
import torch
import transformers
from helpers import DATA, run_python, wait_until

from pytorch_semantic_dataset.model.inference import open_model
from pytorch_semantic_dataset.model.wrapper import load_base
from pytorch_semantic_dataset.progress import (
    announce,
    display,
    loading_stage,
    logger,
    progress_bar,
    quiet_libraries,
    stage,
)
from pytorch_semantic_dataset.training.progress import showing_progress


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def screen(self):
        """The lines that are left once each carriage return has let text be written over."""
        lines = []
        for written in self.getvalue().split("\n"):
            line = ""
            for part in written.split("\r"):
                line = part + line[len(part) :]
            lines.append(line.rstrip())
        return lines


@pytest.fixture(autouse=True)
def eager_display(monkeypatch):
    monkeypatch.setattr(display, "_LOG_SECONDS", 0)
    monkeypatch.setattr(display, "_REDRAW_SECONDS", 0.001)


def use_terminal(monkeypatch):
    """Not a fixture, because pytest sets sys.stderr again when the test itself starts."""
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    return terminal


def without_clock(text):
    return [line.partition(" [")[0] for line in text.splitlines()]


def test_a_terminal_keeps_messages_and_warnings_but_no_stage(monkeypatch):
    terminal = use_terminal(monkeypatch)
    monkeypatch.setattr(logger, "handlers", [logging.StreamHandler(terminal)])
    with progress_bar("Fetching", 3, " sources") as bar:
        assert "0 of 3 sources" in terminal.screen()[-1]
        announce("One \x1b[2J")
        bar.update()
        logger.warning("Two")
    assert terminal.screen() == ["One ␛[2J", "Two", ""]


def test_a_log_gets_whole_lines(capsys):
    with progress_bar("Fetching", 2000, " sources", done=999) as bar:
        bar.update()
        bar.update(1000)
    with progress_bar("Building", 64_000, "B") as bar:
        bar.update(16_000)
    with progress_bar("Evaluating", None, " tokens") as bar:
        bar.update(7)
    log = capsys.readouterr().err
    assert "\r" not in log and "\x1b" not in log
    assert without_clock(log) == [
        "Fetching:  50% 1,000 of 2,000 sources",
        "Fetching: 100% 2,000 of 2,000 sources",
        "Building:  25% 16.0kB of 64.0kB",
        "Evaluating: 7 tokens",
    ]


def test_a_log_shows_the_end_of_a_stage_only_if_it_showed_the_stage(monkeypatch, capsys):
    with progress_bar("Long", 2, " files") as bar:
        bar.update()
        monkeypatch.setattr(display, "_LOG_SECONDS", 3600)
        bar.update()
    with progress_bar("Short", 1, " files") as bar:
        bar.update()
    log = capsys.readouterr().err
    assert without_clock(log) == ["Long:  50% 1 of 2 files", "Long: 100% 2 of 2 files"]


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_a_child_that_is_forked_during_a_stage_writes_whole_lines(monkeypatch):
    use_terminal(monkeypatch)

    def work():
        sys.stderr = terminal = Terminal()
        with progress_bar("Building", 1, " files") as bar:
            # Another thread would wait for ever if the child had inherited a held lock.
            thread = threading.Thread(target=bar.update)
            thread.start()
            thread.join()
        assert without_clock(terminal.getvalue()) == ["Building: 100% 1 of 1 files"]

    with stage("Waiting"):
        child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
        child.start()
        child.join(60)
    assert child.exitcode == 0


def test_a_download_is_announced_and_counted(monkeypatch, tmp_path):
    terminal = use_terminal(monkeypatch)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    folder = huggingface_hub.file_download.repo_folder_name(repo_id="lab/big", repo_type="model")
    (blobs := tmp_path / folder / "blobs").mkdir(parents=True)
    (blobs / "cached").write_bytes(bytes(9_000_000))
    with loading_stage("base model", "lab/big"):
        (blobs / "new.incomplete").write_bytes(bytes(6_000_000))
        wait_until(lambda: "6.00MB downloaded" in terminal.getvalue())
    assert terminal.screen() == ["Downloading the base model lab/big ...", ""]


def test_loading_a_model_is_one_stage(base_model, monkeypatch):
    # Each stage would announce a download of its own.
    terminal = use_terminal(monkeypatch)
    load_base(base_model)
    open_model(DATA / "release-2/model", "cpu")
    assert "Loading the base model" in terminal.getvalue()
    # tqdm moves the cursor up only after it has drawn a second bar below the first.
    assert "\x1b[A" not in terminal.getvalue()


@pytest.mark.any_datasets
def test_libraries_are_quiet_until_the_last_block_ends(base_model, tmp_path, capsys):
    def libraries_bars(name):
        transformers.AutoModelForCausalLM.from_pretrained(base_model)
        datasets.Dataset.from_dict({"a": [1]}).save_to_disk(tmp_path / name)
        huggingface_hub.utils.tqdm(desc="Hub").close()
        log = capsys.readouterr().err
        return [bar for bar in ("Loading weights", "Saving the dataset", "Hub") if bar in log]

    with ExitStack() as first, ExitStack() as second:
        first.enter_context(quiet_libraries())
        second.enter_context(quiet_libraries())
        first.close()
        assert libraries_bars("quiet") == []
    assert libraries_bars("loud") == ["Loading weights", "Saving the dataset", "Hub"]


def test_the_callers_own_settings_survive(tmp_path):
    code = """
        import sys
        from huggingface_hub.utils import are_progress_bars_disabled, disable_progress_bars
        from pytorch_semantic_dataset.progress import quiet_libraries

        disable_progress_bars("mine")
        with quiet_libraries():
            import transformers
        print(transformers.logging.is_progress_bar_enabled(), are_progress_bars_disabled())
        print(are_progress_bars_disabled("mine"), "datasets" in sys.modules)
    """
    assert run_python(code, cwd=tmp_path) == "True False\nTrue False\n"


def test_newly_initialised_weights_are_still_reported(base_model, monkeypatch):
    terminal = use_terminal(monkeypatch)
    handlers = [logging.StreamHandler(terminal)]
    monkeypatch.setattr(logging.getLogger("transformers"), "handlers", handlers)
    with loading_stage("base model", base_model):
        transformers.AutoModelForSequenceClassification.from_pretrained(base_model)
    screen = "\n".join(terminal.screen())
    assert "score.weight" in screen and "newly initialized" in screen
    assert "\x1b" not in screen


def test_training_shows_steps_and_loss_in_place_of_the_trainers_output(
    base_model, tmp_path, capsys
):
    model = transformers.AutoModelForCausalLM.from_pretrained(base_model)
    arguments = transformers.TrainingArguments(
        tmp_path, max_steps=2, logging_steps=2, use_cpu=True, report_to="none"
    )
    ids = torch.arange(4)
    trainer = transformers.Trainer(model, arguments, None, [{"input_ids": ids, "labels": ids}])
    capsys.readouterr()
    with showing_progress(trainer):
        trainer.train()
    output = capsys.readouterr()
    assert output.out == ""
    assert without_clock(output.err) == [
        "Training:  50% 1 of 2 steps",
        "Training: 100% 2 of 2 steps",
        f"Step 2 of 2: loss {trainer.state.log_history[0]['loss']:.3f}",
    ]
