"""`opener_control`: does steering change the reply, or only its first words?"""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import checks, plots
from intent_interp.analyses.controls.separation import (
    BothWays,
    run_both_ways,
    separations_table,
    signed_replies,
)
from intent_interp.analyses.directions import cosine, cosine_floor
from intent_interp.analyses.findings import Finding, ruling
from intent_interp.analyses.leads import lead_of
from intent_interp.analyses.openers import as_openers, opener_axis
from intent_interp.analyses.steering import turned
from intent_interp.analyses.study import Options, study_of
from intent_interp.analyses.trials import Trials
from intent_interp.cluster import takes_cluster
from intent_interp.runtime import AnyModel
from intent_interp.stimuli import Stimuli
from intent_interp.storage import Savable

FITTED, AXIS = "fitted direction", "opener axis"
WHOLE, BODY = "whole reply", "without the first sentence"
SHORTER_LENGTHS = (20, 45)
_SENTENCE_END = re.compile(r"[.!?…]+[\"'”’)]*(?:\s+|$)|[。！？\n]+")  # noqa: RUF001


@dataclass(frozen=True, eq=False, repr=False)
class OpenerControl(Finding, Savable, kind="opener-control"):
    """The separation S of the fitted direction and of the opener axis, in parts of the reply.

    Attributes:
        table: A row per `direction` and `part` of the reply: the `separation` S, the same as a
            `share` of the prompts (`low`, `high`, `p_value`), and the share `coherent`.
        cosine: Between the fitted direction and the opener axis.
        cosine_floor: What a random direction's |cosine| stays under 95% of the time.
        replies: The rows behind each S, by `sign`.
    """

    name = "Opener control"
    claim = "Steering changes more than the reply's opening."

    cosine: float
    cosine_floor: float
    replies: pd.DataFrame

    def plot(self) -> Figure:
        rows = self.table.rename(columns={"part": "label", "direction": "series", "share": "value"})
        panel = plots.Panel("Separation: score steered toward, minus away", rows, "points", 0.0)
        return plots.forest_figure([panel], **self._heading())


@takes_cluster
def opener_control(
    model: AnyModel, stimuli: Stimuli, *, layer: int | None, alpha: float | None, **options: Any
) -> OpenerControl:
    """Set the fitted direction against the axis that merely favours the wanted openers.

    Both are steered both ways at the same norm, for 100 tokens by default. The replies are then
    scored whole, without their first sentence, and cut short.

    Args:
        layer: Where to steer, and `alpha` how hard: usually those that `localize` selected.
        options: The keywords that all controls share. Your own stimuli need `openers=`.
    """
    study = study_of("opener_control", model, stimuli, Options.of(options, max_new_tokens=100))
    checks.choice(study.options.measure, "opener_control reads replies, so measure", ["behaviour"])
    setting, trials = study.setting(layer, alpha), study.held_out_mix()
    axis = opener_axis(study.runtime, trials.prompts[0], as_openers(study.openers), trials.chat)
    sizes = {"n_prompts": len(trials.prompts), "openers": study.openers}
    with study.running(**setting._asdict(), **sizes) as record:
        edit = study.edit(setting)
        edits = {(FITTED, WHOLE): edit, (AXIS, WHOLE): turned(edit, axis)}
        runs: dict[tuple[str, str], BothWays] = {}
        for (name, _), run in run_both_ways(trials, edits, "Opener control").items():
            toward, away = (_parts(trials, replies) for replies in run)
            runs |= {(name, part): BothWays(toward[part], away[part]) for part in toward}
    table, replies = (
        each(runs, "direction", "part") for each in (separations_table, signed_replies)
    )
    alignment, floor = cosine(edit.values, axis), cosine_floor(len(axis))
    geometry = f"its cosine with the direction is {alignment:z.2f} (random: under {floor:.2f})"
    outcome = _ruling(runs[FITTED, WHOLE], runs[FITTED, BODY], runs[AXIS, WHOLE], geometry)
    return OpenerControl(*outcome, table, record, alignment, floor, replies)


def _ruling(whole: BothWays, body: BothWays, by_axis: BothWays, geometry: str) -> tuple[str, str]:
    # Only replies that have a body can show the effect to be missing from it.
    testable, items = whole.gaps * body.is_sound, whole.toward
    shortfall = lead_of(testable / 2 - body.gaps, items, bound=2.0)
    return ruling(
        holds=body.lead.is_ahead and shortfall.mean <= 0,
        fails=lead_of(testable, items).is_ahead and shortfall.is_ahead,
        evidence=(
            f"over {len(items)} prompts, S = {whole.gaps.sum():.3g} for whole replies and "
            f"{body.gaps.sum():.3g} without their first sentence, which is {body.lead}. The opener "
            f"axis gives S = {by_axis.gaps.sum():.3g}, and {geometry}"
        ),
        coherent=whole.coherent,
    )


def without_first_sentence(reply: str) -> str:
    return "".join(_SENTENCE_END.split(reply.lstrip(), maxsplit=1)[1:]).lstrip()


def _parts(trials: Trials, whole: pd.DataFrame) -> dict[str, pd.DataFrame]:
    encoder, replies = trials.runtime.encoder, whole["reply"].tolist()
    body = trials.judged([without_first_sentence(reply) for reply in replies])
    # A reply of one sentence has no body to judge.
    body["coherent"] &= whole["coherent"] & (body["reply"] != "")
    tokens = [encoder.tokenizer.encode(reply, add_special_tokens=False) for reply in replies]
    starts = {
        f"first {length} tokens": trials.judged([encoder.decode(own[:length]) for own in tokens])
        for length in SHORTER_LENGTHS
        if length < trials.max_new_tokens
    }
    return {**starts, WHOLE: whole, BODY: body}
