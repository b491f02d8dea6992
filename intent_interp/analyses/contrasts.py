"""`contrast`: from two instructions to paired stimuli, written by the model itself."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.core import InputError, Result, checks, stats
from intent_interp.runtime import AnyModel, Folder, key_of, runtime_of
from intent_interp.scoring import Scorer, coherent
from intent_interp.stimuli import InstructedStimuli, everyday_questions
from intent_interp.study import Lookalike, PromptSet, Replies, instructed, stacked

LABELS = ("positive", "negative")
# Enough for a third to fit a direction on, and the rest to test it.
LEAST_USABLE = 18


@dataclass(frozen=True, eq=False, repr=False)
class Obedience(Result, kind="obedience"):
    """How often the model followed each of `contrast`'s instructions.

    Attributes:
        table: A row per `label`: its `instruction`, and the share of replies that `obeyed` (`low`,
            `high`). With no scorer, that is the share which can be told from the other label's.
        replies: A row per `label` and `prompt`: the `reply`, and whether it is `coherent`, `obeyed`
            and `is_kept`.
    """

    subject = "Obedience"

    table: pd.DataFrame
    replies: pd.DataFrame
    provenance: dict[str, Any]

    @property
    def verdict(self) -> str:
        (first, second), is_kept = self.table["obeyed"], self.replies["is_kept"]
        kept = f"{is_kept.sum() // 2} of {len(is_kept) // 2} pairs are usable."
        if scorer := self.provenance["scorer"]:
            return (
                f"By {scorer}, the model obeyed the instruction in {first:.0%} of its replies, and "
                f"the opposite in {second:.0%}. {kept}"
            )
        return (
            f"{first:.0%} of the replies under the instruction, and {second:.0%} under the "
            f"opposite, are recognizably of their own kind. {kept} With no scorer=, only reading "
            "them can tell whether they do what you asked."
        )

    def plot(self) -> Figure:
        rows = self.table.assign(label=self.table["instruction"], value=self.table["obeyed"])
        axis = "Replies that obey" if self.provenance["scorer"] else "Replies of their own kind"
        return plots.forest_figure([plots.Panel(axis, rows, "share")], **self._heading())


def contrast(
    model: AnyModel,
    instruction: str,
    opposite: str,
    *,
    scorer: Scorer | None = None,
    questions: Iterable[str] | None = None,
    max_new_tokens: int = 40,
    batch_size: int | None = None,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> InstructedStimuli:
    """Have the model answer questions under two instructions, and pair its replies.

    The labels are "positive" and "negative". A pair is kept if both replies are coherent and obey,
    and `.obedience` says how often they did. Analyses steer on the bare questions.

    Args:
        instruction: A system prompt that asks for the behaviour, and `opposite` one that does not.
        scorer: As for `localize`. Without one, a reply counts as obeying if a classifier of the
            other questions' replies gives it its own label.
        questions: By default, 240 everyday ones.
        max_new_tokens: The longest reply.
        batch_size: As for `sweep`, as are `run_folder` and `cluster`.

    Example:
        pirate = contrast(model, "Talk like a pirate.", "Talk plainly.")
        found = localize(model, pirate, method="learned")
    """
    runtime, orders = runtime_of(model), _checked_instructions(instruction, opposite)
    if not runtime.encoder.uses_chat(None):
        raise InputError(
            f"{runtime.backend.name} has no chat template, so it takes no instructions. Use its "
            "instruct version, or write the pairs yourself, for load_stimuli."
        )
    asked = PromptSet.of(_checked_questions(questions))
    measure = Replies(
        runtime=runtime,
        batch_size=batch_size,
        scorer=scorer,
        coherence=coherent,
        max_new_tokens=max_new_tokens,
        sample=asked,
    )
    told = {label: instructed(measure, asked, text) for label, text in orders.items()}
    where = {"run_folder": run_folder, "cluster": cluster, "inputs": {"texts": key_of(asked.texts)}}
    with measure.running("contrast", **where, stimuli=instruction, instructions=orders) as record:
        frames = {label: measure.scores(told[label], [[]], "Replying")[0] for label in LABELS}
    obedience = _obedience(frames, orders, record)
    kept = obedience.replies.query("is_kept").sort_values("unit", kind="stable")
    _require_enough(len(kept) // 2, len(asked), obedience)
    # Where the instruction had to go in the user's turn, it could not be taken out again.
    shown = {label: own.shown for label, own in told.items()}
    if not runtime.encoder.chat.takes_system_turn:
        shown = dict.fromkeys(LABELS, asked.prompts)
    return InstructedStimuli(
        [shown[label][n] for label, n in zip(kept["label"], kept["unit"], strict=True)],  # type: ignore[index]
        kept["label"],
        responses=kept["reply"],
        items=kept["unit"],
        name=instruction,
        instructions=orders,
        obedience=obedience,
    )


def _checked_instructions(*texts: object) -> dict[Any, str]:
    for name, text in zip(("instruction", "opposite"), texts, strict=True):
        if not checks.instance(text, str, name).strip():
            raise InputError(
                f"The {name} is empty. For the model's usual manner, say so: 'Answer as usual.'"
            )
    if len({tuple(str(text).casefold().split()) for text in texts}) == 1:
        raise InputError("The two instructions are the same, so there is nothing to contrast.")
    return dict(zip(LABELS, map(str, texts), strict=True))


def _checked_questions(questions: Iterable[str] | None) -> list[str]:
    given = everyday_questions() if questions is None else checks.texts(questions, "questions")
    if len(distinct := list(dict.fromkeys(given))) < LEAST_USABLE:
        raise InputError(f"Give {LEAST_USABLE} different questions or more, not {len(distinct)}.")
    return distinct


def _obedience(
    frames: dict[str, pd.DataFrame], orders: dict[Any, str], record: dict[str, Any]
) -> Obedience:
    wanted, unwanted = frames.values()
    replies = stacked(frames, "label")
    if "score" not in replies:
        sides = zip(wanted["prompt"], wanted["reply"], unwanted["reply"], strict=True)
        pairs = {prompt: [(yes, True), (no, False)] for prompt, yes, no in sides}
        alike = Lookalike(pairs)
        replies["score"] = [
            *alike(wanted["prompt"].tolist(), wanted["reply"].tolist()),
            *alike.leans(unwanted["prompt"].tolist(), unwanted["reply"].tolist()),
        ]
    has_it, is_wanted = replies["score"] >= 0.5, replies["label"] == LABELS[0]
    replies["obeyed"] = replies["coherent"] & (has_it == is_wanted)
    replies["is_kept"] = replies.groupby("unit")["obeyed"].transform("all")
    rates = [
        (label, orders[label], *stats.rate(own["obeyed"].to_numpy(), own["unit"].to_numpy()))
        for label, own in replies.groupby("label", sort=False)
    ]
    table = pd.DataFrame(rates, columns=["label", "instruction", "obeyed", "low", "high"])
    columns = ["label", "prompt", "reply", "coherent", "obeyed", "is_kept", "unit"]
    return Obedience(table, replies[columns], record)


def _require_enough(n_usable: int, n_asked: int, obedience: Obedience) -> None:
    """A classifier that guesses is right about the two labels in shares that add up to 1."""
    is_guessed = not obedience.provenance["scorer"] and obedience.table["low"].sum() <= 1
    advice = "Put the instruction more plainly or more firmly, or use a larger model."
    if n_usable < LEAST_USABLE or is_guessed:
        failed = obedience.replies.query("not obeyed").iloc[0]
        cause = "The replies cannot be told apart" if is_guessed else "Too few pairs are usable"
        raise InputError(
            f"{cause}. {obedience.verdict} Under the {failed['label']} instruction, "
            f"{failed['prompt']!r:.80} got {failed['reply']!r:.120}. {advice}"
        )
    if n_usable < n_asked / 2:
        warnings.warn(f"{obedience.verdict} {advice}", stacklevel=3)
