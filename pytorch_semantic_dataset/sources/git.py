"""Check out a commit of a git repository. One that is named in full is kept in the cache."""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qsl, quote, unquote

from ..cache.folder import Form, Kind, files_like, mark_used
from ..cache.scratch import scratch_folder
from ..credentials import without_credentials
from ..errors import SourceError
from ..files.location import is_git_folder
from ..processes.git import GitError, git

# A branch or a folder may have a "#" in its name, so only `#KEY=` begins a fragment.
_FRAGMENT = re.compile(r"#(\w+=.*)")
# An "@" before the repository's path belongs to a user name.
_URL_AND_REF = re.compile(r"git\+((?:\w+://[^/]*|[^/:]+:)?[^@]+)(?:@([^-].*))?")

_GIT_FILES = (
    "[A-Z_]*HEAD|config|description|index|packed-refs|shallow"
    "|(?:hooks|info|logs|objects|refs|reftable)/.+"
)
_COMMITS = Kind(
    "commits",
    "downloaded git commits",
    Form("[0-9a-f]{40}", files_like(_GIT_FILES)),
    is_download=True,
)


@dataclass(frozen=True)
class GitSource:
    """The parts of `git+URL@REF#subdirectory=PATH`.

    Attributes:
        url: The URL for git alone, since it may hold credentials.
        public_url: The URL without credentials.
        ref: A branch, tag or commit. It is "HEAD" if none was given.
        subdirectory: The folder that is the source. It is empty for the whole repository.
    """

    url: str = field(repr=False)
    public_url: str
    ref: str
    subdirectory: str

    @classmethod
    def parse(cls, source: str) -> "GitSource":
        """Read a `git+` source as pip would, or raise a SourceError."""
        # A password may hold "/", "@" or "#", so the parts are found where it is gone.
        public = without_credentials(source)
        found = _FRAGMENT.search(public)
        fragment = found[0] if found else ""
        match = _URL_AND_REF.fullmatch(public.removesuffix(fragment))
        if not match:
            raise SourceError(f"Cannot read {public!r}. Write git+URL@REF.")
        public_url, ref = match.groups()
        url = source.removeprefix("git+").removesuffix(fragment)
        if ref:
            # The ref may stand before or after a query.
            before, _, query = url.rpartition(f"@{ref}")
            url = before + query
        if is_git_folder(url):
            url = public_url = Path(os.path.realpath(url)).as_uri()
        return cls(url, public_url, ref or "HEAD", _subdirectory(public, fragment))

    def spec(self, commit: str | None) -> str:
        """Return the source without credentials, at this commit or at none."""
        ref = f"@{commit}" if commit else ""
        fragment = f"#subdirectory={quote(self.subdirectory)}" if self.subdirectory else ""
        return f"git+{self.public_url}{ref}{fragment}"

    def folder_in(self, checkout: Path) -> Path:
        """Return the source's folder in a checkout. A SourceError says if there is none inside it."""
        folder = Path(os.path.realpath(checkout / self.subdirectory))
        if not (folder.is_relative_to(checkout) and os.path.isdir(folder)):
            raise SourceError(
                f"{self.public_url} has no folder {self.subdirectory} at {self.ref}. "
                "Check the subdirectory and the ref."
            )
        return folder

    def redact(self, message: str) -> str:
        """Return a message of git, ssh or the server without credentials, also outside any URL."""
        secret_words = _words_of(self.url) - _words_of(self.public_url)
        hidden = secret_words | {unquote(word) for word in secret_words}
        message = without_credentials(message)
        for word in sorted(hidden, key=len, reverse=True):
            message = re.sub(rf"(?<![\w.]){re.escape(word)}(?!\w)", "***", message)
        return message


def _words_of(url: str) -> set[str]:
    return set(re.findall("[^:/@?&=#]+", url))


def _subdirectory(source: str, fragment: str) -> str:
    """Return the folder that a source's fragment names. `egg` only names the project, as for pip."""
    # A "+" in a folder's name is not a space.
    fields = dict(parse_qsl(fragment.removeprefix("#").replace("+", "%2B")))
    if unknown := sorted(fields.keys() - {"egg", "subdirectory"}):
        raise SourceError(
            f"Cannot use {unknown[0]} in the fragment of {source.removesuffix(fragment)}. "
            "Only #subdirectory= and #egg= are known."
        )
    return "/".join(PurePosixPath(fields.get("subdirectory", "").strip("/")).parts)


def check_out(source: GitSource, folder: Path) -> str:
    """Check the source out into an empty folder, and return the commit.

    A commit that is named in full is fetched only once, and later comes from the cache.

    Raises:
        SourceError: git is missing, or cannot fetch the ref.
    """
    if not shutil.which("git"):
        raise SourceError("git is needed to fetch this source. Install it.")
    checkout = _Checkout(source, folder)
    checkout.git("init", "--quiet")
    commits = _COMMITS.folder()
    is_full_commit = re.fullmatch("[0-9a-f]{40}", source.ref)
    if is_full_commit and checkout.fill_from_cache(commits / source.ref):
        mark_used(commits / source.ref)
        return source.ref
    checkout.fill_from_remote()
    commit = checkout.git("rev-parse", "HEAD")
    if commit == source.ref:
        _add_to_cache(folder / ".git", commits / commit)
    return commit


@dataclass(frozen=True)
class _Checkout:
    """A folder that git is filling with a source."""

    source: GitSource
    folder: Path

    def fill_from_cache(self, repository: Path) -> bool:
        """Return whether a cached repository gave the commit. A damaged one is removed."""
        if not repository.exists():
            return False
        try:
            self._fetch_ref(repository.as_uri(), "--depth=1")
        except SourceError:
            shutil.rmtree(repository, ignore_errors=True)
            return False
        return True

    def fill_from_remote(self) -> None:
        """Fetch the ref in the cheapest way that works."""
        url = self.source.url
        with suppress(SourceError):
            self._fetch_ref(url, "--depth=1")
            return
        # Some servers give no shallow history.
        with suppress(SourceError):
            self._fetch_ref(url)
            return
        # An abbreviated commit can only be found in the whole history.
        self.git("fetch", "--quiet", "--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*")
        self.git("checkout", "--quiet", self.source.ref, "--")

    def git(self, *arguments: str) -> str:
        """Run git in the folder, and return its output. If it fails, raise a SourceError."""
        try:
            return git(self.folder, *arguments)
        except GitError as error:
            lines = self.source.redact(str(error)).splitlines()
            cause = next((line for line in lines if not line.startswith("warning:")), "")
            # git's own message may show the password.
            raise SourceError(
                f"git cannot fetch {self.source.ref} from {self.source.public_url} ({cause}). "
                "Check the URL and the ref."
            ) from None

    def _fetch_ref(self, repository: str, *flags: str) -> None:
        self.git("fetch", "--quiet", *flags, "--", repository, self.source.ref)
        self.git("checkout", "--quiet", "FETCH_HEAD")


def _add_to_cache(repository: Path, target: Path) -> None:
    """Copy a `.git` folder into the cache if possible. If another build is first, its copy will do."""
    with suppress(OSError), scratch_folder(target.parent) as scratch:
        # This file names the URL, with any token in its query.
        (repository / "FETCH_HEAD").unlink()
        shutil.copytree(repository, scratch / "copy").rename(target)
