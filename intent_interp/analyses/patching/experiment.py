"""The experiment itself: measure the gap, patch every cell, and give each its share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy import ndarray

from intent_interp.analyses.patching.cells import cells_of, has_one_length
from intent_interp.analyses.patching.pairs import listed_pairs, measure_of, own_pairs
from intent_interp.analyses.patching.result import EXACT, MODES, Patching
from intent_interp.analyses.patching.scan import Scan, values_of
from intent_interp.core import InputError, checks, stats
from intent_interp.runtime import AnyModel, key_of, runtime_of
from intent_interp.stimuli import Stimuli
from intent_interp.study import EFFECT, Effect, Odds, Options, takes_options

# A mean gap is near zero under this, in nats or in score, or under this share of the pairs' own.
LEAST_GAP, LEAST_AGREEMENT = 0.05, 0.1


@takes_options(
    only=(
        *("toward", "scorer", "openers", "measure", "coherence", "max_new_tokens", "n_prompts"),
        *("seed", "chat", "batch_size", "run_folder", "cluster"),
    )
)
def patch(
    model: AnyModel,
    clean: Any,
    corrupt: Any = None,
    *,
    answers: Any = None,
    by: str = "token",
    mode: str = "restore",
    layers: int | Iterable[int] | None = None,
    site: str | None = None,
    positions: Any = None,
    groups: Any = None,
    estimate: bool = False,
    n_checked: int = 12,
    options: Options,
) -> Patching:
    """Copy activations from the clean run into the corrupt one, one cell at a time.

    Args:
        clean: Strings or conversations, with as many in `corrupt`. Or `Stimuli` alone, of whose
            pairs `n_prompts` are used. The clean one of a pair has the label `toward`.
        answers: A `(wanted, unwanted)` pair of texts for each prompt. Without them, the measure
            is a set's responses, or else your `openers` or `scorer`, or else the set's own.
        by: "token", "head", or "component" for attention against MLP. Prompts of several lengths
            are mapped by their parts, in place of single tokens.
        mode: "corrupt" copies the other way, so that an effect is the share of the gap lost.
        layers: By default, all.
        site: Where tokens are patched, as for `collect`. By default, "resid_post".
        positions: Where a head or a component is patched: "all", which is the default, "last",
            or indices into the prompt that is patched.
        groups: For each pair, its group of near copies, such as its template.
        estimate: Estimate every cell from one backward pass a pair, and then patch the
            `n_checked` largest exactly.
    """
    checks.choice(by, "by", ["token", "head", "component"])
    checks.choice(mode, "mode", MODES)
    n_checked = checks.integer(n_checked, "n_checked", at_least=1)
    if is_set := isinstance(clean, Stimuli) and corrupt is None:
        if groups is not None:
            raise InputError("Stimuli bring their own groups. Leave groups= out.")
        options = options.aimed_at(clean)
        pairs = own_pairs(clean, options.toward, answers)
    elif options.toward is not None:
        raise InputError("toward= picks the clean side of Stimuli. With two lists, leave it out.")
    else:
        pairs = listed_pairs(clean, corrupt, answers, groups)
    if is_set or options.is_given("n_prompts"):
        count = checks.integer(options.n_prompts, "n_prompts", at_least=1)
        pairs = pairs.at_most(count, checks.integer(options.seed, "seed", at_least=0))
    measure = measure_of(runtime_of(model), pairs, options)
    sides = {"clean": pairs.clean, "corrupt": pairs.corrupt}
    scan = Scan.of(measure, *list(sides.values())[:: 1 if mode == "restore" else -1])
    table, cells = cells_of(scan, pairs, by, layers, site, positions)
    if estimate and not isinstance(measure, Odds):
        raise InputError("Scored replies have no gradient. Give answers= or openers= to estimate.")
    measure.check(pairs.clean + pairs.corrupt)

    with measure.running(
        "patch",
        run_folder=options.run_folder,
        cluster=options.cluster,
        inputs={"prompts": key_of(pairs.clean.prompts, pairs.corrupt.prompts, pairs.answers)},
        stimuli=clean.name if is_set else None,
        by=by,
        mode=mode,
        site=site,
        positions=positions,
        estimate=bool(estimate),
        has_one_length=has_one_length(scan),
    ) as record:
        unpatched = pd.DataFrame({"pair": pairs.clean.groups, "unit": pairs.units})
        for name, prompts in sides.items():
            [scores] = measure.scores(prompts, [()], "Measuring the gap")
            unpatched[name], unpatched[f"{name}_score"] = prompts.texts, values_of(scores)
            unpatched = unpatched.join(scores.filter(["reply"]).add_prefix(f"{name}_"))
        gaps = _gaps(unpatched) * (1 if mode == "restore" else -1)
        design = gaps, np.array(pairs.units), measure.is_smooth
        if estimate:
            rows = [pd.DataFrame({"change": own}) for own in scan.estimated(cells)]
            table[list(EFFECT)] = _shares(rows, *design)
            top = table["effect"].abs().nlargest(n_checked).index
            checked = _shares(scan.exact([cells[n] for n in top]), *design)
            table.loc[top, list(EXACT)] = np.array(checked)[:, :3]
        else:
            rows = scan.exact(cells)
            table[list(EFFECT)] = _shares(rows, *design)
            if not measure.is_smooth:
                table["coherent"] = [own["coherent"].mean() for own in rows]
    named = table.filter(["layer", "position", "head", "component"])
    replies = named.merge(unpatched[["pair", "unit"]], how="cross").join(
        pd.concat(rows, ignore_index=True).drop(columns=["prompt", "unit"], errors="ignore")
    )
    return Patching(table, unpatched, replies, record)


def _gaps(unpatched: pd.DataFrame) -> Float[ndarray, " pair"]:
    clean, corrupt = unpatched["clean_score"], unpatched["corrupt_score"]
    gaps = (clean - corrupt).to_numpy()
    if abs(gaps.mean()) < max(LEAST_GAP, LEAST_AGREEMENT * np.abs(gaps).mean()):
        raise InputError(
            f"The clean prompts measure {clean.mean():.3g} and the corrupt ones "
            f"{corrupt.mean():.3g}. That gap is too near zero to take shares of. Check that each "
            "wanted answer comes first, and that the model can do the task."
        )
    return gaps


def _shares(
    rows: Sequence[pd.DataFrame],
    gaps: Float[ndarray, " pair"],
    units: Int[ndarray, " pair"],
    is_smooth: bool,
) -> list[Effect]:
    """Each cell's mean change over the mean gap, with p-values corrected for all the cells."""
    changes, gap = np.stack([own["change"].to_numpy() for own in rows]), gaps.mean()
    p_values = stats.paired_p_values((changes / gap).round(5), units)
    found = [
        Effect(*stats.ratio(own, gaps, units), p) for own, p in zip(changes, p_values, strict=True)
    ]
    if is_smooth:
        return found
    # A few counts that all stay put prove little, so their own interval is enclosed too.
    counted = [stats.gain(own, units) for own in changes * np.sign(gap)]
    return [
        own._replace(
            low=min(own.low, count.low / abs(gap)), high=max(own.high, count.high / abs(gap))
        )
        for own, count in zip(found, counted, strict=True)
    ]
