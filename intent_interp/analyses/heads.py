"""`ablate_heads`: what each attention head, ablated alone, does to the behaviour."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from einops import rearrange
from plotly.graph_objects import Figure
from torch.nn.functional import kl_div

from intent_interp import checks, display, plots, stats
from intent_interp.analyses.ablation import fills, head_edit
from intent_interp.analyses.findings import Finding, by_measure, ruling, stacked
from intent_interp.analyses.leads import LARGEST_NEGLIGIBLE_GAIN
from intent_interp.analyses.margins import Leanings
from intent_interp.analyses.openers import as_openers
from intent_interp.analyses.settings import MIN_COHERENT
from intent_interp.analyses.trials import Trials, grouped
from intent_interp.cluster import takes_cluster
from intent_interp.errors import InputError
from intent_interp.journal import Folder, key_of, resuming
from intent_interp.runtime import AnyModel, Condition, runtime_of
from intent_interp.runtime.active import require_clean
from intent_interp.runtime.engine import crossed
from intent_interp.runtime.prompts import prompt_text
from intent_interp.scoring import Scorer, coherent
from intent_interp.stimuli import Stimuli
from intent_interp.storage import Savable, provenance

MEASURES = {
    "kl": "KL of the next token, nats",
    "logprob": "Change in the wanted openers' share",
    "behaviour": "Change in the wanted behaviour",
}


@dataclass(frozen=True, eq=False, repr=False)
class HeadAblation(Finding, Savable, kind="head-ablation"):
    """The effect of ablating each head.

    Attributes:
        table: A row per `layer` and `head`: its `effect` (`low`, `high`), `p_corrected` for having
            tried every head, the share `coherent`, and whether it is in the `control` layer.
            The effect is the change in score or, with no scorer or openers, the KL divergence
            from the intact model's next token, which has no test.
        replies: The rows behind each effect, one per prompt.
        baseline: The intact model's rows.
    """

    name = "Head ablation"
    claim = "No single head of those tried accounts for the behaviour."

    replies: pd.DataFrame
    baseline: pd.DataFrame

    def plot(self) -> Figure:
        measure = self.provenance["measure"]
        scale = "number" if measure == "kl" else "points"
        return plots.head_heatmap(
            self.table, measure=MEASURES[measure], scale=scale, **self._heading()
        )


@takes_cluster
def ablate_heads(
    model: AnyModel,
    prompts: Any,
    *,
    layers: int | Iterable[int],
    control_layer: int | None = None,
    scorer: Scorer | None = None,
    openers: Any = None,
    site: str = "query",
    value: str = "zero",
    positions: str = "all",
    coherence: Scorer | None = coherent,
    max_new_tokens: int = 40,
    chat: bool | None = None,
    batch_size: int | None = None,
    run_folder: Folder | None = None,
    cluster: Any = None,
) -> HeadAblation:
    """Ablate every head of `layers` in turn. Heads run as rows of one batch.

    Args:
        prompts: Strings or conversations; or `Stimuli`, which bring their groups.
        control_layer: A layer where nothing is expected. A head must outdo all of its heads.
        scorer: To measure behaviour, as for `sweep`, as are `coherence` and the rest.
        openers: To measure by log-probability instead: `(wanted, unwanted)` first words.
        site: As for `ablate`, as are `value` and `positions`. A mean is taken over `prompts`.
            With `positions="reply"` all heads share one pass over a prompt, which is far faster.
        cluster: Where to run the model: a `Cluster`, a number of local workers, or an address.
    """
    runtime = runtime_of(model)
    require_clean(runtime.backend, "ablate_heads")
    if scorer is not None and openers is not None:
        raise InputError(
            "Give scorer= to measure behaviour or openers= for log-probability, not both."
        )
    generation = {"batch_size": batch_size}
    trials = Trials(runtime, *grouped(prompts), scorer, coherence, max_new_tokens, chat, generation)
    if openers is not None:
        trials = Leanings(**vars(trials), openers=as_openers(openers))
    elif scorer is None:
        trials = _Divergences(**vars(trials))
    name = prompts.name if isinstance(prompts, Stimuli) else None
    edit = {"site": site, "value": value, "positions": positions}
    return scan_heads(trials, layers, control_layer, name, run_folder, **edit)


def scan_heads(
    trials: Trials,
    layers: int | Iterable[int],
    control_layer: int | None,
    stimuli: str | None,
    run_folder: Folder | None,
    *,
    site: str,
    value: str,
    positions: str,
) -> HeadAblation:
    trials.check()
    backend = trials.runtime.backend
    tested = checks.blocks(layers, backend.n_layers)
    control = [] if control_layer is None else checks.blocks(control_layer, backend.n_layers)
    if set(control) & set(tested):
        raise InputError(f"Layer {control_layer} cannot be both tested and the control.")
    blocks, edit = sorted(tested + control), {"site": site, "value": value, "positions": positions}
    source = {"measure": "behaviour", **trials.describe()}
    record = provenance(source, stimuli=stimuli, layers=tested, control_layers=control, **edit)
    with resuming(run_folder, "ablate_heads", **record, prompts=key_of(trials.prompts)):
        batch_size = trials.generation["batch_size"]
        fill = fills(trials.runtime, trials.rows(), blocks, site, value, positions, batch_size)
        heads = [(layer, head) for layer in blocks for head in range(len(fill[layer]))]
        edits = [[head_edit(layer, head, fill[layer], site, positions)] for layer, head in heads]
        baseline, *frames = trials.run([[], *edits], "Ablating heads")
    table = pd.DataFrame(heads, columns=["layer", "head"])
    table = table.join(_effects(frames, baseline, record["measure"]))
    table["control"] = table["layer"].isin(control)
    replies = stacked(dict(zip(heads, frames, strict=True)), "layer", "head")
    return HeadAblation(
        *_ruling(table, baseline["score"].mean(), record), table, record, replies, baseline
    )


class _Divergences(Trials):
    """A score is the next token's KL divergence from that under the first condition."""

    def check(self) -> None:
        """The run's first batch checks the prompts."""

    def run(self, conditions: Sequence[Condition], description: str) -> list[pd.DataFrame]:
        rows = crossed(self.rows(), conditions)
        spans = [range(len(row.prompt) - 1, len(row.prompt)) for row in rows]
        last = [self.runtime.backend.n_layers - 1]
        states = self.runtime.activations(rows, spans, "resid_post", last, **self.generation)
        states = rearrange(states, "(each prompt) 1 d -> each prompt d", each=len(conditions))
        intact = self.runtime.readout(states[0]).double().log_softmax(dim=-1)
        prompts = pd.DataFrame({"prompt": map(prompt_text, self.prompts), "unit": self.groups})
        frames = []
        for own in states:
            ablated = self.runtime.readout(own).double().log_softmax(dim=-1)
            nats = kl_div(ablated, intact, reduction="none", log_target=True).sum(dim=-1)
            frames.append(prompts.assign(coherent=True, score=torch.relu(nats).numpy()))
        return frames

    def describe(self) -> dict[str, Any]:
        chat = self.runtime.encoder.uses_chat(self.chat)
        return {**self.runtime.describe(), "measure": "kl", "chat": chat, **self.generation}


