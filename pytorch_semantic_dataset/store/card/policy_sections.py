"""The sections of a card that a data policy asks for. Each says what was done, and what was not."""

from ...policy.authorship import GENERATED, MINIFIED, VENDORED
from ...policy.matches import EMAIL, EMAIL_PLACEHOLDER, SECRET, SECRET_PLACEHOLDER
from ...policy.spdx import UNKNOWN_LICENCE
from ...progress import counted
from ...sources.screening import CONTAMINATED, NO_LICENCE, OTHER_LICENCE
from ...sources.select import COPY, NEAR_COPY, NOT_DRAWN
from ..manifest import LICENCES, SOURCES_OF_EXPORT, Manifest, shareable_options
from .markdown import code_span, table

_LICENCES_LISTED = 20
# What the shorter reasons of the `skipped` table mean. The others speak for themselves.
_EXPLANATIONS = {
    GENERATED: "A tool wrote it, as its header or its name says.",
    VENDORED: "It lies in a folder of other projects' code.",
    MINIFIED: "Most of it stands in very long lines.",
    OTHER_LICENCE: "Its licence is not one of those allowed.",
    NO_LICENCE: "Its licence could not be told.",
    CONTAMINATED: "It holds a text of the benchmark that the code was checked against.",
    NEAR_COPY: "It would have put training code into the test split.",
    NOT_DRAWN: "The rows are a sample.",
    COPY: "The first file with the same text gives the rows.",
    "not included": "It was not chosen, by `include` or `exclude`.",
    "stub": "Stubs only inform the analyzer.",
    "too large": "It is over the limit on size.",
    "too small": "It is empty, or under the limit on size.",
}


def removed_section(manifest: Manifest, *, is_export: bool) -> str:
    """Return the section on the files that gave no rows, and the filters that were on."""
    options, skipped = shareable_options(manifest.options), manifest.stats["skipped"]
    parts = ["## What was removed"]
    if options["licences"]:
        parts.append(f"Only code under {', '.join(map(code_span, options['licences']))} was kept.")
    if options["decontaminate"]:
        benchmarks = ", ".join(map(code_span, options["decontaminate"]))
        parts.append(f"The code was checked for the texts of {benchmarks}.")
    if not skipped:
        return "\n\n".join([*parts, "Every Python file of the sources gave rows."])
    rows = [
        (reason, f"{count:,}", _EXPLANATIONS.get(reason, "")) for reason, count in skipped.items()
    ]
    parts.append(table(["Reason", "Files", "Why"], rows))
    if "skipped" in manifest.tables and not is_export:
        parts.append("The `skipped` table names each of them.")
    return "\n\n".join(parts)


def sensitive_section(manifest: Manifest) -> str:
    """Return the section on secrets and personal data."""
    options, replaced = manifest.options, manifest.stats["replaced"]
    sentences = []
    for kind, what, placeholder, was_replaced in (
        (SECRET, "Keys, tokens and passwords", SECRET_PLACEHOLDER, not options["keep_secrets"]),
        (EMAIL, "E-mail addresses", EMAIL_PLACEHOLDER, options["clean"]),
    ):
        if was_replaced:
            sentences.append(
                f"{what} were replaced by `{placeholder}` before the analysis "
                f"({replaced.get(kind, 0):,} found)."
            )
        else:
            sentences.append(f"{what} were left in the code.")
    sentences.append("`semantic-dataset audit` looks for both, by rules that can miss some.")
    done = " ".join(sentences)
    return (
        f"## Personal and sensitive information\n\n{done}\n\n"
        "People's names stay in comments and copyright notices. No other kind of personal data, such "
        "as telephone numbers or network addresses, was looked for."
    )


def licence_section(manifest: Manifest, *, is_export: bool) -> str:
    """Return the section that counts the files under each licence, and says where the notices are."""
    counts = manifest.stats["licences"]
    parts = [
        "## Licence",
        "The code, and the text drawn from it, keep the licence of their source.",
    ]
    if counts:
        rows = [
            ("not known" if licence == UNKNOWN_LICENCE else code_span(licence), f"{count:,}")
            for licence, count in counts.items()
        ]
        parts.append(table(["Licence", "Files"], rows[:_LICENCES_LISTED]))
        if rest := list(counts.values())[_LICENCES_LISTED:]:
            parts.append(f"Rarer licences cover {counted(sum(rest), 'more file')}.")
        parts.append(
            "These were read by a program, from the files' headers, the notices and the projects' "
            "metadata. `semantic-dataset audit --json` gives that of each file in a store."
        )
    notices = []
    if any(name.startswith(LICENCES) for name in manifest.files):
        notices.append(f"The notices are in `{LICENCES}`.")
    if manifest.has_repositories:
        where = f"`{SOURCES_OF_EXPORT}`" if is_export else "the `sources` table"
        notices.append(f"Each repository's notices are in {where}.")
    return "\n\n".join([*parts, " ".join(notices) or "No notice was found in the source."])
