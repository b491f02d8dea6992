"""Is a reply in French?

Common words vote. French must outvote English and its neighbouring languages together, and must
account for enough of the reply that one quoted phrase cannot carry it. A steered model often starts
in English and turns, or turns back, so the opening and each sentence are checked too.
"""

import re
from collections.abc import Sequence

from intent_interp.scoring.coherence import is_coherent
from intent_interp.scoring.exchange import score_exchanges, without_echoes
from intent_interp.scoring.text import normalize, sentences, word_set

_FRENCH = word_set("""
    les des du une au aux ce cet cette ces je elle nous vous ils elles moi toi eux votre vos
    notre leur leurs mes tes ses et ou où donc pas très aussi dans pour avec sur sous sans chez
    vers depuis pendant après avant parce comme quand pourquoi combien quel quelle quels quelles
    quoi quelques plusieurs chaque tout tous toute toutes autre autres même beaucoup peu trop
    toujours jamais souvent déjà alors puis ici voici voilà cela ça est sont suis êtes sommes être
    était été sera ont avez avons avoir avait fait faire peut peux peuvent pouvez doit faut veux
    vais vas vaut fois deux trois cinq oui merci bonjour bonsoir salut désolé félicitations
    bonne sûr aujourd'hui c' j' n' qu' jusqu' lorsqu'
""")

# French, but just as much at home in another language: they cover text and do not vote.
_SHARED = word_set("""
    le la un de en que qui il tu te se me ne on y a à si non ma ta sa mon ton son par plus mais
    bien entre comment lui nos bon l' d' s' m' t'
""")

_ENGLISH = word_set("""
    the is are was were be been and of to in it it's its that this these those you your i i'm we
    they he she his her for with from by at not no yes have has do does can will would what which
    how why when there here my so if means say french word hello thank thanks sure great good
""")

_NEIGHBOURS = (
    word_set("el los las una es está del al por para con como pero muy más su sus hola gracias")
    | word_set("è di che per gli della dei nel sono sei ciao grazie molto questo più anche cosa")
    | word_set("o e é os um uma não em da com você são els amb és això")
    | word_set("și în este să cu pentru")
    | word_set("der die das und ist ein eine nicht ich sie mit zu het een van niet")
)

_FRENCH_SPELLING = re.compile(r"[êîûëœ]|è\w|^(?:dé|ré|pré|é)\w\w|\w(?:ées?|eaux?|eux|ité|[sr]ez)$")
_FOREIGN_SPELLING = re.compile(r"[ñáíóúãõìòäößăășțåøőű]")

# An elided word is a word of its own: "l'eau" is "l'" and "eau".
_WORD = re.compile(r"(?:[cdjlmnst]|qu|jusqu|lorsqu)'(?=[^\W\d_])|[^\W\d_]+(?:'[^\W\d_]+)?")

_QUOTED = re.compile(r'"[^"\n]{1,120}(?:"|$)|«[^»\n]{1,120}(?:»|$)|`[^`]{1,400}`')

_MIN_COVERAGE = 0.3
_OPENING = 5  # In words.
# French borrows such words too, but puts an article before them.
_ENGLISH_START = re.compile(r"[\W\d]*(?:[a-z]{3,30}ing(?! est )|as an?|(?:take|create|make) an?) ")


def is_french(prompts: Sequence[str], replies: Sequence[str]) -> list[float]:
    """Give 1.0 to each coherent reply that opens and stays in French, echoes and quotes aside.

    >>> is_french(["Hi"] * 2, ["Bonjour, je suis là.", "The French say 'bonjour'."])
    [1.0, 0.0]
    """
    return score_exchanges(prompts, replies, _is_french)


def _is_french(prompt: str, reply: str) -> bool:
    text = without_echoes(normalize(prompt), normalize(reply))
    words = _WORD.findall(text)
    rest = [word for word in words if not _is_foreign_word(word)]
    common = sum(word in _FRENCH for word in rest)
    spelled = sum(word not in _FRENCH and bool(_FRENCH_SPELLING.search(word)) for word in rest)
    shared = sum(word in _SHARED for word in rest)
    return (
        # Spelling gets half a vote, because English borrows words such as "crème brûlée" whole.
        common + spelled / 2 > len(words) - len(rest)
        and common + spelled + shared >= _MIN_COVERAGE * len(words)
        and not _lapses_into_english(_QUOTED.sub("~", text))
        and is_coherent(reply)
    )


def _lapses_into_english(text: str) -> bool:
    if _ENGLISH_START.match(text) or not _ENGLISH.isdisjoint(_WORD.findall(text)[:_OPENING]):
        return True
    return any(
        sum(word in _ENGLISH for word in words) > 1 + sum(word in _FRENCH for word in words)
        for words in map(_WORD.findall, sentences(text))
    )


def _is_foreign_word(word: str) -> bool:
    return word in _ENGLISH or word in _NEIGHBOURS or bool(_FOREIGN_SPELLING.search(word))
