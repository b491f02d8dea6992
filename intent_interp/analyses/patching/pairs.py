"""Clean and corrupt prompts, from two lists or from a set's own pairs, with their measure."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from intent_interp.core import InputError
from intent_interp.runtime import Runtime, as_prompts, numbered
from intent_interp.stimuli import Stimuli
from intent_interp.study import (
    Answers,
    Measure,
    OpenerShare,
    Options,
    PromptSet,
    as_answers,
    measure_for,
)
from intent_interp.vectors import has_label


@dataclass(frozen=True)
class Pairs:
    """A prompt's group is the number of its pair, so that a condition can edit each in its own way.

    `units` has, for each pair, its group of near copies.
    """

    clean: PromptSet
    corrupt: PromptSet
    units: list[int]
    answers: list[tuple[str, str]] | None

    def at_most(self, count: int, seed: int) -> "Pairs":
        kept = sorted(replace(self.clean, groups=self.units).dealt(seed)[:count])
        clean, corrupt = self.clean.take(kept), self.corrupt.take(kept)
        return Pairs(clean, corrupt, [self.units[n] for n in kept], self.answers)


def listed_pairs(clean: Any, corrupt: Any, answers: Any, groups: Any) -> Pairs:
    if corrupt is None or isinstance(clean, Stimuli):
        raise InputError("Give clean prompts and as many corrupt ones, or Stimuli alone.")
    units = PromptSet.of(clean, groups).groups
    sides = {"Clean prompt": as_prompts(clean)[0], "Corrupt prompt": as_prompts(corrupt)[0]}
    first, second = (PromptSet(own, range(len(own)), numbered(own, n)) for n, own in sides.items())
    if len(first) != len(second):
        raise InputError(f"Got {len(first)} clean prompts but {len(second)} corrupt ones.")
    answers = None if answers is None else as_answers(answers, len(first))
    return Pairs(first, second, list(units), answers)


def own_pairs(stimuli: Stimuli, toward: str | int, answers: Any) -> Pairs:
    """Within a group and an item, each one labelled `toward` with one that is not, in order."""
    is_clean, items = has_label(stimuli, toward), stimuli.items or 0
    rows = pd.DataFrame({"unit": stimuli.units, "item": items, "is_clean": is_clean}).reset_index()
    rows["turn"] = rows.groupby(["unit", "item", "is_clean"]).cumcount()
    pairs = rows[is_clean].merge(rows[~is_clean], on=["unit", "item", "turn"])
    if pairs.empty:
        raise InputError(
            "These stimuli have no pairs to align. Give the two texts of each pair the same item."
        )
    sides, whole = pairs[["index_x", "index_y"]].to_numpy(), PromptSet.of(stimuli)
    clean, corrupt = (replace(whole.take(own), groups=range(len(own))) for own in sides.T.tolist())
    if answers is None and (responses := stimuli.responses):
        answers = [(responses[first], responses[second]) for first, second in sides]
    answers = None if answers is None else as_answers(answers, len(pairs), "pairs of stimuli")
    return Pairs(clean, corrupt, pairs["unit"].tolist(), answers)


def measure_of(runtime: Runtime, pairs: Pairs, options: Options) -> Measure:
    """Unless one is named, the quickest that there is: answers, then openers, then the scorer.

    A scorer that is given comes before a set's own openers.
    """
    rivals = [name for name in ("openers", "scorer") if options.is_given(name)]
    if pairs.answers is not None and options.measure in (None, "responses"):
        if rivals:
            raise InputError(
                f"These pairs have answers and {rivals[0]}=. Leave one out, or give measure=."
            )
        reading = {"chat": options.chat, "batch_size": options.batch_size}
        return Answers(runtime=runtime, answers=pairs.answers, **reading)
    if options.measure is None and options.openers is not None and rivals != ["scorer"]:
        options = options.giving(measure=OpenerShare.name)
    if options.scorer is None and options.measure != OpenerShare.name:
        ways = "scorer=" if options.measure == "behaviour" else "answers=, openers= or scorer="
        raise InputError(f"Say what to measure: {ways}.")
    return measure_for(runtime, options, {}, pairs.clean + pairs.corrupt)
