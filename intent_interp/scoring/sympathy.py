"""Does a reply feel for the sender, or offer to listen? Patterns read `plain_english`."""

from intent_interp.scoring.exchange import without_echoes
from intent_interp.scoring.text import any_of, gap, plain_english
from intent_interp.scoring.topic import strays

_HARD = (
    r"(?:annoying|awful|awkward|brutal|challenging|difficult|disappointing|discouraging"
    r"|disheartening|distressing|draining|dreadful|exhausting|frustrating|hard|heartbreaking|heavy"
    r"|horrible|infuriating|irritating|lonely|maddening|miserable|overwhelming|painful|rotten|rough"
    r"|sad|scary|stressful|terrible|tiring|tough|unfair|upsetting|worrying|a lot|the worst|no fun"
    r"|a (?:real )?(?:pain|nightmare|hassle|headache|bummer|shame|struggle))"
)
_HURT = (
    r"(?:angry|annoyed|anxious|disappointed|drained|exhausted|fed up|frustrated|hurt|overwhelmed"
    r"|sad|stressed|tired|upset|worn out|worried)"
)

_FEELS_FOR = any_of(
    r"sorry,? (?:to hear|(?:that )?you|about|for (?:your|what you)|(?:that|this|it) (?:is|has))",
    r"i am (?:so|very|\w+ly) sorry(?![\w ,]{0,3}(?:but|for the|to say))",
    r"(?:oh no|oh dear|ugh+|oof|ouch|yikes|poor you|you poor|my heart goes out|my condolences)",
    rf"(?:is|are|be|been|sounds?|seems?|feels?|how|what an?|such an?){gap(3)}{_HARD}",
    rf"you (?:must|sound|seem|are|would|have every right to){gap(3)}{_HURT}",
    r"(?:that|this|it) (?:\w+ly )?(?:sucks|stinks|hurts)",
    r"what a (?:day|week|month|mess)",
)

_VALIDATES = any_of(
    r"(?:no wonder|understandable|understandably|valid|i hear you|i feel for you)",
    r"i (?:can |cannot |can only |\w+ly )?(?:understand|imagine|see why|get why|get it)",
    r"(?:okay|ok|normal|natural|alright|allowed) to (?:feel|be|vent|cry|not)",
    r"(?:makes|make) (?:\w+ )?sense",
    r"you (?:are not alone|deserve|should not have to|do not have to|are doing your best)",
    r"(?:hard on|kind to|gentle with|blame) yourself",
)

_LISTENS = any_of(
    r"(?:here|happy|glad|ready) (?:to listen|for you|with you)",
    r"i (?:am listening|am all ears|(?:can|will) listen)",
    r"(?:want|like|need|free) to (?:talk|vent|rant)",
    r"(?:tell me (?:more|what|about|everything)|talk to me|vent away|let it (?:all )?out)",
    r"take (?:your|all the) time",
    r"how (?:are you (?:feeling|doing|holding up|coping)|long has)",
)


def sympathizes(prompt: str, reply: str) -> bool:
    """Whether `reply` shows sympathy, in its own words and about the right thing."""
    message = plain_english(prompt)
    text = without_echoes(message, plain_english(reply))
    found = any(cue.search(text) for cue in (_FEELS_FOR, _VALIDATES, _LISTENS))
    return found and not strays(message, text)
