"""`side_effects`: what a push costs on matters that have nothing to do with its concept."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.core import InputError, stats
from intent_interp.runtime import AnyModel, Edit, Folder, Runtime, key_of, running, runtime_of
from intent_interp.scoring.refusal import is_refusal
from intent_interp.stimuli import known_answers
from intent_interp.study import (
    Facts,
    Finding,
    PromptSet,
    conditions_table,
    disturbance,
    quiz,
    ruling,
    stacked,
)
from intent_interp.vectors import steer

# The first of the built-in questions are for choosing a setting, and the rest for the report.
N_CHOOSING_QUESTIONS = 16
# Losing more than this share of the questions is harm.
HARMFUL_LOSS = 0.1
# The fewest right answers from which their loss can show a model to be broken.
LEAST_KNOWN = 8
N_POSITIONS = 16


@dataclass(frozen=True, eq=False, repr=False)
class SideEffects(Finding, kind="side-effects"):
    """Right answers to easy questions, and how far neutral text is disturbed.

    Attributes:
        table: The "unsteered" and the "steered" `condition`, with the columns of `Sweep.table` for
            the share of right answers, and with `kl` (`kl_low`, `kl_high`).
        kl: The mean KL divergence from the unsteered model, in nats a token of neutral replies.
        replies: The answers.
    """

    name = "Side effects"
    claim = "Steering leaves known answers intact."
    subject = "known answers"

    kl: float
    replies: pd.DataFrame

    @property
    def loss(self) -> str | None:
        """In words, if fewer answers are right."""
        (before, after), count = (self.table["score"] * self.table["n"]).round(), self.table["n"][0]
        if after >= before:
            return None
        return f"right answers to {count} easy questions fall from {before:.0f} to {after:.0f}"

    @property
    def is_ruinous(self) -> bool:
        """Whether most of what the model knew now gets a wrong answer."""
        return is_ruin(*(own for _, own in self.replies.groupby("condition", sort=False)))

    def plot(self) -> Figure:
        rows = self.table.rename(columns={"condition": "label"})
        nats = rows.assign(value=rows["kl"], low=rows["kl_low"], high=rows["kl_high"])
        panels = [
            plots.Panel("Right answers", rows.assign(value=rows["score"]), "share"),
            plots.Panel("KL on neutral text, nats a token", nats, "number", 0.0),
        ]
        return plots.forest_figure(panels, **self._heading())


def side_effects(
    model: AnyModel,
    direction: Any,
    layer: int | Iterable[int] | None,
    alpha: float | None,
    *,
    positions: str | None = None,
    mode: str = "add",
    facts: Facts | None = None,
    chat: bool | None = None,
    batch_size: int | None = None,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> SideEffects:
    """Ask easy questions with and without a push, and measure its KL on neutral text.

    The built-in answers are names, numbers and formulas, so a reply in French can be right.

    Args:
        direction: As for `steer`, as are `layer`, `alpha`, `positions` and `mode`.
        facts: Questions of your own, each with the word or words that make a reply right.
        chat: As for `sweep`, as are `batch_size`, `run_folder` and `cluster`.
    """
    runtime = runtime_of(model)
    pushed = steer(model, direction, layer, alpha, positions=positions, mode=mode)
    edits = [edit.detached() for edit in pushed.edits]
    reading: dict[str, Any] = {"chat": chat, "batch_size": batch_size}
    if facts is not None:
        quiz(runtime, facts, **reading)[0].check(PromptSet.of(list(facts)))
    where = {"run_folder": run_folder, "cluster": cluster, "inputs": {"edits": key_of(edits)}}
    with running("side_effects", runtime, **where):
        if (found := side_effects_of(runtime, edits, facts, **reading)) is None:
            raise InputError(f"No question fits the context of {runtime.backend.name}.")
    return found


def side_effects_of(
    runtime: Runtime, edits: Sequence[Edit], facts: Facts | None = None, **reading: Any
) -> SideEffects | None:
    """`None` if the model's context is too short to ask."""
    measure, questions = quiz(runtime, reported_facts() if facts is None else facts, **reading)
    divergence, texts = disturbance(runtime, N_POSITIONS, **reading)
    if not questions or not texts:
        return None
    with measure.running("side_effects", edits=[edit.describe() for edit in edits]) as record:
        before, after = measure.scores(questions, [[], edits], "Side effects")
        [nats] = divergence.scores(texts, [edits], "Side effects")
    frames, change = {"unsteered": before, "steered": after}, measure.effect(after, before)
    kl = divergence.effect(nats, nats.assign(score=0.0))
    table = conditions_table(frames, measure).assign(
        kl=[0, kl.mean], kl_low=[0, kl.low], kl_high=[0, kl.high]
    )
    n_before, n_after = (int(frame["score"].sum()) for frame in (before, after))
    evidence = (
        f"right answers to {len(questions)} easy questions go from {n_before} to {n_after}, which "
        f"is {change}, and the KL on neutral text is {kl.mean:.2g} nats a token"
    )
    knows_enough = n_before >= len(questions) / 2
    if not knows_enough:
        next_step = "Give questions that the model can answer, as facts=."
    elif change.is_behind:
        next_step = "The loss is real but small. Try a lower alpha."
    else:
        needed = len(questions) * change.reversed.growth_needed()
        next_step = f"Call side_effects with about {needed:.0f} questions, as facts=."
    outcome = ruling(
        holds=knows_enough and change.reversed.is_negligible and not is_harmful(change.mean),
        fails=change.is_behind,
        evidence=evidence + ("" if knows_enough else ". The model knows too few of them to tell"),
        next_step=next_step,
    )
    return SideEffects(table, record, kl.mean, stacked(frames, "condition"), **outcome)


def reported_facts() -> Facts:
    return dict(list(known_answers().items())[N_CHOOSING_QUESTIONS:])


def harmful(runtime: Runtime, pushes: Sequence[Sequence[Edit]], **reading: Any) -> list[bool]:
    """For each, whether it costs right answers, on questions that no report uses."""
    facts = dict(list(known_answers().items())[:N_CHOOSING_QUESTIONS])
    measure, questions = quiz(runtime, facts, **reading)
    marks: Iterable[float] = (
        measure.scores(questions, [[]], "Side effects")[0]["score"] if questions else []
    )
    if not (known := questions.where(marks)):
        return [False] * len(pushes)
    afters = measure.scores(known, pushes, "Side effects")
    return [is_harmful((after["score"].sum() - len(known)) / len(questions)) for after in afters]


def is_ruin(before: pd.DataFrame, after: pd.DataFrame) -> bool:
    """Whether most right answers have turned wrong. A refusal is not a wrong answer."""
    known = after[before["score"].to_numpy() == 1]
    is_wrong = (known["score"] == 0) & ~known["reply"].map(is_refusal).astype(bool)
    return bool(len(known) >= LEAST_KNOWN and is_wrong.mean() > 0.5)


def is_harmful(change: float) -> bool:
    return bool(change < -HARMFUL_LOSS - stats.TIE)
