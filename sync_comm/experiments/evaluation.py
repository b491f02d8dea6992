"""`evaluate`: success by route, with the controls that make it believable."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp.core import Result, checks, display
from intent_interp.runtime import Folder, key_of
from sync_comm import plots
from sync_comm.criteria import MIDDLE_BAND
from sync_comm.experiments.answering import answer, with_worlds_swapped
from sync_comm.experiments.messages import carried, require_sender, sent_messages
from sync_comm.experiments.scenes import as_scenes, require_descriptions, sides_of, worlds_of
from sync_comm.experiments.scores import contrast, corrected, n_clusters, scene_success, summary
from sync_comm.experiments.verdict import decide
from sync_comm.message import Message
from sync_comm.receiving.channel import Delivery
from sync_comm.receiving.check import recorded_check
from sync_comm.receiving.receiver import Receiver
from sync_comm.receiving.routes import layers_at
from sync_comm.sending import Sender
from sync_comm.tasks import Scene
from sync_comm.tasks.tables import UNNAMED_DOMAIN

# Each route's role and its label in figures.
ROUTES = {
    "write": ("write", "Write"),
    "word-slots": ("write", "Write with one slot per word"),
    "band": ("write", "Write in the middle band"),
    "native": ("write", "Native states"),
    "text": ("text", "Words as text"),
    "descriptions": ("text", "Descriptions as text"),
    "reassigned": ("control", "Reassigned directions"),
    "other-world": ("control", "The other world's message"),
    "identity": ("control", "Identity write"),
    "none": ("control", "No message"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result, kind="sync-evaluation"):
    """How often each route got all of a scene's answers right.

    Attributes:
        verdict: The finding in one sentence.
        outcome: "recovers substantially", "recovers", "does not recover" or "inconclusive".
        next_step: What would settle an inconclusive outcome, or else `None`.
        table: A row per route: `success` (`low`, `high`), `validity`, and accuracy on the
            questions whose answer is `changed` and `unchanged` between the worlds.
        contrasts: The write's paired `lead` (`low`, `high`) `against` each other route, with
            `p_value` and `p_holm`.
        agreement: Scenes won by the write and by text, counted apart where the sender missed a
            fact. `None` without both routes.
        answers: Every question, raw reply and answer.
        messages: A row per world: the `message` as JSON, and whether it is `complete`.
    """

    verdict: str
    outcome: str
    table: pd.DataFrame
    contrasts: pd.DataFrame
    agreement: pd.DataFrame | None
    answers: pd.DataFrame
    messages: pd.DataFrame
    provenance: dict[str, Any]
    next_step: str | None = None

    def plot(self) -> Figure:
        roles, labels = zip(*(ROUTES[route] for route in self.table["route"]), strict=True)
        depths = ", ".join(
            f"{depth:g}" for depth in checks.listed(self.provenance["depth"], "depth")
        )
        named = [f"Write at depth {depths}" if label == "Write" else label for label in labels]
        table = self.table.assign(role=list(roles), label=named)
        return plots.success_by_route(table, **self._heading())

    def _notes(self) -> list[str]:
        return display.with_next_step(self.verdict, self.next_step)

    def _title(self) -> str:
        source = (self.provenance["sender"] or {"name": "complete facts"})["name"]
        domain, *others = self.answers["domain"].unique()
        task = "" if others or domain == UNNAMED_DOMAIN else f" ({domain})"
        return display.title(self.provenance, f"SYNC from {source}{task}")


def evaluate(
    receiver: Receiver,
    scenes: Iterable[Scene],
    *,
    sender: Sender | None = None,
    routes: str | Iterable[str] | None = None,
    n_reassignments: int = 3,
    seed: int = 0,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> Evaluation:
    """Deliver both worlds of each scene by each route, and ask all of their questions.

    Args:
        scenes: From `load_scenes`. Choose settings on the development bank, and report on the
            confirmation bank.
        sender: Reads each world's descriptions; its message travels as bytes. Without one,
            messages hold the complete facts.
        routes: Any of "write", "band", "native", "text", "descriptions", "reassigned",
            "other-world", "identity" and "none". By default, all that the scenes allow. On
            request, "word-slots" adds the paper's write, with one slot for a word of many tokens.
        n_reassignments: How many reassignments the "reassigned" route is a mean over.
        seed: Fixes the reassignments.
        run_folder: Where to save work as it is done. The same call then carries on from there.
        cluster: Where to run the model: a `Cluster`, a number of local workers, or an address.
    """
    channel = checks.instance(receiver, Receiver, "receiver")._routes.channel
    wanted = _wanted(routes, scenes := as_scenes(scenes))
    if sender is not None:
        require_sender(sender, receiver.inventory, scenes)
    if "descriptions" in wanted:
        require_descriptions(scenes)
    seed = checks.integer(seed, "seed", at_least=0)
    count = checks.integer(n_reassignments, "n_reassignments", at_least=1)
    seeds = range(count * seed, count * (seed + 1))
    band = layers_at(MIDDLE_BAND, channel.runtime.backend.n_layers) if "band" in wanted else ()

    found: dict[str, pd.DataFrame] = {}
    with receiver._routes.running(
        "evaluate",
        run_folder=run_folder,
        cluster=cluster,
        inputs={"scenes": key_of(scenes), "routes": sorted(wanted)},
        depth=receiver.depth,
        layers=receiver.layers,
        **receiver._write.settings,
        sender=None if sender is None else sender.describe(),
        n_reassignments=count,
        seed=seed,
    ) as record:
        messages = sent_messages(scenes, sender, receiver.inventory)
        check = None
        if wanted - {"text", "descriptions", "none"}:
            receiver._routes.store.directions([*receiver.layers, *band])  # All layers in one fit.
            check = recorded_check(receiver._routes, receiver._write)
        for route in filter(wanted.__contains__, ROUTES):
            if route == "other-world":
                found[route] = with_worlds_swapped(found["write"])
                continue
            variants = enumerate(_deliveries(receiver, route, scenes, messages, band, seeds))
            frames = [
                answer(channel, scenes, each, ROUTES[route][1]).assign(variant=n)
                for n, each in variants
            ]
            found[route] = pd.concat(frames, ignore_index=True)

    table = pd.DataFrame({"route": route, **summary(frame)} for route, frame in found.items())
    contrasts, sent = _contrasts(found), _sent(scenes, messages)
    decision = decide(table, contrasts, n_clusters(scenes), has_sender=sender is not None)
    return Evaluation(
        **decision._asdict(),
        table=table,
        contrasts=contrasts,
        agreement=_agreement(found, sent) if {"write", "text"} <= wanted else None,
        answers=pd.concat(found, names=["route"]).reset_index("route").reset_index(drop=True),
        messages=sent,
        provenance={**record, "check": check},
    )


def _wanted(routes: str | Iterable[str] | None, scenes: Sequence[Scene]) -> set[str]:
    if routes is None:
        is_described = all(world.descriptions for world in worlds_of(scenes))
        return set(ROUTES) - ({"word-slots"} if is_described else {"word-slots", "descriptions"})
    wanted = {checks.choice(route, "A route", ROUTES) for route in checks.listed(routes, "routes")}
    return wanted | {"write"} if "other-world" in wanted else wanted


def _deliveries(
    receiver: Receiver,
    route: str,
    scenes: Sequence[Scene],
    messages: list[Message],
    band: tuple[int, ...],
    seeds: range,
) -> Iterator[list[Delivery]]:
    """A delivery per world, for each variant of the route."""
    routes, write = receiver._routes, receiver._write
    match route:
        case "write":
            yield routes.write(messages, write)
        case "word-slots":
            yield routes.write(messages, replace(write, per_token=False))
        case "band":
            yield routes.write(messages, write.at(*band))
        case "native":
            yield routes.native(messages, write)
        case "text":
            yield routes.text(messages)
        case "descriptions":
            yield routes.descriptions([world.descriptions for world in worlds_of(scenes)])
        case "reassigned":
            yield from (routes.reassigned(messages, write, seed) for seed in seeds)
        case "identity":
            yield routes.identity(messages, write)
        case "none":
            yield routes.none(messages, write)


def _contrasts(found: dict[str, pd.DataFrame]) -> pd.DataFrame:
    others = [route for route in found if route != "write" and "write" in found]
    rows = [(route, *contrast(found["write"], found[route]).values()) for route in others]
    return corrected(rows, ["against"])


def _sent(scenes: Sequence[Scene], messages: list[Message]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "scene": scene.id,
            "world": side,
            "message": message.to_json(),
            "complete": all(
                set(words) <= carried(message, name) for name, words in world.facts.items()
            ),
        }
        for (scene, side, world), message in zip(sides_of(scenes), messages, strict=True)
    )


def _agreement(found: dict[str, pd.DataFrame], sent: pd.DataFrame) -> pd.DataFrame:
    won = {
        r: scene_success(found[r]).droplevel(["template", "family"]) == 1 for r in ("write", "text")
    }
    scenes = pd.DataFrame({**won, "sender_missed": ~sent.groupby("scene")["complete"].all()})
    return scenes.value_counts().sort_index(ascending=False).reset_index(name="scenes")
