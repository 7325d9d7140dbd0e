"""Hints: inferred types in the form of patches, which an analyzer reads as if they were code."""

import re
from dataclasses import dataclass, field

from .patches import Patch

# Every name that a patch brings in begins so.
PREFIX = "_hint_"
_TYPE_VARIABLE = re.compile(rf"({PREFIX}T\w+)(?:@[\w.]+)?")


@dataclass(frozen=True)
class Hints:
    """What has been inferred about a source.

    Attributes:
        patches: The patches of each file that has any, by path, in the order of their positions.
            The first one holds the imports that the others need.
        type_variables: For each type variable of the patches, the qualified type that it stands for
            when no particular call is meant.
    """

    patches: dict[str, list[Patch]] = field(default_factory=dict)
    type_variables: dict[str, str] = field(default_factory=dict)

    def spelled_out(self, type_text: str) -> str:
        """Return an analyzer's type without the type variables of the patches."""
        return _TYPE_VARIABLE.sub(
            lambda match: self.type_variables.get(match[1], match[0]), type_text
        )

    def extra_code(self) -> dict[str, str]:
        """Return, by path, code that has a file's added imports, and changes if its patches do."""
        return {path: f"{patches[0].text}# {patches!r}" for path, patches in self.patches.items()}


NO_HINTS = Hints()
