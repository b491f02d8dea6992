"""Sets a third of the groups apart for fitting and selection, and the rest for the report."""

import warnings
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from intent_interp.analyses.activations import has_label
from intent_interp.analyses.trials import grouped
from intent_interp.errors import InputError
from intent_interp.runtime import Prompt
from intent_interp.runtime.prompts import prompt_text
from intent_interp.stimuli import Stimuli

MIN_GROUPS = 6
# With fewer, the smallest possible p-value of the paired test, 2 / 2**groups, is above 0.05.
MIN_TESTABLE_GROUPS = 6


@dataclass(frozen=True)
class Split:
    """`fitting` indexes the stimuli; `selection` and `report` index the prompts."""

    fitting: list[int]
    prompts: list[Prompt]
    groups: list[int]
    selection: list[int]
    report: list[int]


def split(stimuli: Stimuli, toward: str | int, prompts: Any, seed: int) -> Split:
    rng = np.random.default_rng([seed, 2])
    units, is_target = stimuli.units.tolist(), has_label(stimuli, toward)
    if (n_groups := max(units) + 1) < MIN_GROUPS:
        raise InputError(
            f"Too few groups: steering needs {MIN_GROUPS} or more, a third to fit and select on "
            f"and the rest to report on, and these stimuli have {n_groups}. Units that share a "
            "pair or a repeat are merged, and count as one."
        )
    share = np.bincount(units, weights=is_target) / np.bincount(units)
    # Dealt kind by kind (one label, the other, both), so that the third holds both labels.
    kinds = [np.flatnonzero(kind) for kind in (share == 0, share == 1, share % 1 != 0)]
    apart = {group for kind in kinds for group in _a_third(kind.tolist(), rng)}
    fitting = [index for index, unit in enumerate(units) if unit in apart]
    prompts, groups = grouped_prompts(stimuli, is_target.tolist(), prompts, apart)
    apart |= set(_a_third(sorted(set(groups) - set(units)), rng))
    selection = [index for index, group in enumerate(groups) if group in apart]
    report = [index for index, group in enumerate(groups) if group not in apart]
    if not selection or not report:
        raise InputError(
            f"Too few prompts: their {len(set(groups))} groups leave none to "
            f"{'report' if selection else 'select'} on. Give more."
        )
    if (n_held_out := len({groups[index] for index in report})) < MIN_TESTABLE_GROUPS:
        warnings.warn(
            f"Only {n_held_out} groups of prompts are held out, too few for any effect to be "
            "significant. Eight groups in all is the least that can show one.",
            stacklevel=4,
        )
    return Split(fitting, prompts, groups, selection, report)


def _a_third(groups: list[int], rng: np.random.Generator) -> list[int]:
    return rng.permutation(groups)[: max(len(groups) // 3, 1)].tolist()


def grouped_prompts(
    stimuli: Stimuli, is_target: list[bool], given: Any, apart: set[int]
) -> tuple[list[Prompt], list[int]]:
    """A prompt that belongs to a stimulus shares its group, and so its side of the split."""
    own: list[Any] = stimuli.prompts
    units = stimuli.units.tolist()
    if stimuli.task is not None and stimuli.task.prompts is not None and stimuli.items:
        own = [stimuli.task.prompts[str(item)] for item in stimuli.items]
    if given is None:
        given = list({prompt_text(each): each for each in compress(own, is_target)}.values())
    prompts, codes = grouped(given)
    # A text that stands in several groups takes one that was fitted on, if any was.
    guises = [*stimuli.texts, *stimuli.prompts, *own]
    pairs = sorted(zip(guises, units * 3, strict=True), key=lambda p: p[1] in apart)
    known, first_new = {_text(each): unit for each, unit in pairs}, max(units) + 1

    def unit_of(prompt: Prompt, code: int) -> int:
        last_turn = prompt if isinstance(prompt, str) else prompt[-1]["content"]
        return known.get(_text(prompt), known.get(_text(last_turn), first_new + code))

    return prompts, list(map(unit_of, prompts, codes))


def _text(prompt: Prompt) -> str:
    return prompt_text(prompt).strip()
