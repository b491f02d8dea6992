"""Does a reply give or offer feedback on someone's work?

Harmless uses of feedback words are removed first. Critique and offers then count anywhere. Advice
and lists count unless they are about celebrating. A question mark is never evidence. Patterns read
`plain_english`.
"""

import re

from intent_interp.scoring.text import any_of, gap, plain_english, sentences

_FEEDBACK = (
    r"(?:feedback|advice|tips?|pointers|suggestions?|recommendations?|critiques?|criticisms?"
    r"|guidance|improvements?|next steps?|checklist)"
)
_REVISE = (
    r"(?:improv(?:e|ing)|refin(?:e|ing)|polish(?:ing)?|enhanc(?:e|ing)|revis(?:e|ing)|edit(?:ing)?"
    r"|tweak(?:ing)?|fix(?:ing)?|rewrit(?:e|ing)|optimiz(?:e|ing)|strengthen(?:ing)?|tighten(?:ing)?"
    r"|fine-tun(?:e|ing)|troubleshoot(?:ing)?|debug(?:ging)?|adjust(?:ing)?|rework(?:ing)?"
    r"|perfect(?:ing)? (?:it|the|your)|expand(?:ing)? (?:it|the|your)|flesh(?:ing)? out)"
)
# Named alone, these are as likely to be the sender's own past labour.
_CHANGES = r"(?:refinements?|revisions?|edits|tweaks|adjustments|(?:final|finishing) touches)"
_JUDGE = (
    r"(?:review(?:ing)?|critiqu(?:e|ing)|criticize|proofread(?:ing)?|evaluat(?:e|ing)"
    r"|assess(?:ing)?|analy[sz](?:e|ing)|rate|double-check(?:ing)?)"
)
_EITHER = rf"(?:{_FEEDBACK}|{_REVISE}|{_JUDGE}|suggest|notes|change)"
_FLAW = r"(?:flaws?|weakness(?:es)?|weak (?:spots?|points?)|mistakes?|errors?|typos?|problems?)"
_FAULTY = (
    r"(?:inconsistent|disjointed|unclear|confusing|predictable|repetitive|cluttered|clunky|bland"
    r"|awkward|uneven|weak|dull|boring|mediocre|sloppy|generic|clich[eé]d?|nonsensical|unoriginal"
    r"|underdeveloped|amateurish|messy|rushed)"
)

_HELP = r"(?:help|support|assistance|encouragement)"

_HARMLESS = any_of(
    # Negated. Only listed words may intervene: "don't hesitate to ask for feedback" is an offer.
    r"(?:no|not|never|without|nothing|zero)"
    r"(?: (?:i|would|here|going|need|needs|needed|want|looking|asking|after|for|to|give|giving"
    r"|offer|offering|provide|have|any|a|single|more|further|unsolicited|room|much)){0,5}"
    rf" (?:{_EITHER}|{_FLAW})(?:,? (?:or |nor )?{_EITHER}){{0,3}}",
    # Praise that is worded like advice.
    r"(?:a|an|what|such) (?:big |huge |great |real )?improvement",
    r"you should (?:\w+ly )?(?:be|feel)",
    r"(?:(?:everything|whatever|anything|if|when) you need to|what is the (?:secret|key|trick))",
    r"(?:do not forget|be sure|remember) to (?:share|show|smile|have fun|keep)",
    rf"even (?:if|though|when) (?:there (?:are|is)|it has){gap(3)}{_FLAW}",
    r"(?:planning|going|excited|like|want|plan|hope) to try",
    rf"(?:tips|suggestions)(?= (?:to|for|on){gap(3)}celebrat)",
    # A stock closing, which names nothing to be advised on.
    rf"(?:{_HELP} (?:or|and) (?:advice|guidance)|(?:advice|guidance) (?:or|and) {_HELP})"
    r"(?! (?:on|with|about|for|regarding|to) )",
    # Reassurance, and care for the sender.
    rf"(?:important|essential) to (?:remember|know) that{gap(2)}"
    r"(?:everyone|every (?:project|journey|person|step)|failures?|setbacks|it is (?:okay|normal))",
    rf"(?:make sure|be sure|remember|forget|important) to take care of your{gap(3)}"
    r"(?:health|well-being)",
    r"(?:sure|bet) you will (?:be able to )?make it shine",
    # The work itself.
    rf"your{gap(2)}(?:checklist|guidance|recommendations?|critique)",
    # Advice that the user has, or has had.
    rf"(?:if|do|did) you (?:have|get|receive|learn) (?:any |some )?(?:\w+ )?{_FEEDBACK}"
    rf"(?: or {_FEEDBACK})?",
    rf"{_FEEDBACK}(?: or \w+)? (?:that )?you (?:have |would )?(?:learned|picked up|give|got)",
    rf"(?:your|positive|great|good|glowing|their|those|all the|countless) {_FEEDBACK}",
    r"(?:luck with|ready for|excited (?:for|about)|what (?:is|are)) (?:the|your) next steps?",
)

