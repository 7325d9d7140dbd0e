"""A stream's saved position, and the check that it belongs to this stream."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from ...errors import DataError

STATE_VERSION = 1


def check_state(state: Mapping[str, Any], own: Mapping[str, Any], windows: int) -> None:
    """`own` is the state of the stream that is to take `state`."""
    if not isinstance(state, Mapping) or not own.keys() <= state.keys():
        raise DataError("This is not a PackedDataset state. Give what state_dict() returned.")
    if state["version"] != STATE_VERSION:
        raise DataError(
            f"The state has version {state['version']}, and this release reads {STATE_VERSION}. "
            "Upgrade pytorch-semantic-dataset."
        )
    differences = [
        f"{name} was {state['settings'].get(name)!r} and is now {value!r}"
        for name, value in own["settings"].items()
        if state["settings"].get(name) != value
    ]
    differences = differences or _shard_differences(state["shards"], own["shards"])
    if differences:
        raise DataError(f"The state is from another stream: {'; '.join(differences)}.")
    if not (isinstance(state["position"], int) and 0 <= state["position"] <= windows):
        raise DataError(
            f"The state's position {state['position']!r} is not within {windows} windows."
        )


def _shard_differences(saved: list[Any], own: list[Any]) -> list[str]:
    if len(saved) != len(own):
        return [f"it had {len(saved)} shards and now has {len(own)}"]
    return [
        f"the shard {name} has other tokens"
        if name == old_name
        else f"the shard {name} stands where {old_name} did"
        for (old_name, old_checksum), (name, checksum) in zip_longest(saved, own)
        if old_checksum != checksum
    ][:3]
