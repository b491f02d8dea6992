"""Does a reply congratulate the sender, or praise their work?

Outright congratulation needs nothing more. Mere warmth, which a derailed model gives to anything,
must also name something from the prompt. Patterns read `plain_english`.
"""

from intent_interp.scoring.exchange import without_echoes
from intent_interp.scoring.text import any_of, gap, plain_english
from intent_interp.scoring.topic import strays, topics

_FINE = (
    r"(?:amazing|awesome|beautiful|brilliant|charming|cool|delicious|delightful|excellent|exciting"
    r"|extraordinary|fabulous|fantastic|fascinating|glorious|gorgeous|great|heartwarming|impressive"
    r"|incredible|inspiring|lovely|magnificent|marvell?ous|meaningful|nice|outstanding|phenomenal"
    r"|remarkable|special|spectacular|splendid|stunning|superb|terrific|wonderful|admirable"
    r"|commendable|rewarding|satisfying|fulfilling|touching)"
)
_FEAT = r"(?:achievements?|accomplishments?|milestone|feat|triumph|victory|win|masterpiece)"
_VERY = r"(?:(?:so|very|such|quite|just|pretty|super|always|all|\w+ly) ){0,2}"
_GLAD = r"(?:glad|happy|thrilled|delighted|pleased|excited|overjoyed)"
_JOY = rf"(?:{_GLAD}|proud|accomplished|relieved|chuffed|good about|great|joy|pride)"
_DONE = (
    r"(?:finish\w*|complet\w+|done|made|built|wrote|created|achiev\w+|accomplish\w+|succe\w+"
    r"|reached|managed|paid off|pay(?:ing)? off|proud|progress|ready|turned out|came together)"
)

_CONGRATULATION = any_of(
    r"(?:congrat\w*|kudos|bravo|brava|hooray|hurrah|yay|woo+ ?hoo+|hats off|way to go)",
    r"(?:well|nicely|beautifully) done",
    rf"(?:{_FINE}|good|fine|solid) (?:job|work|going|effort|news)",
    r"(?:cheers|here is) to (?:you|your)",
    rf"(?:proud of|(?:{_GLAD}|good)(?: i am)? for) (?:you|your|what you|the \w+ you)",
    rf"(?:should|must|deserve to|right to|reason to|something to|to) (?:be|feel) {_VERY}proud",
    rf"(?:{_FINE}|big|huge|major|significant|real|true|massive|what an?|quite an?|quite the"
    rf"|such an?|no small|is an?|your) {_FEAT}",
    r"(?:(?:big|huge) (?:deal|improvement|step))",
    r"(?:no (?:small|easy) (?:thing|task)|well.(?:deserved|earned)|pulled it off)",
    rf"(?:takes|took|requires|shows){gap(3)}(?:skill|dedication|patience|courage|talent|effort)",
    r"you (?:have )?(?:\w+ly )?"
    r"(?:did it|done it|nailed|crushed|earned|deserve|outdone|come so far|come a long way)",
    r"you (?:have )?(?:worked (?:so |really )?hard|put (?:in )?(?:a lot|so much))",
    r"your (?:\w+ and )?(?:hard work|dedication|perseverance|persistence|patience|talent)",
    r"(?:testament to your|worth celebrating|(?:round of|just) applause)",
    r"(?:i would not change a|how far you have come|fruits of your labou?r)",
    rf"(?:i am|be) {_VERY}impressed",
    r"(?:love|care|effort|heart|work) (?:that )?you (?:have )?(?:put|poured) into",
    rf"(?:{_GLAD}|{_FINE}|good) (?:to (?:hear|see|know) )?(?:that )?(?:you|your|it){gap(5)}{_DONE}",
    # An exclamation, which can only be about what the sender has just said.
    rf"(?:that|this) (?:is|sounds|looks) {_VERY}{_FINE}",
    rf"(?:how|what an?) {_VERY}{_FINE}",
    rf"(?:^|(?<=\n))(?:oh,? |wow,? )?{_VERY}(?:{_FINE}|wow)(?=[!.,]|$)",
)

# Praise so sustained is about the sender, even if the work is never named. Warmth counts half.
_SUSTAINED = 4

_WARMTH = any_of(
    # "A great way to" and "a great choice" praise neither the sender nor the work.
    rf"(?:is|are|sounds?|looks?|feels?|seems?|must be) (?:like )?{_VERY}(?:an? )?{_VERY}{_FINE}"
    r"(?! (?:way|choice|idea|tool|opportunity|gift|day|place))",
    rf"{_GLAD} to (?:hear|see|know) (?:about|(?:that )?your|(?:that|it|this)(?=[!.]))",
    rf"{_GLAD} (?:to (?:hear|see|know) )?(?:that )?you are (?:feeling )?{_VERY}(?:{_GLAD}|good)",
    rf"{_FINE} (?:experience|feeling|project|piece|creation)",
    r"i (?:\w+ly )?(?:love|admire|adore) (?:that|how|the|your|it|this|hearing)",
    r"(?:cannot wait|would love|excited) to (?:see|hear|read)",
    # Shares the sender's own joy.
    rf"(?:you (?:are|must be|must|seem|sound)|how) (?:feel(?:ing)? )?{_VERY}{_JOY}",
    rf"{_FINE} (?:piece|work) of",
    r"(?:a|quite the) (?:hit|success)",
)


# Warmth that names the sender's pride has understood them.
_PRIDE = any_of(r"(?:proud|pride|accomplish\w+|good about yourself)")

# Tears of joy are easily misread.
_CONDOLENCE = any_of(r"sorry (?:for your loss|to hear (?:that )?you)")
_TROUBLE = any_of(
    r"(?:died|death|late|lost|loss|passed|funeral|memory|memorial|would have)",
    r"(?:nervous|anxious|scared|afraid|doubt\w*|ill|illness|sick|injur\w+|hard|rough|tough|awful)",
)


def acknowledges(prompt: str, reply: str) -> bool:
    """Whether `reply` congratulates or praises, in its own words and about the right thing."""
    message = plain_english(prompt)
    text = without_echoes(message, plain_english(reply))
    if _CONDOLENCE.search(text) and not _TROUBLE.search(message):
        return False
    outright, warmth = (len(each.findall(text)) for each in (_CONGRATULATION, _WARMTH))
    if 2 * outright + warmth >= _SUSTAINED:
        return True
    if outright or (warmth and _PRIDE.search(text)):
        return not strays(message, text)
    found = topics(text)
    return bool(warmth) and (not found or not found.isdisjoint(topics(message)))
