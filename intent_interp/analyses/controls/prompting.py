"""`prompt_or_steer`: how does steering compare with simply telling the model?"""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.core import InputError, checks
from intent_interp.runtime import AnyModel
from intent_interp.stimuli import Stimuli, instruction_of
from intent_interp.study import (
    Finding,
    Measure,
    Options,
    PromptSet,
    Replies,
    conditions_table,
    instructed,
    measure_in,
    more_prompts,
    settled_for,
    stacked,
    study_of,
    takes_options,
    toward_a_lead,
)
from intent_interp.vectors import Push

NUDGE = "Before you reply, think about what the writer hopes to get from you."
DEFAULT, NUDGED, TOLD, STEERED, BOTH = (
    "default",
    "vague nudge",
    "explicit prompt",
    "steering",
    "prompt and steering",
)


@dataclass(frozen=True, eq=False, repr=False)
class PromptOrSteer(Finding, kind="prompt-or-steer"):
    """Five ways to get the behaviour, decoded greedily and by sampling.

    Attributes:
        table: A row per `decoding` ("greedy" or "sampled") and `condition`, with the columns of
            `Sweep.table`. Gains are over the default. The verdict rests on all replies together.
        replies: The rows behind it, with the `seed` of each sample.
    """

    name = "Prompt or steer"
    claim = "Steering works as well as an explicit instruction."

    replies: pd.DataFrame

    def plot(self) -> Figure:
        rows = self.table.rename(
            columns={"condition": "label", "decoding": "series", "score": "value"}
        )
        panel = plots.Panel(measure_in(self.provenance).label, rows, "share")
        return plots.forest_figure([panel], **self._heading())


@takes_options()
def prompt_or_steer(
    model: AnyModel,
    stimuli: Stimuli,
    *,
    instruction: str | None = None,
    nudge: str = NUDGE,
    n_seeds: int = 3,
    temperature: float = 0.7,
    options: Options,
) -> PromptOrSteer:
    """Compare the default, a vague nudge, an explicit prompt, steering, and those two together.

    Args:
        instruction: A system prompt that asks for the behaviour. A built-in set has its own, as
            has one from `contrast`. It follows any system prompt given to `load_model`, and
            replaces a template's default one. Where there can be no system turn, it goes before
            the first message.
        nudge: A system prompt that asks for attention and no more.
        n_seeds: Samples per prompt at `temperature`, beside the greedy reply.
    """
    study = study_of(model, stimuli, options)
    place, prompts, measure = study.place, study.held_out(), study.measure
    if instruction is None:
        instruction = instruction_of(stimuli, study.toward)
    if instruction is None:
        raise InputError("Give instruction=, a system prompt that asks for the wanted behaviour.")
    nudged, told = (instructed(measure, prompts, text) for text in (nudge, instruction))
    n_seeds = checks.integer(n_seeds, "n_seeds", at_least=0) * isinstance(measure, Replies)
    heat = checks.number(temperature, "temperature", at_least=0)
    settings = {"instruction": instruction, "nudge": nudge, "n_seeds": n_seeds, "temperature": heat}
    with study.running("prompt_or_steer", **place, **settings) as record:
        measure = settled_for(measure, instruction).settled_under(push := study.push(), record)
        decodings = {("greedy", 0): measure}
        for seed in range(study.seed, study.seed + n_seeds):
            decodings["sampled", seed] = replace(measure, seed=seed, temperature=heat)  # type: ignore[call-arg]
        runs = {
            key: stacked(_run(own, prompts, nudged, told, push), "condition")
            for key, own in decodings.items()
        }
        replies = stacked(runs, "decoding", "seed")
        outcome = measure.ruling(prompts, (push, []), **_claim(_by_condition(replies), measure))
    tables = {
        name: conditions_table(_by_condition(own), measure)
        for name, own in replies.groupby("decoding", sort=False)
    }
    return PromptOrSteer(stacked(tables, "decoding"), record, replies, **outcome)


def _run(
    measure: Measure, plain: PromptSet, nudged: PromptSet, told: PromptSet, push: Push
) -> dict[str, pd.DataFrame]:
    default, steered = measure.scores(plain, [[], push], "Steering")
    [with_nudge] = measure.scores(nudged, [[]], "Nudging")
    explicit, both = measure.scores(told, [[], push], "Prompting")
    return {DEFAULT: default, NUDGED: with_nudge, TOLD: explicit, STEERED: steered, BOTH: both}


def _by_condition(replies: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {str(name): own for name, own in replies.groupby("condition", sort=False)}


def _claim(frames: dict[str, pd.DataFrame], measure: Measure) -> dict[str, Any]:
    gain, by_nudge = (measure.effect(frames[way], frames[DEFAULT]) for way in (STEERED, NUDGED))
    shortfall = measure.effect(frames[TOLD], frames[STEERED])
    count = frames[STEERED]["prompt"].nunique()
    stands, gap = ("trails", shortfall) if shortfall.mean > 0 else ("leads", shortfall.reversed)
    return {
        "holds": gain.matters and shortfall.is_negligible,
        "fails": shortfall.is_ahead and not shortfall.is_negligible,
        "evidence": (
            f"steering changes the default by {gain}, and {stands} the explicit prompt by {gap}. "
            f"The vague nudge changes the default by {by_nudge}"
        ),
        "next_step": more_prompts(shortfall, count) if gain.matters else toward_a_lead(gain, count),
        "steered": frames[STEERED],
    }
