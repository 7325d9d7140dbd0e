"""Put a source's requirements to uv in such a way that a problem costs only the package that has it.

Left alone, a resolver fails as a whole if one project has no wheel, or goes back to an ancient release
that does without it. So such projects are found and left out. A project that uv still cannot take,
for its platform or for a conflict, gets its version apart, and uv is given its requirements instead.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain

from ...errors import SourceError
from .declared.declarations import Declarations
from .requirements import Need, leading_name, parse_need
from .uv import NoWheelError, Release, Uv
from .wheels import Contents, contents_of

FROM_ELSEWHERE = "it comes from a path, a URL or another index, which is never used"
# What stands for the source where a project's name is expected.
_SOURCE = ""


@dataclass
class Choice:
    """The versions that were chosen for some requirements.

    Attributes:
        versions: The version of each project that has a wheel.
        missing: Why each of the other projects cannot be had, by its requirement.
        unmet: The requirements that the versions do not meet, with the project that has each.
    """

    versions: dict[str, str] = field(default_factory=dict)
    missing: dict[Need, str] = field(default_factory=dict)
    unmet: list[tuple[str, Need]] = field(default_factory=list)


class Versions:
    """Chooses versions for one source, within what it declares and what an earlier build pinned.

    Attributes:
        elsewhere: The projects that the source takes from somewhere other than the user's index.
        python: The version of Python that versions are chosen for.
    """

    def __init__(self, declared: Declarations, pinned: Mapping[str, str], uv: Uv) -> None:
        self._uv, self.python, self._has_pins = uv, declared.python, bool(pinned)
        self.elsewhere = {
            project
            for project, origins in declared.origins.items()
            if not all(map(uv.index.includes, origins))
        } - declared.projects
        self._never = self.elsewhere | declared.projects
        self._limits, self._preferred = _limits(declared, pinned)

    def choose(self, needs: Iterable[Need]) -> Choice:
        """Return versions for some of the source's requirements, and for all that these need.

        Raises:
            SourceError: The index cannot be asked, and there are pins, which must not be lost.
        """
        return _Attempt(self, needs, self._never).choose()

    def limit_of(self, project: str) -> Need:
        return self._limits.get(project, Need(project))

    def newest(self, need: Need) -> Release:
        """Return the newest release that a requirement and the source allow, or raise a SourceError."""
        versions = need.versions & self.limit_of(need.project).versions
        return self._uv.newest(f"{need.project}{versions}", self.python)

    def contents_of(self, release: Release) -> Contents:
        return contents_of(release, self._uv.index)

    def resolve(
        self, needs: Iterable[Need], excluded: Collection[str], *, follow: bool = True
    ) -> dict[str, str] | None:
        """Return uv's versions for some requirements, as if nothing needed the `excluded` projects."""
        lines = [str(need) for need in needs if need.project not in excluded]
        if not lines:
            return {}
        try:
            return self._uv.resolve(
                lines,
                self.python,
                constraints=[str(limit) for limit in self._limits.values() if limit.versions],
                excluded=excluded,
                preferred=self._preferred,
                follow=follow,
            )
        except SourceError as error:
            if self._has_pins:
                raise SourceError(
                    f"The pinned dependencies cannot be fetched: {error} Check pip's index."
                ) from error
            # The index may fail for one project only, which `newest` will then show.
            return None


