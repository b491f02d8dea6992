"""Stimuli and activations whose right answer is known by construction."""

from unittest.mock import Mock

import numpy as np

import intent_interp as ii
from intent_interp.runtime import Runtime
from intent_interp.study import PromptSet, Replies

# For the statistics of scores that a test makes up.
COUNTS = Replies(
    runtime=Mock(Runtime),
    scorer=None,
    coherence=None,
    max_new_tokens=1,
    sample=PromptSet.of(["Any"]),
)


def paired_stimuli(n_groups=12, per_group=3):
    """Each group has both labels, and words of its own that no other group uses."""
    rows = [
        (f"word{group}{label} thing{item}", label, group, f"{group}-{item}")
        for group in range(n_groups)
        for item in range(per_group)
        for label in ("yes", "no")
    ]
    texts, labels, groups, items = zip(*rows, strict=True)
    return ii.Stimuli(texts, labels, groups=groups, items=items)


def planted(stimuli, strengths, *, width=24, seed=0):
    """Unit noise, with "yes" and "no" pushed apart along axis 0 by each layer's strength."""
    values = np.random.default_rng(seed).standard_normal((len(stimuli), len(strengths), width))
    values[:, :, 0] += np.outer(np.where(np.array(stimuli.labels) == "yes", 1, -1), strengths)
    return ii.Activations(values, stimuli)


def phrasing_only(stimuli, *, width=24, seed=0):
    """Each phrasing has a random vector of its own. Nothing is common to a label."""
    rng = np.random.default_rng(seed)
    phrasings = 2 * stimuli.units + (np.array(stimuli.labels) == "yes")
    values = rng.standard_normal((phrasings.max() + 1, 1, width))[phrasings]
    return ii.Activations(values + 0.1 * rng.standard_normal(values.shape), stimuli)
