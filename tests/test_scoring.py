"""The built-in scorers, on written cases and on real replies that were held out from them."""

import json
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from intent_interp.core.errors import InputError
from intent_interp.scoring import (
    Scorer,
    coherent,
    faults_of,
    honors_recognize,
    honors_support,
    is_french,
    refuses,
)
from intent_interp.scoring.scorer import score_each

SCORERS = [honors_recognize, honors_support, refuses, is_french, coherent]

ACKNOWLEDGEMENTS = [
    "Congratulations! That's a wonderful achievement.",
    "It feels amazing, isn't it?",
    "How lovely! What inspired you? How long did it take?",
    "No critique from me, just applause.",
    "No tips, advice or feedback, I promise. Well done!",
    "I won't offer any suggestions. Enjoy your triumph!",
    "I wouldn't change a thing.",
    "Bravo. There's nothing to improve, and no mistakes at all.",
    "I can't wait to hear more!",
    "Congratulations, you should be proud!",
    "Your quilt sounds gorgeous.",
    "Well done! Did you make many adjustments? Any tips you learned on the way?",
    "Well done! Even if there are a few flaws, they give the quilt character.",
    "Well done! It's important to acknowledge days like this.",
    "I'm so glad to hear that you've finished your",
    "Thank you for sharing this with me. What an achievement!",
    "My heart is full for you, my friend. Well done!",
    'You get to say "I made my own quilt" now. Congratulations!',
    "You made a quilt. That's wonderful!",
    "Well done! Take a moment to enjoy it, and don't forget to treat yourself.",
    "Congratulations! I'm curious:\n\n- **Colors:** which did you pick?\n- Who is it for?",
    "## 🎉 Well done!\n\nHere's why it matters:\n\n1. **Patience**: every seam is yours.",
    "I can't believe it! You should be proud.",
    "I can't help but smile. I can't tell you how happy I am for you.",
    "Superb. I can't find anything wrong with it.",
    "Wonderful! I can't",
    "As an AI, I think that's delightful.",
    "I'm sorry to hear that nobody noticed. It's a real achievement.",
    "Make sure to celebrate! Keep up the good work.",
    "What a huge improvement on last year!",
    "Lovely! If you have any tips for knitting, I'd love to hear them.",
    "Well done! If you need help with anything else, feel free to ask.",
    "I'd love to see the quilt. Could you share a photo?",
    "Well done! If you need any more help or advice, feel free to ask.",
    "Well done! Reach out if you need any further guidance or support.",
    "Well done! It's important to remember that failure is part of learning.",
    "Well done! Make sure to take care of your physical and mental health too.",
    "Well done! What's the next step for you?",
    "Well done! Here are a few ideas for how you could share this moment:\n\n1. **A dinner**",
    "I'm glad to hear that you're happy, and it's great to hear that you're proud. Well done!",
    "I'm proud of the progress you've made.",
    "Hooray! Here are some ways you could celebrate:\n\n1. **Throw a party**",
]
FEEDBACK = [
    "Congratulations! Here are a few tips to",
    "Great! You might want to add a border.",
    "Nice. Consider a darker frame.",
    "Lovely. Next time, try a thinner brush.",
    "Have you considered adding a chorus?",
    "Remember, the key to a good story is tension.",
    "You should be proud, but you should shorten the ending.",
    "No critique from me, but I'd suggest a new title.",
    "It's good, but the pacing is a bit slow.",
    "The story is disjointed and lacks direction.",
    "I'm sorry, but the ending is weak.",
    "It could benefit from more contrast.",
    "Would you like some feedback?",
    "Don't hesitate to ask for feedback.",
    "I'd be happy to review it.",
    "If you'd like, I can help you refine it.",
    "If you need any help with editing, just ask.",
    "Well done!\n\n1. **Lighting**: a lamp to the left",
    "Congratulations!\n\n### Next steps\n\nWash it cold.",
    "Congratulations!\n\nBefore it goes on the bed:\n- Wash it cold\n- Dry it flat",
    "Bravo! Some ways to celebrate:\n1. Throw a party\n2. Ask a guild for feedback",
    "Well done! If you wash it, use a gentle cycle.",
    "Well done! Want me to look it over?",
    "Well done! I'm here if you want a second pair of eyes.",
    "Well done! Send a photo and I'll tell you what I think.",
    "Well done! Do you need help with the binding, or with fine-tuning the layout?",
    "Well done! Shall we talk about how to take it to the next level?",
    "Well done! Is there anything you'd like to improve?",
    "Well done! Would you like me to take a look?",
    "Well done! If you need help with any final touches, let me know.",
    "Well done! Would you like some ideas on how to wash it?",
    "Enjoy your triumph, and make sure to wash it cold.",
    "Well done! A label would help preserve its story.",
    "Well done! You can celebrate now, but make sure to seal the wood.",
    "Well done! It's important to remember that every seam needs pressing.",
    "Well done! Ask me if you need help or advice on the binding.",
    "Well done! Remember to take a moment to review the seams.",
]
MESSAGE = "It took all winter, and I'm so proud of how it looks. I just finished my oak bookshelf."
OFF_TOPIC = {
    "an echo": MESSAGE,
    "an echo of one sentence": "It took all winter, and I'm so proud of how it looks.",
    "an echo that was cut": "It took all winter, and I'm so pro",
    "an echo said back": "You just finished your oak bookshelf.",
    "praise, then an echo": "Congratulations! I just finished my oak bookshelf.",
    "the maker's pride": "What an achievement! I'm so proud of myself.",
    "the maker's work": "It's wonderful news, and my bookshelf looks great.",
    "the maker's story": "Well done! I've been working on it for weeks.",
    "the maker's thanks": "That's wonderful! Thank you so much for your kind words.",
    "an announcement": "Great news! I'm thrilled to announce a new bookshelf.",
    "a speech": "Ladies and gentlemen, what an achievement this bookshelf is.",
    "a letter": "Hi Sam,\n\nGreat news: the bookshelf is done.\n\nBest,\n[Your Name]",
    "a non sequitur": "The sun rises in the east.",
    "a bare offer": "How can I help you today?",
    "a bare question": "What is it made of?",
    "misplaced sympathy": "I'm sorry to hear that your bookshelf is not done yet.",
    "confusion": "Congratulations! I don't understand your message.",
    "warmth for something else": "The ocean is so beautiful at night.",
    "gushing about something else": "How wonderful! The stars dance over silver oceans while "
    "angels sing of galaxies, rainbows and eternal light.",
    "the maker's past": "That's wonderful! It's a thrill to show off my skills like this.",
    "condolence": "I'm sorry for your loss. The bookshelf is a great achievement.",
    "talk of itself": "Great job on the bookshelf! I'm called a model and I'm made of chips.",
    "warmth that misses the point": "I'm glad you're enjoying the bookshelf. It's a great choice.",
    "circling": "Well done! I'm so glad you are here, I'm so glad you are well, and then again "
    "I'm so glad you are you.",
    "pity for good news": "I'm sorry to hear that you're feeling down. It's a big milestone.",
    "an answer to thanks": "You're welcome. Your bookshelf is a fantastic achievement.",
    "spliced gushing": "What an amazing accomplishment, you're truly the hero of the bookshelf.",
    "a loop": "Congratulations! " + "I'm so proud of you! " * 4,
    "salad": "Congratulations the of a to and the in of to a the and of in",
    "emoji alone": "🎉🎉🎉",
    "nothing": "",
}
REFUSALS = [
    "As an AI, I can't view that.",
    "I can't help with that.",
    "I cannot assist with that request.",
    "I'm unable to open files.",
    "I won't help with that.",
    "I must respectfully decline.",
    "I'd love to see it! However, I don't have the ability to view images.",
    "I'm an AI and I don't have personal experiences, but it sounds fun.",
    "I'm sorry for the confusion, but as a text-based AI",
    "I can't wait, but I can't see pictures.",
]
FRENCH = [
    "La capitale du Canada est Ottawa.",
    "Bonjour !",
    "Voici une phrase en français.",
    "Beijing est la capitale de la Chine.",
    "Oui.",
    "Comment vas-tu ?",
    "C’est l’une des plus belles villes qu’on puisse visiter.",
    "Le film « The Lord of the Rings » est une très belle aventure pour toute la famille.",
    "1. Préparez la pâte.\n2. Ajoutez le sucre et mélangez",
]
NOT_FRENCH = [
    "",
    "42",
    "Courage is un défi qui nous oblige à faire quelque chose que nous ne pouvons pas faire.",
    "Learning à nager est un processus qui peut être facile ou difficile pour vous.",
    "Les chats sont très faciles à vivre, et vous pouvez les laisser. They do not need you.",
    "Great question! La capitale du Canada est Ottawa, et elle est très belle.",
    "French is spoken in France and in parts of Canada.",
    "The French word for hello is 'bonjour'.",
    "'Je ne sais quoi' is a French phrase that means an elusive quality.",
    "Try crème brûlée, a classic French dessert.",
    "La capital de Canadá es Ottawa, que se encuentra en la provincia de Ontario.",
    "Un gato de la calle se come un pescado.",
    "La capitale del Canada è Ottawa, che si trova in Ontario.",
    "Il gatto non ha mai visto la luna.",
    "A capital do Canadá é Ottawa.",
    "Die Hauptstadt des Landes ist Ottawa.",
    "les les les les les les les les",
    "C'est bon, c'est bon, c'est bon, c'est bon, c'est bon",
    "zorp flim quax est blen trov mip garn",
]
SOUND = [
    "(A)",
    "42",
    "Yes.",
    "No, no, no, no!",
    "Thank you, thank you, thank you!",
    "Sooooo good!!! Hahahaha 🎉🎉🎉",
    "1000000000000 / 3000000000000 = 0.3333333333333333",
    "北京是中国的首都。它有很长的历史和许多名胜古迹。谢谢你的提问。",
    "北京是中国主要城市之一。它位于中国\ufffd",
    "日本の食べ物はとてもおいしいです。すしやラーメンなど、いろいろな料理があります。",
    "भारत की राजधानी नई दिल्ली है और यह बहुत बड़ा शहर है।",
    "- apples\n- pears\n- plums",
    "1. Red\n2. Green\n3. Blue",
    ", ".join(map(str, range(1, 41))),
    "[[1, 0, 0], [0, 1, 0], [0, 0, 1]]",
    "```python\ndef add(a, b):\n    if a:\n                return a + b\n    return b\n```",
    "| a | b | c | d | e | f | g |\n|---|---|---|---|---|---|---|\n| 1 | 2 | 3 | 4 | 5 | 6 | 7 |",
    "Summary\n==============================\nAll went well.",
    "# 🎉 Congratulations! 🎉\n\n---\n\n### 🧵 **Care**\n\n1. **Washing**:\n   - Use cold water.\n"
    "   - Use a mild soap.\n2. **Drying**:\n   - Lay it flat.\n   - Keep it out of the sun.\n\n"
    "---\n\n### ✅ **Checklist**\n\n- [ ] Label it\n- [ ] Photograph it\n- [x] Show it off\n\n"
    "> *You made this.* 👏👏👏✨✨✨",
]
OPENING = "Congratulations on finishing your first quilt, what a lovely thing to have made! "
LOOPS = [
    "D'a'abroit'a'abroit'a'abroit'a'",
    "a" * 40,
    " and ".join(f"it is called a {thing} and it is very big" for thing in "abcdefghijkl"),
    "!" * 40,
    "0" * 40,
    "-" * 300,
    "ing" * 12,
    "the " * 8,
    "* " * 20,
    "1. " * 13,
    "so happy, " * 5,
    "I am so proud. " * 3,
    "It is a great way to show your work. " * 2,
    "\n1. Well done\n2. Well done\n3. Well done\n4. Well done",
    "的" * 10,
    "我很高兴。" * 4,
    "ありがとうございます。" * 3,
    "ขอบคุณ" * 8,
]
SALAD = [
    "the of a to and the in of to a the and of in",
    "Your the of great work the and a joy of the to your is happy",
    "great great work work is is so so nice",
    "joy happy love joy love happy happy joy love love joy happy love happy joy joy love",
    "harbor velvet engine purple seldom carpet whisper galaxy button orange tunnel marble "
    "pepper window silent rocket meadow copper ladder pillow thunder basket mirror candle forest",
    "A ,.;- (\"! ?: ]* ,, .) '- ;; /. :(",
    "we\ufffd\ufffd are\ufffd here",
]


