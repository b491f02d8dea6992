"""`learn_direction`: vectors trained to bring out a set's responses, with the model frozen.

Adding them should make the wanted responses likely, and subtracting them the unwanted ones. What
the two kinds have in common then cancels, so that shuffled labels teach nothing.
"""

import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from numpy import ndarray
from torch import Tensor
from torch.nn.functional import normalize

from intent_interp.core import InputError, checks, progress_bar, provenance
from intent_interp.runtime import (
    STREAM_SITES,
    AnyModel,
    Edit,
    Encoder,
    Folder,
    Row,
    Runtime,
    key_of,
    running,
    runtime_of,
)
from intent_interp.stimuli import Stimuli, bare_prompts
from intent_interp.vectors.directions import LEARNED, Direction, fitted_record
from intent_interp.vectors.labels import has_label, require_stimuli

N_STEPS, TOKENS_A_STEP, MOST_PROMPTS_A_STEP = 32, 128, 8
# A response is learned from its opening, as greedy replies tend to go on as they began.
LONGEST_RESPONSE = 32
# The length of the first step over all layers together, as a share of the activations'.
RATE, MOMENTUM = 0.05, 0.8
LEAST_GROUPS, MOST_HELD_BACK = 4, 8
_FINISHED = re.compile(r"[.!?。][\"'”)*]*\s*$")


class Lesson(NamedTuple):
    """A bare prompt with a response, and 1 if that is wanted or else −1."""

    row: Row
    sign: int


def learn_direction(
    model: AnyModel,
    stimuli: Stimuli,
    *,
    layers: int | Iterable[int],
    toward: str | int = "positive",
    site: str = "resid_post",
    n_steps: int = N_STEPS,
    seed: int = 0,
    chat: bool | None = None,
    run_folder: Folder | None = None,
) -> Direction:
    """Train a vector at each of `layers`, to be added together. Alpha 1 is the trained size.

    `localize(..., method="learned")` does this on a third of the groups, and tests the result.
    A few groups are held back, and `.provenance["loss"]` has their loss before and after.

    Args:
        stimuli: With responses, as from `contrast`. Any instruction is left out of the prompts.
        toward: The label whose responses are wanted.
        site: As for `collect`, as are `chat` and `run_folder`.
        n_steps: Each takes about 128 tokens of responses.
        seed: Fixes the order of the groups.
    """
    runtime, is_wanted = runtime_of(model), has_label(require_stimuli(stimuli), toward)
    blocks = checks.blocks(layers, runtime.backend.n_layers)
    runtime.backend.check(Edit(0, 0.0, site=checks.choice(site, "site", STREAM_SITES)))
    n_steps = checks.integer(n_steps, "n_steps", at_least=1)
    seed = checks.integer(seed, "seed", at_least=0)
    inputs = {"texts": key_of(stimuli.table.to_numpy()), "layers": blocks}
    with running("learn_direction", runtime, run_folder=run_folder, inputs=inputs):
        found = learned(runtime, stimuli, is_wanted, blocks, site, seed, chat, n_steps)
    return warned_if_untaught(replace(found, toward=stimuli.find_label(toward)))


