"""`similarity`: a scorer from example replies of each kind, compared as sentence embeddings."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from numpy import ndarray
from sklearn.preprocessing import normalize

from intent_interp.core import InputError, ModelError, checks, display
from intent_interp.scoring.factory import Exchange, named_scorer, summary
from intent_interp.scoring.scorer import Scorer

Encode = Callable[[list[str]], Any]


def similarity(
    wanted: Any, unwanted: Any, *, encoder: Any = "sentence-transformers/all-MiniLM-L6-v2"
) -> Scorer:
    """A scorer that gives 1 to a reply nearer, by cosine, to the centroid of the `wanted` examples.

    Each example has unit length in its centroid. A tie scores 0, as does a blank reply.

    Args:
        wanted: Example replies that show the behaviour.
        unwanted: Example replies that do not.
        encoder: A hub name or folder, which needs the `embeddings` extra; a `SentenceTransformer`;
            or any callable from a list of texts to one vector each.

    Example:
        similarity(["Well done!", "How lovely."], ["You should shorten it.", "Try blue."])
    """
    sides = checks.texts(wanted, "wanted"), checks.texts(unwanted, "unwanted")
    encode, name = _encoder(encoder)
    centroids = normalize(np.stack([_unit_vectors(encode, side).mean(axis=0) for side in sides]))
    if np.allclose(centroids[0], centroids[1], atol=1e-6) or not centroids.any(axis=1).all():
        raise InputError(
            f"{name} cannot tell the wanted examples from the unwanted: their centroids are equal, "
            "or one is zero. Give examples that differ."
        )

    def measure(exchanges: list[Exchange]) -> list[float]:
        cosines = _unit_vectors(encode, [reply for _, reply in exchanges]) @ centroids.T
        return [float(to_wanted > to_unwanted) for to_wanted, to_unwanted in cosines]

    examples = f"wanted={summary(sides[0])}, unwanted={summary(sides[1])}"
    return named_scorer(f"similarity({examples}, encoder={name})", measure)


def _encoder(encoder: object) -> tuple[Encode, str]:
    if isinstance(encoder, str | os.PathLike):
        source = os.path.expanduser(encoder)  # noqa: PTH111 (a Path would rewrite a hub name)
        name = Path(source).resolve().name if Path(source).is_dir() else source
        return partial(_pretrained(source).encode, show_progress_bar=False), name
    # A SentenceTransformer is callable too, but on tokens.
    encode = getattr(encoder, "encode", encoder)
    if not callable(encode):
        raise InputError(f"encoder must be a hub name or a callable, not {encoder!r:.80}.")
    return encode, display.name_of(encoder)


def _pretrained(source: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise ModelError(
            "An encoder given by name needs sentence-transformers. Run "
            "`pip install sentence-transformers` (the `embeddings` extra), or pass a function."
        ) from error
    try:
        return SentenceTransformer(source)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ModelError(
            f"Cannot load the encoder {source!r}. Check the name and your connection. ({cause})"
        ) from error


def _unit_vectors(encode: Encode, batch: list[str]) -> Float[ndarray, "text width"]:
    given = encode(list(batch))
    rule = f"encoder must give one finite vector per text. For {len(batch)} it gave {given!r:.80}."
    try:
        plain = given.detach().cpu().double() if isinstance(given, torch.Tensor) else given
        vectors = np.asarray(plain, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(rule) from error
    if vectors.ndim != 2 or len(vectors) != len(batch) or not np.isfinite(vectors).all():
        raise InputError(rule)
    return normalize(vectors)