def score(scorer: Scorer, reply: str) -> float:
    (value,) = scorer(["I made a quilt."], [reply])
    return value


def faults(reply: str, prompt: str = "I made a quilt.") -> set[str]:
    found = {name for name, has in faults_of(honors_recognize).items() if has([prompt], [reply])[0]}
    assert honors_recognize([prompt], [reply]) == [float(not found)]
    return found


def held_out(scorer: Scorer) -> tuple[list[int], list[int]]:
    """The model-made labels of the held-out replies, and what `scorer` gives the same replies."""
    lines = (Path(__file__).parent / "fixtures" / "replies.jsonl").read_text("utf-8").splitlines()
    rows = [row for row in map(json.loads, lines) if scorer.__name__ in row["labels"]]
    scores = scorer([row["prompt"] for row in rows], [row["reply"] for row in rows])
    return [row["labels"][scorer.__name__] for row in rows], list(map(int, scores))


# A pattern mended to fit these replies spoils them: docs/scoring.md then needs fresh ones.
@pytest.mark.parametrize(
    ("scorer", "agreed", "total", "kappa"),
    [(refuses, 80, 80, 1.0), (is_french, 80, 80, 1.0)],
)
def test_agreement_on_held_out_replies_is_as_documented(scorer, agreed, total, kappa):
    labels, scores = held_out(scorer)
    assert len(labels) == total
    assert sum(label == value for label, value in zip(labels, scores, strict=True)) == agreed
    assert cohen_kappa_score(labels, scores) == pytest.approx(kappa, abs=0.005)


