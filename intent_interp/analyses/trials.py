"""Generates replies to a set of prompts under steering settings, and scores them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy import ndarray

from intent_interp import checks
from intent_interp.cluster import locally
from intent_interp.errors import InputError
from intent_interp.runtime import Condition, Edit, Prompt, Row, Runtime, as_prompts
from intent_interp.runtime.batching import check_rows
from intent_interp.runtime.prompts import numbered, prompt_text
from intent_interp.scoring import Scorer
from intent_interp.scoring.factory import callable_name
from intent_interp.stimuli import Stimuli


class Setting(NamedTuple):
    layer: int
    alpha: float

    @property
    def opposite(self) -> "Setting":
        return Setting(self.layer, -self.alpha)


@dataclass(frozen=True)
class Trials:
    """Prompts, each in a group, and how to reply to them and judge the replies.

    The model may be `shown` each prompt with an instruction, which scorers must not see. Errors
    call a prompt by what `names` has for its text, by default its place among the first `prompts`.
    """

    runtime: Runtime
    prompts: Sequence[Prompt]
    groups: Sequence[int]
    scorer: Scorer | None
    coherence: Scorer | None
    max_new_tokens: int
    chat: bool | None = None
    generation: dict[str, Any] = field(default_factory=dict)
    shown: Sequence[Prompt] | None = None
    drops_incoherent: bool = False
    names: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", numbered(self.prompts) | dict(self.names))

    def check(self) -> None:
        """Fail now, and not after the replies have been paid for."""
        steps = checks.integer(self.max_new_tokens, "max_new_tokens", at_least=1)
        check_rows(self.runtime.backend, self.rows(), steps)
        self.take([0]).judged(["Yes."])

    def take(self, indices: Sequence[int]) -> "Trials":
        prompts, groups = [self.prompts[i] for i in indices], [self.groups[i] for i in indices]
        shown = self.shown and [self.shown[i] for i in indices]
        return replace(self, prompts=prompts, groups=groups, shown=shown)

    def at_most(self, count: int, seed: int) -> "Trials":
        """A random sample that takes one prompt from every group before a second from any."""
        groups = pd.Series(self.groups).sample(frac=1, random_state=np.random.default_rng(seed))
        turns = groups.groupby(groups).cumcount().sort_values(kind="stable")
        return self.take(sorted(turns.index[:count].tolist()))

    def run(self, conditions: Sequence[Condition], description: str) -> list[pd.DataFrame]:
        """For each condition, a row per prompt."""
        replies = self.runtime.replies(
            self.rows(),
            conditions,
            max_new_tokens=self.max_new_tokens,
            description=description,
            **self.generation,
        )
        return [self.judged(texts) for texts in replies]

    def run_settings(
        self, settings: Sequence[Setting], edit_for: Callable[[int, float], Edit], description: str
    ) -> pd.DataFrame:
        """A row per setting and prompt. Alpha 0 is generated once, whatever its layers."""
        steered = [setting for setting in settings if setting.alpha]
        conditions: list[Condition] = [[edit_for(*setting)] for setting in steered]
        frames = self.run(conditions + [[]] * (len(steered) < len(settings)), description)
        found = dict(zip(steered, frames, strict=False))
        labelled = [
            found.get(setting, frames[-1]).assign(layer=setting.layer, alpha=float(setting.alpha))
            for setting in settings
        ]
        columns = ["prompt", "layer", "alpha", *frames[0].columns.drop("prompt")]
        return pd.concat(labelled, ignore_index=True)[columns]

    def describe(self) -> dict[str, Any]:
        """The model and these settings, for a result's provenance."""
        judges = {"scorer": self.scorer, "coherence": self.coherence}
        return {
            **self.runtime.describe(),
            **{role: scorer_name(judge) for role, judge in judges.items()},
            "max_new_tokens": self.max_new_tokens,
            "chat": self.runtime.encoder.uses_chat(self.chat),
            **self.generation,
            **({"incoherent": "drop"} if self.drops_incoherent else {}),
        }

    def rows(self, reply: str = "") -> list[Row]:
        return [self.row(index, reply) for index in range(len(self.prompts))]

    def row(self, index: int, reply: str = "") -> Row:
        shown, name = self.shown or self.prompts, self.names[prompt_text(self.prompts[index])]
        return self.runtime.encoder.row(shown[index], reply, chat=self.chat, name=name)

    def judged(self, replies: list[str]) -> pd.DataFrame:
        """A row per prompt, given a reply to each."""
        prompts = [prompt_text(prompt) for prompt in self.prompts]
        frame = pd.DataFrame({"prompt": prompts, "reply": replies, "coherent": True})
        given = prompts, replies, [self.names[prompt] for prompt in prompts]
        if self.coherence is not None:
            frame["coherent"] = checked_scores(self.coherence, "coherence", *given) >= 0.5
        if self.scorer is not None:
            # An incoherent reply is a failure: left out, it would let a ruined model score 100%.
            broken = np.nan if self.drops_incoherent else 0.0
            scores = checked_scores(self.scorer, "scorer", *given)
            frame["score"] = np.where(frame["coherent"], scores, broken)
        return frame.assign(unit=list(self.groups))


def grouped(prompts: Any, groups: Iterable[Any] | None = None) -> tuple[list[Prompt], list[int]]:
    """Checked prompts and their groups: those given, a set's own, or else one for each text."""
    if isinstance(prompts, Stimuli):
        prompts, groups = prompts.prompts, prompts.units if groups is None else groups
    prompts, _ = as_prompts(prompts)
    keys = checks.listed(map(prompt_text, prompts) if groups is None else groups, "groups")
    if len(keys) != len(prompts):
        raise InputError(f"Got {len(prompts)} prompts but {len(keys)} groups. Give one for each.")
    return prompts, _codes(keys)


def _codes(keys: Sequence[Any]) -> list[int]:
    """Equal keys get equal numbers, from 0 in order of first appearance."""
    codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
    return [codes[key] for key in keys]


def scorer_name(judge: Scorer | None) -> str | None:
    return None if judge is None else callable_name(judge)


def checked_scores(
    scorer: object, name: str, prompts: list[str], replies: list[str], rows: Sequence[str]
) -> Float[ndarray, " reply"]:
    """`rows` is what an error calls each prompt."""
    rule = f"{name} must be a function (prompts, replies) that gives one number in [0, 1] per reply"
    if not callable(scorer):
        raise InputError(f"{rule}, not {scorer!r}.")
    with locally():  # A judge would displace the workers' model.
        given = scorer(list(prompts), list(replies))
    scores = checks.listed(given, f"What {name} returned")
    if len(scores) != len(replies):
        raise InputError(f"{rule}. For {len(replies)} replies it gave {given!r:.80}.")
    for score, row, prompt, reply in zip(scores, rows, prompts, replies, strict=True):
        if not _is_score(score):
            raise InputError(
                f"{rule}. {row} ({prompt[:40]!r}) got {score!r:.40} for the reply {reply!r:.80}."
            )
    return np.array(scores, dtype=float)


def _is_score(value: Any) -> bool:
    try:
        return np.ndim(value) == 0 and 0 <= float(value) <= 1
    except (TypeError, ValueError):
        return False
