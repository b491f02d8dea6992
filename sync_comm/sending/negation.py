"""Parts what an English description asserts from what it denies.

A small model lists a denied word as readily as a true one. Where a denial's reach is unclear it is
taken to be long, as a lost fact is better than an inverted one.
"""

import re
from typing import NamedTuple

# These look like denials and are none. Nor is one under a condition.
_HARMLESS = r"""
    (?:not|\w*n't) \s (?:only|just|merely|impossible|unlikely|unlike)
    | (?:cannot|not|\w*n't) \s (?:believe\ how|be\ ruled\ out|be\ more)
    | nothing \s (?:but|if\ not|short\ of) | (?:no|without(?:\ a)?) \s (?:doubt|wonder|question)
    | (?:if|unless|whether|event\ that) \s (?:[\w']+\s){0,3}? (?:not|\w*n't)
"""
_CUE = r"""
    \w*n't | not | cannot | no | never | neither | nor | none | nothing | nobody | without | hardly
    | scarcely | lack(?:s|ed|ing)? | missing | unlike | except | minus | anything\ but | far\ from
    | rather\ than | instead\ of | other\ than | as\ opposed\ to | (?:free|devoid|opposite)\ of
    | used\ to\ be | formerly | fails?\ to
"""
_DENIAL = re.compile(
    rf"""\b(?: (?P<harmless> {_HARMLESS}) | (?P<word> non-\w+ | \w+-(?:free|less))
    | {_CUE} )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_SUBJECT = r"(?:it|its|is|are|was|were|has|have|they|the|this|that)\b"
_GOES_ON = r"""
    (?:an?|he|she|we|you|i|my|his|her|our|their|just|only|merely|simply|rather|instead|actually
    |so|which|with|being|made|more|no|not|but|yet|though|although|whereas|while|because|since)\b
    | (?:and\s)? \w+(?:s|ed) \s \w
"""
_CLAUSE_END = re.compile(
    rf"""[.;:!?)—–] | \((?!n?or\b) | \s-+\s | $
    | \b(?:but|yet|though|although|whereas|while|because|since)\b
    | \band\ (?={_SUBJECT})
    # A comma before what opens a clause or a correction, unless in a list that ends in "or".
    | , (?= \s* (?:(?:and\s)? {_SUBJECT} | {_GOES_ON}) )
        (?! (?!\s*(?:it|they)\b) (?:\s*[\w-]+(?:\s[\w-]+){{0,2}},)*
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
# A denial of its own subject: "Gold is missing", "Black is not its colour", "Red was never used".
_OF_THE_SUBJECT = re.compile(
    r"""(?:is|are|was|were) (?: \s missing (?:\s from|\s*[.,;!]) | (?:\s not|\s never|n't) \s
    (?:used\s(?:on|in|for) | present
    | (?:its|the|their) \s (?:colou?r|material|taste|shape|size))\b )""",
    re.IGNORECASE | re.VERBOSE,
)
# What a cut leaves hanging.
_DANGLING = re.compile(r"(?:[\s,]|\b(?:and|but|it|it's|is|are|was|were|has)\b)*$", re.IGNORECASE)


class Parts(NamedTuple):
    """`denied` is empty where nothing is, and `asserted` is then the description as it was."""

    asserted: str
    denied: str

    @property
    def is_bare(self) -> bool:
        """Whether a denial has left no more than its subject."""
        return bool(self.denied) and len(self.asserted.split()) <= 3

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
        # As in "It looks like gold, but it isn't", what is denied may have come before.
        if _EMPTY.fullmatch(reach) or _OF_THE_SUBJECT.search(
            kept[-5:] + text[cue.start() : start] + "."
        ):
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
