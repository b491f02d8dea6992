"""Keeps a receiver's word directions, in memory and on disk, and fits those it lacks."""

import os
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from intent_interp.core import InputError, StorageError, load
from intent_interp.runtime import differences, has_fingerprint, key_of
from sync_comm.inventory import Inventory
from sync_comm.receiving.channel import Channel
from sync_comm.receiving.dictionary import (
    Dictionary,
    describe,
    fit_dictionary,
    fit_tokens,
    same_layout,
)

# Raised whenever the fit changes, so that older cached directions are passed over.
METHOD_VERSION = 2


def default_cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return home / "intent-interp" / "dictionaries"


class DirectionStore:
    """`cache` is a folder, or `None` to keep nothing on disk."""

    def __init__(self, channel: Channel, inventory: Inventory, cache: Path | None) -> None:
        self._channel, self._inventory, self.record = channel, inventory, describe(channel)
        self._folder = None if cache is None else cache / self._key()
        self._directions: dict[int, Tensor] = {}
        self._tokens: dict[tuple[str, int], Tensor] = {}
        self._given: dict[int, Tensor] = {}
        self._fitted_under: list[Any] = []
        self.adopted: dict[str, Any] | None = None

    def n_tokens(self, word: str) -> int:
        """In the layout that the directions are fitted in, whichever they are written to."""
        return self._channel.n_tokens(word)

    def adopt(self, given: Dictionary) -> None:
        """Use a dictionary that the user loaded."""
        backend, there = self._channel.runtime.backend, given.provenance
        if given.values.shape[2] != backend.d_model:
            raise InputError(
                f"This dictionary has width {given.values.shape[2]}, but {backend.name} has "
                f"width {backend.d_model}. Fit one on this model."
            )
        if tuple(given.words) != self._inventory.words:
            raise InputError("This dictionary was fitted for another inventory.")
        if not same_layout(there, self.record):
            warnings.warn("This dictionary was fitted in another layout.", stacklevel=3)
        if other := differences(there, self.record):
            warnings.warn(f"This dictionary was fitted on other weights: {other}.", stacklevel=3)
        elif not has_fingerprint(there):
            warnings.warn(
                "This dictionary is too old to be checked against these weights.", stacklevel=3
            )
        self._given = dict(zip(given.layers, given.values, strict=True))
        self._directions |= self._given
        self.adopted = {**there, "layers": given.layers}

    def dictionary(self, layers: Sequence[int]) -> Dictionary:
        values = self.directions(layers)
        record = {**self.record, "dictionary": self.adopted}
        return Dictionary(values, list(layers), list(self._inventory.words), record)

    def directions(self, layers: Sequence[int]) -> Float[Tensor, "layer word d_model"]:
        self._forget_what_hooks_made()
        if not set(layers) <= set(self._directions):
            self._load_or_fit(layers)
        return torch.stack([self._directions[layer] for layer in layers])

    def by_token(
        self, words: Iterable[str], layers: Sequence[int], *, last_only: bool = False
    ) -> dict[str, Float[Tensor, "_ layer d_model"]]:
        """A direction for each token of each word, in the inventory or not."""
        self._forget_what_hooks_made()
        wanted, inventory, n_tokens = sorted(set(words)), self._inventory, self._channel.n_tokens
        fitted = [w for w in wanted if w not in inventory or (not last_only and n_tokens(w) > 1)]
        self._load_or_fit_tokens(fitted, layers)
        found = {w: torch.stack([self._tokens[w, layer] for layer in layers], 1) for w in fitted}
        if known := [word for word in wanted if word in inventory]:
            directions = self.directions(layers)
            for word in known:
                last = directions[None, :, inventory.index(word)]
                found[word] = torch.cat([found[word][:-1], last]) if word in found else last
        return {word: each[-1:] if last_only else each for word, each in found.items()}

    def _load_or_fit(self, layers: Sequence[int]) -> None:
        folder = self._usable_folder()
        for layer in set(layers) - set(self._directions) if folder else ():
            with suppress(StorageError):
                self._directions[layer] = load(folder / str(layer)).at(layer)  # type: ignore[operator]
        if missing := sorted(set(layers) - set(self._directions)):
            fitted = fit_dictionary(self._channel, self._inventory, missing)
            self._directions |= zip(missing, fitted.values, strict=True)
            if folder:
                _save_layers(fitted, folder)

    def _load_or_fit_tokens(self, words: Sequence[str], layers: Sequence[int]) -> None:
        def missing() -> list[tuple[str, int]]:
            return [key for key in product(words, layers) if key not in self._tokens]

        folder = self._usable_folder() if missing() else None
        for word, layer in missing() if folder else ():
            with suppress(StorageError):
                saved = load(_word_folder(folder, word) / str(layer))  # type: ignore[arg-type]
                self._tokens[word, layer] = saved.at(layer)
        if new := sorted({word for word, _ in missing()}):
            for word, tokens in zip(new, fit_tokens(self._channel, new, layers), strict=True):
                values = rearrange(tokens, "token layer d -> layer token d")
                self._tokens |= {(word, n): each for n, each in zip(layers, values, strict=True)}
                if folder:
                    fitted = Dictionary(values, list(layers), [word] * len(tokens), self.record)
                    _save_layers(fitted, _word_folder(folder, word))

    def _usable_folder(self) -> Path | None:
        # A user's hook changes the directions, and no key can tell.
        self._fitted_under = self._channel.runtime.backend.user_hooks()
        return None if self._fitted_under else self._folder

    def _forget_what_hooks_made(self) -> None:
        """Directions fitted under a user's hooks last only as long as those do."""
        if self._fitted_under and self._fitted_under != self._channel.runtime.backend.user_hooks():
            self._directions, self._tokens, self._fitted_under = dict(self._given), {}, []

    def _key(self) -> str:
        """All that the directions depend on. A name alone would not tell a fine-tuned copy."""
        channel = self._channel
        text = channel.opening + " ".join([channel.layout.filler, *self._inventory])
        tokens = channel.runtime.encoder.row(text, chat=channel.layout.chat).prompt
        parts = [self.record[key] for key in ("fingerprint", "dtype", "layout")]
        return key_of(METHOD_VERSION, *parts, self._inventory.words, tokens)


def _word_folder(folder: Path, word: str) -> Path:
    """Named by a hash, as the word may come from a packet."""
    return folder / "words" / key_of(word)


def _save_layers(fitted: Dictionary, folder: Path) -> None:
    try:
        for layer in fitted.layers:
            replace(fitted, values=fitted.at(layer)[None], layers=[layer]).save(folder / str(layer))
    except StorageError as error:
        warnings.warn(f"The word directions were not cached. {error}", stacklevel=2)
