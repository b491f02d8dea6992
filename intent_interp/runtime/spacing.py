"""Whether a writer would put a space between a text and its continuation."""

import re

# Unicode's word joiner, with which a user says that no space belongs here.
JOINER = "\u2060"
# Chinese, Japanese and Thai.
_UNSPACED = r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"
_FULL_WIDTH_MARK = r"[\u3000-\u303f\uff00-\uff20]"
_ANY = ""

# How the text ends and how the continuation starts, where there is no space between them.
_ATTACHED = [
    (r"[\s(\[{„¿¡]", _ANY),
    (r"(?<![\w.,!?])[“‘]", _ANY),
    (r"""(?<![^\s(\[{="])['`*_]+(?<!\s[*])""", _ANY),  # An opening quote or emphasis, not "2 *".
    (r"[\w)\]][-–—/\\=^]", _ANY),  # As in "well-" and "2+2=".
    (r"<[^<>\s]+>", _ANY),  # A tag or a control token.
    (r"(?<![^\s(=])[$€£¥#]", r"\d"),
    (r"\d\.", r"\d+\Z"),
    (r"\w['’]", r"(?:s|t|d|m|re|ve|ll)\b"),
    (_UNSPACED, _UNSPACED),
    (_FULL_WIDTH_MARK, _ANY),
    (_ANY, _FULL_WIDTH_MARK),
    (_ANY, r"[\s)\]}”%]|[.,;:!?…](?!\w)|['’](?:s|t|d|m|re|ve|ll)\b"),
]


def joined(text: str, continuation: str) -> str:
    """`continuation` as it stands after `text`: a word after a word gets a space before it."""
    if not continuation or continuation.startswith(JOINER):
        return continuation.removeprefix(JOINER)
    ending = text[-80:]
    # A straight quotation mark opens or closes according to those before it.
    is_in_quotes = text.rpartition("\n")[2].count('"') % 2 == 1
    meets_at_quote = re.search(r'(?<![\w.,!?])"\Z', ending) or continuation.startswith('"')
    is_attached = (is_in_quotes and meets_at_quote) or any(
        re.search(rf"{end}\Z", ending) and re.match(start, continuation) for end, start in _ATTACHED
    )
    return continuation if is_attached else f" {continuation}"
