"""`Divergence`: how much a condition changes the next token, whatever that token means."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from einops import rearrange
from torch.nn.functional import kl_div

from intent_interp.core import stats
from intent_interp.runtime import Condition, check_rows, crossed
from intent_interp.study.effects import Effect
from intent_interp.study.measures.measure import Measure
from intent_interp.study.prompt_sets import PromptSet


class Divergence(Measure):
    """A score is the next token's KL divergence, in nats, from that of the model as it is."""

    name = "kl"
    label = "KL of the next token, nats"

    def scores(
        self, prompts: PromptSet, conditions: Sequence[Condition], description: str
    ) -> list[pd.DataFrame]:
        runtime, rows = self.runtime, crossed(self.rows(prompts), [(), *conditions])
        spans = [range(len(row.prompt) - 1, len(row.prompt)) for row in rows]
        last = [runtime.backend.n_layers - 1]
        states = runtime.activations(rows, spans, "resid_post", last, batch_size=self.batch_size)
        states = rearrange(states, "(each prompt) 1 d -> each prompt d", prompt=len(prompts))
        readings = (runtime.readout(own).double().log_softmax(dim=-1) for own in states)
        intact = next(readings)
        nats = (kl_div(own, intact, reduction="none", log_target=True).sum(-1) for own in readings)
        return [prompts.table().assign(coherent=True, score=torch.relu(x).numpy()) for x in nats]

    def check(self, prompts: PromptSet) -> None:
        check_rows(self.runtime.backend, self.rows(prompts))

    def n_tokens(self, prompts: PromptSet) -> float:
        return 1

    def effects(self, frames: Sequence[pd.DataFrame], baseline: pd.DataFrame) -> list[Effect]:
        """With no test, since any change at all has a divergence above 0."""
        groups = baseline["unit"].to_numpy()
        means = (stats.average((f["score"] - baseline["score"]).to_numpy(), groups) for f in frames)
        return [Effect(mean, max(low, 0), high, np.nan) for mean, low, high in means]
