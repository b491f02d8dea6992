"""Runs the SYNC experiments: `python figures/scripts/run_sync.py NAME...`."""

import sys
import warnings
from functools import cache, partial
from pathlib import Path

import intent_interp as ii
import sync_comm as sc

SAVED = Path(__file__).parents[1] / "runs"
WORK = Path(__file__).parents[2] / "results"
LARGE, SMALL = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("1.7B", "360M"))
GPT2 = "openai-community/gpt2"
INVENTORY = sc.Inventory.default()
DEVELOPMENT, BANK = sc.load_scenes("development", 24), sc.load_scenes("confirmation")
CONFIRMATION, FURTHER = BANK[:144], BANK[144:192]
DEPTHS = [0.1, 0.2, 0.35, 0.5, 0.8]
CONTROLLED = ["write", "text", "reassigned"]
load = cache(ii.load_model)


def receiver(model=LARGE, inventory=INVENTORY, **options):
    """At the best cell of "sync-depth"."""
    return sc.Receiver(load(model), inventory, **{"depth": 0.1, "gamma": 2.0, **options})


def sender(model=GPT2, **options):
    return sc.Sender(load(model), INVENTORY, **options)


def task(name):
    return sc.load_scenes("confirmation", 48, task=name)


def controlled(name, routes=CONTROLLED, **options):
    return partial(sc.evaluate, receiver(**options), task(name), routes=routes, n_reassignments=1)


def words_of(name, bank="confirmation"):
    """A task's own words as an inventory, which is quicker to fit than the default."""
    worlds = [scene.worlds[0] for scene in sc.load_scenes(bank, task=name)]
    facts = {word for world in worlds for words in world.facts.values() for word in words}
    return sc.Inventory(sorted(facts | {word for w in worlds for _, word, _ in w.relations}))


RUNS = {
    "sync-depth": lambda: partial(sc.scan_depths, receiver(), DEVELOPMENT, depths=DEPTHS),
    "sync-binding": lambda: partial(sc.binding_probe, receiver(), DEPTHS, n_pairs=48),
    "sync-routes": lambda: partial(
        sc.evaluate, receiver(), CONFIRMATION, routes=[*CONTROLLED, "band", "other-world", "none"]
    ),
    "sync-senders": lambda: partial(sc.score_senders, sender(), CONFIRMATION),
    "sync-gpt2": lambda: partial(
        sc.evaluate, receiver(), CONFIRMATION, sender=sender(), routes=CONTROLLED
    ),
    "sync-new-layouts": lambda: partial(sc.compare_layouts, receiver(), FURTHER),
    "sync-four-objects": lambda: controlled("four-objects"),
    "sync-conjunctions": lambda: controlled("conjunctions"),
    "sync-weights": lambda: partial(
        sc.compare_weights, receiver(), BANK[144:208], levels=[0, 64, 128, 191], budget="quick"
    ),
    "sync-countries": lambda: controlled(
        "countries",
        [*CONTROLLED, "word-slots"],
        inventory=words_of("countries"),
        layout="places",
    ),
    "sync-countries-depth": lambda: partial(
        sc.scan_depths,
        receiver(inventory=words_of("countries", "development"), layout="places"),
        sc.load_scenes("development", task="countries"),
        depths=[0, 0.1],
        gammas=[1, 2],
    ),
    "sync-countries-tuned": lambda: partial(
        sc.evaluate,
        # At the best cell of "sync-countries-depth".
        receiver(inventory=words_of("countries"), layout="places", depth=0, gamma=1.0),
        sc.load_scenes("confirmation", task="countries")[48:192],
        routes=[*CONTROLLED, "word-slots"],
        n_reassignments=1,
    ),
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
    "sync-open-vocabulary": lambda: controlled("open-vocabulary"),
    "sync-relations": lambda: controlled(
        "relations", inventory=words_of("relations"), layout="relations"
    ),
    "sync-hedges": lambda: partial(
        sc.compare_hedges, receiver(), task("hedged"), sender(SMALL, weights=True)
    ),
    "sync-several-senders": lambda: partial(
        sc.combine_senders,
        receiver(),
        task("conjunctions"),
        [sender(max_words=1), sender(SMALL, max_words=1)],
    ),
}

# The runs share one folder, so that a prompt that several of them hold is answered only once.
warnings.filterwarnings("ignore", "The settings differ")
for name in sys.argv[1:]:
    result = RUNS[name]()(run_folder=WORK / "sync-work")
    result.save(SAVED / name)
    print(f"{name}: {result!r}\n{result.table.round(3).to_string()}", flush=True)
