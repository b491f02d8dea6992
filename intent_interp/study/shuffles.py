"""Labelings of the fitting third that mean nothing, from which to make null directions."""

import numpy as np
from jaxtyping import Bool
from numpy import ndarray

from intent_interp.core import InputError, relabel, stats
from intent_interp.study.settings import Setting
from intent_interp.study.study import Study
from intent_interp.vectors import Push, has_label, turned

RELABELINGS_DRAWN = 2000


def shuffled_labels(study: Study, count: int, null: str) -> Bool[ndarray, "count stimulus"]:
    third = study.stimuli.take(study.split.fitting)
    labels, rng = has_label(third, study.toward), np.random.default_rng([study.seed, 4])
    drawn = relabel(null, labels, third.units, max(RELABELINGS_DRAWN, count), rng)
    # A labeling and its mirror image give the same axis.
    drawn = drawn[np.sort(np.unique(drawn ^ drawn[:, :1], axis=0, return_index=True)[1])]
    likeness = np.abs((drawn == labels).mean(axis=1) - 0.5)
    usable = np.flatnonzero((likeness < 0.5) & drawn.any(axis=1) & ~drawn.all(axis=1))
    if count and not len(usable):
        raise InputError("These groups allow no other labeling. Add groups, or set n_shuffled=0.")
    if null == "groups" and len(usable):
        # Where most groups keep their labels, the fit finds the true direction again.
        usable = usable[likeness[usable] <= max(likeness[usable].min(), 0.05) + stats.TIE]
    return drawn[usable[:count]]


def shuffled_push(study: Study, setting: Setting, labels: Bool[ndarray, " stimulus"]) -> Push:
    """As far as the study's own, but for a learned one, which keeps its trained size.

    Each pair pulls that one way or the other along the true axis. Stretched, what is left over
    would be the true vector again, half of the time.
    """
    layers = study.layers_of(setting)
    if study.learns:
        return study.push(setting, study.learn(layers, is_wanted=labels))
    vectors = [study.fitter(study.fitting_features(layer), labels) for layer in layers]
    return turned(study.push(setting), np.stack(vectors))
