"""The checks and normalisers that options are declared with.

Both kinds take an option's name and its value. A check raises an `OptionError` if the value cannot
be used. A normaliser returns the one form in which `Options` keeps a value that users may write in
several, so that equal settings give equal manifests and cache keys.
"""

import difflib
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from ..errors import OptionError
from ..files.location import is_url

Check = Callable[[str, Any], None]
Normaliser = Callable[[str, Any], Any]


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a value that is not one of `choices`, and suggest the nearest one."""
    choices = list(choices)
    if value not in choices:
        raise OptionError(f"{name} cannot be {value!r}. {suggest(str(value), choices)}")


def check_integer(name: str, value: object, least: int) -> None:
    """Refuse anything but a whole number of at least `least`. A bool does not count as one."""
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise OptionError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_text(name: str, value: object) -> None:
    """Refuse anything but a non-empty string without null bytes."""
    if not (isinstance(value, str) and value):
        raise OptionError(f"{name} must be a non-empty string, not {value!r}.")
    if "\0" in value:
        raise OptionError(f"{name} cannot hold a null byte, as {value!r} does.")


def check_bool(name: str, value: object) -> None:
    """Refuse anything but True and False, since a string such as "no" would count as true."""
    if not isinstance(value, bool):
        raise OptionError(f"{name} must be True or False, not {value!r}.")


def check_sources(name: str, value: object) -> None:
    """Refuse anything but one source or a non-empty tuple of sources."""
    sources = value if isinstance(value, tuple) else (value,)
    if not sources:
        raise OptionError("No source is given. Name at least one.")
    for source in sources:
        check_text(name, source)


def at_least(least: int) -> Check:
    """Return a check for a whole number of at least `least`."""
    return partial(check_integer, least=least)


def between(low: float, high: float) -> Check:
    """Return a check for a number from `low` to `high`, both included."""

    def check(name: str, value: object) -> None:
        if not (isinstance(value, int | float) and low <= value <= high):
            raise OptionError(f"{name} must be a number from {low} to {high}, not {value!r}.")

    return check


def some_of(choices: Sequence[str]) -> Check:
    """Return a check for one or more of `choices`."""

    def check(name: str, values: Sequence[str]) -> None:
        if not values:
            raise OptionError(f"{name} needs one of: {', '.join(choices)}.")
        for value in values:
            check_choice(name, value, choices)

    return check


def suggest(wrong: str, choices: list[str]) -> str:
    """Return the remedy for a wrong name: the nearest choice, if one is near, and all of them."""
    near = difflib.get_close_matches(wrong, choices, n=1)
    hint = f"Did you mean {near[0]!r}? " if near else ""
    return f"{hint}Choose from: {', '.join(choices)}."


def path_as_text(value: object) -> object:
    """Return a path object as a string, and any other value as it is."""
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def as_absolute_path(name: str, value: object) -> object:
    """Return a path in a form that means the same from any working directory."""
    if isinstance(value, str) and value and "\0" not in value:
        return os.path.abspath(os.path.expanduser(value))
    return value


def as_paths_or_urls(name: str, value: object) -> tuple[object, ...]:
    """Return one or more places without repeats: URLs as they are, and paths made absolute."""
    places = as_strings(name, value)
    for place in places:
        check_text(name, place)
    return tuple(
        dict.fromkeys(one if is_url(one) else as_absolute_path(name, one) for one in places)
    )


def none_from_text(name: str, value: object) -> object:
    """Return None for the word "none", which is how a command line writes it."""
    if isinstance(value, str) and value.lower() == "none":
        return None
    return value


def as_path_or(word: str) -> Normaliser:
    """Return a normaliser that keeps `word`, reads "none" as None, and makes a path absolute."""

    def normalise(name: str, value: object) -> object:
        return word if value == word else as_absolute_path(name, none_from_text(name, value))

    return normalise


def as_strings(name: str, value: object) -> tuple[str, ...]:
    """Return one string, a list of strings or None as a tuple of strings."""
    if isinstance(value, str):
        return (value,)
    if not value:
        return ()
    if isinstance(value, list | tuple | set):
        items = [path_as_text(item) for item in value]
        strings = tuple(item for item in items if isinstance(item, str))
        if len(strings) == len(items):
            return strings
    raise OptionError(f"{name} must be a string or a list of strings, not {value!r}.")


def as_sorted_words(name: str, value: object) -> tuple[str, ...]:
    """Return the distinct parts of some strings, which are split at commas, in sorted order."""
    return tuple(
        sorted({part.strip() for item in as_strings(name, value) for part in item.split(",")})
    )


def in_order_of(choices: Sequence[str]) -> Normaliser:
    """Return a normaliser that splits strings at commas and puts the parts in the order of `choices`."""

    def normalise(name: str, value: object) -> tuple[str, ...]:
        given = set(as_sorted_words(name, value))
        known = [choice for choice in choices if choice in given]
        # Unknown parts are kept, so that the check can name them.
        return (*known, *sorted(given.difference(choices)))

    return normalise
