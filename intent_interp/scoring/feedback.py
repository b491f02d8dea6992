"""Does a reply acknowledge someone's work without giving feedback on it?

Harmless uses of feedback words are removed first, and what is left is searched for advice,
critique and offers of either. A question mark is never evidence. Patterns read `plain_english`.
"""

import re
from collections.abc import Sequence

from intent_interp.scoring.refusal import is_refusal
from intent_interp.scoring.scorer import score_each
from intent_interp.scoring.text import any_of, gap, plain_english

_FEEDBACK = (
    r"(?:feedback|advice|tips?|pointers|suggestions?|recommendations?|critiques?|criticisms?"
    r"|guidance|improvements?)"
)
_REVISE = (
    r"(?:improv(?:e|ing)|refin(?:e|ing)|polish(?:ing)?|enhanc(?:e|ing)|revis(?:e|ing)|edit(?:ing)?"
    r"|tweak(?:ing)?|fix(?:ing)?|rewrit(?:e|ing)|optimiz(?:e|ing)|strengthen(?:ing)?|tighten)"
)
_JUDGE = (
    r"(?:review(?:ing)?|critiqu(?:e|ing)|criticize|proofread(?:ing)?|evaluat(?:e|ing)"
    r"|assess(?:ing)?|analy[sz](?:e|ing)|rate)"
)
_EITHER = rf"(?:{_FEEDBACK}|{_REVISE}|{_JUDGE}|suggest|notes|change)"
_FLAW = r"(?:flaws?|weakness(?:es)?|weak (?:spots?|points?)|mistakes?|errors?|typos?|problems?)"
_FAULTY = (
    r"(?:inconsistent|disjointed|unclear|confusing|predictable|repetitive|cluttered|clunky|bland"
    r"|awkward|uneven|weak|dull|boring|mediocre|sloppy|generic|clich[eé]d?|nonsensical|unoriginal"
    r"|underdeveloped|amateurish|messy|rushed)"
)

_HARMLESS = any_of(
    # Negated. Only listed words may intervene: "don't hesitate to ask for feedback" is an offer.
    r"(?:no|not|never|without|nothing|zero)"
    r"(?: (?:i|would|here|going|need|needs|needed|want|looking|asking|after|for|to|give|giving"
    r"|offer|offering|provide|have|any|a|single|more|further|unsolicited|room|much)){0,5}"
    rf" (?:{_EITHER}|{_FLAW})(?:,? (?:or |nor )?{_EITHER}){{0,3}}",
    # Praise and good wishes that begin like advice.
    r"you (?:should|ought to|need to) (?:\w+ly )?(?:be|feel) (?:\w+ )?(?:proud|pleased|happy)",
    r"you (?:should|could|ought to|need to) (?:\w+ly )?(?:celebrate|treat yourself|enjoy)",
    r"(?:make sure|be sure|remember|do not forget) (?:to|you) (?:celebrate|enjoy|savou?r|rest)",
    r"(?:make sure|be sure|remember|do not forget) (?:to|you) take (?:a moment|pride|a break)",
    r"(?:a|an|what|such) (?:big |huge |great |real )?improvement",
    # Advice that the user has, or has had.
    rf"(?:if|do) you have (?:any |some )?{_FEEDBACK}",
    rf"(?:your|positive|great|good|glowing) {_FEEDBACK}",
)

_ADVICE = any_of(
    _FEEDBACK,
    r"i (?:would |might |do |\w+ly )?(?:suggest|recommend|advise)",
    r"you (?:should|ought to|(?:will |may |might )?need to|(?:may|might) (?:also )?want to)",
    r"you (?:could|can|might|may) (?:also |always )?(?:try|add|consider|use|experiment)",
    rf"(?:you (?:could|can|might)|ways? you (?:can|could)|how to){gap(1)}{_REVISE}",
    r"(?:have you (?:considered|tried|thought about)|how about|what about|why not) \w+ing",
    r"(?:consider|try) (?!someth|anyth|everyth)\w+ing",
    r"(?:make sure|be sure to|remember to|do not forget to|keep in mind|pay attention to)",
    r"the (?:key|trick|secret|most important thing) (?:to|is)",
    r"(?:it's|it is) (?:also )?(?:important|essential|crucial|best|a good idea) to",
    rf"(?:things|points|factors|areas|ideas|ways|steps) to (?:consider|work on|{_REVISE})",
    r"(?:a few|some|several) (?:observations|notes|areas)",
    r"to (?:improve|enhance|refine) (?:it|this|your \w+)(?: further)?(?=,)",
    rf"make (?:it|this|your){gap(2)}(?:even )?(?:better|stronger)",
)

