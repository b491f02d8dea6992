"""`Options`: the keywords that `localize` and the controls share."""

from dataclasses import dataclass, replace
from typing import Any

from intent_interp.core import InputError
from intent_interp.scoring import coherent
from intent_interp.stimuli import Stimuli
from intent_interp.vectors import require_stimuli


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords that `localize` and the controls share.

    Args:
        of: What `localize` found, fresh or reopened. It gives the layer, dose, direction, split,
            label and options. A reopened one needs any function of your own again, as `scorer=`.
        layer: Where to steer, at one block or several together, and `alpha` how hard.
        direction: A `Direction` or a bare vector to test, in place of one that is fitted.
        toward: The label to steer toward. A built-in set has its own, and its own scorer. Of
            "positive" and "negative", the default is the first.
        scorer: `(prompts, replies)` to one number in [0, 1] per reply, 1 for the wanted behaviour.
        prompts: The prompts to steer on; as `Stimuli`, they bring their groups. By default, the
            texts labelled `toward`.
        openers: `(wanted, unwanted)` first words of a reply. A built-in set has its own.
        measure: "behaviour" scores generated replies by `scorer`. With none, "responses" sets a
            prompt's paired responses against each other or, if an instruction made them differ,
            "likeness" holds generated replies to them. "logprob" is the wanted openers' share of
            probability. Beside a scorer, these three decide only if they track it.
        method: As for `fit_direction`, or "learned", to train vectors as `learn_direction` does.
        mode: As for `steer`, but not "cap".
        at: As for `collect`, as is `site`.
        coherence: As `scorer`, with 1 for a coherent reply. `None` passes every reply.
        incoherent: "fail" scores an incoherent reply 0. "drop" leaves it out, as the paper does.
        max_new_tokens: The longest reply. By default, long enough for the score to settle: from 40
            tokens up to 200.
        n_prompts: The most held-out prompts to use.
        split: Which of the possible splits of the groups to use. `seed` does not change it.
        seed: Fixes all else that is drawn: the sample of prompts, nulls and random directions.
        chat: Whether to use the chat template. By default it is used if there is one.
        batch_size: Rows per batch. By default, as many as fit the memory budget.
        run_folder: Where to save work as it is done. The same call then carries on from there.
        cluster: Where to run the model: a `Cluster`, a number of local workers, or an address.
    """

    of: Any = None
    layer: Any = None
    alpha: Any = None
    direction: Any = None
    toward: Any = None
    scorer: Any = None
    prompts: Any = None
    openers: Any = None
    measure: Any = None
    method: Any = "logistic"
    mode: Any = "add"
    at: Any = "auto"
    site: Any = "resid_post"
    coherence: Any = coherent
    incoherent: Any = "fail"
    max_new_tokens: Any = None
    n_prompts: Any = 24
    split: Any = 0
    seed: Any = 0
    chat: Any = None
    batch_size: Any = None
    run_folder: Any = None
    cluster: Any = None
    # Those that the user wrote, which no default replaces.
    _given: frozenset[str] = frozenset()

    def is_given(self, name: str) -> bool:
        return name in self._given

    def giving(self, **given: Any) -> "Options":
        """As if the user had written these."""
        return replace(self, **given, _given=self._given.union(given))

    def with_defaults(self, **defaults: Any) -> "Options":
        return replace(self, **{k: v for k, v in defaults.items() if not self.is_given(k)})

    def aimed_at(self, stimuli: Stimuli) -> "Options":
        """With its label found and, if that is a built-in set's own, its scorer and openers."""
        own, task = getattr(self.direction, "toward", None), require_stimuli(stimuli).task
        is_implied = self.toward is None and task is None and own in stimuli.classes
        toward = label_of(stimuli, own if is_implied else self.toward)
        if task is None or toward != task.toward:
            return replace(self, toward=toward)
        scorer = task.scorer if self.scorer is None else self.scorer
        openers = task.openers if self.openers is None else self.openers
        return replace(self, toward=toward, scorer=scorer, openers=openers)


def label_of(stimuli: Stimuli, toward: str | int | None) -> str | int:
    task = require_stimuli(stimuli).task
    if toward is None and task is not None:
        toward = task.toward
    if toward is None and set(stimuli.classes) == {"positive", "negative"}:
        toward = "positive"
    if toward is None:
        raise InputError(f"Say which label to steer toward: toward=, one of {stimuli.classes[:8]}.")
    return stimuli.find_label(toward)
