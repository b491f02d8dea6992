"""Replies with the wanted behaviour and without it, whose probabilities a push should part."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from intent_interp.study import OpenerShare, PromptSet, Replies, Responses, Scores, Study

# With fewer on either side, no slope could be significant.
LEAST_OF_EACH = 4


def exemplars(
    study: Study, prompts: PromptSet, unsteered: pd.DataFrame, searched: Scores, count: int
) -> pd.DataFrame | None:
    """Up to `count`, half of each kind: the `number` of a prompt, a `reply`, and `is_wanted`.

    `unsteered` has the scores of `prompts`. Those `searched` are a last resort, and are marked
    `is_steered`: a layer is favoured by the replies that it wrote itself.
    """
    measure = study.measure
    # After a thought of the model's own, a given reply has no place.
    if study.runtime.encoder.may_think(measure.rows(prompts.take([0]))[0], measure.chat):
        return None
    found = []
    for more in _sources(study, prompts, unsteered, count):
        found.append(more.assign(is_steered=False))
        if len(even := _even(found, count)) >= count // 2:
            break
    if len(even) < 2 * LEAST_OF_EACH and isinstance(measure, Replies):
        steered = pd.concat(searched.values()).sample(frac=1, random_state=study.seed)
        numbers = np.resize(prompts.dealt(study.seed), len(steered))
        even = _even(
            [*found, _labelled(steered.assign(number=numbers)).assign(is_steered=True)], count
        )
    return even if len(even) >= 2 * LEAST_OF_EACH else None


def _even(parts: list[pd.DataFrame], count: int) -> pd.DataFrame:
    found = pd.concat(parts, ignore_index=True).drop_duplicates(["number", "reply"])
    found = found[found["reply"].str.strip() != ""]
    n_each = min(found["is_wanted"].sum(), (~found["is_wanted"]).sum(), count // 2)
    return found.groupby("is_wanted").head(n_each)


def _sources(
    study: Study, prompts: PromptSet, unsteered: pd.DataFrame, count: int
) -> Iterator[pd.DataFrame]:
    measure, columns = study.measure, ["number", "reply", "is_wanted"]
    order = prompts.dealt(study.seed)
    if isinstance(measure, Responses):
        sides = ((n, *each) for n in order for each in measure.pairs[prompts.texts[n]])
        yield pd.DataFrame(sides, columns=columns)
    elif isinstance(measure, OpenerShare):
        wanted, unwanted = measure.openers
        sides = ((n, own[n % len(own)], own is wanted) for n in order for own in (wanted, unwanted))
        yield pd.DataFrame(sides, columns=columns)
    elif isinstance(measure, Replies):
        yield _labelled(unsteered.assign(number=range(len(prompts))).loc[order])
        # The stimuli may bring out what bare prompts never do, if the scorer is meant for them.
        if study.options.prompts is not None and study.stimuli.task is None:
            return
        first = {prompts.groups[n]: n for n in order[::-1]}
        if not (stimuli := _unseen_stimuli(study, prompts, measure.length, count)):
            return
        # A scorer that looks its prompts up may know only those that it was meant for.
        with suppress(LookupError):
            [scores] = measure.scores(stimuli, [[]], "Example replies")
            numbers = [first.get(group, n % len(prompts)) for n, group in enumerate(stimuli.groups)]
            yield _labelled(scores.assign(number=numbers))


def _unseen_stimuli(study: Study, prompts: PromptSet, room: int, count: int) -> PromptSet:
    stimuli = replace(PromptSet.of(study.stimuli), groups=study.stimuli.units.tolist())
    stimuli = stimuli.where(group not in study.split.selection.groups for group in stimuli.groups)
    stimuli = stimuli.distinct().without(prompts).at_most(count, study.seed)
    longest = study.runtime.backend.n_ctx - room
    return stimuli.where(len(row.prompt) <= longest for row in study.measure.rows(stimuli))


def _labelled(scores: pd.DataFrame) -> pd.DataFrame:
    sound = scores[scores["coherent"]]
    return sound[["number", "reply"]].assign(is_wanted=sound["score"] >= 0.5)
