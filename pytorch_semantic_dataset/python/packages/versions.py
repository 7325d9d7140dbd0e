"""Choose a wheel for each project that a source needs, directly or through another.

The requirements are first followed from wheel to wheel, taking the newest that fits. That shows which
projects have no wheel. A resolver would not say: it would fail as a whole, or go back to an ancient
release that does without them. If some requirement is then unmet, uv resolves the rest together.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from packaging.specifiers import SpecifierSet

from ...cache.folder import cache_threads
from ...errors import SourceError
from ...progress import logger
from .declared.declarations import Declarations
from .requirements import Need, leading_name, parse_need
from .uv import Uv
from .wheels import NoWheelError, PipSource

_DOWNLOADS_AT_ONCE = 4
# What stands for the source where a project's name is expected.
_SOURCE = ""


@dataclass(frozen=True)
class _Missing:
    """Why a requirement gets no wheel."""

    reason: str


@dataclass
class Choice:
    """The versions that were chosen for a source.

    Attributes:
        versions: The version of each project that has a wheel.
        missing: Why each of the other projects cannot be had, by its requirement.
        needs: Every requirement that was followed, with the project that has it.
    """

    versions: dict[str, str] = field(default_factory=dict)
    missing: dict[Need, str] = field(default_factory=dict)
    needs: list[tuple[str, Need]] = field(default_factory=list)

    def unmet(self) -> list[tuple[str, Need]]:
        """Return the requirements that the chosen versions do not meet."""
        return [
            (parent, need)
            for parent, need in self.needs
            if need.project in self.versions and not need.accepts(self.versions[need.project])
        ]


@dataclass(frozen=True)
class VersionChooser:
    """Chooses the versions for one source.

    Attributes:
        declared: What the source declares.
        newest: Returns the `pip:` source of the newest wheel that fits a requirement.
        requirements_of: Returns the `Requires-Dist` lines of the wheel of a `pip:` source.
        uv: The resolver.
    """

    declared: Declarations
    newest: Callable[[str], str]
    requirements_of: Callable[[str], tuple[str, ...]]
    uv: Uv

    def choose(self, pinned: Mapping[str, str]) -> Choice:
        """Return the versions. Those in `pinned` are kept for as long as the source accepts them."""
        choice = self._follow(pinned)
        unmet = choice.unmet()
        is_as_before = choice.versions.items() <= pinned.items()
        if not unmet or (is_as_before and all(parent != _SOURCE for parent, _ in unmet)):
            return choice
        try:
            return self._follow(self._resolve(choice), is_resolved=True)
        except SourceError as error:
            logger.warning("Conflicting versions stay unresolved: %s Check pip's index.", error)
            return choice

    def _follow(self, preferred: Mapping[str, str], *, is_resolved: bool = False) -> Choice:
        """Follow the requirements level by level. The first one for a project decides its version."""
        choice = Choice()
        level = [(_SOURCE, need) for need in self.declared.needs]
        tried = set(self.declared.projects)
        seen = set(level)

        def version_or_reason(need: Need) -> str | _Missing:
            version = preferred.get(need.project)
            if version and is_resolved:
                return self._version_for(Need(need.project), version)
            return self._version_for(self._constrained(need), version)

        with cache_threads(_DOWNLOADS_AT_ONCE) as threads:
            while level:
                choice.needs += level
                firsts: dict[str, Need] = {}
                for _, need in level:
                    if need.project not in tried:
                        firsts.setdefault(need.project, need)
                tried.update(firsts)
                results = threads.map(version_or_reason, firsts.values())
                for need, result in zip(firsts.values(), results, strict=True):
                    if isinstance(result, _Missing):
                        choice.missing[self._constrained(need)] = result.reason
                    else:
                        choice.versions[need.project] = result
                # A project that is known already may now be wanted with other extras.
                found = [edge for _, need in level for edge in self._needs_of(need, choice)]
                level = [edge for edge in dict.fromkeys(found) if edge not in seen]
                seen.update(level)
        return choice

    def _version_for(self, need: Need, preferred: str | None) -> str | _Missing:
        """Fetch a wheel for a requirement. Return its version, or why there is none."""
        if need.is_url:
            return _Missing("it is given by a URL or a path, which is not followed")
        try:
            if preferred and need.accepts(preferred):
                version = preferred
            else:
                version = PipSource.parse(self.newest(f"{need.project}{need.versions}")).version
            self.requirements_of(PipSource(need.project, version).address)
        except NoWheelError as error:
            return _Missing(error.reason)
        except SourceError as error:
            return _Missing(str(error).rstrip("."))
        return version

    def _constrained(self, need: Need) -> Need:
        """Return a requirement as lock and constraint files narrow it. A stale pin is passed over."""
        for constraint in self.declared.constraints:
            if constraint.project != need.project:
                continue
            if constraint.is_url:
                return replace(need, is_url=True)
            if not (pin := _exact_version(constraint)):
                need = replace(need, versions=need.versions & constraint.versions)
            elif need.accepts(pin):
                return replace(need, versions=SpecifierSet(f"=={pin}"))
        return need

    def _needs_of(self, need: Need, choice: Choice) -> Iterable[tuple[str, Need]]:
        """Yield what the chosen wheel for a requirement needs in turn."""
        if need.project not in choice.versions:
            return
        wheel = PipSource(need.project, choice.versions[need.project])
        for line in self.requirements_of(wheel.address):
            try:
                if further := parse_need(line, need.extras):
                    yield need.project, further
            except ValueError:
                reason = f"{wheel.name} {wheel.version} has a malformed requirement for it"
                choice.missing[Need(leading_name(line))] = reason

    def _resolve(self, choice: Choice) -> dict[str, str]:
        """Return versions that meet as many of the requirements as can be met together.

        A project whose requirements cannot all be met keeps its version, and costs no other project.
        """
        foreign = self._without_wheel_for_target(choice.versions)
        if (versions := self._resolve_without(foreign, choice)) is not None:
            return versions
        disputed = {need.project for _, need in choice.unmet()} - foreign
        versions = choice.versions
        for project in sorted(disputed):
            better = self._resolve_without(foreign | (disputed - {project}), choice)
            if better is not None:
                versions = better
                disputed.remove(project)
        return versions

    def _resolve_without(self, fixed: Collection[str], choice: Choice) -> dict[str, str] | None:
        """Run uv on all but the `fixed` projects, which keep their versions and their requirements."""
        excluded = {*fixed, *self.declared.projects, *(need.project for need in choice.missing)}
        ranges = [need for need in self.declared.constraints if not _exact_version(need)]
        versions = self.uv.resolve(
            [
                str(need)
                for parent, need in choice.needs
                if (parent == _SOURCE or parent in fixed) and need.project not in excluded
            ],
            constraints=[f"{need.project}{need.versions}" for need in ranges],
            excluded=excluded,
            preferred=_pins(choice.versions),
        )
        return None if versions is None else choice.versions | versions

    def _without_wheel_for_target(self, versions: Mapping[str, str]) -> set[str]:
        """Return the projects whose wheel is for another platform or Python, which uv would refuse."""
        if self.uv.resolve(_pins(versions), follow=False) is not None:
            return set()
        return {
            project
            for project, version in versions.items()
            if self.uv.resolve([f"{project}=={version}"], follow=False) is None
        }


def _exact_version(need: Need) -> str | None:
    pins = [pin.version for pin in need.versions if pin.operator == "==" and "*" not in pin.version]
    return pins[0] if pins else None


def _pins(versions: Mapping[str, str]) -> list[str]:
    return [f"{project}=={version}" for project, version in versions.items()]