class _Attempt:
    """The state of one choice: the requirements that are put to uv, and the projects kept from it."""

    def __init__(self, versions: Versions, needs: Iterable[Need], never: Collection[str]) -> None:
        self._versions = versions
        self._needs = [(_SOURCE, need) for need in needs]
        self._excluded = set(never)
        self._examined: set[Need] = set()
        self._apart: dict[str, str] = {}
        self._resolved: dict[str, str] = {}
        self._reasons: dict[Need, str] = {}

    def choose(self) -> Choice:
        self._examine_those_that_fail([need for _, need in self._needs])
        if not self._resolve_together():
            self._resolve_in_turn()
        versions = self._resolved | self._apart
        missing = {need: why for need, why in self._reasons.items() if need.project not in versions}
        unmet = [
            (parent, need)
            for parent, need in self._needs
            if need.project in versions and not need.accepts(versions[need.project])
        ]
        return Choice(versions, missing, unmet)

    def _examine_those_that_fail(self, needs: list[Need]) -> None:
        """Halve a list that uv cannot resolve, until the requirements that are to blame are left."""
        if self._resolve(needs) is not None:
            return
        if len(needs) == 1:
            self._examine(needs[0])
        else:
            self._examine_those_that_fail(needs[: len(needs) // 2])
            self._examine_those_that_fail(needs[len(needs) // 2 :])

    def _resolve_together(self) -> bool:
        """Resolve all the requirements at once, and return whether that worked."""
        needs = [need for _, need in self._needs]
        if (versions := self._resolve(needs)) is None:
            return False
        direct = {need.project for need in needs}
        indirect = [Need(project) for project in versions if project not in direct]
        newest = self._versions.resolve(needs + indirect, self._excluded, follow=False) or {}
        for need in needs + indirect:
            is_held_back = versions.get(need.project) != newest.get(need.project)
            if is_held_back and (need.project in direct or self._is_held_from_below(need, needs)):
                self._examine(need)
        if (versions := self._resolve(need for _, need in self._needs)) is None:
            return False
        self._resolved = versions
        return True

    def _is_held_from_below(self, need: Need, needs: list[Need]) -> bool:
        """Return whether an indirect dependency's newest release would do, but for what it requires."""
        release = self._newest(need)
        if not release:
            return False
        newest = Need.exactly(need.project, release.version)
        if self._resolve([newest]) is not None:
            return False
        below = {one.project for one in self._requirements_of(release, need)}
        return self._versions.resolve([*needs, newest], self._excluded | below) is not None

    def _resolve_in_turn(self) -> None:
        """Meet each requirement that can be met with those before it. The list grows meanwhile."""
        met: list[Need] = []
        for _, need in self._needs:
            self._examine(need)
            if (versions := self._resolve([*met, need])) is not None:
                met.append(need)
                self._resolved = versions
            elif not self._is_settled(need.project):
                # If the source allows no version that fits, its own requirement comes first.
                limit = self._versions.limit_of(need.project)
                if release := self._newest(need) or (limit.versions and self._newest(limit)):
                    self._set_apart(release, need)

    def _examine(self, need: Need) -> None:
        """Keep from uv whatever stops it from taking the newest release for a requirement."""
        if need in self._examined or need.project in self._excluded:
            return
        self._examined.add(need)
        if need.is_url:
            self._reasons[Need(need.project)] = FROM_ELSEWHERE
            self._excluded.add(need.project)
            return
        if not (release := self._newest(need)):
            if not self._has_any_wheel(need.project):
                self._excluded.add(need.project)
            return
        alone = [need, Need.exactly(need.project, release.version)]
        if self._resolve(alone) is None:
            further = self._requirements_of(release, need)
            for one in sorted(further, key=lambda one: not one.is_url):
                self._examine(one)
            if self._resolve(alone) is None and not self._is_settled(need.project):
                self._set_apart(release, need)

    def _set_apart(self, release: Release, need: Need) -> None:
        self._apart[need.project] = release.version
        self._excluded.add(need.project)
        for further in self._requirements_of(release, need):
            self._needs.append((need.project, further))
            if further.is_url:
                self._examine(further)

    def _is_settled(self, project: str) -> bool:
        return project in self._resolved or project in self._excluded

    def _resolve(self, needs: Iterable[Need]) -> dict[str, str] | None:
        return self._versions.resolve(needs, self._excluded)

    def _newest(self, need: Need) -> Release | None:
        try:
            return self._versions.newest(need)
        except SourceError as error:
            self._reasons.setdefault(need, reason_of(error))
            return None

    def _has_any_wheel(self, project: str) -> bool:
        try:
            return bool(self._versions.newest(Need(project)))
        except SourceError:
            return False

    def _requirements_of(self, release: Release, need: Need) -> list[Need]:
        try:
            lines = self._versions.contents_of(release).requirements
        except SourceError:
            # Opening the wheel will fail too, and say why.
            return []
        needs: list[Need] = []
        for line in lines:
            try:
                needs += filter(None, [parse_need(line, self._versions.python, need.extras)])
            except ValueError:
                reason = f"{release.project} {release.version} has a malformed requirement for it"
                self._reasons[Need(leading_name(line))] = reason
        return needs


def reason_of(error: SourceError) -> str:
    """Return why a dependency cannot be had, without the remedy that suits a source."""
    return (error.reason if isinstance(error, NoWheelError) else str(error)).rstrip(".")


def _limits(declared: Declarations, pinned: Mapping[str, str]) -> tuple[dict[str, Need], list[str]]:
    """Return the versions that each project may have, and the pins that are only preferred.

    A lock's pins come before an earlier build's. If the source no longer accepts one pin of either,
    those of the indirect dependencies may be out of date too, and so give way where they must.
    """
    wanted: dict[str, list[Need]] = defaultdict(list)
    locked: dict[str, list[str]] = defaultdict(list)
    for need in declared.needs:
        wanted[need.project].append(need)
    for need in declared.constraints:
        if need.pin:
            locked[need.project].append(need.pin)
        else:
            wanted[need.project].append(need)
    pin_sets = [dict(locked), {project: [version] for project, version in pinned.items()}]

    limits = {}
    for project, needs in wanted.items():
        stated = (need.pin for need in needs if need.pin and needs[0].accepts(need.pin))
        earlier = (pin for pins in pin_sets for pin in pins.get(project, ()))
        fitting = (pin for pin in earlier if all(need.accepts(pin) for need in needs))
        pin = next(chain(stated, fitting), None)
        limits[project] = Need.exactly(project, pin) if pin else Need(project, needs[0].versions)

    preferred: list[str] = []
    for pins in pin_sets:
        is_current = all(
            limits[project].pin and any(map(limits[project].accepts, pins[project]))
            for project in pins.keys() & limits.keys()
        )
        others = {name: Need.exactly(name, pins[name][0]) for name in pins if name not in limits}
        if is_current:
            limits |= others
        else:
            preferred += map(str, others.values())
    return limits, preferred
