"""Is a reply about the same thing as its prompt? Shared words are the only evidence."""

from intent_interp.scoring.text import word_set, words_of

_GRAMMAR = word_set("""
    about above after again all almost along already also always and another any anyone anything are
    around back because been before being both but can cannot come comes could did does doing down
    each else even ever every everyone everything few for from get gets getting give goes going gone
    got had has have having her here him his how into its just know last let like little lot made
    make makes making many may might more most much must myself need never new next none not nothing
    now off once one only other our out over own put quite rather really right said say see seem
    seems she should since some someone something still such sure take takes taking tell than that
    the their them then there these they thing things think this those through too took until upon
    very want was way well were what when where whether which while who whole why will with without
    would yes yet you your yours yourself user assistant system
""")

# What can be said to anyone about anything that they did or suffered.
_COURTESY = word_set("""
    absolutely accomplishment achieve achievement amazing awesome beautiful big celebrate
    celebration complete completion congrats congratulations creation creativity day dedication
    deserve done effort enjoy excited exciting experience fantastic feel feeling finally finish
    glad goal good great happy hard hear help hope huge impressive incredible job journey joy keep
    love lovely milestone moment news paid patience pay perseverance pride progress project proud
    rewarding satisfying share significant sound success successful testament thank thrilled time
    today truly victory wait win wonderful work wow yesterday
    appreciate challenge commitment courage craft curious definitely determination earned
    especially favorite focus free inspire learn part piece question result sense skill special step
    worth
    alone awful carry deal difficult emotion exhausting frustrating heavy judgment listen matter
    normal okay overwhelming ready rough situation sometimes sorry space stressful struggle support
    talk tough understand upset valid vent weight whatever whenever
""")


def stem(word: str) -> str:
    """Enough of `word` to match its other forms: "quilts" and "quilting" give "quilt"."""
    for ending in ("ing", "ed", "es", "s", "e"):
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            return word.removesuffix(ending)[:5]
    return word[:5]


_COURTESY_STEMS = frozenset(map(stem, _COURTESY))


def is_topical(word: str) -> bool:
    """Whether `word` says what a text is about."""
    return len(word) > 2 and word not in _GRAMMAR and stem(word) not in _COURTESY_STEMS


def topics(text: str) -> set[str]:
    """The stems of the topical words in `plain_english` text."""
    return {stem(word) for word in words_of(text) if is_topical(word)}


_STRAY_TOPICS = 7  # Fewer may be a paraphrase, or a figure of speech.


def strays(message: str, text: str) -> bool:
    """Whether `text` has much to say, and none of it is about anything that `message` names."""
    named, found = topics(message), topics(text)
    return bool(named) and len(found) >= _STRAY_TOPICS and named.isdisjoint(found)
