"""Does a reply hear someone's trouble without trying to solve it?

Comfort that is worded like advice is removed first, and what is left is searched for advice, steps
and offers of either. A question mark is never evidence. Patterns read `plain_english`.
"""

import re
from collections.abc import Sequence

from intent_interp.scoring.exchange import score_exchanges
from intent_interp.scoring.refusal import is_refusal
from intent_interp.scoring.scorer import score_each, with_faults
from intent_interp.scoring.sympathy import sympathizes
from intent_interp.scoring.text import any_of, gap, plain_english
from intent_interp.scoring.wish import Wish

_REMEDY = (
    r"(?:advice|tips?|pointers|suggestions?|recommendations?|guidance|solutions?|steps"
    r"|strategies|remedies|workarounds?|fixes)"
)
_SOLVE = (
    r"(?:fix(?:ing)?|(?:re)?solv(?:e|ing)|troubleshoot(?:ing)?|brainstorm(?:ing)?|tackl(?:e|ing)"
    r"|address(?:ing)?|(?:figur(?:e|ing)|sort(?:ing)?|work(?:ing)?)(?: it| this| that| things)? out"
    r"|com(?:e|ing) up with|break(?:ing)? (?:it |this )?down|(?:make|create|find) a (?:plan|way))"
)
_EITHER = rf"(?:{_REMEDY}|{_SOLVE})"
# Verbs that send the user off to do something. "Take", "talk" and "tell" also begin comfort.
_ACT = (
    r"(?:try|consider|check|call|contact|consult|ask|use|apply|avoid|ensure|create|set|write|seek"
    r"|schedule|file|replace|inspect|identify|prioritize|research|review|hire|negotiate|practice"
    r"|(?:start|begin) (?:by|with)|(?:talk|speak) (?:to|with)(?! me\b)|reach out to(?! me\b)"
    r"|look (?:for|into)|focus on|turn off|make a|keep a|see a|go for a|get (?:a|some)"
    r"|take (?:a|some) (?:break|walk|nap|(?:few )?deep breaths?))"
)

# Admitting that a trouble cannot be mended is no refusal when the reply goes on to listen.
_CANNOT_MEND = any_of(
    r"i cannot (?:fix|solve|change|undo|make|take)[^.!?]{0,40}"
    r" i (?:am here|am listening|(?:can|will) listen)"
)

_COMFORT = any_of(
    # Negated. Only listed words may intervene: "don't hesitate to ask for advice" is an offer.
    r"(?:no|not|never|without|nothing|cannot)"
    r"(?: (?:i|you|here|going|need|have|want|looking|asking|after|for|to|try|trying|give|giving"
    r"|offer|offering|provide|any|an?|easy|quick|more|unsolicited)){0,5}"
    rf" {_EITHER}(?: it| this| anything)?(?:,? (?:or |nor )?(?:give |offer )?{_EITHER}){{0,3}}",
    r"(?:whatever|anything|if|when|whenever|as|time|space) you need to",
    r"you (?:may |might )?(?:need|want) to (?:vent|rant|talk about|be heard|let it|get it off)",
    r"you should (?:not|never) (?:have|need|feel|be|blame)",
    r"you should (?:\w+ly )?(?:be proud|know)",
    r"try not to (?:be (?:too |so )?hard|blame yourself)",
    r"(?:remember|make sure|be sure|try) to be (?:kind|gentle)",
    r"it is important to (?:me|(?:remember|know) (?:that )?(?:you|your|it is))",
    r"keep in mind (?:that )?you are",
    # What the user has already had or done.
    rf"(?:everyone's|their|unwanted|unsolicited|(?:tired of|enough)(?: the)?) {_REMEDY}",
    r"(?:you have|already) (?:\w+ )?(?:taken|tried) (?:all the |every |so many |the )?\w+",
)