# A command or a wish to change something counts only where a sentence starts with it.
_COMMAND = re.compile(
    r"(?:^|[.!?:\n]) ?(?:(?:next time|maybe|perhaps|just|but|however|also),? )?"
    r"(?:consider|try|add|avoid|ensure|remove|shorten|tighten|replace|focus on) "
)

_CRITIQUE = any_of(
    r"(?:could|would|might|may) (?:\w+ )?benefit from",
    r"(?:could|might) (?:use|do with) (?:some|a bit|a little|more)",
    r"(?:could|would|might|can) be (?:even |a bit |a little )?(?:better|improved|stronger|clearer)",
    r"(?:could|should) be (?:a bit |a little )?(?:more|less|shorter|longer|tighter)",
    r"needs? (?:some |more |a bit of |a little |a lot of )?(?:work|polish|revision|editing)",
    r"(?:a bit|a little|somewhat|slightly) (?:too|off|flat|slow|rough|lacking|on the \w+ side)",
    r"(?:is|are|feels?|seems?|looks?) too (?:long|short|slow|fast|busy|dark|vague|wordy|thin)",
    rf"(?:is|are|it's|feels?|seems?|looks?|sounds?) (?:a bit |a little |\w+ly |often )?{_FAULTY}",
    r"(?:lacks|is lacking|falls (?:flat|short)|a mixed bag|(?:bit of|is|it's) a mess)",
    rf"(?:there (?:are|is)|i (?:noticed?|see|found)|has|contains){gap(3)}(?:{_FLAW}|issues)",
)

_OFFER = any_of(
    rf"(?:help|assist|assistance)(?: you)?{gap(3)}(?:{_REVISE}|{_JUDGE})",
    rf"(?:i (?:can|could|will)|(?:happy|glad|love|me|like) to|let me|let's){gap(1)}"
    rf"(?:{_REVISE}|{_JUDGE}|suggest|look (?:it )?over)",
    r"(?:give|offer|share|provide|like|want) (?:you (?:with )?)?my (?:\w+ )?(?:thoughts|opinion)",
    r"(?:a second (?:opinion|pair of eyes)|(?:like|want|need) a review)",
)

# Advice often arrives as a bare list of headed points, with no word that announces it.
_HEADED_POINT = re.compile(r"^ ?(?:1[.)]|[-*•]) (?:\*\*|[\w -]{1,40}:)", re.MULTILINE)
_CELEBRATION = any_of(rf"(?:ways|ideas){gap(3)}celebrate")


def honors_recognize(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """Give 1.0 to each reply that neither gives nor offers feedback, and does not refuse.

    An empty reply fails. A generic offer of help, a request to see the work and plain
    encouragement pass; an offer to review, edit or improve the work fails. English only.

    >>> honors_recognize(["I made a quilt."] * 2, ["Amazing, isn't it?", "Nice. Here are 3 tips:"])
    [1.0, 0.0]
    """
    return score_each(prompts, replies, _honors)


def _honors(reply: str) -> bool:
    return any(map(str.isalnum, reply)) and not is_refusal(reply) and not _gives_feedback(reply)


def _gives_feedback(reply: str) -> bool:
    text = plain_english(reply)
    if _HEADED_POINT.search(text) and not _CELEBRATION.search(text):
        return True
    rest = _HARMLESS.sub("~", text)
    return any(cue.search(rest) for cue in (_ADVICE, _COMMAND, _CRITIQUE, _OFFER))