def _effects(frames: list[pd.DataFrame], baseline: pd.DataFrame, measure: str) -> pd.DataFrame:
    scores = np.stack([frame["score"].to_numpy() for frame in frames])
    changes, groups = scores - baseline["score"].to_numpy(), baseline["unit"].to_numpy()
    # Counts of replies need the wider interval: a few that do not change prove little.
    estimate = stats.gain if measure == "behaviour" else stats.average
    table = pd.DataFrame([estimate(own, groups) for own in changes])
    table = table.rename(columns={"mean": "effect"})
    if measure == "kl":
        return table.assign(low=table["low"].clip(lower=0), p_corrected=np.nan, coherent=1.0)
    # Or rounding, which is alike for similar prompts, could pass for a consistent effect.
    p_corrected = stats.paired_p_values(changes.round(5), groups)
    coherence = [frame["coherent"].mean() for frame in frames]
    return table.clip(-1, 1).assign(p_corrected=p_corrected, coherent=coherence)


def _ruling(table: pd.DataFrame, intact: float, record: dict[str, Any]) -> tuple[str, str]:
    tested, control = table[~table["control"]], table.loc[table["control"], "effect"].abs()
    top = tested.iloc[tested["effect"].abs().fillna(0).argmax()]
    subject = (
        f"of {len(tested)} heads in layers {record['layers']}, ablated at {record['positions']} "
        f"positions, layer {top['layer']} head {top['head']}"
    )
    if record["measure"] == "kl":
        evidence = (
            f"{subject} changes the next token most, by {top['effect']:.3g} nats, which ranks "
            "heads but tests no behaviour (that needs scorer= or openers=)"
        )
        return ruling(holds=False, fails=False, evidence=evidence)
    mean, low, high = (display.points(top[name]) for name in ("effect", "low", "high"))
    evidence = (
        f"{by_measure(record)}{subject} has the largest effect, {mean} points ({low} to {high}, "
        f"corrected {display.p_value(top['p_corrected'])}) from {display.percent(intact)}"
    )
    if top["coherent"] < MIN_COHERENT:
        evidence += f", with only {top['coherent']:.0%} of its replies coherent"
    if control.count():
        evidence += f"; the largest in the control layer is {100 * control.max():.0f} points"
    is_significant, size = tested["p_corrected"] < stats.SIGNIFICANCE, tested["effect"].abs()
    stands_out = is_significant & (size > max([LARGEST_NEGLIGIBLE_GAIN, *control.dropna()]))
    # Near 0% or 100%, a few points may be most of what there is to lose or to gain.
    room = np.where(tested["effect"] < 0, intact, 1 - intact)
    takes_most = is_significant & (size >= room / 2)
    # A claim about every head holds only if it holds for each, so it needs no correction.
    reach = tested[["low", "high"]].abs().to_numpy().max()
    return ruling(
        holds=reach <= LARGEST_NEGLIGIBLE_GAIN and not takes_most.any(),
        fails=(stands_out & (tested["coherent"] >= MIN_COHERENT)).any(),
        evidence=evidence,
    )
