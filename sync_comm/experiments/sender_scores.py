"""`score_senders`: how well senders pick their words, apart from any receiver."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from intent_interp.core import InputError, Result, checks, display, stats
from intent_interp.runtime import Folder, key_of, running
from sync_comm import plots
from sync_comm.experiments.messages import carried
from sync_comm.experiments.scenes import as_scenes, require_descriptions, sides_of, worlds_of
from sync_comm.inventory import Inventory
from sync_comm.message import Message
from sync_comm.sending import Selection, Sender
from sync_comm.sending.sender import Descriptions
from sync_comm.tasks import Scene

BASELINE = "string matching"
WORDINGS = {"literal": "descriptions", "paraphrased": "paraphrases"}
# The paper's bar for a sender that is fit for use.
FIT = {"parsed": 0.99, "recall": 0.95, "complete": 0.9}


@dataclass(frozen=True, eq=False, repr=False)
class SenderScores(Result, kind="sync-sender-scores"):
    """Senders' words against the facts, beside string matching.

    Attributes:
        table: A row per `sender` and `wording`. `recall` is the share of facts sent, `precision`
            the share of sent words that are their object's facts, and `wrong_object` the share
            that are only another object's; each has `_low` and `_high`. `complete` is the share of
            objects with all their facts, `parsed` that of replies, and `fit` is the paper's bar.
        objects: A row per object described, with the words `sent` and `dropped`.
    """

    table: pd.DataFrame
    objects: pd.DataFrame
    provenance: dict[str, Any]

    def plot(self) -> Figure:
        scenes = f"On {self.objects['scene'].nunique()} scenes, with 95% intervals."
        return plots.sender_scores(self.table, title="Senders", subtitle=scenes)

    def __repr__(self) -> str:
        return self._headline().to_string(index=False)

    def _title(self) -> str:
        return "Senders"

    def _notes(self) -> list[str]:
        return []

    def _body(self) -> str:
        return display.table(self._headline())

    def _headline(self) -> pd.DataFrame:
        return self.table.filter(regex=r"(?<!_low)(?<!_high)$")


def score_senders(
    senders: Sender | Iterable[Sender],
    scenes: Iterable[Scene],
    *,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> SenderScores:
    """Score each sender on the scenes' descriptions and, if they have them, their paraphrases.

    The built-in literal descriptions hold no inventory word but their facts, so string matching is
    perfect on them by construction.

    Args:
        run_folder: As for `evaluate`, as is `cluster`.
    """
    given = [
        checks.instance(each, Sender, "A sender") for each in checks.listed(senders, "senders")
    ]
    scenes = as_scenes(scenes)
    require_descriptions(scenes)
    if len({sender.name for sender in given} - {BASELINE}) < len(given):
        raise InputError("Two senders have the same name. Set each one's .name to tell them apart.")
    frames = []
    with running(
        "score_senders",
        run_folder=run_folder,
        cluster=cluster,
        inputs={"scenes": key_of(scenes)},
        inventory=given[0].inventory.fingerprint,
        senders=[sender.describe() for sender in given],
    ) as record:
        for wording, field in WORDINGS.items():
            worlds = [getattr(world, field) for world in worlds_of(scenes)]
            if wording == "literal" or all(worlds):
                found = {sender.name: sender.select(worlds) for sender in given}
                found[BASELINE] = [_string_match(world, given[0].inventory) for world in worlds]
                frames += [
                    _objects(scenes, each).assign(sender=name, wording=wording)
                    for name, each in found.items()
                ]
    objects = pd.concat(frames, ignore_index=True)
    table = pd.DataFrame(
        {"sender": sender, "wording": wording, **_rates(rows)}
        for (sender, wording), rows in objects.groupby(["sender", "wording"], sort=False)
    )
    table["fit"] = (table[list(FIT)] >= pd.Series(FIT)).all(axis=1)
    return SenderScores(table, objects, record)


def _string_match(world: Descriptions, inventory: Inventory) -> Selection:
    """Every inventory word that a description holds as a whole word."""
    words = {
        name: [
            w
            for w in inventory
            if w in text.lower() and re.search(rf"\b{re.escape(w)}\b", text.lower())
        ]
        for name, text in world.items()
    }
    return Selection(Message.from_words(words, inventory), dropped={}, parsed=True, reply=None)


def _objects(scenes: Sequence[Scene], selections: list[Selection]) -> pd.DataFrame:
    rows = []
    for (scene, side, world), selection in zip(sides_of(scenes), selections, strict=True):
        everyones = {word for words in world.facts.values() for word in words}
        for name, words in selection.message.words.items():
            own, sent = set(world.facts[name]), carried(selection.message, name)
            rows.append(
                {
                    "scene": scene.id,
                    "template": scene.template,
                    "world": side,
                    "object": name,
                    "facts": ", ".join(world.facts[name]),
                    "sent": ", ".join(words),
                    "dropped": ", ".join(map(repr, selection.dropped.get(name, []))),
                    "parsed": selection.parsed,
                    "n_facts": len(own),
                    "n_sent": len(sent),
                    "n_right": len(own & sent),
                    "n_wrong_object": len((everyones - own) & sent),
                }
            )
    return pd.DataFrame(rows)


def _rates(objects: pd.DataFrame) -> dict[str, float]:
    rates: dict[str, float] = {}
    for name, part, whole in (
        ("recall", "n_right", "n_facts"),
        ("precision", "n_right", "n_sent"),
        ("wrong_object", "n_wrong_object", "n_sent"),
    ):
        # One yes or no per word, clustered by the template of its description.
        hits = np.concatenate([np.arange(n) < k for k, n in objects[[part, whole]].to_numpy()])
        templates = np.repeat(pd.factorize(objects["template"])[0], objects[whole])
        estimate = stats.rate(hits, templates) if len(hits) else [np.nan] * 3
        rates.update(zip([name, f"{name}_low", f"{name}_high"], estimate, strict=True))
    complete = (objects["n_right"] == objects["n_facts"]).mean()
    return {**rates, "complete": float(complete), "parsed": float(objects["parsed"].mean())}