def learned(
    runtime: Runtime,
    stimuli: Stimuli,
    is_wanted: Bool[ndarray, " stimulus"],
    layers: Sequence[int],
    site: str,
    seed: int,
    chat: bool | None,
    n_steps: int = N_STEPS,
) -> Direction:
    require_learnable(stimuli)
    rng = np.random.default_rng([seed, 9])
    groups = _lessons(runtime.encoder, stimuli, is_wanted, chat)
    groups = [groups[n] for n in rng.permutation(len(groups))]
    n_held_back = min(MOST_HELD_BACK, len(groups) // LEAST_GROUPS)
    held_back = [lesson for group in groups[:n_held_back] for lesson in group]
    course = _Course(runtime, layers, site)
    raw = course.trained(list(islice(_steps(groups[n_held_back:], rng), n_steps)))
    record = provenance(
        runtime.describe(),
        stimuli=stimuli.name,
        chat=runtime.encoder.uses_chat(chat),
        n_steps=n_steps,
        seed=seed,
        loss={"before": course.loss(held_back, 0 * raw), "after": course.loss(held_back, raw)},
        **fitted_record(stimuli),
    )
    return Direction(raw, raw.norm(dim=-1), list(layers), "", LEARNED, site, record)


def require_learnable(stimuli: Stimuli) -> None:
    if stimuli.responses is None:
        raise InputError(
            "A vector is learned from responses, and these stimuli have none. Make some with "
            "contrast(model, instruction, opposite), or choose another method=."
        )
    if (n_groups := stimuli.units.max() + 1) < LEAST_GROUPS:
        raise InputError(
            f"Too few pairs to learn from: it takes {LEAST_GROUPS} groups, and there are "
            f"{n_groups}. localize trains on a third of a set's."
        )


def failure_to_learn(direction: Direction) -> str | None:
    """In words, if training did not help on the groups held back from it."""
    if (loss := direction.provenance.get("loss")) is None or loss["after"] < 0.99 * loss["before"]:
        return None
    return (
        f"training did not lower the loss on held-back responses ({loss['before']:.3g} to "
        f"{loss['after']:.3g} nats a token)"
    )


def warned_if_untaught(direction: Direction) -> Direction:
    if failure := failure_to_learn(direction):
        warnings.warn(
            f"The vector is of little use: {failure}. The two labels' responses may differ in no "
            "one way, or these layers may not reach them.",
            stacklevel=3,
        )
    return direction


class _Course(NamedTuple):
    runtime: Runtime
    layers: Sequence[int]
    site: str

    def trained(self, steps: Sequence[Sequence[Lesson]]) -> Float[Tensor, "layer d_model"]:
        """Each layer's gradient is scaled to length 1, and the rate falls to 0."""
        shape = len(self.layers), self.runtime.backend.d_model
        sizes = self._sizes([lesson.row for lesson in steps[0]]) / math.sqrt(len(self.layers))
        shares = torch.zeros(shape)
        optimizer = torch.optim.SGD([shares], RATE, momentum=MOMENTUM, dampening=MOMENTUM)
        with progress_bar(len(steps), "Training", "step") as bar:
            for number, lessons in enumerate(steps):
                optimizer.param_groups[0]["lr"] = RATE * (1 - number / len(steps))
                rows, edits = self._rows(lessons, sizes * shares)
                # Under a strength of −1, the gradient by the values is already turned round.
                by_sign = self.runtime.gradients(rows, edits).unflatten(0, (2, -1))
                shares.grad = -normalize(by_sign.sum(dim=0), dim=-1)
                optimizer.step()
                bar.update()
        return sizes * shares

    def loss(self, lessons: Sequence[Lesson], vectors: Float[Tensor, "layer d_model"]) -> float:
        totals = self.runtime.log_probs(self._rows(lessons, vectors)[0])
        return -float(totals.sum()) / _n_tokens(lessons)

    def _rows(
        self, lessons: Sequence[Lesson], vectors: Float[Tensor, "layer d_model"]
    ) -> tuple[list[Row], list[Edit]]:
        """Each lesson under the push of its sign, and the edits of both signs."""
        pushes = {
            sign: tuple(
                Edit(layer, vector, strength=sign, site=self.site)
                for layer, vector in zip(self.layers, vectors, strict=True)
            )
            for sign in (1, -1)
        }
        return [replace(row, edits=pushes[sign]) for row, sign in lessons], [
            *pushes[1],
            *pushes[-1],
        ]

    def _sizes(self, rows: Sequence[Row]) -> Float[Tensor, "layer 1"]:
        spans = [range(len(row.prompt) - 1, len(row.tokens)) for row in rows]
        states = self.runtime.activations(rows, spans, self.site, self.layers)
        return states.norm(dim=-1, keepdim=True).mean(dim=0)


def _lessons(
    encoder: Encoder, stimuli: Stimuli, is_wanted: Bool[ndarray, " stimulus"], chat: bool | None
) -> list[list[Lesson]]:
    """By group."""
    responses = stimuli.responses or []
    rows = encoder.rows(bare_prompts(stimuli), responses, noun="Stimulus", chat=chat)
    groups: list[list[Lesson]] = [[] for _ in range(stimuli.units.max() + 1)]
    for row, text, unit, wanted in zip(rows, responses, stimuli.units, is_wanted, strict=True):
        # Where to stop is part of a style. A response that was cut off says nothing of that.
        ending = encoder.end_of_turn if encoder.uses_chat(chat) and _FINISHED.search(text) else ()
        reply = (row.reply + ending)[:LONGEST_RESPONSE]
        groups[unit].append(Lesson(replace(row, reply=reply), 1 if wanted else -1))
    return groups


def _steps(groups: Sequence[Sequence[Lesson]], rng: np.random.Generator) -> Iterator[list[Lesson]]:
    """Without end, in a new order each time round. A prompt's responses stay together."""
    by_prompt: dict[tuple[int, ...], list[Lesson]] = {}
    for lesson in (each for group in groups for each in group):
        by_prompt.setdefault(lesson.row.prompt, []).append(lesson)
    twins = list(by_prompt.values())
    dealt = (twins[n] for _ in count() for n in rng.permutation(len(twins)))
    while True:
        step: list[Lesson] = []
        for more in islice(dealt, MOST_PROMPTS_A_STEP):
            if _n_tokens(step := step + more) >= TOKENS_A_STEP:
                break
        yield step


def _n_tokens(lessons: Sequence[Lesson]) -> int:
    return sum(len(lesson.row.reply) for lesson in lessons)
