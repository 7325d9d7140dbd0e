"""Show a `Trainer`'s steps and loss in this package's progress display."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from transformers import PrinterCallback, ProgressCallback, Trainer, TrainerCallback, TrainerState

from ..progress import Progress, announce, progress_bar, quiet_libraries


@contextmanager
def showing_progress(trainer: Trainer) -> Iterator[None]:
    """Replace a trainer's own bar and printed dicts with a stage, and a line for each logged loss."""
    trainer.remove_callback(ProgressCallback)
    trainer.remove_callback(PrinterCallback)
    with quiet_libraries(), ExitStack() as open_stage:
        # Under torchrun, the first process speaks for all.
        if trainer.is_world_process_zero():
            trainer.add_callback(_ShowProgress(open_stage))
        yield


class _ShowProgress(TrainerCallback):
    """The stage is kept in `open_stage`, so that it is also erased if training fails."""

    _progress: Progress

    def __init__(self, open_stage: ExitStack) -> None:
        self._open_stage = open_stage

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        if state.global_step:
            announce(f"Carrying on from step {state.global_step:,}.")
        self._progress = self._open_stage.enter_context(
            progress_bar("Training", state.max_steps, " steps", done=state.global_step)
        )

    def on_step_end(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self._progress.update()

    def on_log(self, args: Any, state: TrainerState, control: Any, **details: Any) -> None:
        # The last log sums up the run, and has no loss of its own.
        loss = details["logs"].get("loss")
        if loss is not None:
            self._progress.set_note(f"loss {loss:.3f}")
            announce(f"Step {state.global_step:,} of {state.max_steps:,}: loss {loss:.3f}")

    def on_evaluate(self, args: Any, state: TrainerState, control: Any, **details: Any) -> None:
        loss = details["metrics"]["eval_loss"]
        announce(f"Step {state.global_step:,} of {state.max_steps:,}: held-out loss {loss:.3f}")

    def on_train_end(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self._open_stage.close()
