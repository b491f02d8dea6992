"""Rows of the Jacobian lens, at one backward pass a token.

TransformerLens's `JacobianLens.fit` takes `d_model` passes to find the whole matrix. A few tokens'
rows need only its products with their unembeddings, which are the same numbers for far less work.
"""

from collections.abc import Sequence
from functools import partial

import torch
from einops import reduce
from jaxtyping import Float, Int
from torch import Tensor

from intent_interp.core import progress_bar
from intent_interp.runtime.backend import Backend


def lens_rows(
    backend: Backend,
    corpus: Int[Tensor, "text position"],
    tokens: Sequence[int],
    layers: Sequence[int],
    skip: int,
) -> Float[Tensor, "token layer d_model"]:
    """Means over the corpus, less each text's first `skip` positions and its last."""
    nudges: dict[int, Tensor] = {}
    outputs: list[Tensor] = []

    def nudge(layer: int, state: Tensor) -> Tensor:
        nudges[layer] = torch.zeros_like(state, requires_grad=True)
        return state + nudges[layer]

    hooks = [(backend.hook_name("resid_post", n), partial(nudge, n)) for n in layers]
    last = (backend.hook_name("resid_post", -1), outputs.append)
    rows, kept = [], slice(skip, -1)
    with backend.differentiating(), progress_bar(len(tokens), "Jacobian lens", "token") as bar:
        with backend.attached([*hooks, last]):
            backend.hooked(corpus.to(backend.device), stop_at_layer=backend.n_layers)
        total = reduce(outputs[0][:, kept], "text position d -> d", "sum")
        unembed = backend.hooked.unembed
        logits = unembed(total.to(next(unembed.parameters()).device)[None, None])[0, 0]
        for token in tokens:
            logit = logits[token]
            gradients = torch.autograd.grad(logit, [nudges[n] for n in layers], retain_graph=True)
            stacked = torch.stack([each[:, kept].float().cpu() for each in gradients])
            rows.append(reduce(stacked, "layer text position d -> layer d", "mean"))
            bar.update()
    return torch.stack(rows)
