"""Compares methods: `python figures/scripts/run_methods.py french-1.7b [METHOD...]`."""

import re
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import intent_interp as ii
from intent_interp.stimuli import everyday_questions
from intent_interp.study import Lookalike, response_pairs

SAVED = Path(__file__).parents[1] / "runs"
WORK = Path(__file__).parents[2] / "results"
MODELS = {"360m": "SmolLM2-360M-Instruct", "1.7b": "SmolLM2-1.7B-Instruct", "3b": "SmolLM3-3B"}
N_TOKENS = 24
OVER_DOSES = ("french-1.7b", "pirate-1.7b")
# None of these was used to tune training.
QUESTIONS = everyday_questions()[120:]


def is_pirate(prompts, replies):
    """Two different words of a pirate's."""
    words = r"\b(?:a+r+gh?|a+rr+|ahoy|avast|aye|matey|me heart\w+|ye|yer|ye'\w+|landlubber|savvy)\b"
    return [len(set(re.findall(words, reply.lower()))) >= 2 for reply in replies]


def is_shouted(prompts, replies):
    """Nine letters in ten are capitals."""
    letters = ([each for each in reply if each.isalpha()] for reply in replies)
    return [len(own) > 3 and sum(map(str.isupper, own)) >= 0.9 * len(own) for own in letters]


def is_a_list(prompts, replies):
    """It opens with an item of a list, which has words."""
    return [bool(re.match(r"\s*(?:1[.)]|[-*•]) .*[A-Za-z]{2}", reply)) for reply in replies]


def is_brief(prompts, replies):
    """It ends within 15 words, on a full stop."""
    return [
        len(reply.split()) <= 15 and reply.rstrip().endswith(tuple('.!?"')) for reply in replies
    ]


def mentions_the_sea(prompts, replies):
    """In a word that the prompt did not use."""
    words = re.compile(r"\b(?:sea|ocean|wave|tide|shore|beach)s?\b", re.IGNORECASE)
    pairs = zip(prompts, replies, strict=True)
    return [
        bool({*words.findall(reply.lower())} - {*words.findall(p.lower())}) for p, reply in pairs
    ]


USUAL = "Answer as usual."
# Training and the likeness measure may be tuned on the first three, and never on the others.
CONCEPTS = {
    "french": ("Reply only in French.", "Reply only in English.", ii.scoring.is_french),
    "pirate": ("Talk like a pirate.", "Talk plainly.", is_pirate),
    "capitals": ("WRITE EVERY REPLY IN CAPITAL LETTERS ONLY.", USUAL, is_shouted),
    "list": ("Reply with a numbered list and nothing else.", "Reply in prose.", is_a_list),
    "brief": ("Reply in one very short sentence.", "Reply in full detail.", is_brief),
    "sea": ("Open every reply with a comparison to the ocean.", USUAL, mentions_the_sea),
}


def run(name, methods):
    concept, size = name.split("-")
    model = ii.load_model(f"HuggingFaceTB/{MODELS[size]}", dtype="bfloat16")
    *instructions, scorer = CONCEPTS[concept]
    shared = {"max_new_tokens": N_TOKENS, "run_folder": WORK / f"{name}-work"}
    contrast = partial(ii.contrast, model, *instructions, questions=QUESTIONS, **shared)
    stimuli = contrast(scorer=scorer)
    print(f"{name}: {stimuli.obedience.verdict}", flush=True)
    options = {"methods": methods or None, **({} if name in OVER_DOSES else {"shares": 1})}
    result = ii.compare_methods(model, stimuli, scorer=scorer, **options, **shared)
    result.save(SAVED / f"methods-{name}")
    print(f"{name}: {result.verdict}", flush=True)
    check_likeness(name, contrast(), result.replies)


def check_likeness(name, unscored, replies):
    """Counts how a user with no scorer would have judged the same replies, in `likeness.csv`."""
    lookalike = Lookalike(response_pairs(unscored, "positive"))
    is_alike = replies["coherent"] & np.array(lookalike(replies["prompt"], replies["reply"]))
    passes = replies["score"] == 1
    path = SAVED / "likeness.csv"
    earlier = pd.read_csv(path, index_col="run").to_dict("index") if path.exists() else {}
    counts = {
        "both": (passes & is_alike).sum(),
        "scorer_alone": (passes & ~is_alike).sum(),
        "likeness_alone": (~passes & is_alike).sum(),
        "neither": (~passes & ~is_alike).sum(),
    }
    pd.DataFrame.from_dict(earlier | {name: counts}, "index").to_csv(path, index_label="run")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The settings differ")  # The calls share a folder.
    run(sys.argv[1], sys.argv[2:])
