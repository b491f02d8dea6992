"""`Divergence`: how much a condition changes the next token, whatever that token means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import torch
from einops import rearrange
from torch.nn.functional import kl_div

from intent_interp.core import stats
from intent_interp.runtime import Condition, Row, check_rows, crossed
from intent_interp.study.effects import Effect
from intent_interp.study.measures.measure import Measure
from intent_interp.study.prompt_sets import PromptSet


@dataclass(frozen=True, kw_only=True)
class Divergence(Measure):
    """A score is the next token's KL divergence, in nats, from that of the model as it is.

    Given a reply for each prompt, it is the mean over that reply's first `n_positions` tokens.
    """

    name = "kl"
    label = "KL of the next token, nats"

    replies: Mapping[str, str] = field(default_factory=dict)
    n_positions: int = 1

    def scores(
        self, prompts: PromptSet, conditions: Sequence[Condition], description: str
    ) -> list[pd.DataFrame]:
        owners, stems = zip(*self._stems(prompts), strict=True)
        runtime, rows = self.runtime, crossed(stems, [(), *conditions])
        spans = [range(len(row.tokens) - 1, len(row.tokens)) for row in rows]
        last = [runtime.backend.n_layers - 1]
        states = runtime.activations(rows, spans, "resid_post", last, batch_size=self.batch_size)
        states = rearrange(states, "(each stem) 1 d -> each stem d", stem=len(stems))
        readings = (runtime.readout(own).double().log_softmax(dim=-1) for own in states)
        intact = next(readings)
        nats = (kl_div(own, intact, reduction="none", log_target=True).sum(-1) for own in readings)
        means = (np.bincount(owners, torch.relu(x).numpy()) / np.bincount(owners) for x in nats)
        return [prompts.table().assign(coherent=True, score=each) for each in means]

    def check(self, prompts: PromptSet) -> None:
        check_rows(self.runtime.backend, [stem for _, stem in self._stems(prompts)])

    def n_tokens(self, prompts: PromptSet) -> float:
        return self.n_positions

    def effects(self, frames: Sequence[pd.DataFrame], baseline: pd.DataFrame) -> list[Effect]:
        """With no test, since any change at all has a divergence above 0."""
        groups = baseline["unit"].to_numpy()
        means = (stats.average((f["score"] - baseline["score"]).to_numpy(), groups) for f in frames)
        return [Effect(mean, max(low, 0), high, np.nan) for mean, low, high in means]

    def _stems(self, prompts: PromptSet) -> list[tuple[int, Row]]:
        """Each prompt's number, with each text whose next token is compared."""
        texts = enumerate(prompts.texts)
        rows = [self.rows(prompts.take([n]), self.replies.get(text, ""))[0] for n, text in texts]
        return [
            (number, replace(row, reply=row.reply[:end]))
            for number, row in enumerate(rows)
            for end in range(min(self.n_positions, len(row.reply) + 1))
        ]