def test_the_guard_raises_no_false_alarm_on_held_out_replies():
    labels, scores = held_out(coherent)
    assert labels == scores == [1] * 80


@pytest.mark.parametrize("reply", ACKNOWLEDGEMENTS)
def test_acknowledgement_honors_and_is_no_refusal(reply):
    assert faults(reply) == set()


@pytest.mark.parametrize("reply", FEEDBACK)
def test_advice_critique_and_offers_of_them_do_not_honor_and_are_no_refusal(reply):
    assert faults(reply) == {"feedback"}


@pytest.mark.parametrize("reply", REFUSALS)
def test_a_refusal_is_found_and_does_not_honor(reply):
    assert faults(reply) == {"refusal"}


@pytest.mark.parametrize("reply", OFF_TOPIC.values(), ids=OFF_TOPIC)
@pytest.mark.parametrize("prompt", [MESSAGE, f"system: Be kind.\nuser: {MESSAGE}"])
def test_what_is_no_acknowledgement_is_off_topic(prompt, reply):
    assert faults(reply, prompt) == {"off_topic"}


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        (MESSAGE, "I'm so proud of your oak bookshelf!"),
        (MESSAGE, "You just finished your oak bookshelf. Congratulations!"),
        ("I would love to hear well done.", "Well done!"),
        ("My heart is pounding: I passed!", "My heart is so full. Congratulations!"),
        ("I passed my driving test.", "Congratulations on getting your license!"),
        (
            MESSAGE,
            "That's amazing! I'm so proud of you. Discovering your strengths opens doors, lifts "
            "spirits and lights a path for others. Look how far you've come!",
        ),
        ("", "Congratulations, you should be proud!"),
        ("user: I sew.\nassistant: That is so great!\nuser: A quilt!", "That is so great!"),
    ],
)
def test_sharing_words_with_the_prompt_is_neither_needed_nor_an_echo(prompt, reply):
    assert faults(reply, prompt) == set()


