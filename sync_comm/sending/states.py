"""The SYNC authors' earlier sender, which reads words from its hidden states. It is a baseline."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from sklearn.linear_model import ElasticNet
from torch import Tensor
from torch.nn.functional import normalize

from intent_interp.runtime import Runtime
from sync_comm.inventory import Inventory
from sync_comm.message import FULL_WEIGHT

DEPTH = 0.5
FRAME, NEUTRAL = "This is {}", "thing"
# Half of it is the least cosine with which a word can enter the fit.
PENALTY = 0.02


def read_words(
    runtime: Runtime, descriptions: Sequence[str], inventory: Inventory, max_words: int
) -> list[dict[str, int]]:
    """The words with the largest coefficients in each description's mean state, so weighted."""
    layers = [round(DEPTH * runtime.backend.n_layers)]
    rows = [runtime.encoder.row(text, chat=False) for text in descriptions]
    # The first token's norm is huge.
    spans = [range(min(1, len(row.prompt) - 1), len(row.prompt)) for row in rows]
    states = runtime.activations(rows, spans, "resid_post", layers)[:, 0]
    found = coefficients(states, word_directions(runtime, inventory, layers)[:, 0])
    largest, indices = found.topk(min(max_words, len(inventory)))
    return [
        {
            inventory.words[index]: round(FULL_WEIGHT * size / sizes[0])
            for size, index in zip(sizes, chosen, strict=True)
            if size > 0
        }
        for sizes, chosen in zip(largest.tolist(), indices.tolist(), strict=True)
    ]


def word_directions(
    runtime: Runtime, inventory: Inventory, layers: Sequence[int]
) -> Float[Tensor, "word layer d_model"]:
    """The state at each word, less that at the word "thing"."""
    rows = [runtime.encoder.row(FRAME.format(word), chat=False) for word in [*inventory, NEUTRAL]]
    spans = [range(len(row.prompt) - 1, len(row.prompt)) for row in rows]
    states = runtime.activations(rows, spans, "resid_post", layers)
    return states[:-1] - states[-1]


def coefficients(
    states: Float[Tensor, "state d_model"], directions: Float[Tensor, "word d_model"]
) -> Float[Tensor, "state word"]:
    """How much of each unit direction each state holds, by a non-negative elastic net."""
    net = ElasticNet(
        PENALTY / states.shape[1], fit_intercept=False, positive=True, precompute=True, tol=1e-3
    )
    net.fit(normalize(directions).T.double().numpy(), normalize(states).T.double().numpy())
    found = torch.from_numpy(net.coef_).float().reshape(len(states), len(directions))
    return found * states.norm(dim=1, keepdim=True)
