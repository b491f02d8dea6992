"""`Measure`: scores prompts under conditions, and gives the effect between two of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy import ndarray

from intent_interp.core import INCONCLUSIVE, display
from intent_interp.runtime import Condition, Row, Runtime, running
from intent_interp.study.claims import (
    LEAST_COHERENT,
    READ_THE_REPLIES,
    Doubt,
    Ruling,
    doubted,
    is_coherent,
    ruling,
)
from intent_interp.study.effects import NEGLIGIBLE, Effect, mean_score, paired_effects, weights
from intent_interp.study.prompt_sets import PromptSet

# The two conditions on whose difference a claim rests.
Contrast = tuple[Condition, Condition]


@dataclass(frozen=True, kw_only=True)
class Measure(ABC):
    """A way to score prompts.

    Attributes:
        name: Kept in a result's provenance.
        label: What a score is, for an axis.
        by: The words with which a verdict owns up to resting on no generated reply.
        is_smooth: Whether a score is a share of probability, and not a count.
        stands_for: The scored replies, if this measure is only a quick stand-in for them.
    """

    name: ClassVar[str]
    label: ClassVar[str]
    by: ClassVar[str] = ""
    is_smooth: ClassVar[bool] = False

    runtime: Runtime
    chat: bool | None = None
    batch_size: int | None = None
    stands_for: "Measure | None" = None

    @abstractmethod
    def scores(
        self, prompts: PromptSet, conditions: Sequence[Condition], description: str
    ) -> list[pd.DataFrame]:
        """For each condition, a row per prompt: `prompt`, `unit`, `coherent`, `score` and more."""

    @abstractmethod
    def check(self, prompts: PromptSet) -> None:
        """Fail now, and not after the scores have been paid for."""

    @abstractmethod
    def n_tokens(self, prompts: PromptSet) -> float:
        """How many tokens the model runs for each prompt and condition, past the prompt."""

    def describe(self) -> dict[str, Any]:
        """Its part of a result's provenance."""
        chat = self.runtime.encoder.uses_chat(self.chat)
        own = {"measure": self.name, "chat": chat, "batch_size": self.batch_size}
        return own if self.stands_for is None else self.stands_for.describe() | own

    @contextmanager
    def running(self, analysis: str, **settings: Any) -> Iterator[dict[str, Any]]:
        """The runtime's `running`, with this measure in the provenance."""
        with running(analysis, self.runtime, **self.describe() | settings) as record:
            yield record | self.settled()

    @property
    def faults(self) -> list[str]:
        """Columns of its scores that say why a reply failed."""
        return []

    def settled(self) -> dict[str, Any]:
        """What it has to ask the model before it can score."""
        return {}

    def settled_under(self, push: Condition, record: dict[str, Any]) -> "Measure":
        """One that reads far enough for this push too, which may only put off what it seems to
        prevent. The `record` of the run takes any new length."""
        return self

    def rows(self, prompts: PromptSet, reply: str = "") -> list[Row]:
        return prompts.rows(self.runtime.encoder, self.chat, reply)

    def effect(self, first: pd.DataFrame, second: pd.DataFrame) -> Effect:
        """The lead of one condition's scores over another's, on the same prompts."""
        return self.effects([first], second)[0]

    def effects(self, frames: Sequence[pd.DataFrame], baseline: pd.DataFrame) -> list[Effect]:
        """The lead of each over the baseline, corrected for having tried them all."""
        leads = (
            np.stack([frame["score"].to_numpy() for frame in frames]) - baseline["score"].to_numpy()
        )
        leads *= weights(baseline)
        return paired_effects(leads, baseline["unit"].to_numpy(), is_smooth=self.is_smooth)

    def effect_of(
        self, differences: Float[ndarray, " prompt"], scores: pd.DataFrame, bound: float = 1.0
    ) -> Effect:
        """Of any differences within ±`bound`, one for each prompt of `scores`."""
        groups = scores["unit"].to_numpy()
        return paired_effects(differences[None], groups, bound=bound, is_smooth=self.is_smooth)[0]

    def ruling(
        self,
        prompts: PromptSet,
        contrast: Contrast,
        *,
        holds: Any,
        fails: Any,
        evidence: str,
        next_step: str,
        steered: pd.DataFrame | None = None,
        holds_by_a_lead: bool = True,
    ) -> Ruling:
        """The outcome of a claim that rests on `contrast`. A stand-in must first track it.

        `steered` has the scores behind the claim, which must be coherent.
        """
        if steered is not None:
            share = steered["coherent"].mean()
            if not is_coherent(share, unsteered := self.unsteered_coherence(prompts, share)):
                holds = fails = False
                evidence += f". Only {share:.0%} of the steered replies are coherent"
                next_step = READ_THE_REPLIES if unsteered < LEAST_COHERENT else "Try a lower alpha."
            if cut := self.cut_short(steered):
                evidence += f". {cut}"
        found = ruling(holds=holds, fails=fails, evidence=self.by + evidence, next_step=next_step)
        if found["outcome"] == INCONCLUSIVE:
            return found
        doubt = self.doubt(prompts, contrast, must_lead=holds_by_a_lead and bool(holds))
        return doubted(found["verdict"], doubt) if doubt else found

    def unsteered_coherence(self, prompts: PromptSet, least: float) -> float:
        """Measured only if `least`, the lowest share to be judged against it, needs that."""
        if is_coherent(least, 1.0):
            return 1.0
        return float(self.scores(prompts, [[]], "Unsteered replies")[0]["coherent"].mean())

    def breaks_later(self, condition: Condition) -> bool:
        """Whether replies that are coherent as far as they are read go on to break."""
        return False

    def cut_short(self, scores: pd.DataFrame) -> str | None:
        """A sentence, if enough of these replies were cut off before their score was safe."""
        return None

    def doubt(self, prompts: PromptSet, contrast: Contrast, *, must_lead: bool) -> Doubt | None:
        """Why this measure cannot speak for the replies, if it stands in for them and cannot."""
        if self.stands_for is None:
            return None
        own = self.scores(prompts, contrast, "Checking the measure")
        real = self.stands_for.scores(prompts, contrast, "Checking the measure")
        lead, real_lead = self.effect(*own).mean, self.stands_for.effect(*real).mean
        coherent = min(frame["coherent"].mean() for frame in real)
        if not is_coherent(coherent, self.stands_for.unsteered_coherence(prompts, coherent)):
            return Doubt(
                f"only {coherent:.0%} of the replies that this measure stands for are coherent",
                "Try a gentler edit, such as a lower dose",
            )
        shows_the_lead = real_lead > 0 and real_lead >= lead / 2
        is_near = abs(lead - real_lead) <= NEGLIGIBLE and self._is_level_with(own, real)
        if is_near and (shows_the_lead or not must_lead):
            return None
        ours, theirs = (
            " and ".join(display.percent(mean_score(frame)) for frame in frames)
            for frames in (own, real)
        )
        return Doubt(
            f"this measure does not track the behaviour: where it gives {ours}, the replies score "
            f"{theirs}",
            "Use measure='behaviour'",
        )

    def _is_level_with(self, own: list[pd.DataFrame], real: list[pd.DataFrame]) -> bool:
        """Whether its scores, and not only their differences, are those of the replies."""
        return True
