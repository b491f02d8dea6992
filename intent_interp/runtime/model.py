"""`Model`: the public face of a loaded model."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import torch

from intent_interp.core import InputError, checks
from intent_interp.runtime.adapters import adapters_disabled
from intent_interp.runtime.edits import HEAD_SITES, STREAM_SITES, Edit, Row
from intent_interp.runtime.engine import Runtime
from intent_interp.runtime.journal import keeping_work
from intent_interp.runtime.prompts import as_prompts
from intent_interp.runtime.states import Place


class Model:
    """A language model ready for analysis. Get one from `load_model`.

    Attributes:
        hooked: The `TransformerBridge` or `HookedTransformer`, for direct use.
        tokenizer: The tokenizer that encodes prompts, a copy of the one loaded or given.
        name: The model's hub name, or its folder's name.
        n_layers: The number of blocks.
        d_model: The width of the residual stream.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, backend = runtime, runtime.backend
        self.hooked, self.tokenizer = backend.hooked, runtime.encoder.tokenizer
        self.name, self.n_layers, self.d_model = backend.name, backend.n_layers, backend.d_model

    @property
    def device(self) -> torch.device:
        return self._runtime.backend.device

    @property
    def dtype(self) -> torch.dtype:
        return self._runtime.backend.dtype

    def tokens(
        self,
        prompt: Any,
        response: str = "",
        *,
        system: str | None = None,
        chat: bool | None = None,
    ) -> list[Any]:
        """All that the model sees, token by token. Positions count these.

        Args:
            prompt: A string or a conversation. Several give a list for each.
            response: A response or an opener, as it would be read or scored after the prompt.
            system: As for `generate`, as is `chat`.
        """
        rows, is_single = self._rows(prompt, response, system, chat)
        pieces = [self._runtime.encoder.pieces(row.tokens) for row in rows]
        return pieces[0] if is_single else pieces

    def activations(
        self,
        prompt: Any,
        response: str = "",
        *,
        site: str = "resid_post",
        layers: int | Iterable[int] | None = None,
        system: str | None = None,
        chat: bool | None = None,
    ) -> Any:
        """Those of every token in `tokens`, under any active edits: `(layer, position, d_model)`.

        Args:
            prompt: As for `tokens`, as are `response`, `system` and `chat`.
            site: As for `Edit`. A head site gives `(layer, position, head, d_head)`.
            layers: In rising order. By default, all.
        """
        rows, is_single = self._rows(prompt, response, system, chat)
        checks.choice(site, "site", STREAM_SITES + HEAD_SITES)
        blocks = checks.blocks(range(self.n_layers) if layers is None else layers, self.n_layers)
        read = self._runtime.states(rows, [Place(site, block) for block in blocks])
        found = [torch.stack(list(states.values())) for states in read]
        return found[0] if is_single else found

    def generate(
        self,
        prompts: Any,
        *,
        max_new_tokens: int = 40,
        temperature: float = 0.0,
        seed: int = 0,
        system: str | None = None,
        chat: bool | None = None,
        batch_size: int | None = None,
        edits: Iterable[Iterable[Edit]] | None = None,
    ) -> Any:
        """Reply to each prompt, under any active edits. One prompt in gives one string out.

        Args:
            prompts: Strings, or conversations (lists of `{"role": ..., "content": ...}`). One that
                ends with the assistant's turn is continued, and the reply is what follows.
            max_new_tokens: The longest reply. A reply also ends with the model's turn.
            temperature: 0 is greedy. Above 0, tokens are drawn from the whole distribution.
            seed: With a prompt's place in the list, it fixes that prompt's sample.
            system: A system prompt in place of the model's own.
            chat: Whether to use the chat template. By default it is used if there is one.
            batch_size: Rows per batch. By default, as many as fit the memory budget.
            edits: For each prompt, a list of `Edit` that act on it alone.
        """
        prompts, is_single = as_prompts(prompts)
        rows = self._runtime.encoder.rows(prompts, system=system, chat=chat)
        with keeping_work():
            [replies] = self._runtime.replies(
                rows if edits is None else _edited(rows, edits),
                with_thoughts=True,
                max_new_tokens=max_new_tokens,
                temperature=temperature,
                seed=seed,
                batch_size=batch_size,
            )
        return replies[0] if is_single else replies

    def disable_adapter(self) -> AbstractContextManager[None]:
        """A `with` block in which this is the base model, however its adapter was loaded."""
        return adapters_disabled(self._runtime.backend.network)

    def _rows(
        self, prompt: Any, response: str, system: str | None, chat: bool | None
    ) -> tuple[list[Row], bool]:
        """Each prompt with the one response, and whether a single prompt was given."""
        prompts, is_single = as_prompts(prompt)
        responses = [checks.instance(response, str, "response")] * len(prompts)
        return self._runtime.encoder.rows(prompts, responses, system=system, chat=chat), is_single

    def __repr__(self) -> str:
        return (
            f"Model({self.name!r}, n_layers={self.n_layers}, d_model={self.d_model}, "
            f"device={self.device}, dtype={self.dtype})"
        )


def _edited(rows: list[Row], edits: Iterable[Iterable[Edit]]) -> list[Row]:
    lists = [checks.instance(own, list, "Each of edits") for own in checks.listed(edits, "edits")]
    if len(lists) != len(rows):
        raise InputError(f"Got {len(rows)} prompts but {len(lists)} lists of edits.")
    return [
        replace(row, edits=tuple(checks.instance(each, Edit, "An edit").detached() for each in own))
        for row, own in zip(rows, lists, strict=True)
    ]
