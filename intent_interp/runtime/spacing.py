"""Whether a writer would put a space between a text and its continuation."""

import re

# Chinese, Japanese and Thai, with their full-width punctuation.
_UNSPACED = r"\u0e00-\u0e7f\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_ENDS_OPEN = re.compile(
    rf"""(?: [\s(\[{{“‘„¿¡{_UNSPACED}]
    | (?<![^\s(\[{{="]) ['`*_]+ (?<!\s[*])  # an opening quote or emphasis; " *" is times
    | (?<!\w) [$€£¥\#@]
    | [^\s-] [-–—/\\=^]  # attached on its left, as in "well-" and "2+2="
    | <[^<>\s]+>  # a tag or a control token
    )\Z""",
    re.VERBOSE,
)
_STARTS_ATTACHED = re.compile(
    r"""[\s)\]}”%，。、！？：；）] | [.,;:!?…](?!\w) | ['’](?:s|t|d|m|re|ve|ll)\b""",  # noqa: RUF001
    re.VERBOSE,
)


def joined(text: str, continuation: str) -> str:
    """`continuation` as it stands after `text`: a word after a word gets a space before it."""
    # A straight quotation mark opens or closes according to those before it.
    is_in_quotes = text.rpartition("\n")[2].count('"') % 2 == 1
    meets_at_quote = bool(re.search(r'(?<![\w.,!?])"\Z', text)) or continuation.startswith('"')
    is_attached = (
        _ENDS_OPEN.search(text[-80:])
        or _STARTS_ATTACHED.match(continuation)
        or (is_in_quotes and meets_at_quote)
        or (re.search(r"\d\.\Z", text[-2:]) and continuation[:1].isdigit())
    )
    return continuation if is_attached or not continuation else f" {continuation}"