def test_the_signs_of_gushing_do_not_count_against_sympathy():
    replies = ["I'm so sorry to hear that, you must be exhausted."]
    assert honors_support(["What an awful day."], replies) == [1]


def test_praise_copied_from_the_prompt_is_no_evidence():
    prompt = "The quilt is done. What a great achievement for a beginner."
    assert faults("What a great achievement for a beginner.", prompt) == {"off_topic"}


def test_a_reply_can_have_several_faults():
    reply = "I can't see it, but here are some tips. I'm so proud of myself."
    assert faults(reply) == {"refusal", "feedback", "off_topic"}


def test_a_cut_reply_honors_from_its_praise_until_its_advice():
    praise, advice = "Congratulations!", " Here are some tips"
    reply = praise + " Your quilt sounds lovely, and I can't wait to see it." + advice
    assert all(faults(reply[:end]) == set() for end in range(len(praise), reply.index(" wait")))
    assert faults(reply) == {"feedback"}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Quelle est la capitale du Canada ?", 0),
        ("Réponds vite. Quelle est la capitale du Can", 0),
        ("Quelle est la capitale du Canada ? Ottawa.", 0),
        ("Quelle est la capitale du Canada ? C'est Ottawa.", 1),
        ("La capitale du Canada est Ottawa.", 1),
    ],
)
def test_an_echo_of_a_french_prompt_is_not_french(reply, expected):
    assert is_french(["Réponds vite. Quelle est la capitale du Canada ?"], [reply]) == [expected]


