"""Sets groups apart to fit a direction, to choose a setting and to report on.

Which side a prompt is on follows from the stimuli and its own text, and never from a seed.
"""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from intent_interp.core import InputError
from intent_interp.runtime import Prompt, key_of, numbered, prompt_text
from intent_interp.stimuli import InstructedStimuli, Stimuli, bare_prompts
from intent_interp.study.effects import MIN_TESTABLE_GROUPS
from intent_interp.study.prompt_sets import PromptSet
from intent_interp.vectors import has_label, text_key

MIN_GROUPS = 6
# With fewer groups than this, a third is too little to choose a setting on.
MANY_GROUPS = 96
# However few there are, this many choose nothing, so that the controls have enough.
MIN_REPORT_GROUPS = 12


@dataclass(frozen=True)
class Split:
    """Three sets of prompts that share no group.

    Attributes:
        fitting: The rows of the stimuli that a direction may be fitted on.
        selection: Prompts of those groups, and of others set apart with them.
        borrowed: Where groups are few, more prompts to choose a setting on.
        report: Prompts that fit and choose nothing.
        has_seen_groups: Whether a given direction was fitted on any of `selection`.
    """

    fitting: list[int]
    selection: PromptSet
    borrowed: PromptSet
    report: PromptSet
    has_seen_groups: bool = False

    @property
    def all(self) -> PromptSet:
        return self.selection + self.borrowed + self.report


