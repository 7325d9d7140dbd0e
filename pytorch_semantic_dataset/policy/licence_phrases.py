"""The English phrases by which `licence_wording` tells what a sentence beside a licence does."""

import re


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{patterns})\b", re.IGNORECASE | re.VERBOSE)


_PURPOSE = r"""(?:research|academic|education(?:al)?|evaluation|personal|private|internal|teaching
    |study|scientific|non-?\ ?profit)"""
# What restricts the use of code, in whatever comment it stands.
RESTRICTS = _any_of(rf"""
    non-?\ ?commercial(?:ly)? | (?:no|not\ for)\ commercial | trade\ secrets?
    | commercial\ (?:use|usage|purposes?)\b.*\b(?:prohibited|forbidden|not|requires?)
    | (?:not|never)\b.*\b(?:commercially|commercial\ (?:use|purposes?|products?))
    | proprietary\W+(?:and\W+)?confidential | confidential\W+(?:and\W+)?proprietary
    | (?:file|code|software)\ is\ (?:proprietary|confidential) | unauthori[sz]ed\ (?:copying|reproduction)
    | (?!internal|private|evaluation){_PURPOSE}\ (?:use|purposes?)\ only
    | only\ (?:be\ used\ )?for\ (?:research|academic|educational|personal)
    | do\ not\ redistribute | no\ redistribution(?=\W*$) | not\ for\ (?:re)?distribution
""")
# What restricts it where a licence or a copyright is the subject.
RESTRICTS_THERE = _any_of(rf"""
    {_PURPOSE}\ (?:use|purposes?|only) | commercial(?:ly)? | proprietary | confidential | military
    | prohibit\w* | forbid\w* | evil | royalt(?:y|ies)(?!\W+free) | (?:written|prior)\ (?:permission|consent)
    | (?:may|shall|must|can|do|to)\ ?(?:not|never|only)\ (?:be\ )?
      (?:used?|cop(?:y|ied)|(?:re)?distributed?|sell|sold|shared?|reproduced?|train\w*)
    | (?:not|only)\ (?:permitted|allowed) | additional\ (?:terms|conditions|restrictions)
    | must\ (?:pay|buy|purchase|obtain) | property\ of | protected\ (?:by|under)
""")
# The words with which terms are set. No title, copyright line or note of origin needs them.
LIMITS = _any_of(rf"""
    \w*[ck]omm?er[cz]ial\w* | \w*kommerz\w* | proprietary | confidential | military | nuclear | weapons?
    | evil | harm\w* | {_PURPOSE}\ (?:use|usage) | non-?\ ?profit | purposes? | only | copyleft
    | (?:solely|exclusively)\ (?:for|by|to|with)
    | except | exclud\w* | unless | prohibit\w* | forbid\w* | restrict\w* | disallow\w* | ban(?:s|ned)?
    | barred | limited\ to | reserved\ (?:for|to) | fees? | pay\w* | paid | owes? | royalt\w* | purchas\w*
    | buy | sell\w* | sold | (?:re)?sales? | expire\w* | revo[kc]\w* | terminat\w* | void | consent
    | approval | riders? | addend\w* | compet(?:e|es|ing|itors?) | trial | surveillance | source.available
""")
# The small words of a permission or a duty. They are too common to count outside a legal sentence.
OBLIGES = _any_of(r"""
    no|not|never|none|nobody|cannot|\w+n['\u2019]t|must|shall|(?-i:may|MAY)|without|needs?|requires?|required
    | you|your|use|used|usage|using|permi[st]\w*|allow\w*|grant\w*|agree\w*|provided\ that|subject\ to
    | (?:additional|further|extra|special)\ (?:terms?|conditions?|clauses?) | exceptions?|until|obliged
    | ha(?:s|ve)\ to
""")
# Turns of phrase that have such words and set no terms.
HARMLESS = _any_of(r"""
    all\ rights\ reserved | licen[sc]ed\ to\ .{1,40}\ under\ a\ contributor\ agreement
    | (?:you\ )?may\ (?:also\ )?(?:obtain|find|be\ found|be\ obtained|choose)
    | permission\ is\ hereby\ granted,\ free\ of\ charge,\ to\ any\ person\ obtaining\ a\ copy
      (?:\ of\ this\ software)?(?=\W*$)
    | you\ should\ have\ received | if\ not,?\ (?:see|write|please) | at\ your\ (?:option|choice)
    | use\ of\ this\ (?:source\ code|software|file|code)(?=\ is\ (?:governed|subject\ to))
    | see\ the\ license\ for\ the\ specific\ language\ governing\ permissions\ and
      (?:\ limitations\ under\ the\ license)?
    | you\ (?:may|can)\ (?:use|redistribute|modify|distribute|copy)(?=.*\bunder\ the\b) | to\ you | thank\ you
    | (?:may\ be\ )?used(?=\ under) | used\ with\ permission | not\ limited\ to
    | you\ may\ not\ use\ this\ file\ except\ in\ compliance
    | (?:unless|except\ (?:as|where|when))\ (?:otherwise\ \w+|\w+\ otherwise|noted)
    | subject\ to\ the\ (?=same\ licen|licen[sc]e\ terms) | (?:no|without(?:\ any)?)\ warrant(?:y|ies)
""")
# A sentence of a remark with one of these is a legal one.
ON_RIGHTS = _any_of(r"""
    licen[sc](?:e|ed|ee|ing)|redistribut(?:ion\ is|able)|hereby|patent\w*|intellectual\ property|copyrighted
    | terms\ (?:of\ (?:use|service)|and\ conditions) | (?:this|the)\ software | rights
""")
DENIES = _any_of(
    r"no|not|never|neither|\w+n['\u2019]t|cannot|exempt|withdrawn|(?:instead\ of|rather\ than)"
)
# A sentence with one of these may just say whose the code is, or where its licence is found.
ON_ORIGIN = _any_of(r"""
    copyrights?|licen[sc]\w*|authors?|contribut\w*|maintain\w*|written|developed|created|derived|based
    | adapted|taken|copied|ported|from|by|includes?|included|contains?|bundle[sd]?|vendored|thanks|see
""")
# A licence that is named beside one of these may not be that of the whole file.
ON_A_PART = _any_of(r"""
    parts?(?!\ of\ (?!this))|portions?|some|based|derived|adapted|taken|copied|ported|borrowed|from
    | includes?|contains?|uses|bundle[sd]?|vendored|original(?:ly)?|inspired|docs|documentation|data\w*
    | compatible|similar|unlike|was|were|formerly|previously|will|function|class|method|snippet
""")
STATES_A_LICENCE = re.compile(
    r"\blicen[sc]ed\W+(?:\w+\W+){0,3}under\b|\b(?:under|governed by|subject to)\b.*\blicen[sc]es?\b"
    r"|\b(?:released|published|distributed) under the\b",
    re.IGNORECASE,
)
# It sends the reader to a text that is judged by itself.
POINTS_TO_A_TEXT = re.compile(
    r"\b(?:LICEN[SC]E|COPYING)|(?i:licen[sc]e(?:\.\w+| file)|\b(?:following|follows|below|above|same|"
    r"(?:this|these|both|respective|own) licen[sc]es?)\b)"
)
# A name that is left over when the known ones have been replaced by nulls.
OTHER_LICENCE = re.compile(
    r"\b(?!The|This|See|A\b)[A-Z][\w.-]* (?:[Ll]icen[sc]e\b|EULA)|\bEULA\b|\b(?:custom|special) licen"
    r"|\0[^\0]{0,12} and the [A-Z]"
)
# Such a name that counts even where nothing is said to be under it.
TITLE_OF_LICENCE = re.compile(r"\b(?!The|This|See)[A-Z][\w.-]* [A-Z][\w.-]* Licen[sc]e\b")
# Apache's template takes these words only if one plain copyright line and the header follow them.
APACHE_APPENDIX = re.compile(
    r"\W+".join(
        """APPENDIX How to apply the Apache License to your work To apply the Apache License to your work
        attach the following boilerplate notice with the fields enclosed by brackets replaced with your
        own identifying information Don t include the brackets The text should be enclosed in the
        appropriate comment syntax for the file format We also recommend that a file or class name and
        description of purpose be included on the same printed page as the copyright notice for easier
        identification within third party archives""".split()  # noqa: SIM905
    )
    + "|end of terms and conditions",
    re.IGNORECASE,
)
