"""`Study`: an experiment as a value. `localize` makes one, and every control is given it."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from jaxtyping import Bool, Float
from numpy import ndarray

from intent_interp.core import InputError, checks, display
from intent_interp.runtime import (
    STREAM_SITES,
    AnyModel,
    Edit,
    Model,
    Runtime,
    check_rows,
    key_of,
    require_clean,
    runtime_of,
)
from intent_interp.stimuli import Stimuli
from intent_interp.study.inheriting import inherited, require_its_model, spent_prompts, stimuli_key
from intent_interp.study.measures.choosing import measure_for, with_default_measure
from intent_interp.study.measures.measure import Measure
from intent_interp.study.measures.replies import Replies
from intent_interp.study.measures.responses import Responses, response_pairs
from intent_interp.study.openers import as_openers
from intent_interp.study.options import Options
from intent_interp.study.prompt_sets import PromptSet
from intent_interp.study.settings import Setting
from intent_interp.study.split import Split, fitting_rows, split, with_disobeyed
from intent_interp.vectors import (
    LEARNED,
    METHODS,
    MODES,
    Activations,
    Direction,
    Fitter,
    Push,
    as_direction,
    checked_method,
    collect,
    fit_direction,
    fitted,
    fitted_texts,
    has_label,
    learned,
    letter_free,
    require_learnable,
    steering_edit,
    text_key,
    warn_if_foreign,
    warned_if_untaught,
)


@dataclass(frozen=True)
class Study:
    """`direction` is `None` if it is to be fitted, on the third that `split` sets apart.

    Every setting steers at the layers of `together`, if there are any, and goes by the first.
    """

    stimuli: Stimuli
    split: Split
    measure: Measure
    direction: Direction | None
    options: Options
    together: Sequence[int] = ()

    @property
    def runtime(self) -> Runtime:
        return self.measure.runtime

    @property
    def toward(self) -> str | int:
        return self.options.toward

    @property
    def seed(self) -> int:
        return self.options.seed

    @property
    def reading(self) -> dict[str, Any]:
        """How any other measure should run its prompts."""
        return {"chat": self.options.chat, "batch_size": self.options.batch_size}

    @property
    def setting(self) -> Setting:
        layer = self.options.layer
        first = self.together[0] if self.together and layer is not None else layer
        return self.checked_setting(first, self.options.alpha)

    @property
    def place(self) -> dict[str, Any]:
        """The setting, as a result's provenance has it."""
        layer, alpha = self.setting
        return {"layer": list(self.together) if len(self.together) > 1 else layer, "alpha": alpha}

    @property
    def learns(self) -> bool:
        return bool(self.options.method == LEARNED)

    @property
    def is_trained(self) -> bool:
        """Whether its direction is a learned one, here or before."""
        return self.learns if self.direction is None else self.direction.method == LEARNED

    @property
    def fits_its_direction(self) -> bool:
        """Whether `fitter` made the direction, here or in the result that gave it."""
        return not self.is_given_its_direction and self.options.method not in ("pca", LEARNED)

    @property
    def is_given_its_direction(self) -> bool:
        """By the user, here or to the result that it came from."""
        of = self.options.of
        return self.direction is not None and (of is None or "direction" in of.provenance)

    @property
    def fitter(self) -> Fitter:
        """Fits a control's own directions as the study's was fitted, if labels decided that."""
        if (method := self.options.method) is None:
            raise InputError("A saved result cannot hold your method. Pass it again, as method=.")
        return (
            partial(fitted, method)
            if callable(method)
            else METHODS.get(method, METHODS["logistic"])
        )

    def checked_setting(self, layer: object, alpha: object) -> Setting:
        if layer is None or alpha is None:
            raise InputError(
                "This needs of=, or a layer and an alpha. Where localize selected none, there is "
                "no steering effect to put to the test."
            )
        if not (dose := checks.dose(alpha)) > 0:
            raise InputError(f"alpha must be above 0, not {dose:g}. To steer away, change toward=.")
        block = checks.block(layer, self.runtime.backend.n_layers)
        if self.direction is not None:
            self.direction.at(block)
        return Setting(block, dose)

    def held_out(self, count: int | None = None) -> PromptSet:
        """Prompts that call for the wanted behaviour, and had no part in any fit or choice."""
        return self.split.report.at_most(count or self.options.n_prompts, self.seed)

    def held_out_others(self, count: int | None = None) -> PromptSet:
        """Held-out texts that carry the other label alone. Paired responses have none."""
        stimuli = self.stimuli
        if isinstance(self.measure, Responses):
            return self.split.report.take([])
        everything = replace(PromptSet.bare(stimuli), groups=stimuli.units.tolist())
        rows = self.split.fitting + has_label(stimuli, self.toward).nonzero()[0].tolist()
        lent = set(self.split.borrowed.groups)
        others = everything.where(group not in lent for group in everything.groups)
        others = others.without(everything.take(rows)).distinct()
        return others.at_most(count or self.options.n_prompts, self.seed)

    def held_out_mix(self) -> PromptSet:
        """Half of each, as the separation S is measured on."""
        others = self.held_out_others(self.options.n_prompts // 2)
        return self.held_out(self.options.n_prompts - len(others)) + others

    def collect(
        self, stimuli: Stimuli, layers: Iterable[int] | None = None, model: AnyModel | None = None
    ) -> Activations:
        reading = {
            name: getattr(self.options, name) for name in ("at", "site", "chat", "batch_size")
        }
        return collect(model or Model(self.runtime), stimuli, layers=layers, **reading)

    def fitting_third(self, layers: Iterable[int]) -> Activations:
        return self.collect(self.stimuli.take(self.split.fitting), layers)

    def fitting_features(self, layer: int) -> Float[ndarray, "stimulus d"]:
        """The third's activations, as `fitter` takes them."""
        third = self.fitting_third([layer])
        labels = has_label(third.stimuli, self.toward)
        return letter_free(third.at(layer).double().numpy(), labels, third.stimuli)

    def fit(self, activations: Activations) -> Direction:
        method = self.options.method or self.fitter
        return fit_direction(activations, toward=self.toward, method=method)

    def learn(
        self,
        layers: Sequence[int],
        rows: Sequence[int] | None = None,
        is_wanted: Bool[ndarray, " stimulus"] | None = None,
    ) -> Direction:
        """From the fitting third with its own labels, unless given other rows or labels."""
        part, options = self.stimuli.take(rows or self.split.fitting), self.options
        labels = has_label(part, self.toward) if is_wanted is None else is_wanted
        found = learned(self.runtime, part, labels, layers, options.site, self.seed, options.chat)
        found = replace(found, toward=self.toward)
        return warned_if_untaught(found) if is_wanted is None else found

    def direction_at(self, *layers: int) -> Direction:
        if self.direction is not None:
            return self.direction
        return self.learn(layers) if self.learns else self.fit(self.fitting_third(layers))

    def over(self, layers: list[int]) -> "Study":
        """For a search of these layers, which a trained vector steers all at once."""
        if self.direction is not None and self.is_trained and layers != self.direction.layers:
            raise InputError(
                f"This vector was trained at {self.direction.layers} together, and a part of it "
                "says little of the whole. Leave layers= out."
            )
        return replace(self, together=layers if self.is_trained else ())

    def layers_of(self, setting: Setting) -> list[int]:
        return list(self.together or [setting.layer])

    def push(self, setting: Setting | None = None, direction: Direction | None = None) -> Push:
        """The one under test, unless given another setting or direction."""
        setting = setting or self.setting
        layers, mode = self.layers_of(setting), self.options.mode
        direction = direction or self.direction_at(*layers)
        return [steering_edit(self.runtime, direction, n, setting.alpha, mode=mode) for n in layers]

    def running(self, analysis: str, **settings: Any) -> AbstractContextManager[dict[str, Any]]:
        """The runtime's `running`, with this study in the provenance."""
        options, direction = self.options, self.direction
        record = {
            **{
                name: getattr(options, name)
                for name in ("toward", "mode", "at", "site", "split", "seed")
            },
            "stimuli": self.stimuli.name,
            "method": _method_name(options),
            "fitted_stimuli": self.split.fitting,
        }
        if options.openers is not None:
            record["openers"] = options.openers
        if direction is not None and (
            self.is_given_its_direction or direction.method != record["method"]
        ):
            record["direction"] = {"toward": direction.toward, "method": direction.method}
        inputs = {
            "texts": key_of(stimuli_key(self.stimuli), self.split.report.texts),
            "vectors": direction and key_of(direction.raw.detach(), direction.scale.detach()),
        }
        where = {"run_folder": options.run_folder, "cluster": options.cluster}
        return self.measure.running(analysis, **where, inputs=inputs, **record | settings)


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


def _method_name(options: Options) -> str:
    if (method := options.method) is None:
        return options.of.provenance.get("method", options.of.direction.method)
    return method if isinstance(method, str) else display.name_of(method)
