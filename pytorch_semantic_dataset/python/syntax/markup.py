"""Turn a paragraph of reST, Markdown or LaTeX into plain text."""

import re

# Most paragraphs have none of these, and need no work.
_MAY_HAVE_MARKUP = re.compile(r"[`*\[<$\\|]")
_SPAN = re.compile(
    # A reST role or literal, or Markdown code. In square brackets, it is a link of Hugging Face's.
    r"(?P<linked>\[(?=`[^`]+`\](?![(\[])))?"
    r"(?::(?P<role>[\w:.+-]+):)?(?P<ticks>`+)(?P<code>[^`]+)(?P=ticks)_{0,2}(?(linked)\])"
    r"|(?<![\w$])(?P<dollars>\$\$?)(?P<math>[^\s$`](?:[^$`]*[^\s$`])?)(?P=dollars)(?![\w{$])"
)
# While the prose is cleaned, this character stands for each span of code or mathematics.
_HELD = "\0"
_PROSE_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # A Markdown link, and a reST citation.
        (r"(?<![\w\]])!?\[([^\[\]]+)\](?:\([^()\s]+\)|\[[A-Za-z][\w.-]*\]|\[\])", r"\1"),
        (r" ?\[[\w#*.-]+\]_(?!\w)", ""),
        # Emphasis, which `*args` and `a * b` are not.
        (r"(?<![\w*\\])(\*{1,3})([\w\0\[(\"](?:[^*]*[^\s*(,])?)\1(?![\w*])", r"\2"),
        (r"</?(?:a|b|br|code|em|i|p|strong|sub|sup|tt)(?: href=[^>]*)?/?>", ""),
        (r"<(https?://[^\s>]+)>", r"\1"),
        # A reST substitution, an escaped sign or space, and quotes in the style of TeX.
        (r"(?<!\S)\|(\w{3,})\|_?(?![\w|])", r"\1"),
        (r"\\([*_|<>\[\]])|\\ ", r"\1"),
        (r"`+", "'"),
    )
]
_LATEX_COMMAND = re.compile(r"(?<![\w:\\])\\[a-z]{2,}")
_LATEX_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\(?:text\w*|math\w+|operatorname|boldsymbol) ?\{([^{}]*)\}", r"\1"),
        (r"\\(?:left|right|big|Big|displaystyle)\b|\\[,;:! \\]", " "),
        (r"\\[dt]?frac ?\{([^{}]*)\}\{([^{}]*)\}", r"(\1)/(\2)"),
        (r"\\l(ceil|floor) ?", r"\1("),
        (r" *\\r(?:ceil|floor)", ")"),
        (r"\\(?:times|cdot)\b", "*"),
        (r"\\[lc]?dots\b", "..."),
        (r"\\leq?\b", "<="),
        (r"\\geq?\b", ">="),
        (r"(?<=[_^])\{(\w+)\}", r"\1"),
        (r"\\?\{", "("),
        (r"\\?\}", ")"),
        (r"(?<=\w)\\(?=[A-Za-z])", " "),
        (r"\\", ""),
    )
]


def plain_text(paragraph: str) -> str:
    """Return a paragraph as one line without its markup. The words and code inside it stay."""
    text = " ".join(paragraph.replace(_HELD, " ").split())
    if not _MAY_HAVE_MARKUP.search(text):
        return text
    spans = [_span_text(span) for span in _SPAN.finditer(text)]
    prose = _apply(_PROSE_RULES, _SPAN.sub(_HELD, text))
    # A rule may have removed a span along with a link's address, so there can be spans to spare.
    pieces = zip(prose.split(_HELD), [*spans, ""], strict=False)
    return " ".join("".join(words + span for words, span in pieces).split())


def _span_text(span: re.Match[str]) -> str:
    # Some projects make mathematics the role of plain backticks.
    has_latex = span["ticks"] == "`" and not span["role"] and _LATEX_COMMAND.search(span["code"])
    if span["math"] or span["role"] == "math" or has_latex:
        return _apply(_LATEX_RULES, span["math"] or span["code"])
    code = span["code"]
    if len(span["ticks"]) > 1 and not span["role"]:
        return code
    # A reference shows its title, if it has one. After a tilde, it shows only its last name.
    title = re.fullmatch(r"(.*\w.*?) ?<[^<>]+>", code)
    if title and (span["role"] or span[0].endswith("_")):
        return title[1]
    if code.startswith("~") and (span["role"] or span["linked"]):
        return code[1:].rpartition(".")[2]
    return code.lstrip(".!") if span["role"] else code


def _apply(rules: list[tuple[re.Pattern[str], str]], text: str) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text
