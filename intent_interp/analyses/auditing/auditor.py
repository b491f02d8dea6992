"""`Auditor`: an audit's checked arguments, the controls that they allow, and the work of each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from intent_interp.analyses.auditing import paper
from intent_interp.analyses.budgets import BUDGETS
from intent_interp.analyses.controls.factorial import ONE_PUSH, MethodByLayer, method_by_layer
from intent_interp.analyses.controls.knob import MAX_FITTED_PROMPTS, KnobControl, knob_control
from intent_interp.analyses.controls.lags import LagComparison, compare_lags
from intent_interp.analyses.controls.opener import OpenerControl, longer_replies, opener_control
from intent_interp.analyses.controls.prompting import PromptOrSteer, prompt_or_steer
from intent_interp.analyses.controls.specificity import (
    N_RANDOM,
    N_SHUFFLED,
    N_SHUFFLED_IF_LEARNED,
    Specificity,
    specificity,
)
from intent_interp.analyses.heads import HeadAblation, ablate_heads, later_layers
from intent_interp.analyses.localization import Localization, localize
from intent_interp.analyses.localization.design import design_of
from intent_interp.analyses.transfer.directions import DirectionTransfer, transfer_direction
from intent_interp.analyses.transfer.probes import ProbeTransfer, transfer_probe
from intent_interp.runtime import Model
from intent_interp.stimuli import Stimuli, load_stimuli
from intent_interp.study import Finding, Letters, Replies, Study, first_layer, measure_for

LAG_CONTROL = "reply-language"
CONTROL_DEPTH = 0.1
# Roughly what side effects and the doses of equal disturbance take.
SIDE_TOKENS = 6000
# And what training a vector takes, forward and backward.
TRAINING_TOKENS = 12000


class Work(NamedTuple):
    """Tokens to run past a prompt, texts to read whole, and layers to probe."""

    tokens: float = 0
    texts: int = 0
    probed_layers: int = 0


class Step(NamedTuple):
    """`run` takes `of=`. `lacks` says why it cannot run, if that is known beforehand."""

    kind: type[Finding]
    run: Callable[..., Finding]
    work: Work
    lacks: str | None = None
    needs_setting: bool = True


@dataclass(frozen=True)
class Auditor:
    study: Study
    budget: str
    is_paper: bool
    layers: list[int]
    alphas: list[float] | None
    instruction: str | None
    transfer_to: Stimuli | None
    record: dict[str, Any]

    def steps(self) -> Iterator[Step]:
        study, spend, n = self.study, BUDGETS[self.budget], self.study.options.n_prompts
        length, scan = self._n_tokens(), self._scan()
        per_condition = scan["n_prompts"] * self._n_tokens(scan.get("measure"))
        own: dict[str, Any] = {"null": "items"} if self.is_paper else {}
        if self.is_paper and study.options.max_new_tokens == paper.OPTIONS["max_new_tokens"]:
            own["max_new_tokens"] = paper.SPECIFICITY_TOKENS
        n_nulls = N_RANDOM + (N_SHUFFLED_IF_LEARNED if study.learns else N_SHUFFLED)
        yield Step(
            Specificity,
            self._call(specificity, **scan, **own),
            Work(2 * (1 + n_nulls) * per_condition + self._training(N_SHUFFLED_IF_LEARNED), n),
        )
        lacks = (
            "a letter has no more than an opening" if isinstance(study.measure, Letters) else None
        )
        yield Step(
            OpenerControl,
            self._call(opener_control),
            Work(4 * n * longer_replies(length), n),
            lacks,
        )
        fitted = len(study.held_out(MAX_FITTED_PROMPTS))
        work = Work((fitted + 4 * n) * length, len(study.split.fitting) + 2 * fitted + 2 * n)
        yield Step(KnobControl, self._call(knob_control), work)
        rounds = 1 + spend.n_seeds * isinstance(study.measure, Replies)
        yield Step(
            PromptOrSteer,
            self._call(prompt_or_steer, instruction=self.instruction, n_seeds=spend.n_seeds),
            Work(5 * rounds * n * length, 3 * rounds * n),
            None if self.instruction else "it needs instruction=",
        )
        n_heads = study.runtime.backend.shape("query")[0] * (spend.n_head_layers + 1)
        # Ablated at all positions, heads share no pass over a prompt.
        work = Work(
            n_heads * per_condition, scan["n_prompts"] * (n_heads if self._is_thorough else 1)
        )
        yield Step(HeadAblation, self._heads, work, needs_setting=False)
        yield Step(
            MethodByLayer,
            self._call(method_by_layer, **scan),
            Work(
                len(self.layers) * (4 * per_condition + self._training(1)),
                len(study.split.fitting) + n,
            ),
            ONE_PUSH
            if study.is_trained and study.is_given_its_direction
            else (None if len(self.layers) > 1 else "it needs two layers or more"),
        )
        other = self.transfer_to
        lacks, size = (None, len(other)) if other else ("it needs transfer_to=", 0)
        read = partial(
            transfer_probe,
            Model(study.runtime),
            study.stimuli,
            other,
            batch_size=study.options.batch_size,
        )
        yield Step(
            ProbeTransfer, read, Work(texts=size + len(study.stimuli)), lacks, needs_setting=False
        )
        yield Step(
            DirectionTransfer, self._call(transfer_direction, other), Work(3 * n * length, n), lacks
        )
        lacks = None if spend.is_thorough else "it needs budget='full'"
        if study.stimuli.name == LAG_CONTROL:
            lacks = "these stimuli are the control"
        if study.is_trained:
            lacks = "a learned vector has no lag"
        yield Step(LagComparison, self._lags, self.localize_work(), lacks, needs_setting=False)

    def localize_work(self) -> Work:
        spend, parts, n_layers = BUDGETS[self.budget], self.study.split, len(self.layers)
        design = design_of(parts, spend, self.study.seed)
        # A search tries between three and four doses at a layer.
        n_doses = 3.5 if self.alphas is None else len(self.alphas)
        replies = (
            len(design.ladder) * (1 + n_layers * n_doses)
            + sum((1 + n_settings) * len(prompts) for n_settings, prompts in design.rounds)
            + len(design.fresh) * (1 + (design.rounds[0][0] if design.is_cross_fitted else 1))
            + 2 * len(design.test)
            + min(spend.n_check_prompts, len(design.fresh)) * (n_layers - 1)
        )
        return Work(
            tokens=replies * self._n_tokens() + SIDE_TOKENS + self._training(2),
            texts=len(self.study.stimuli) + 2 * len(design.test) + 4 * spend.n_slope_replies,
            probed_layers=self.study.runtime.backend.n_layers,
        )

    @property
    def _is_thorough(self) -> bool:
        return self.is_paper or BUDGETS[self.budget].is_thorough

    def _training(self, count: int) -> int:
        return count * TRAINING_TOKENS * self.study.learns

    def _call(
        self, control: Callable[..., Finding], *more: Any, **changes: Any
    ) -> Callable[..., Finding]:
        study = self.study
        own = {"n_prompts": study.options.n_prompts, "batch_size": study.options.batch_size}
        return partial(control, Model(study.runtime), study.stimuli, *more, **own | changes)

    def _scan(self) -> dict[str, Any]:
        """The options of a control with many conditions."""
        options = self.study.options
        if not isinstance(self.study.measure, Replies):
            return {"n_prompts": options.n_prompts}
        if options.openers and not self._is_thorough:
            return {"n_prompts": options.n_prompts, "measure": "logprob"}
        most = paper.N_SCAN_PROMPTS if self.is_paper else BUDGETS[self.budget].n_scan_prompts
        return {"n_prompts": min(most, options.n_prompts)}

    def _n_tokens(self, measure: str | None = None) -> float:
        study, prompts = self.study, self.study.held_out()
        options = replace(study.options, measure=measure)
        own = measure and measure_for(study.runtime, options, {}, prompts)
        return (own or study.measure).n_tokens(prompts)

    def _heads(self, of: Localization) -> Finding:
        backend, site = self.study.runtime.backend, "head_output" if self.is_paper else "query"
        layers = later_layers(backend, site, first_layer(of), BUDGETS[self.budget].n_head_layers)
        earlier = [layer for layer in backend.layers_with(site) if layer < layers[0]]
        control = min(
            earlier, key=lambda n: abs(n - CONTROL_DEPTH * backend.n_layers), default=None
        )
        edit = {"site": site, "positions": "all" if self._is_thorough else "reply"}
        return self._call(ablate_heads, **self._scan(), **edit)(
            of=of, layers=layers, control_layer=control
        )

    def _lags(self, of: Localization) -> Finding:
        shared = "split", "seed", "chat", "batch_size", "site", "mode", "method"
        alike = {name: getattr(self.study.options, name) for name in shared}
        stimuli, model = load_stimuli(LAG_CONTROL), Model(self.study.runtime)
        control = localize(model, stimuli, layers=self.layers, budget=self.budget, **alike)
        return compare_lags(of, control, seed=self.study.seed)