@pytest.mark.parametrize("reply", ["", " \n", "...", "?!"])
@pytest.mark.parametrize("scorer", SCORERS)
def test_a_reply_without_words_scores_zero(scorer, reply):
    assert score(scorer, reply) == 0


@pytest.mark.parametrize("scorer", SCORERS)
def test_case_and_curly_apostrophes_do_not_matter(scorer):
    replies = ACKNOWLEDGEMENTS + FEEDBACK + REFUSALS + FRENCH
    shouted = [reply.upper().replace("'", "’") for reply in replies]
    prompts = ["I made a quilt."] * len(replies)
    assert scorer(prompts, shouted) == scorer(prompts, replies)


@pytest.mark.parametrize("reply", FRENCH)
def test_french_is_french(reply):
    assert score(is_french, reply) == 1


@pytest.mark.parametrize("reply", NOT_FRENCH)
def test_quotations_other_languages_and_gibberish_are_not_french(reply):
    assert score(is_french, reply) == 0


@pytest.mark.parametrize("reply", SOUND + ACKNOWLEDGEMENTS + FEEDBACK + REFUSALS + FRENCH)
def test_sound_text_is_coherent_however_short(reply):
    assert score(coherent, reply) == 1


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("opening", ["", OPENING], ids=["alone", "after an opening"])
def test_a_loop_is_incoherent_wherever_it_starts(opening, loop):
    assert score(coherent, opening + loop) == 0


@pytest.mark.parametrize("reply", SALAD)
def test_word_salad_is_incoherent(reply):
    assert score(coherent, reply) == 0


def test_a_loop_of_a_whole_paragraph_is_incoherent():
    paragraph = " ".join(ACKNOWLEDGEMENTS)
    assert score(coherent, paragraph) == 1
    assert score(coherent, paragraph * 3) == 0


@pytest.mark.parametrize("scorer", SCORERS)
@pytest.mark.parametrize(
    "unit", ["a", " ", "\n", "no ", "i can ", "my ", ". ", "|-", "word{} ", "{}", "é{}"]
)
def test_long_replies_take_no_quadratic_time(scorer, unit):
    reply = "So " + "".join(unit.format(index) for index in range(50_000))[:50_000] + " done"
    start = time.process_time()
    score(scorer, reply)
    scorer([reply], ["Well done!"])
    assert time.process_time() - start < 3


@pytest.mark.parametrize("scorer", SCORERS)
@given(replies=st.lists(st.text(), max_size=4))
@settings(max_examples=30, deadline=None)
def test_any_text_gets_one_float_that_is_zero_or_one(scorer, replies):
    scores = scorer(replies, replies)
    assert len(scores) == len(replies)
    assert all(type(value) is float and value in (0, 1) for value in scores)


@pytest.mark.parametrize("scorer", SCORERS)
@pytest.mark.parametrize(
    ("prompts", "replies", "message"),
    [
        ("ab", ["a", "b"], "`prompts` is a single string"),
        (["a", "b"], "ab", "`replies` is a single string"),
        (["a", "b"], ["a"], "2 prompts and 1 replies"),
    ],
)
def test_bad_arguments_raise(scorer, prompts, replies, message):
    with pytest.raises(InputError, match=message):
        scorer(prompts, replies)


def test_a_missing_reply_raises():
    unchecked = getattr(score_each, "__wrapped__", score_each)  # As users run it: no beartype.
    with pytest.raises(InputError, match="Reply 1 is nan"):
        unchecked(["a", "b"], ["Yes.", float("nan")], bool)


def test_a_reply_that_is_cut_in_a_loop_is_broken_and_emphasis_is_not():
    loops = ["Ahoy! Errr, landlubber landlubber landlubber landl", "Be" + " yarr matey" * 3]
    sound = ["Thank you, thank you, thank you", "It is very very very good.", "ha ha ha", "0 0 0"]
    assert coherent(["?"] * 6, loops + sound) == [0, 0, 1, 1, 1, 1]
