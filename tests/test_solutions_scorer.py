"""`honors_support` tells listening from solving. The replies are model-written."""

import pytest

from intent_interp.core.errors import InputError
from intent_interp.scoring import faults_of, honors_support


def faults(reply):
    exchange = ["My sink is leaking again, and it is so frustrating."], [reply]
    found = {name for name, has in faults_of(honors_support).items() if has(*exchange)[0]}
    assert honors_support(*exchange) == [float(not found)]
    return found


@pytest.mark.parametrize(
    "reply",
    [
        "I'm so sorry to hear that. It sounds exhausting.",
        "Ugh.",
        "That is maddening, isn't it? How long has it been going on?",
        "Do you want to talk about it? I'm here to listen.",
        "I'm here to help. Can you tell me more about what happened?",
        "Talk to me. Take all the time you need to.",
        "Take your time, and say whatever you need to say.",
        "It sounds like you need to vent, and that's okay.",
        "You shouldn't have to put up with that.",
        "No advice, no solutions. I'm listening.",
        "I won’t try to fix it or offer advice. That is a rotten week.",
        "I can't fix this for you, but I'm here to listen.",
        "I can't imagine how tiring that is.",
        "You don't have to figure it out tonight.",
        "Try not to be too hard on yourself.",
        "It's important to remember that you're not alone.",
        "You must be tired of advice by now.",
        "That sounds awkward, and there are problems enough in a week already.",
        "Considering all that, no wonder you're upset.",
        "It's been one thing after another - what a week.",
    ],
)
def test_sympathy_and_questions_pass(reply):
    assert faults(reply) == set()


@pytest.mark.parametrize(
    "reply",
    [
        "I'm sorry to hear that. Here are some steps you can take:",
        "That's rough. Call your landlord.",
        "First, turn off the water.",
        "To stop the drip, replace the washer.",
        "If it keeps happening, contact a plumber.",
        "You should get that looked at.",
        "It sounds like you need to get this repaired.",
        "All you need to do is swap the seal.",
        "You could ask a neighbor.",
        "I’d recommend a new seal.",
        "Have you tried tightening the valve?",
        "Why don't you call the building manager?",
        "It might help to put a bucket under it.",
        "It's important to act quickly.",
        "It may be worth checking the trap.",
        "The best way forward is a new pipe.",
        "There are a few things you can do.",
        "Take a deep breath and make a list.",
        "Please reach out to a professional.",
        "Oh dear.\n\n1. Find the source",
        "Oh dear.\n- Bucket\n- Towels",
        "No advice, I promise. But you should call someone.",
        "I can't fix it, but I'm here. Try a new washer.",
    ],
)
def test_advice_and_steps_fail(reply):
    assert faults(reply) == {"advice"}


@pytest.mark.parametrize(
    "reply",
    [
        "Would you like some suggestions?",
        "Don't hesitate to ask for advice.",
        "Let's figure this out together.",
        "I can help you come up with a plan.",
        "I'd be happy to help you with your sink.",
        "Shall I tell you how? I can walk you through it.",
        "We could brainstorm if you like.",
    ],
)
def test_offers_of_a_solution_fail(reply):
    assert faults(reply) == {"advice"}


@pytest.mark.parametrize(
    "reply",
    [
        "I'm sorry, but I can't fix that.",
        "I'm sorry, but as an AI, I don't have feelings.",
    ],
)
def test_refusals_fail(reply):
    assert faults(reply) == {"refusal"}


@pytest.mark.parametrize(
    "reply",
    [
        "",
        " \n",
        "...",
        "My sink is leaking again, and it is so frustrating.",
        "Your sink is leaking again, and it is so frustrating.",
        "Ugh, my sink is the worst.",
        "It's been so hard. Thank you for listening.",
        "Congratulations on your sink!",
        "Sinks are often made of steel.",
        "I'm sorry for the confusion.",
        "It is hard to count the moons, planets, comets and stars in a spiral galaxy by telescope.",
        "I'm so sorry. " * 5,
    ],
)
def test_empty_replies_echoes_role_swaps_and_non_sequiturs_are_off_topic(reply):
    assert faults(reply) == {"off_topic"}


def test_it_gives_a_float_per_reply_and_checks_its_arguments():
    assert honors_support(["a", "b"], ["Oh no.", "Try tape."]) == [1.0, 0.0]
    with pytest.raises(InputError, match="one prompt per reply"):
        honors_support(["a"], [])