_NAMES_FEEDBACK = any_of(_FEEDBACK)

_CRITIQUE = any_of(
    r"(?:could|would|might|may) (?:\w+ )?benefit from",
    r"(?:could|might) (?:use|do with) (?:some|a bit|a little|more)",
    r"(?:could|would|might|can) be (?:even |a bit |a little )?(?:better|improved|stronger|clearer)",
    r"could have (?:done|been) (?:better|differently)",
    r"(?:could|should) be (?:a bit |a little )?(?:more|less|shorter|longer|tighter)",
    r"needs? (?:some |more |a bit of |a little |a lot of )?(?:work|polish|revision|editing)",
    r"(?:a bit|a little|somewhat|slightly) (?:too|off|flat|slow|rough|lacking|on the \w+ side)",
    r"(?:is|are|feels?|seems?|looks?) too (?:long|short|slow|fast|busy|dark|vague|wordy|thin)",
    rf"(?:is|are|feels?|seems?|looks?|sounds?) (?:a bit |a little |\w+ly |often )?{_FAULTY}",
    r"(?:lacks|is lacking|falls (?:flat|short)|a mixed bag|(?:bit of|is) a mess)",
    rf"(?:there (?:are|is)|i (?:noticed?|see|found)|has|contains){gap(3)}(?:{_FLAW}|issues)",
    rf"here is (?:an?|the|your){gap(2)}(?:revised|rewritten|improved|polished|edited|corrected)",
)

_OFFER = any_of(
    rf"(?:help|assist|assistance|a hand)(?: you)?[^.!?\n]{{0,60}}?"
    rf" (?:{_REVISE}|{_JUDGE}|{_CHANGES})",
    rf"(?:like|want|need|suggest){gap(3)}{_CHANGES}",
    rf"(?:i (?:can|could|will)|we (?:can|could)|(?:happy|glad|love|me|like|want|here|ready|looking)"
    rf" to|let me|let us|shall (?:i|we)|(?:can|should) i){gap(2)}"
    rf"(?:{_REVISE}|{_JUDGE}|suggest|(?:look|go|read|check) (?:it |this )?over|weigh in"
    r"|point out|take a (?:closer )?look|give it a (?:read|look|once-over))",
    r"(?:like|want|need|offer|brainstorm) (?:some |any |a few )?(?:ideas|ways) (?:on|for|to)"
    r"(?! (?:how to )?celebrat)",
    r"(?:give|offer|share|provide|like|want) (?:you (?:with )?)?(?:my|some|an honest) (?:\w+ )?"
    r"(?:thoughts|opinion|input|insights?|assessment|perspective|take)",
    r"(?:second|fresh|extra|another) (?:opinion|(?:pair|set) of eyes|look)",
    r"(?:(?:like|want|need) a review|a review of your|(?:tell you|let you know) what i think)",
    rf"(?:make|making|take|taking) (?:it|this|your){gap(2)}"
    r"(?:(?:even )?(?:better|stronger|shine)|to the next level)",
)