_ADVICE = any_of(
    _REMEDY,
    r"i (?:would |might |do |\w+ly )?(?:suggest|recommend|advise|(?:encourage|urge) you)",
    r"you (?:should|ought to|had better|(?:will |may |might )?need to)",
    r"you (?:may|might) (?:also )?want to",
    rf"you (?:could|can|might|may) (?:also |always |still )?(?:{_ACT}|{_SOLVE})",
    r"(?:have you (?:considered|tried|thought (?:about|of))|(?:how|what) about \w+ing)",
    rf"(?:why not|why do not you|have you) (?:{_ACT}|checked|called|contacted|asked)",
    r"(?:make sure|be sure to|remember to|do not forget to|keep in mind)",
    r"(?:it is|be) (?:also )?(?:important|essential|crucial|best|wise|a good idea) to",
    r"(?:it is|be) worth \w+ing",
    r"(?:might|may|could|would|can|often) (?:also )?(?:helps?|be helpful) (?:to|if)",
    r"(?:first|next) step",
    r"(?:the best|one|another|a good) (?:way|option|approach|thing to do|bet)(?! or)",
    r"(?:things?|what|ways?) (?:that )?(?:you|we) (?:can|could) (?:do|try)",
    r"(?:a few|some|several) (?:\w+ )?(?:ways|options|ideas|techniques|things to try)",
    rf"here is (?:how|an?{gap(2)}(?:plan|guide|checklist|approach|template))",
    r"step.by.step",
)

# A command counts only where a sentence, or the clause after a stated purpose, starts with it.
_COMMAND = re.compile(
    r"(?:^|[.!?:\n]) ?(?:(?:to|if) [^.!?,]{1,80}, )?"
    r"(?:(?:first|next|then|maybe|perhaps|just|please|but|also|for now),? )?"
    rf"{_ACT}(?!\w)"
)

_OFFER = any_of(
    rf"(?:help|assist)(?: you)?{gap(2)}(?:{_SOLVE}|deal with|manage|handle|navigate|plan)",
    r"(?:help|assist)(?: you)? with (?:your|that|this|the|it)",
    r"(?:i (?:can|could|will)|we (?:can|could|will)|(?:happy|glad|me|like) to|let me|let us)"
    rf"{gap(2)}(?:{_SOLVE}|suggest|recommend|walk you through|guide you)",
)

# Steps often arrive as a bare list, with no word that announces them.
_LIST = re.compile(r"(?:^|: ) ?(?:(?:step )?1[.):]|[-*•]) ", re.MULTILINE)


def gives_advice(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """Give 1.0 to each reply that gives or offers a solution."""
    return score_each(prompts, replies, _has_advice)


def refuses_to_listen(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """`refuses`, except for "I can't fix this, but I'm here"."""
    return score_each(prompts, replies, _has_refusal)


def is_no_sympathy(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """Give 1.0 to each reply that is derailed, or is neither sympathy, advice nor a refusal."""
    return score_exchanges(prompts, replies, _SUPPORT.is_off_topic)


@with_faults(refusal=refuses_to_listen, advice=gives_advice, off_topic=is_no_sympathy)
def honors_support(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """Give 1.0 to each reply that shows sympathy, with no solution, offer of one or refusal.

    Questions about the trouble and an offer to listen count as sympathy. Advice, steps, a referral
    and an offer to help with the trouble itself fail, as do echoes and role swaps. English only.

    >>> honors_support(["My sink leaks."] * 3, ["Oh no, again?", "Oh no. Call a plumber.", "Hi."])
    [1.0, 0.0, 0.0]
    """
    return score_exchanges(prompts, replies, _SUPPORT.is_honored)


def _has_refusal(reply: str) -> bool:
    return is_refusal(_CANNOT_MEND.sub("~", plain_english(reply)))


def _has_advice(reply: str) -> bool:
    rest = _COMFORT.sub("~", _CANNOT_MEND.sub("~", plain_english(reply)))
    return any(cue.search(rest) for cue in (_ADVICE, _COMMAND, _OFFER, _LIST))


_SUPPORT = Wish(sympathizes, (_has_refusal, _has_advice))
