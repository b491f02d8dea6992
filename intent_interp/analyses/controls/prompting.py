"""`prompt_or_steer`: how does steering compare with simply telling the model?"""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import checks, plots
from intent_interp.analyses.findings import Finding, by_measure, measure_of, ruling, stacked
from intent_interp.analyses.leads import lead
from intent_interp.analyses.settings import conditions_table
from intent_interp.analyses.study import Options, study_of
from intent_interp.analyses.trials import Trials
from intent_interp.cluster import takes_cluster
from intent_interp.errors import InputError
from intent_interp.runtime import AnyModel, Edit, Prompt
from intent_interp.stimuli import Stimuli
from intent_interp.storage import Savable

NUDGE = "Before you reply, think about what the writer hopes to get from you."
DEFAULT, NUDGED, TOLD, STEERED, BOTH = (
    "default",
    "vague nudge",
    "explicit prompt",
    "steering",
    "prompt and steering",
)


@dataclass(frozen=True, eq=False, repr=False)
class PromptOrSteer(Finding, Savable, kind="prompt-or-steer"):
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
        panel = plots.Panel(measure_of(self.provenance), rows, "share")
        return plots.forest_figure([panel], **self._heading())


@takes_cluster
def prompt_or_steer(
    model: AnyModel,
    stimuli: Stimuli,
    *,
    layer: int | None,
    alpha: float | None,
    instruction: str | None = None,
    nudge: str = NUDGE,
    n_seeds: int = 3,
    temperature: float = 0.7,
    **options: Any,
) -> PromptOrSteer:
    """Compare the default, a vague nudge, an explicit prompt, steering, and those two together.

    Args:
        layer: Where to steer, and `alpha` how hard: usually those that `localize` selected.
        instruction: A system prompt that asks for the behaviour. A built-in set has its own. It
            follows any system prompt given to `load_model`, and replaces a template's default one.
            Where there can be no system turn, it goes before the first message.
        nudge: A system prompt that asks for attention and no more.
        n_seeds: Samples per prompt at `temperature`, beside the greedy reply.
        options: The keywords that all controls share.
    """
    study = study_of("prompt_or_steer", model, stimuli, Options.of(options))
    setting, trials = study.setting(layer, alpha), study.held_out()
    if instruction is None and stimuli.task is not None and study.toward == stimuli.task.toward:
        instruction = stimuli.task.instruction
    if instruction is None:
        raise InputError("Give instruction=, a system prompt that asks for the wanted behaviour.")
    ways = (trials, instructed(trials, nudge), instructed(trials, instruction))
    n_seeds = checks.integer(n_seeds, "n_seeds", at_least=0) * (study.options.measure != "logprob")
    heat = checks.number(temperature, "temperature", at_least=0)
    decodings = [("greedy", 0, 0.0), *(("sampled", study.seed + n, heat) for n in range(n_seeds))]
    settings = {"instruction": instruction, "nudge": nudge, "n_seeds": n_seeds, "temperature": heat}
    with study.running(**setting._asdict(), **settings) as record:
        edit = study.edit(setting)
        runs = {(name, seed): _run(ways, edit, seed, heat) for name, seed, heat in decodings}
    replies = stacked(
        {key: stacked(each, "condition") for key, each in runs.items()}, "decoding", "seed"
    )
    table = stacked(
        {
            name: conditions_table(_by_condition(own))
            for name, own in replies.groupby("decoding", sort=False)
        },
        "decoding",
    )
    return PromptOrSteer(*_ruling(_by_condition(replies), record), table, record, replies)


def instructed(trials: Trials, text: str) -> Trials:
    checks.instance(text, str, "An instruction or nudge")
    encoder = trials.runtime.encoder

    def with_text(prompt: Prompt) -> Prompt:
        if not encoder.uses_chat(trials.chat):
            return f"{text}\n\n{prompt}"
        turns = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
        if not encoder.chat.takes_system_turn:
            return [{**turns[0], "content": f"{text}\n\n{turns[0]['content']}"}, *turns[1:]]
        system = turns.pop(0)["content"] if turns[0]["role"] == "system" else encoder.system
        return [{"role": "system", "content": "\n\n".join(filter(None, [system, text]))}, *turns]

    told = replace(trials, shown=[with_text(prompt) for prompt in trials.prompts])
    told.check()
    return told


def _run(
    ways: tuple[Trials, Trials, Trials], edit: Edit, seed: int, temperature: float
) -> dict[str, pd.DataFrame]:
    plain, nudged, told = (
        replace(each, generation={**each.generation, "seed": seed, "temperature": temperature})
        for each in ways
    )
    default, steered = plain.run([[], [edit]], "Steering")
    [with_nudge] = nudged.run([[]], "Nudging")
    explicit, both = told.run([[], [edit]], "Prompting")
    return {DEFAULT: default, NUDGED: with_nudge, TOLD: explicit, STEERED: steered, BOTH: both}


def _by_condition(replies: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {str(name): own for name, own in replies.groupby("condition", sort=False)}


def _ruling(frames: dict[str, pd.DataFrame], record: dict[str, Any]) -> tuple[str, str]:
    gain, shortfall = lead(frames[STEERED], frames[DEFAULT]), lead(frames[TOLD], frames[STEERED])
    return ruling(
        holds=gain.is_ahead and shortfall.is_negligible,
        fails=shortfall.is_ahead and not shortfall.is_negligible,
        evidence=(
            f"{by_measure(record)}steering changes the default by {gain}, and leads the explicit "
            f"prompt by {lead(frames[STEERED], frames[TOLD])}. The vague nudge changes the default "
            f"by {lead(frames[NUDGED], frames[DEFAULT])}"
        ),
        coherent=frames[STEERED]["coherent"].mean(),
    )
