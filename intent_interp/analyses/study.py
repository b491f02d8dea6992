"""What `localize` and the controls share: a contrast, its split, and how replies are judged."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

from intent_interp import checks
from intent_interp.analyses.activations import Activations, collect, has_label, require_stimuli
from intent_interp.analyses.directions import Direction
from intent_interp.analyses.fitting import METHODS, fit_direction
from intent_interp.analyses.margins import Leanings
from intent_interp.analyses.openers import Openers, as_openers
from intent_interp.analyses.preferences import Preferences, response_pairs
from intent_interp.analyses.split import Split, split
from intent_interp.analyses.steering import steering_edit
from intent_interp.analyses.trials import Setting, Trials
from intent_interp.errors import InputError
from intent_interp.journal import key_of, resuming
from intent_interp.runtime import AnyModel, Edit, Model, Runtime, runtime_of
from intent_interp.runtime.active import require_clean
from intent_interp.runtime.batching import check_rows
from intent_interp.runtime.prompts import numbered, prompt_text
from intent_interp.scoring import Scorer, coherent
from intent_interp.stimuli import Stimuli
from intent_interp.storage import provenance


@dataclass(frozen=True)
class Options:
    """Every control's keywords. Those not listed, and `cluster`, are as for `localize`.

    Attributes:
        openers: `(wanted, unwanted)` first words of a reply. A built-in set has its own.
        measure: "behaviour" generates replies and scores them. "logprob" generates nothing: a
            score is the wanted openers' share of the probability that both sets have.
        incoherent: "fail" scores an incoherent reply 0. "drop" leaves it out, as the paper does.
        n_prompts: The most held-out prompts to use.
    """

    toward: Any = None
    scorer: Any = None
    prompts: Any = None
    openers: Any = None
    measure: str = "behaviour"
    method: str = "logistic"
    coherence: Any = coherent
    incoherent: str = "fail"
    max_new_tokens: Any = 40
    n_prompts: Any = 24
    seed: Any = 0
    chat: bool | None = None
    batch_size: Any = None
    run_folder: Any = None

    @classmethod
    def of(cls, given: Mapping[str, Any], **defaults: Any) -> "Options":
        for name in given:
            checks.choice(name, "An option", [field.name for field in fields(cls)])
        return cls(**{**defaults, **given})


@dataclass(frozen=True)
class Study:
    """`trials` has every prompt. Directions are fitted on the third that `parts` sets apart."""

    analysis: str
    stimuli: Stimuli
    toward: str | int
    seed: int
    openers: Openers | None
    options: Options
    parts: Split
    trials: Trials

    @property
    def runtime(self) -> Runtime:
        return self.trials.runtime

    def held_out(self, count: int | None = None) -> Trials:
        """Prompts that call for the wanted behaviour, and had no part in any fit or choice."""
        reported = self.trials.take(self.parts.report)
        return reported.at_most(count or self.options.n_prompts, self.seed)

    def held_out_others(self, count: int | None = None) -> Trials | None:
        """Held-out texts that carry the other label alone. Paired responses have none."""
        prompts, is_target = self.stimuli.prompts, has_label(self.stimuli, self.toward)
        texts, units = [*map(prompt_text, prompts)], self.stimuli.units.tolist()
        taken = {texts[index] for index in (*self.parts.fitting, *is_target.nonzero()[0])}
        others = {text: index for index, text in enumerate(texts) if text not in taken}.values()
        trials = replace(self.trials, prompts=prompts, groups=units).take(list(others))
        return trials.at_most(count or self.options.n_prompts, self.seed) if others else None

    def held_out_mix(self) -> Trials:
        """Half of each, as the separation S is measured on."""
        if (others := self.held_out_others(self.options.n_prompts // 2)) is None:
            return self.held_out()
        own = self.held_out(self.options.n_prompts - len(others.prompts))
        prompts, groups = [*own.prompts, *others.prompts], [*own.groups, *others.groups]
        return replace(own, prompts=prompts, groups=groups)

    def setting(self, layer: object, alpha: object) -> Setting:
        if layer is None or alpha is None:
            raise InputError(
                f"{self.analysis} needs a layer and an alpha. Where localize selected none, there "
                "is no steering effect to put to the test."
            )
        if not (dose := checks.dose(alpha)) > 0:
            raise InputError(f"alpha must be above 0, not {dose:g}. To steer away, change toward=.")
        return Setting(checks.block(layer, self.runtime.backend.n_layers), dose)

    def collect(self, stimuli: Stimuli, layers: Iterable[int] | None = None) -> Activations:
        chat, batch_size = self.options.chat, self.options.batch_size
        model = Model(self.runtime)
        return collect(model, stimuli, layers=layers, chat=chat, batch_size=batch_size)

    def fitting_third(self, layers: Iterable[int]) -> Activations:
        return self.collect(self.stimuli.take(self.parts.fitting), layers)

    def fit(self, activations: Activations) -> Direction:
        return fit_direction(activations, toward=self.toward, method=self.options.method)

    def edit(self, setting: Setting, activations: Activations | None = None) -> Edit:
        """The push that `localize` makes at this setting, given the same seed."""
        direction = self.fit(activations or self.fitting_third([setting.layer]))
        return steering_edit(self.runtime, direction, *setting)

    @contextmanager
    def running(self, **settings: Any) -> Iterator[dict[str, Any]]:
        """Open any run folder, and give the provenance of the work done inside."""
        record = provenance(
            self.trials.describe(),
            stimuli=self.stimuli.name,
            toward=self.toward,
            method=self.options.method,
            seed=self.seed,
            **settings,
            fitted_stimuli=self.parts.fitting,
        )
        texts = key_of(self.stimuli.table.to_numpy(), self.parts.prompts)
        with resuming(self.options.run_folder, self.analysis, **record, texts=texts):
            yield record


def study_of(
    analysis: str,
    model: AnyModel,
    stimuli: Stimuli,
    options: Options,
    *,
    methods: Collection[str] = METHODS,
    takes_pairs: bool = False,
) -> Study:
    """Check everything that can be checked before the model runs."""
    runtime = runtime_of(model)
    require_clean(runtime.backend, analysis)
    checks.choice(options.method, "method", methods)
    checks.choice(options.incoherent, "incoherent", ["fail", "drop"])
    checks.integer(options.n_prompts, "n_prompts", at_least=2)
    seed = checks.integer(options.seed, "seed", at_least=0)
    generates = checks.choice(options.measure, "measure", ["behaviour", "logprob"]) == "behaviour"
    toward, scorer = target(
        stimuli, options.toward, options.scorer, needs_scorer=generates, takes_pairs=takes_pairs
    )
    openers = options.openers
    if openers is None and stimuli.task is not None and toward == stimuli.task.toward:
        openers = stimuli.task.openers
    openers = None if openers is None and generates else as_openers(openers)
    parts = split(stimuli, toward, options.prompts, seed)
    trials = Trials(
        runtime,
        parts.prompts,
        parts.groups,
        scorer,
        options.coherence,
        options.max_new_tokens,
        options.chat,
        {"batch_size": options.batch_size},
        drops_incoherent=options.incoherent == "drop",
        names=numbered(stimuli.prompts, "Stimulus") if options.prompts is None else {},
    )
    if not generates:
        trials = Leanings(**vars(trials), openers=as_openers(openers))
    elif scorer is None:
        trials = Preferences(**vars(trials), pairs=response_pairs(stimuli, toward))
    trials.check()
    # Later steps read parts of the set, and would number a stimulus within its part.
    whole = runtime.encoder.rows(
        stimuli.prompts, stimuli.responses, noun="Stimulus", chat=options.chat
    )
    check_rows(runtime.backend, whole)
    return Study(analysis, stimuli, toward, seed, openers, options, parts, trials)


def target(
    stimuli: Stimuli,
    toward: str | int | None,
    scorer: Scorer | None,
    *,
    needs_scorer: bool = True,
    takes_pairs: bool = False,
) -> tuple[str | int, Scorer | None]:
    """The label to steer toward and its scorer. A built-in scorer serves only its own label.

    If an analysis `takes_pairs`, the user's paired responses can stand in for a scorer.
    """
    if (task := require_stimuli(stimuli).task) is not None:
        toward = task.toward if toward is None else toward
        if scorer is None and toward == task.toward:
            scorer = task.scorer
    if toward is None and set(stimuli.classes) == {"positive", "negative"}:
        toward = "positive"
    if toward is not None:
        has_label(stimuli, toward)
    has_pairs = takes_pairs and task is None and stimuli.responses is not None
    if toward is None or (scorer is None and needs_scorer and not has_pairs):
        raise InputError(
            f"Say which label to steer toward (toward=, one of {stimuli.classes[:8]}) and how to "
            "recognize its behaviour (scorer=). Only a built-in set has a scorer, for one label, "
            "and only localize can do without one, on prompts with paired responses."
        )
    return toward, scorer