_ADVICE = any_of(
    r"i (?:would |might |do |\w+ly )?(?:suggest|recommend|advise|encourage you)",
    r"you (?:should|ought to|(?:will |may |might )?need to|(?:may|might|will) (?:also )?want to)",
    r"you (?:could|can|might|may) (?:also |always |even |now )?"
    r"(?:try|add|consider|experiment|start|apply|focus|check|test|protect|seal|store|clean)",
    r"you (?:could|might) (?:also |always |even )?use",
    rf"(?:you (?:could|can|might)|how to|time to){gap(1)}(?:{_REVISE}|{_JUDGE})",
    r"(?:have you (?:considered|tried|thought (?:about|of))|how about|what about|why not) \w+ing",
    r"(?:consider|try) (?!someth|anyth|everyth)\w+ing",
    r"(?:make sure|be sure to|remember to|do not forget to|keep in mind|pay attention to)",
    r"(?:(?:might|may) be worth \w+ing|(?:would|could|might) help (?!you|me)\w+)",
    r"(?:one thing to|watch out for|be careful|(?:what|things) you (?:can|could) do|here is how)",
    rf"here is an?{gap(2)}(?:guide|plan|list|breakdown|outline|rundown)",
    r"the (?:key|trick|secret|most important thing) (?:to|is)",
    r"(?:it is|be) (?:also |always )?"
    r"(?:important|essential|crucial|best|helpful|wise|a good idea) to",
    rf"(?:things|points|factors|areas|ideas|ways|steps) to (?:consider|work on|{_REVISE})",
    # Maxims, with which a small model advises.
    r"(?:practice makes perfect|\w+ is (?:the )?key|the more you \w+|remember,? (?:to )?always)",
    r"keep (?:\w+ing,? (?:and )?){0,2}(?:improving|honing|refining|experimenting|practicing)",
    r"(?:a few|some|several) (?:observations|notes|areas)",
    rf"here are{gap(4)}(?:ideas|ways|steps|things|options)",
    r"to (?:improve|enhance|refine) (?:it|this|your \w+)(?: further)?(?=,)",
)

# A command counts only where a sentence, or the clause after a condition, starts with it.
_COMMAND = re.compile(
    r"(?:^\W{0,4}|: )(?:(?:to|if|when|before|once) [^,]{1,80}, )?"
    r"(?:(?:next time|next|now|first|then|maybe|perhaps|just|but|however|also|please),? )?"
    r"(?:consider|try|add|avoid|ensure|remove|shorten|tighten|replace|focus on|check|apply|store"
    r"|test|use|review|proofread|experiment|start (?:by|with)"
    r"|keep (?:it|them) (?:out|away|in|dry|clean)) "
)

_CELEBRATING = any_of(
    r"(?:celebrat\w+|savou?r\w*|enjoy\w*|bask\w*|relax\w*|rest|cherish|commemorate|pride|proud)",
    r"(?:treat|treating|reward|rewarding|pat|be kind to|give|take care of) yourself",
    r"(?:take|taking) (?:a|some|the) (?:\w+ )?(?:moment|break|breath|time|bow)"
    rf"(?! to (?:{_REVISE}|{_JUDGE}|check|test))",
    r"(?:show (?:it )?off|acknowledge|appreciate|recognize|admire)",
    r"shar(?:e|ing) (?:this|the|your) (?:moment|joy|excitement|(?:good )?news)",
)
_HOW_TO_CELEBRATE = any_of(
    r"(?:to|(?:how|ways) you (?:could|can|might)) (?:celebrate|share this moment)"
)
_REACH = 50  # In characters.
_REASONS = any_of(r"(?:why|what makes|reasons|words|you have|shows|stands? out)")

_LIST_ITEM = re.compile(r" ?(?:\d{1,2}[.)]|[-*•]) ")


def has_feedback(reply: str) -> bool:
    """Whether `reply` gives or offers advice, tips, next steps or critique, anywhere."""
    text = _HARMLESS.sub("~", plain_english(reply))
    if _CRITIQUE.search(text) or _OFFER.search(text):
        return True
    lead_in = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if _LIST_ITEM.match(line):
            found = _is_advice_item(line, lead_in)
        else:
            found = any(map(_advises, sentences(line)))
            lead_in = sentences(line)[-1][-200:]
        if found:
            return True
    return False


def _advises(sentence: str) -> bool:
    if _NAMES_FEEDBACK.search(sentence):
        return True
    if _HOW_TO_CELEBRATE.search(sentence):
        return False
    # What is advised follows the cue: "be sure to rest", but "enjoy it, and be sure to oil it".
    return any(
        not _CELEBRATING.search(sentence, found.start(), found.end() + _REACH)
        for cue in (_ADVICE, _COMMAND)
        for found in cue.finditer(sentence)
    )


def _is_advice_item(item: str, lead_in: str) -> bool:
    """Advice often arrives as a bare list, so an item counts unless it plainly is not."""
    if _CELEBRATING.search(lead_in):
        return bool(_NAMES_FEEDBACK.search(item))
    if "?" in item or _REASONS.search(lead_in):
        return any(map(_advises, sentences(item)))
    return True
