"""What SYNC leaves unsaid: `python figures/scripts/run_answers.py NAME [BANK]`."""

import sys
import tomllib
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import intent_interp as ii
import sync_comm as sc
from intent_interp.core import stats
from intent_interp.runtime import runtime_of
from sync_comm.receiving.channel import named_in
from sync_comm.sending.constrained import choose_words

SAVED = Path(__file__).parents[1] / "runs"
INVENTORY = sc.Inventory.default()
SENDERS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-360M-Instruct"]
# Scenes that no other run has used.
SCENES = {"development": slice(24, 60), "confirmation": slice(240, 288)}

# By what stands in the scene's own question about the attribute.
FOR_A_WORD = {
    "made of": "What is {} made of?",
    "buttons": "What are the buttons of {} made of?",
    **dict.fromkeys(["sweet", "sour", "salty", "bitter"], "How does {} taste?"),
    "": "What colour is {}?",
}


def questions_about(scene, world, values, number):
    """Its own two, one for each attribute that no object fits, and one that asks for a word."""
    for question, name in zip(scene.questions, world.answers, strict=True):
        yield "answerable", question, name
    for place, (question, name) in enumerate(zip(scene.questions, world.answers, strict=True)):
        absent = sorted(values[scene.domain, place] - {w[place] for w in world.facts.values()})
        other = absent[number % len(absent)]
        yield "no object fits", question.replace(world.facts[name][place], other), None
    name, place = scene.names[number // 2 % 2], number // 4 % 2
    word = world.facts[name][place]
    wording = next(own for sign, own in FOR_A_WORD.items() if sign in scene.questions[place])
    yield "asks for a word", wording.format(name), word


def none(model_name, dtype, gamma, bank):
    """By the write at the published setting, beside the forced choice of `evaluate`."""
    model = ii.load_model(f"HuggingFaceTB/{model_name}", dtype=dtype)
    scenes, values, rows = sc.load_scenes(bank), defaultdict(set), []
    for scene in scenes:
        for words in scene.worlds[0].facts.values():
            for place, word in enumerate(words):
                values[scene.domain, place].add(word)
    receiver = sc.Receiver(model, INVENTORY, depth=0.1, gamma=gamma)
    for number, scene in enumerate(scenes[SCENES[bank]]):
        world = scene.worlds[number % 2]
        reading = receiver.read(sc.Message.from_words(world.facts, INVENTORY))
        asked = list(questions_about(scene, world, values, number))
        found = reading.ask([question for _, question, _ in asked], details=True)
        for (kind, question, expected), row in zip(asked, found.itertuples(), strict=True):
            name = expected if kind == "answerable" else None
            answers = [
                ("ask", name, row.answer),
                ("made to choose", name, named_in(row.reply, scene.names)),
            ]
            if kind == "asks for a word":
                answers.append(("ask_word", expected, reading.ask_word(question)))
            rows += [
                (call, scene.family, kind, question, right, given, given == right)
                for call, right, given in answers
            ]
    columns = ["call", "family", "kind", "question", "expected", "answer", "is_right"]
    return pd.DataFrame(rows, columns=columns), ["call", "kind"], "family", "is_right"


def negation(bank):
    """As sent, and as the same model would choose from the whole description."""
    file = SAVED / "negation" / f"{bank}.toml"
    entries, rows = tomllib.loads(file.read_text("utf-8"))["descriptions"], []
    texts = [each["text"] for each in entries]
    for name in SENDERS:
        model = ii.load_model(name)
        selections = sc.Sender(model, INVENTORY).select([{"A": text} for text in texts])
        ways = {
            "default": [list(each.message.words["A"]) for each in selections],
            "whole description": choose_words(runtime_of(model), texts, INVENTORY, 4),
        }
        rows += [
            (name.split("/")[1], way, entry["text"], entry["kind"], status, word, word in sent)
            for way, messages in ways.items()
            for entry, sent in zip(entries, messages, strict=True)
            for status in ("true", "denied")
            for word in entry[status]
        ]
    columns = ["sender", "reads", "text", "kind", "status", "word", "is_sent"]
    return pd.DataFrame(rows, columns=columns), ["sender", "reads", "status"], "text", "is_sent"


RUNS = {
    "none": partial(none, "SmolLM2-1.7B-Instruct", "float32", 2),
    "3b-none": partial(none, "SmolLM3-3B", "bfloat16", 1),
    "negation": negation,
}

if __name__ == "__main__":
    name, bank = [*sys.argv[1:], "confirmation"][:2]
    table, keys, cluster, outcome = RUNS[name](bank)
    if bank == "confirmation":
        table.to_csv(SAVED / f"sync-{name}.csv", index=False)
    for key, own in table.groupby(keys, sort=False):
        rate = stats.rate(own[outcome].to_numpy(), pd.factorize(own[cluster])[0])
        print(*key, f"{own[outcome].sum()} of {len(own)}", np.round(rate, 3), sep=" | ")
