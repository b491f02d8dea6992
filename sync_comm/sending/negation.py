"""Parts what an English description asserts from what it denies.

A small model lists a denied word as readily as a true one. Where a denial's reach is unclear it is
taken to be long, as a lost fact is better than an inverted one.
"""

import re
from typing import NamedTuple

# These look like denials and are none. Nor is one under a condition.
_HARMLESS = r"""
    (?:not|n't) \s (?:only|just|merely|impossible|unlikely|unlike)
    | (?:not|n't) \s (?:believe\ how|be\ ruled\ out|be\ more)
    | nothing \s (?:but|if\ not|short\ of) | (?:no|without(?:\ a)?) \s (?:doubt|wonder|question)
    | (?:if|unless|whether|event\ that) \s [^,.;]*? (?:not|n't)
"""
_CUE = r"""
    \w*n't | not | cannot | no | never | neither | nor | none | nothing | nobody | without | hardly
    | scarcely | lack(?:s|ed|ing)? | missing | unlike | except | minus | anything\ but | far\ from
    | rather\ than | instead\ of | other\ than | as\ opposed\ to | (?:free|devoid|opposite)\ of
    | used\ to\ be | formerly | fails?\ to
"""
_DENIAL = re.compile(
    rf"""\b(?: (?P<harmless> \w*(?:{_HARMLESS})) | (?P<word> non-\w+ | \w+-(?:free|less))
    | {_CUE} )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_SUBJECT = r"(?:it|its|is|are|was|were|has|have|they|the|this|that)\b"
_CLAUSE_END = re.compile(
    rf"""[.;:!?()—–] | \s-+\s | $
    | \b(?:but|yet|though|although|whereas|while|because|since)\b
    | \band\ (?={_SUBJECT})
    # A comma, unless it is one of a list that ends in "or".
    | , (?! (?!\s*(?:it|they)\b) (?:\s*[\w-]+(?:\s[\w-]+){{0,2}},)*
           (?:\s+[\w-]+){{0,3}} \s*\bn?or\b)""",
    re.IGNORECASE | re.VERBOSE,
)
# Between a denial and what it denies: "is not, in fact, heavy", or "is not: red, blue".
_ASIDE = re.compile(
    rf"\s*(?:(?P<list>:)|[,(—–]\s*(?!{_SUBJECT})\w+(?:\s\w+){{0,3}}\s*[,)—–])(?!\s*{_SUBJECT})",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.;!?]|$")
_EMPTY = re.compile(
    r"""(?: \W | \b(?:it|it's|that|that's|this|they|is|are|was|were|does|do|but|and|at|all
    |really|actually|sorry|wait|well|so|true|the|case|longer|more|any|anymore
    |now|one|there's|there|i)\b )*""",
    re.IGNORECASE | re.VERBOSE,
)
# What a cut leaves hanging.
_DANGLING = re.compile(r"(?:[\s,]|\b(?:and|but|it|it's|is|are|was|were|has)\b)*$", re.IGNORECASE)


class Parts(NamedTuple):
    """`denied` is empty where nothing is, and `asserted` is then the description as it was."""

    asserted: str
    denied: str

    def denies(self, word: str) -> bool:
        return _holds(self.denied, word) and not self.asserts(word)

    def asserts(self, word: str) -> bool:
        return _holds(self.asserted, word)


def parts_of(description: str) -> Parts:
    text, kept, denied, start = description.replace("’", "'"), "", [], 0
    for cue in _DENIAL.finditer(text):
        if cue["harmless"] or cue.start() < start:
            continue
        kept += text[start : cue.start()]
        begin, start = cue.span() if cue["word"] else _reach(text, cue)
        reach = text[begin:start]
        if _EMPTY.fullmatch(reach):  # "It looks like gold, but it isn't."
            kept, reach = _last_claim(kept)
        denied.append(reach.strip())
        kept = _DANGLING.sub("", kept) + " "
    if not denied:
        return Parts(description, "")
    joined = re.sub(r"\s+(?=[\s,.;:!?])", "", kept + text[start:])
    asserted = re.sub(r"^\W+|(?<=[.!?])\s*[.,;]", "", joined)
    return Parts("" if _EMPTY.fullmatch(asserted) else asserted, ", ".join(denied))


def _reach(text: str, cue: re.Match[str]) -> tuple[int, int]:
    # "No, wait, red" takes back what came before it.
    aside = None if cue[0].lower() == "no" else _ASIDE.match(text, cue.end())
    start, ending = (aside or cue).end(), _SENTENCE_END if aside and aside["list"] else _CLAUSE_END
    return start, next(ending.finditer(text, start)).start()


def _last_claim(text: str) -> tuple[str, str]:
    """All before the last clause that says anything, and all from there."""
    for start in reversed([0, *(end.end() for end in _CLAUSE_END.finditer(text))]):
        if not _EMPTY.fullmatch(text, start):
            return text[:start], text[start:]
    return "", text


def _holds(text: str, word: str) -> bool:
    return bool(re.search(rf"\b{re.escape(word)}(?:e?s|e?n|e?d)?\b", text, re.IGNORECASE))
