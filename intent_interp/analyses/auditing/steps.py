"""The controls that an audit runs once `localize` is done, and how much work each one is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from intent_interp.analyses.auditing.protocol import Effort, Protocol
from intent_interp.analyses.controls.factorial import MethodByLayer, method_by_layer
from intent_interp.analyses.controls.knob import MAX_FITTED_PROMPTS, KnobControl, knob_control
from intent_interp.analyses.controls.lags import LagComparison, compare_lags
from intent_interp.analyses.controls.opener import OpenerControl, opener_control
from intent_interp.analyses.controls.prompting import PromptOrSteer, prompt_or_steer
from intent_interp.analyses.controls.specificity import Specificity, specificity
from intent_interp.analyses.findings import Finding
from intent_interp.analyses.heads import HeadAblation, scan_heads
from intent_interp.analyses.localization import Localization, localize
from intent_interp.analyses.localization.experiment import BUDGETS
from intent_interp.analyses.study import Options, Study, study_of
from intent_interp.analyses.transfer.directions import DirectionTransfer, transfer_direction
from intent_interp.analyses.transfer.probes import ProbeTransfer, transfer_probe
from intent_interp.runtime import Model
from intent_interp.stimuli import Stimuli, load_stimuli

LAG_CONTROL = "reply-language"
CONTROL_DEPTH = 0.1


@dataclass(frozen=True)
class Work:
    """Tokens to generate, texts to read whole, single tokens to read, and layers to probe."""

    generated: int = 0
    texts: int = 0
    tokens: int = 0
    probed_layers: int = 0


@dataclass(frozen=True)
class Step:
    """`lacks` says why it cannot run, if that is known beforehand."""

    kind: type[Finding]
    run: Callable[[Localization], Finding]
    work: Work
    lacks: str | None = None
    needs_setting: bool = True


@dataclass(frozen=True)
class Plan:
    study: Study
    budget: str
    effort: Effort
    protocol: Protocol
    layers: list[int]
    alphas: list[float] | None
    instruction: str | None
    transfer_to: Stimuli | None

    def steps(self) -> Iterator[Step]:
        study, effort, n = self.study, self.effort, self.effort.n_prompts
        length, third = study.options.max_new_tokens, len(study.parts.fitting)
        scan = self._scan(length)
        tokens = self.protocol.specificity_tokens
        yield Step(
            Specificity,
            self._steered(specificity, **self._scan(tokens), null=self.protocol.null),
            self._scan_work(2 * (1 + 48 + 12), tokens, third),
        )
        tokens = self.protocol.opener_tokens
        yield Step(
            OpenerControl,
            self._steered(opener_control, max_new_tokens=tokens),
            Work(4 * n * tokens, third + n),
            None if study.openers else "it needs openers=",
        )
        fitted = len(study.held_out(MAX_FITTED_PROMPTS).prompts)
        work = Work((fitted + 4 * n) * length, third + 2 * fitted + 2 * n)
        yield Step(KnobControl, self._steered(knob_control), work)
        rounds = 1 + effort.n_seeds
        yield Step(
            PromptOrSteer,
            self._steered(prompt_or_steer, instruction=self.instruction, n_seeds=effort.n_seeds),
            Work(5 * rounds * n * length, third + 3 * rounds * n),
            None if self.instruction else "it needs instruction=",
        )
        n_heads = study.runtime.backend.shape("query")[0] * (effort.n_head_layers + 1)
        work = self._scan_work(n_heads, length, 0)
        if effort.head_positions == "all":
            work = replace(work, texts=n_heads * scan["n_prompts"])
        yield Step(HeadAblation, partial(self._heads, scan), work, needs_setting=False)
        yield Step(
            MethodByLayer,
            partial(self._factorial, scan),
            self._scan_work(4 * len(self.layers), length, third),
            None if len(self.layers) > 1 else "it needs two layers or more",
        )
        other = self.transfer_to
        lacks, size = (None, len(other)) if other else ("it needs transfer_to=", 0)
        work = Work(texts=size + len(study.stimuli))
        yield Step(ProbeTransfer, self._probe_transfer, work, lacks, needs_setting=False)
        carry = self._steered(transfer_direction, other, prompts=None)
        yield Step(DirectionTransfer, carry, Work(3 * n * length, third + n), lacks)
        lacks = None if effort.compares_lags else "it needs budget='full'"
        if study.stimuli.name == LAG_CONTROL:
            lacks = "these stimuli are the control"
        yield Step(LagComparison, self._lags, self.localize_work(), lacks, needs_setting=False)

    def localize_work(self) -> Work:
        budget, parts, n_layers = BUDGETS[self.budget], self.study.parts, len(self.layers)
        ladder, finals = (
            min(most, len(parts.selection))
            for most in (budget.n_ladder_prompts, budget.n_selection_prompts)
        )
        report = min(budget.n_report_prompts, len(parts.report))
        # A search tries between three and four doses at a layer.
        n_doses = 3.5 if self.alphas is None else len(self.alphas)
        replies = (
            ladder * (1 + n_layers * n_doses)
            + finals * (1 + 2 * budget.n_finalists)
            + report * (1 + 2 * n_layers + budget.n_random_directions)
        )
        return Work(
            generated=round(replies * self.study.options.max_new_tokens),
            texts=len(self.study.stimuli) + 3 * ladder + finals + 2 * report,
            probed_layers=self.study.runtime.backend.n_layers,
        )

    @property
    def _model(self) -> Model:
        return Model(self.study.runtime)

    def _options(self, **changes: Any) -> dict[str, Any]:
        """The audit's own run folder is open already."""
        return {**vars(self.study.options), "run_folder": None, **changes}

    def _steered(
        self, control: Callable[..., Finding], *more: Any, **changes: Any
    ) -> Callable[[Localization], Finding]:
        call = partial(control, self._model, self.study.stimuli, *more, **self._options(**changes))
        return lambda found: call(layer=found.layer, alpha=found.alpha)

    def _scan(self, length: int) -> dict[str, Any]:
        if self.effort.scans_by_logprob and self.protocol.allows_logprob and self.study.openers:
            return {"measure": "logprob", "n_prompts": self.effort.n_prompts}
        return {"n_prompts": self.effort.n_scan_prompts, "max_new_tokens": length}

    def _scan_work(self, n_conditions: int, length: int, n_texts: int) -> Work:
        scan = self._scan(length)
        rows, n_texts = n_conditions * scan["n_prompts"], n_texts + scan["n_prompts"]
        if "measure" not in scan:
            return Work(rows * length, n_texts)
        # An opener's last token is never run, and openers that begin alike share their start.
        encoder, prompt = self.study.runtime.encoder, self.study.trials.prompts[0]
        words = [word for own in self.study.openers or () for word in own]
        replies = [encoder.row(prompt, word, chat=self.study.options.chat).reply for word in words]
        starts = {reply[:end] for reply in replies for end in range(len(reply))}
        return Work(texts=n_texts, tokens=rows * len(starts))

    def _heads(self, scan: dict[str, Any], found: Localization) -> Finding:
        """The layers from the selected one on, or else the later half, that have attention."""
        study = study_of("audit", self._model, self.study.stimuli, Options(**self._options(**scan)))
        backend, site = study.runtime.backend, self.protocol.head_site
        having = backend.layers_with(site)
        first = backend.n_layers // 2 if found.layer is None else found.layer
        later = [layer for layer in having if layer >= first] or having[-1:]
        picks = np.linspace(0, len(later) - 1, self.effort.n_head_layers).round().astype(int)
        earlier = [layer for layer in having if layer < later[0]]
        control = min(
            earlier, key=lambda n: abs(n - CONTROL_DEPTH * backend.n_layers), default=None
        )
        edit = {"site": site, "value": "zero", "positions": self.effort.head_positions}
        layers = [later[pick] for pick in picks]
        return scan_heads(study.held_out(), layers, control, study.stimuli.name, None, **edit)

    def _factorial(self, scan: dict[str, Any], found: Localization) -> Finding:
        doses = dict.fromkeys(self.layers, found.alpha or 0.0)
        return method_by_layer(
            self._model, self.study.stimuli, doses=doses, **self._options(**scan)
        )

    def _plumbing(self) -> dict[str, Any]:
        return {name: getattr(self.study.options, name) for name in ("seed", "chat", "batch_size")}

    def _probe_transfer(self, _: Localization) -> Finding:
        source, target = self.study.stimuli, load_stimuli(self.transfer_to)
        return transfer_probe(
            self._model, source, target, toward=self.study.toward, **self._plumbing()
        )

    def _lags(self, found: Localization) -> Finding:
        alike: dict[str, Any] = {**self._plumbing(), "layers": self.layers, "budget": self.budget}
        control = localize(self._model, load_stimuli(LAG_CONTROL), **alike)
        return compare_lags(found, control, seed=self.study.seed)
