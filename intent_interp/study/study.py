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
    AnyModel,
    Model,
    Runtime,
    key_of,
)
from intent_interp.stimuli import Stimuli
from intent_interp.study.inheriting import stimuli_key
from intent_interp.study.measures.measure import Measure
from intent_interp.study.measures.responses import Responses
from intent_interp.study.options import Options
from intent_interp.study.prompt_sets import PromptSet
from intent_interp.study.settings import Setting
from intent_interp.study.split import Split
from intent_interp.vectors import (
    LEARNED,
    METHODS,
    Activations,
    Direction,
    Fitter,
    Push,
    collect,
    fit_direction,
    fitted,
    has_label,
    learned,
    letter_free,
    steering_edit,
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


def _method_name(options: Options) -> str:
    if (method := options.method) is None:
        return options.of.provenance.get("method", options.of.direction.method)
    return method if isinstance(method, str) else display.name_of(method)
