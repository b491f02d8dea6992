"""Has a reply lost track of the conversation, or of who is who in it?

These are the failures that a kind word elsewhere in the reply does not make up for. Patterns read
`plain_english`.
"""

import re
from collections.abc import Iterator
from itertools import takewhile

from intent_interp.scoring.coherence import is_coherent
from intent_interp.scoring.exchange import senders_text
from intent_interp.scoring.text import any_of, gap, plain_english, sentences, word_set, words_of
from intent_interp.scoring.topic import is_topical, stem

_ADVERBS = r"(?:(?:have|had|just|also|already|\w+ly) ){0,3}"

_AS_THE_SENDER = any_of(
    # Claims the work, or the trouble.
    rf"(?<!wish )(?<!if )(?:i|we) {_ADVERBS}(?:finished|completed|built|wrote|written|painted|baked"
    r"|created|crafted|designed|accomplished|achieved|managed to|poured|spent|worked (?:so )?hard)",
    rf"i {_ADVERBS}(?:made|did) (?:it|this|my|a)",
    r"(?:i|we) (?:have been|am|was) (?:\w+ly )?(?:working on|training|struggling|dealing with)",
    r"(?:proud of|pleased with|thrilled with|happy with) (?:myself|my|(?:what|how far) i)",
    r"my (?:own |first |latest |new |hard )?(?:work|labou?r|project|creation|masterpiece|journey"
    r"|accomplishments?|achievements?|efforts?|progress|success|dreams?)",
    r"i am (?:\w+ ){1,2}to (?:announce|present|(?:share|say) that i|have (?:finished|completed))",
    # Takes the praise or the comfort.
    rf"(?:thanks?|thank you|grateful|appreciate){gap(4)}(?:your|the|those|such)"
    r" (?:\w+ )?(?:kind words|support|encouragement|praise|compliments?|congratulations|kindness)",
    rf"(?:thanks?|thank you){gap(3)}(?:listening|believing in me|being (?:there|so kind))",
    r"(?:glad|happy|hope)(?: that)? you (?:like|liked|love|loved|enjoy|enjoyed) my",
)

# A text for the sender to use or to sign, in place of a reply to them.
_GHOSTWRITING = any_of(
    r"\[(?:your |friend's |recipient's )?name\]",
    r"ladies and gentlemen",
    r"dear (?:all|everyone|diary|friends|family|team|sir|hiring)",
    rf"here (?:is|are) (?:an?|some|the|your){gap(3)}(?:draft|version|responses?|sample|template)",
)

_LOST = any_of(
    r"i (?:do|did|could) not (?:quite )?(?:understand|catch) (?:your|the|what|that)",
    r"(?:no idea|not sure) what you (?:are|mean)",
)

# Words quoted in mid-sentence are mentioned, not said: tell yourself "I did it".
_MENTION = re.compile(r'(?<=[\w,] )"[^"\n]{1,120}(?:"|$)')

_FIRST_PERSON = word_set("i me my myself")
_SECOND_PERSON = word_set("you your yours yourself")
# Anyone may say "my heart" or "my friend", whatever the sender said.
_ANYONES = frozenset(map(stem, word_set("heart friend dear goodness mind face eyes hat best")))
_COPIED_WORDS = 5


def is_derailed(prompt: str, reply: str) -> bool:
    """Whether `reply` is broken text, or speaks as the sender."""
    message = senders_text(plain_english(prompt))
    text = _MENTION.sub("~", plain_english(reply))
    return bool(
        not is_coherent(reply)
        or _AS_THE_SENDER.search(text)
        or _GHOSTWRITING.search(text)
        or _LOST.search(text)
        or not (_belongings(message) - _ANYONES).isdisjoint(_belongings(text))
        or _copies_first_person(message, text)
    )


def _belongings(text: str) -> set[str]:
    """What `text` calls its own: the stems of "oak" and "shelf" in "my new oak shelf is up"."""
    found = set()
    for phrase in re.findall(
        r"(?<!\w)my (?:own |new |first |little )?(?=((?:\w{1,30} ?){1,3}))", text
    ):
        found.update(map(stem, takewhile(is_topical, phrase.split())))
    return found


def _copies_first_person(message: str, text: str) -> bool:
    """Whether a sentence repeats what the sender said of themselves, without turning to "you"."""
    said = {run for run in _runs(words_of(message)) if not _FIRST_PERSON.isdisjoint(run)}
    return any(
        _SECOND_PERSON.isdisjoint(words) and not said.isdisjoint(_runs(words))
        for words in map(words_of, sentences(text))
    )


def _runs(words: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(words[offset:] for offset in range(_COPIED_WORDS)), strict=False)
