"""From a user's options to a measure, and from a saved result back to its kind of measure."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from statistics import median
from typing import Any

from intent_interp.core import InputError, checks, display
from intent_interp.runtime import Runtime
from intent_interp.scoring import coherent
from intent_interp.stimuli import Stimuli, instruction_of
from intent_interp.study.measures.divergence import Divergence
from intent_interp.study.measures.lengths import LENGTHS, N_SAMPLE_PROMPTS
from intent_interp.study.measures.likeness import LEAST_PAIRS, Likeness, Lookalike
from intent_interp.study.measures.measure import Measure
from intent_interp.study.measures.odds import Answers
from intent_interp.study.measures.opener_share import OpenerShare
from intent_interp.study.measures.replies import Replies
from intent_interp.study.measures.responses import Letters, Pairs, Responses, response_pairs
from intent_interp.study.openers import as_openers
from intent_interp.study.options import Options, label_of
from intent_interp.study.prompt_sets import PromptSet
from intent_interp.vectors import are_choices

OF_BEHAVIOUR = (Replies.name, OpenerShare.name, Responses.name, Likeness.name)
# Responses shorter than this, in characters, are answers to choose between and show no style.
LEAST_STYLED = 16
BY_PAIRS = (Responses.name, Likeness.name)
_KINDS = {
    kind.name: kind
    for kind in (Replies, Likeness, OpenerShare, Responses, Letters, Answers, Divergence)
}


def measure_in(record: Mapping[str, Any]) -> type[Measure]:
    """The kind that a result's provenance names."""
    return _KINDS[record.get("measure", Replies.name)]


def measure_for(
    runtime: Runtime,
    options: Options,
    pairs: Pairs,
    prompts: PromptSet,
    sample: PromptSet | None = None,
    allowed: Collection[str] = OF_BEHAVIOUR,
) -> Measure:
    """By default the scorer's replies or, where there is no scorer, any paired responses.

    `prompts` are all that it will score. A reply's length is found on `sample`, or else on those.
    """
    default = Responses.name if pairs and options.scorer is None else Replies.name
    name = checks.choice(options.measure or default, "measure", allowed)
    drops = checks.choice(options.incoherent, "incoherent", ["fail", "drop"]) == "drop"
    shared: dict[str, Any] = {
        "runtime": runtime,
        "chat": options.chat,
        "batch_size": options.batch_size,
    }
    longest = max(len(row.prompt) for row in prompts.rows(runtime.encoder, options.chat))
    earlier = {} if options.of is None else options.of.provenance
    # A length is settled for the scorer that read the replies, and the push behind them.
    is_same_push = options.of is not None and (
        (options.layer, options.alpha) == (options.of.layer, options.of.alpha)
    )
    is_same_scorer = (earlier.get("measure") == Likeness.name) == (name == Likeness.name) and (
        earlier.get("scorer") == (options.scorer and display.name_of(options.scorer))
    )
    generating: dict[str, Any] = {
        "coherence": options.coherence,
        "max_new_tokens": options.max_new_tokens,
        "sample": (sample or prompts).at_most(N_SAMPLE_PROMPTS, 0),
        "cap": min(LENGTHS[-1], runtime.backend.n_ctx - longest),
        "was_settled": is_same_scorer
        and is_same_push
        and earlier.get("is_settled", False)
        and (options.max_new_tokens or 0) >= earlier["max_new_tokens"],
        "drops_incoherent": drops,
    }
    replies = Replies(**shared, **generating, scorer=options.scorer)
    if name in (Replies.name, Divergence.name):
        return replies if name == Replies.name else Divergence(**shared)
    shared["stands_for"] = None if options.scorer is None else replies
    if name == Likeness.name:
        return Likeness(**shared, **generating, scorer=Lookalike(pairs))
    if name == OpenerShare.name:
        return OpenerShare(**shared, openers=as_openers(options.openers))
    if options.scorer is None and options.coherence not in (coherent, None):
        raise InputError("With no scorer, no reply is generated for your coherence= to read.")
    kind = Letters if are_choices(r for own in pairs.values() for r, _ in own) else Responses
    return kind(
        **shared,
        pairs=pairs,
        judges_coherence=options.coherence is not None,
        drops_incoherent=drops,
    )


def with_default_measure(options: Options, stimuli: Stimuli, toward: str | int) -> Options:
    """Replies that an instruction brought out show a style, which new replies can be held to."""
    if options.measure or options.scorer or not instruction_of(stimuli, toward):
        return options
    pairs = response_pairs(stimuli, toward)
    lengths = [len(reply) for own in pairs.values() for reply, _ in own]
    is_styled = len(pairs) >= LEAST_PAIRS and median(lengths) >= LEAST_STYLED
    return replace(options, measure=Likeness.name) if is_styled else options


def measuring(
    runtime: Runtime,
    prompts: Any,
    options: Options,
    *,
    groups: Iterable[Any] | None = None,
    otherwise: str,
    steers: bool = False,
) -> tuple[PromptSet, Measure]:
    """For an analysis of all the prompts given. `otherwise` serves where nothing else can.

    One that `steers` leaves out any instruction that the push is to replace.
    """
    if pairs := _own_pairs(prompts, options):
        options = with_default_measure(options, prompts, label_of(prompts, options.toward))
    by_pairs = pairs and (options.measure or options.scorer) in (None, *BY_PAIRS)
    found = (PromptSet.to_steer if by_pairs or steers else PromptSet.of)(prompts, groups)
    if options.measure is None and options.scorer is None:
        is_paired = pairs.keys() >= set(found.texts)
        options = replace(options, measure=Responses.name if is_paired else otherwise)
    measure = measure_for(runtime, options, pairs, found, allowed={*OF_BEHAVIOUR, otherwise})
    found = found.distinct() if isinstance(measure, Responses | Likeness) else found
    measure.check(found)
    return found, measure


def _own_pairs(prompts: Any, options: Options) -> Pairs:
    if not isinstance(prompts, Stimuli) or prompts.task is not None or not prompts.responses:
        return {}
    if options.toward is not None or options.measure in BY_PAIRS:
        return response_pairs(prompts, label_of(prompts, options.toward))
    with suppress(InputError):  # Unasked, pairs are used only if their labels say which is wanted.
        return response_pairs(prompts, label_of(prompts, None))
    return {}
