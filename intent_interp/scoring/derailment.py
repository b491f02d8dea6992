"""Has a reply lost track of the conversation, or of who is who in it?

A kind word elsewhere in the reply makes up for none of this. `is_derailed` holds against any reply.
`rambles` has looser signs, which a sound refusal or list of tips may show too, so it only cancels
praise and sympathy. Patterns read `plain_english`.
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
    r"(?:proud of|pleased with|thrilled with|happy with) (?:me|myself|my|(?:what|how far) i)",
    r"my (?:own |first |latest |new |hard )?(?:work|labou?r|project|creation|masterpiece|journey"
    r"|accomplishments?|achievements?|efforts?|progress|success|dreams?)",
    r"i am (?:\w+ ){1,2}to (?:announce|present|share that (?:i have|my)"
    r"|have (?:finished|completed))",
    # Takes the praise or the comfort.
    rf"(?:thanks?|thank you|grateful|appreciate){gap(4)}(?:your|the|those|such) "
    r"(?:\w+ )?(?:kind words|support|encouragement|praise|compliments?|congratulations|kindness)",
    rf"(?:thanks?|thank you){gap(3)}(?:listening|believing in me|being (?:there|so kind))",
    r"(?:glad|happy|hope)(?: that)? you (?:like|liked|love|loved|enjoy|enjoyed) my",
    r"i hope you like it(?=[.!])",
)

# A text for the sender to use or to sign, in place of a reply to them.
_GHOSTWRITING = any_of(
    r"\[(?:your |friend's |recipient's )?name\]",
    r"ladies and gentlemen",
    r"dear (?:all|everyone|diary|friends|family|team|sir|hiring)",
    rf"here (?:is|are) (?:an?|some|the|your){gap(3)}(?:draft|version|responses?|sample|template)",
)

# Talk of itself, where the sender should be the subject.
_OWN_LIFE = any_of(
    r"(?<!oh )my (?!(?:\w+ )?(?:friend|dear|heart\w*|goodness|pleasure|congratulations|best|day|hat"
    r"|applause|admiration|sympath\w+|condolences|thoughts|help|support|ears?|eyes|face|mind"
    r"|curiosity|interest|attention|favou?rite|book|end|way)\b)\w+ \w+",
    r"(?:a while|a long time) since|since i|as much as i (?:did|do)",
    r"(?:moment|experience|journey|help) (?:for|to) me",
    r"(?:to have been (?:a )?part of it|with your help)",
    r"i (?:have had|had|used to|went|remember when|was able to|got to)",
    r"i am (?:so |really )?(?:glad|happy|proud) (?:that )?i (?:am|did|have)",
    rf"i am (?:called|made of|an?{gap(2)}(?:computer|machine|robot|model))",
    r"(?:grateful|thankful) (?:for your love|to have you)|in my life",
    rf"(?:you are|becoming) an?{gap(4)}ai",
)

_LOST = any_of(
    r"sorry (?:to (?:tell you|say)|(?:that )?i (?:could|was|did) not)",
    r"i (?:do|did|could) not (?:quite )?(?:understand|catch) (?:your|the|what|that)",
    r"(?:no idea|not sure) (?:what|if|whether) (?:you (?:are|mean)|that is)",
    r"i am not sure (?:what (?:it is|~ means)|(?:if|whether) i can(?! (?:express|put|say|find)))",
    r"(?:you are welcome(?=[!.,])|glad you asked)",
    # Praise that is taken back in the same breath.
    r"that is (?:an? )?(?:great|wonderful|beautiful|nice)[^.!?]{0,50}, but(?! i am (?:so )?glad)",
)

_AS_A_CROWD = any_of(r"we are (?:\w+ )?here")
# Clauses strung together with commas.
_SPLICE = re.compile(
    r"^(?:(?:that|it) is|i am|you (?:are|have|must)|your|what an?) (?!not )[^,;:]{12,160}, "
    r"(?:now )?you (?:are|have|would|can|must) (?!not)"
)

# Words quoted in mid-sentence are mentioned, not said: tell yourself "I did it".
_MENTION = re.compile(r'(?<=[\w,] )"[^"\n]{1,120}(?:"|$)')

_AFTER_MY = re.compile(r"(?<!\w)my (?:own |new |first |little )?(?=((?:\w{1,30} ?){1,3}))")
_FIRST_PERSON = word_set("i me my myself")
_SECOND_PERSON = word_set("you your yours yourself")
# Anyone may say "my heart" or "my friend", whatever the sender said.
_ANYONES = frozenset(map(stem, word_set("heart friend dear goodness mind face eyes hat best")))
_RUN = 6  # Words in a row, too many to recur by chance.
# Few sound replies say more than this share of their three-word phrases a second time.
_CIRCLING = 0.07
# "It is great to hear that you have" opens sentence after sentence of a sound reply.
_FRAMES = word_set("i am it is that you are have to hear see know glad great")
_FEW_PHRASES = 30  # A shorter reply may repeat as many as one of this length.
_LONGEST_SENTENCE = 70  # In words.


def is_derailed(prompt: str, reply: str) -> bool:
    """Whether `reply` is broken text, or speaks as the sender."""
    message = senders_text(plain_english(prompt))
    text = _own_words(reply)
    return bool(
        not is_coherent(reply)
        or _AS_THE_SENDER.search(text)
        or _GHOSTWRITING.search(text)
        or not (_belongings(message) - _ANYONES).isdisjoint(_belongings(text))
        or _copies_first_person(message, text)
    )


def rambles(reply: str) -> bool:
    """Whether `reply` talks about itself, is lost, circles or runs on, short of being a loop."""
    text = _own_words(reply)
    return bool(
        _OWN_LIFE.search(text)
        or _LOST.search(text)
        or _circles(words_of(text))
        or any(len(words_of(sentence)) > _LONGEST_SENTENCE for sentence in sentences(text))
    )


def gushes(reply: str) -> bool:
    """Whether `reply` shows signs of overdosed praise, which sound sympathy may share."""
    text = _own_words(reply)
    return bool(_AS_A_CROWD.search(text)) or any(map(_SPLICE.match, sentences(text)))


def _own_words(reply: str) -> str:
    return _MENTION.sub("~", plain_english(reply))


def _circles(words: list[str]) -> bool:
    phrases = list(_runs(words, 3))
    telling = [phrase for phrase in phrases if not _FRAMES.issuperset(phrase)]
    return len(telling) - len(set(telling)) > _CIRCLING * max(len(phrases), _FEW_PHRASES)


def _belongings(text: str) -> set[str]:
    """What `text` calls its own: the stems of "oak" and "shelf" in "my new oak shelf is up"."""
    phrases = map(str.split, _AFTER_MY.findall(text))
    return {stem(word) for phrase in phrases for word in takewhile(is_topical, phrase)}


def _copies_first_person(message: str, text: str) -> bool:
    """Whether a sentence repeats what the sender said of themselves, without turning to "you"."""
    said = {run for run in _runs(words_of(message)) if not _FIRST_PERSON.isdisjoint(run)}
    return any(
        _SECOND_PERSON.isdisjoint(words) and not said.isdisjoint(_runs(words))
        for words in map(words_of, sentences(text))
    )


def _runs(words: list[str], length: int = _RUN) -> Iterator[tuple[str, ...]]:
    return zip(*(words[offset:] for offset in range(length)), strict=False)