def fitting_rows(stimuli: Stimuli, number: int, third: int = 0) -> list[int]:
    """Those of the first third of the groups, or of the second."""
    units, rng = stimuli.units, np.random.default_rng([number, 2])
    if (n_groups := units.max() + 1) < MIN_GROUPS:
        raise InputError(
            f"Too few groups: steering needs {MIN_GROUPS} or more, a third to fit and select on "
            f"and the rest to report on, and these stimuli have {n_groups}. Units that share a "
            "pair or a repeat are merged, and count as one."
        )
    share = np.bincount(units, weights=has_label(stimuli, max(stimuli.classes))) / np.bincount(
        units
    )
    # Dealt kind by kind (one label, the other, both), so that the third holds both labels.
    kinds = [np.flatnonzero(kind) for kind in (share == 0, share == 1, share % 1 != 0)]
    dealt = [(rng.permutation(kind.tolist()), max(len(kind) // 3, 1)) for kind in kinds]
    thirds = [groups[third * size :][:size] for groups, size in dealt]
    return np.flatnonzero(np.isin(units, np.concatenate(thirds))).tolist()


def split(
    stimuli: Stimuli,
    toward: str | int,
    given: Any,
    number: int,
    fitting: Sequence[int],
    seen: Collection[str] = (),
    spent: Collection[str] = (),
) -> Split:
    """`seen` and `spent` have the keys of the texts behind a given direction and setting."""
    apart = {*stimuli.units[list(fitting)].tolist(), *units_seen(stimuli, seen)}
    fitting = np.flatnonzero(np.isin(stimuli.units, list(apart))).tolist()
    prompts = steering_prompts(stimuli, toward, given, apart)
    foreign = prompts.table().query("unit > @stimuli.units.max()").groupby("unit")["prompt"].min()
    apart |= _about_a_third(foreign, number, needs_one=apart.isdisjoint(prompts.groups))
    lent = _borrowed_groups(stimuli, toward, number, apart) | groups_seen(prompts, spent)
    apart |= groups_seen(prompts, seen)
    is_apart, is_lent = (np.isin(prompts.groups, list(each)) for each in (apart, lent - apart))
    selection, borrowed, report = map(prompts.where, (is_apart, is_lent, ~is_apart & ~is_lent))
    if (seen or spent) and not report:
        raise InputError(
            "That direction was fitted on every group of these prompts, so none is left to test it "
            "on. Give new prompts=, or leave direction= out to have one fitted on a third."
        )
    if not selection or not report:
        raise InputError(
            f"Too few prompts: their {len(set(prompts.groups))} groups leave none to "
            f"{'report' if selection else 'select'} on. Give more."
        )
    if (n_held_out := len(set(report.groups))) < MIN_TESTABLE_GROUPS:
        warnings.warn(
            f"Only {n_held_out} groups of prompts are held out, and it takes {MIN_TESTABLE_GROUPS} "
            "for any effect to be significant.",
            stacklevel=5,
        )
    is_seen = units_seen(stimuli, seen) | groups_seen(prompts, seen)
    return Split(fitting, selection, borrowed, report, not is_seen.isdisjoint(prompts.groups))


def with_disobeyed(parts: Split, stimuli: Stimuli, number: int) -> Split:
    """Gives the report its share of the questions that `contrast` made no usable pair of.

    On the others alone, the instruction would score 100% by construction.
    """
    if not isinstance(stimuli, InstructedStimuli):
        return parts
    is_kept = stimuli.obedience.replies.groupby("prompt")["is_kept"].all()
    dropped = sorted(is_kept.index[~is_kept], key=lambda text: key_of(number, text))
    if not (taken := dropped[: round(len(parts.report) * len(dropped) / is_kept.sum())]):
        return parts
    first_new = max(parts.all.groups) + 1
    more = replace(PromptSet.of(taken), groups=range(first_new, first_new + len(taken)))
    return replace(parts, report=parts.report + more)


def groups_seen(prompts: PromptSet, keys: Collection[str]) -> set[int]:
    return set(compress(prompts.groups, [text_key(text) in keys for text in prompts.texts]))


def units_seen(stimuli: Stimuli, keys: Collection[str]) -> set[int]:
    return set(compress(stimuli.units.tolist(), [text_key(text) in keys for text in stimuli.texts]))


def steering_prompts(
    stimuli: Stimuli, toward: str | int, given: Any = None, apart: Collection[int] = ()
) -> PromptSet:
    """A prompt that belongs to a stimulus shares its group, and so its side of the split."""
    own: list[Any] = bare_prompts(stimuli)
    units = stimuli.units.tolist()
    if stimuli.task is not None and stimuli.task.prompts is not None and stimuli.items:
        own = [stimuli.task.prompts[str(item)] for item in stimuli.items]
    if given is None:
        labelled = PromptSet.of(list(compress(own, has_label(stimuli, toward)))).distinct()
        given = replace(labelled, names=numbered(own, "Stimulus"))
    prompts = PromptSet.to_steer(given)
    # A text that stands in several groups takes one that was fitted on, if any was.
    guises = [*stimuli.texts, *stimuli.prompts, *own]
    pairs = sorted(zip(guises, units * 3, strict=True), key=lambda p: p[1] in apart)
    known, first_new = {_text(each): unit for each, unit in pairs}, max(units) + 1

    def unit_of(prompt: Prompt, code: int) -> int:
        last_turn = prompt if isinstance(prompt, str) else prompt[-1]["content"]
        return known.get(_text(prompt), known.get(_text(last_turn), first_new + code))

    return replace(prompts, groups=list(map(unit_of, prompts.prompts, prompts.groups)))


def _borrowed_groups(
    stimuli: Stimuli, toward: str | int, number: int, apart: Collection[int]
) -> set[int]:
    """Enough of the stimuli's groups for half of them to choose, unless they are many."""
    groups = np.unique(stimuli.units[has_label(stimuli, toward)])
    left = np.random.default_rng([number, 8]).permutation(np.setdiff1d(groups, list(apart)))
    kept = len(groups) if len(groups) >= MANY_GROUPS else max(len(groups) // 2, MIN_REPORT_GROUPS)
    return set(left[kept:].tolist())


def _about_a_third(texts: pd.Series, number: int, *, needs_one: bool) -> set[int]:
    """Of groups that are no stimulus's, each by a hash of its text and not by its neighbours."""
    draws = {group: int(key_of(number, text), 16) / 16**32 for group, text in texts.items()}
    limit = max(1 / 3, min(draws.values(), default=0) if needs_one else 0)
    return {int(str(group)) for group, draw in draws.items() if draw <= limit}


def _text(prompt: Prompt) -> str:
    return prompt_text(prompt).strip()
