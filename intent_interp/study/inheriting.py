"""`of=`: what a control takes over from a `Localization`, and what that result keeps for it."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from intent_interp import scoring
from intent_interp.core import InputError, display
from intent_interp.runtime import Runtime, differences, key_of
from intent_interp.scoring.coherence import long_and_varied
from intent_interp.stimuli import Stimuli
from intent_interp.study.options import Options
from intent_interp.study.prompt_sets import PromptSet
from intent_interp.vectors import ALL_METHODS, LEARNED, require_stimuli, text_key

_FUNCTIONS = ("scorer", "coherence", "method")
_PLAIN = (
    "toward",
    "split",
    "at",
    "site",
    "mode",
    "seed",
    "chat",
    "openers",
    "incoherent",
    "max_new_tokens",
)
# A control under other values of these would not be testing what was found.
_FIXED = ("toward", "split", "at", "site")

# A user's functions cannot be saved, so they stay beside a result for as long as that lives.
_functions: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()


def bequest(stimuli: Stimuli, options: Options) -> dict[str, Any]:
    """What a result's provenance needs, beyond any study's, to serve as `of=`."""
    own = [
        role
        for role in _FUNCTIONS
        if callable(it := getattr(options, role))
        and it is not _built_in(display.name_of(it), stimuli)
    ]
    record: dict[str, Any] = {"stimuli_key": stimuli_key(stimuli), "own_functions": own}
    if options.prompts is not None:
        given = PromptSet.to_steer(options.prompts)
        record["prompts"] = {"prompts": given.prompts, "groups": given.groups}
    return record


def remember_functions(result: Any, options: Options) -> None:
    _functions[result] = {
        role: getattr(options, role) for role in result.provenance["own_functions"]
    }


def stimuli_key(stimuli: Stimuli) -> str:
    return key_of(stimuli.table.to_numpy())


def inherited(options: Options, stimuli: Stimuli) -> Options:
    """`options`, with all that the user left out taken from its `of`."""
    if (found := options.of) is None:
        return options
    if getattr(found, "kind", None) != "localization":
        raise InputError(f"of= takes what localize returned, not a {type(found).__name__}.")
    _require_its_stimuli(found, require_stimuli(stimuli))
    record = found.provenance
    # Earlier releases split by the seed.
    taken = {"split": record["seed"], "toward": found.direction.toward}
    taken |= {name: record[name] for name in _PLAIN if name in record}
    for name in ("direction", *_FIXED):
        value = getattr(options, name)
        if (
            options.is_given(name)
            and value is not None
            and (name == "direction" or str(value) != str(taken.get(name, getattr(Options, name))))
        ):
            raise InputError(f"of= brings its own {name}. Leave one of the two out.")
    if stimuli.task is not None and key_of(taken.get("openers")) == key_of(stimuli.task.openers):
        # Left to the set, as its scorer is.
        taken.pop("openers", None)
    if "prompts" in record:
        taken["prompts"] = PromptSet.of(**record["prompts"])
    # A scorer given now takes the place of a measure that stood in for one.
    is_replaced = options.scorer is not None and not record.get("scorer")
    if "measure" in record and (record["measure"] == "logprob" or not is_replaced):
        taken["measure"] = record["measure"].replace("letters", "responses")
    if record.get("measure") == "likeness" and (is_replaced or options.measure == "behaviour"):
        # Likeness reads no further than its examples go, and a scorer may need more.
        taken.pop("max_new_tokens", None)
    roles = [role for role in _FUNCTIONS if not options.is_given(role)]
    taken |= {role: _function(found, role, stimuli) for role in roles}
    options = options.with_defaults(layer=found.layer, alpha=found.alpha, **taken)
    return replace(options, direction=found.direction)


def require_its_model(found: Any, runtime: Runtime) -> None:
    there, here = found.provenance, runtime.describe()
    settings = [name for name in ("system", "template_kwargs", "date") if name in there]
    others = [f"another {name}" for name in settings if there[name] != here.get(name)]
    if other := differences(there, here) or next(iter(others), None):
        raise InputError(f"That result was found with {other}. To test it here, give direction=.")


def first_layer(found: Any) -> int | None:
    """Where a push at several layers stands in its tables."""
    return found.layer[0] if isinstance(found.layer, list) else found.layer


def spent_prompts(found: Any) -> set[str]:
    """The keys of those that chose its setting."""
    return set(map(text_key, [*found.search.replies["prompt"], *found.selection_replies["prompt"]]))


def _require_its_stimuli(found: Any, stimuli: Stimuli) -> None:
    labels = found.probe.predictions.drop_duplicates("stimulus")["label"].tolist()
    key = found.provenance.get("stimuli_key", stimuli_key(stimuli))
    if labels != list(stimuli.labels) or key != stimuli_key(stimuli):
        raise InputError(
            "That result was found on other stimuli. Pass those, or test its direction on these "
            "with direction=."
        )


def _function(found: Any, role: str, stimuli: Stimuli) -> Any:
    # Where a result does not record it, it had no use for it or is of the first release.
    unrecorded = {"method": found.direction.method, "coherence": scoring.coherent.__name__}
    name = found.provenance.get(role, unrecorded.get(role))
    is_own = role in found.provenance.get("own_functions", ())
    if role in _functions.get(found, {}):
        return _functions[found][role]
    if role == "method":
        # Only a control that fits something will miss a function of the user's.
        return name if name in (*ALL_METHODS, LEARNED) and not is_own else None
    if name in (None, "log-probability"):
        return name and scoring.coherent
    if is_own or (function := _built_in(name, stimuli)) is None:
        raise InputError(
            f"A saved result cannot hold your {role} {name!r}. Pass it again, as {role}=."
        )
    # Left to the set, it gives way to that of any other set to which the direction is carried.
    return None if stimuli.task is not None and function is stimuli.task.scorer else function


def _built_in(name: str, stimuli: Stimuli) -> Any:
    known = [long_and_varied, *([stimuli.task.scorer] if stimuli.task else [])]
    return {**vars(scoring), **{display.name_of(each): each for each in known}}.get(name)
