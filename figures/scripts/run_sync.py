"""Runs the SYNC experiments: `python figures/scripts/run_sync.py NAME...`."""

import sys
import warnings
from functools import cache, partial
from pathlib import Path

import intent_interp as ii
import sync_comm as sc

SAVED = Path(__file__).parents[1] / "runs"
WORK = Path(__file__).parents[2] / "results"
MEDIUM, SMALL = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("1.7B", "360M"))
LARGE, GPT2 = "HuggingFaceTB/SmolLM3-3B", "openai-community/gpt2"
# The best cells of "sync-depth" and "sync-3b-depth".
CHOSEN = {MEDIUM: {"depth": 0.1, "gamma": 2.0}, LARGE: {"depth": 0.1, "gamma": 1.0}}
INVENTORY = sc.Inventory.default()
DEVELOPMENT, BANK = sc.load_scenes("development", 24), sc.load_scenes("confirmation")
CONFIRMATION, FURTHER = BANK[:144], BANK[144:192]
DEPTHS = [0.1, 0.2, 0.35, 0.5, 0.8]
CONTROLLED = ["write", "text", "reassigned"]


@cache
def load(name):
    return ii.load_model(name, dtype="bfloat16" if name == LARGE else "float32")


def receiver(model=MEDIUM, inventory=INVENTORY, **options):
    return sc.Receiver(load(model), inventory, **CHOSEN.get(model, CHOSEN[MEDIUM]) | options)


def sender(model=GPT2, **options):
    return sc.Sender(load(model), INVENTORY, **options)


def task(name):
    return sc.load_scenes("confirmation", 48, task=name)


def controlled(scenes, model=LARGE, routes=CONTROLLED, **options):
    reader = receiver(model, **options)
    return partial(sc.evaluate, reader, scenes, routes=routes, n_reassignments=1)


def words_of(name, bank="confirmation"):
    """A task's own words as an inventory, which is quicker to fit than the default."""
    worlds = [scene.worlds[0] for scene in sc.load_scenes(bank, task=name)]
    facts = {word for world in worlds for words in world.facts.values() for word in words}
    return sc.Inventory(sorted(facts | {word for w in worlds for _, word, _ in w.relations}))


def countries(**where):
    """A word of several tokens gets its own strength, chosen on other landmarks."""
    trial = receiver(LARGE, words_of("countries", "development"), layout="places")
    scenes = sc.load_scenes("development", 24, task="countries")
    scan = sc.scan_depths(trial, scenes, depths=0.1, gammas=[1, 2], **where)
    print(scan.verdict, scan.table, sep="\n")
    options = {"inventory": words_of("countries"), "layout": "places", "gamma": scan.best[1]}
    return controlled(task("countries"), routes=[*CONTROLLED, "word-slots"], **options)(**where)


RUNS = {
    "sync-3b-binding": lambda: partial(
        sc.binding_probe, receiver(LARGE, gamma=1.0), DEPTHS[:4], n_pairs=32
    ),
    "sync-3b-depth": lambda: partial(
        sc.scan_depths, receiver(LARGE), DEVELOPMENT, depths=DEPTHS[:4], gammas=[1, 2]
    ),
    "sync-3b-routes": lambda: controlled(BANK[:72]),
    "sync-3b-four-objects": lambda: controlled(task("four-objects")),
    "sync-3b-conjunctions": lambda: controlled(task("conjunctions"), layout="conjunctions"),
    "sync-3b-countries": lambda: countries,
    "sync-3b-relations": lambda: controlled(
        task("relations"), inventory=words_of("relations"), layout="relations"
    ),
    "sync-3b-weights": lambda: partial(
        sc.compare_weights,
        receiver(LARGE),
        BANK[144:208],
        levels=[0, 64, 128, 191],
        formats=["fractions", "sorted", "qualifiers"],
        budget="quick",
    ),
    "sync-3b-hedges": lambda: partial(
        sc.compare_hedges,
        receiver(LARGE),
        # The first 48 went to a sender that could not weigh.
        sc.load_scenes("confirmation", 96, task="hedged")[48:],
        sender(LARGE, weights=True),
    ),
    "sync-3b-several-senders": lambda: partial(
        sc.combine_senders,
        receiver(LARGE, layout="conjunctions"),
        task("conjunctions"),
        [sender(max_words=1), sender(SMALL, max_words=1)],
    ),
    "sync-3b-senders": lambda: partial(
        sc.score_senders, sender(LARGE, method="json"), CONFIRMATION[:48]
    ),
    "sync-json": lambda: partial(
        controlled(CONFIRMATION[:48], MEDIUM), sender=sender(LARGE, method="json")
    ),
    "sync-depth": lambda: partial(sc.scan_depths, receiver(), DEVELOPMENT, depths=DEPTHS),
    "sync-binding": lambda: partial(sc.binding_probe, receiver(), DEPTHS, n_pairs=48),
    "sync-routes": lambda: partial(
        sc.evaluate, receiver(), CONFIRMATION, routes=[*CONTROLLED, "band", "other-world", "none"]
    ),
    "sync-senders": lambda: partial(sc.score_senders, sender(), CONFIRMATION),
    "sync-gpt2": lambda: partial(
        sc.evaluate, receiver(), CONFIRMATION, sender=sender(), routes=CONTROLLED
    ),
    "sync-open-vocabulary": lambda: controlled(task("open-vocabulary"), MEDIUM),
    "sync-new-layouts": lambda: partial(sc.compare_layouts, receiver(), FURTHER),
    "sync-late-writes": lambda: partial(
        sc.explain_late_writes, receiver(), FURTHER, depths=[0.35, 0.5, 0.8]
    ),
    "sync-sources": lambda: partial(sc.compare_sources, receiver(), FURTHER),
    "sync-earlier-interface": lambda: partial(sc.compare_earlier_interface, receiver(), FURTHER),
    "sync-predictions": lambda: partial(
        sc.score_probe, receiver(), FURTHER, sc.load(SAVED / "sync-binding")
    ),
    "sync-links": lambda: partial(
        sc.compare_links, [None, sender(), sender(SMALL)], [receiver(), receiver(SMALL)], FURTHER
    ),
}

# The runs share one folder, so that a prompt that several of them hold is answered only once.
warnings.filterwarnings("ignore", "The settings differ")
for name in sys.argv[1:]:
    result = RUNS[name]()(run_folder=WORK / "sync-work")
    result.save(SAVED / name)
    print(f"{name}: {result!r}\n{result.table.round(3).to_string()}", flush=True)
