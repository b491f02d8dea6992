"""Makes a `Study` from a call's arguments, and checks them before the model runs."""

from dataclasses import replace
from typing import Any

from intent_interp.core import InputError, checks
from intent_interp.runtime import (
    STREAM_SITES,
    AnyModel,
    Edit,
    check_rows,
    require_clean,
    runtime_of,
)
from intent_interp.stimuli import Stimuli
from intent_interp.study.inheriting import inherited, require_its_model, spent_prompts
from intent_interp.study.measures.choosing import measure_for, with_default_measure
from intent_interp.study.measures.replies import Replies
from intent_interp.study.measures.responses import response_pairs
from intent_interp.study.openers import as_openers
from intent_interp.study.options import Options
from intent_interp.study.split import Split, fitting_rows, split, with_disobeyed
from intent_interp.study.study import Study
from intent_interp.vectors import (
    LEARNED,
    MODES,
    as_direction,
    checked_method,
    fitted_texts,
    has_label,
    require_learnable,
    text_key,
    warn_if_foreign,
)


def study_of(model: AnyModel, stimuli: Stimuli, options: Options, carried: Any = None) -> Study:
    """Check everything that can be checked before the model runs.

    `carried` is a direction of another model, whose groups must stay out of the test too.
    """
    runtime, options = runtime_of(model), checked(stimuli, inherited(options, stimuli))
    require_clean(runtime.backend, "This analysis")
    if (found := options.of) is not None:
        require_its_model(found, runtime)
    elif options.direction is not None:
        warn_if_foreign(runtime, options.direction)
    direction = (
        None
        if options.direction is None
        else as_direction(runtime, options.direction, options.toward, options.site)
    )
    if direction is not None:
        if options.is_given("site") and options.site != direction.site:
            raise InputError(f"This direction is written at {direction.site!r}. Leave site= out.")
        options = replace(options, site=direction.site)
    runtime.backend.check(Edit(0, 0.0, site=options.site))
    parts = _split(
        stimuli, options, texts_behind(direction, stimuli) | texts_behind(carried, stimuli)
    )
    if options.method == LEARNED and direction is None:
        require_learnable(stimuli.take(parts.fitting))
    pairs = response_pairs(stimuli, options.toward)
    options = with_default_measure(options, stimuli, options.toward)
    measure = measure_for(runtime, options, pairs, parts.all, parts.selection)
    if isinstance(measure, Replies) and options.prompts is None:
        parts = with_disobeyed(parts, stimuli, options.split)
    measure.check(parts.all)
    # Later steps read parts of the set, and would number a stimulus within its part.
    rows = runtime.encoder.rows(
        stimuli.prompts, stimuli.responses, noun="Stimulus", chat=options.chat
    )
    check_rows(runtime.backend, rows)
    study = Study(stimuli, parts, measure, direction, options)
    if options.layer is None:
        return study
    blocks = checks.blocks(options.layer, runtime.backend.n_layers)
    together = [study.checked_setting(block, 1).layer for block in blocks]
    return replace(study, together=together if len(together) > 1 else ())


def checked(stimuli: Stimuli, options: Options) -> Options:
    """`options` aimed at these stimuli. It needs no model, so it can come before one is loaded."""
    options = options.aimed_at(stimuli)
    has_label(stimuli, options.toward)
    is_paired = stimuli.task is None and bool(response_pairs(stimuli, options.toward))
    if options.scorer is None and not (
        options.measure == "logprob" or (is_paired and options.measure != "behaviour")
    ):
        raise InputError(
            f"Say how to recognize the behaviour of {options.toward!r}: scorer=. A built-in set "
            "has one for its own label, and prompts with paired responses need none."
        )
    if options.method == LEARNED:
        checks.choice(options.mode, "A vector is trained to be added, so mode", ["add"])
    elif options.method is not None or options.of is None:
        checked_method(options.method)
    # A cap can only lower what is wanted, and a random direction would never reach it.
    checks.choice(options.mode, "mode", [mode for mode in MODES if mode != "cap"])
    checks.choice(options.site, "site", STREAM_SITES)
    return replace(
        options,
        openers=None if options.openers is None else as_openers(options.openers),
        n_prompts=checks.integer(options.n_prompts, "n_prompts", at_least=2),
        split=checks.integer(options.split, "split", at_least=0),
        seed=checks.integer(options.seed, "seed", at_least=0),
    )


def texts_behind(direction: Any, stimuli: Stimuli) -> set[str]:
    """The keys of those that it was fitted on, as far as it says."""
    record = getattr(direction, "provenance", {})
    # The first release kept only their number.
    if (
        "n_stimuli" in record
        and "fitted_texts" not in record
        and record["n_stimuli"] == len(stimuli)
        and record.get("stimuli") == stimuli.name
    ):
        return set(map(text_key, stimuli.texts))
    return fitted_texts(record)


def _split(stimuli: Stimuli, options: Options, seen: set[str]) -> Split:
    given = stimuli, options.toward, options.prompts, options.split
    if (found := options.of) is None:
        return split(*given, fitting_rows(stimuli, options.split), seen)
    parts = split(*given, found.provenance["fitted_stimuli"], seen, spent_prompts(found))
    # Earlier releases kept no hash of the stimuli, and no record of any other prompts.
    is_known = set(found.replies["prompt"]) <= set(parts.all.texts)
    if not is_known and "stimuli_key" not in found.provenance:
        raise InputError("That result was found on other stimuli or prompts. Pass the same again.")
    return parts
