"""`fit_probe`: a probe to keep, with calibrated probabilities, for texts that have no label."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from plotly.graph_objects import Figure
from torch import Tensor

from intent_interp import plots
from intent_interp.analyses.calibration import calibrated_choice, held_out_logits, nested_test
from intent_interp.analyses.probing import label_codes
from intent_interp.analyses.projections import TokenProbabilities, token_states
from intent_interp.core import (
    InputError,
    Result,
    assign_folds,
    checks,
    progress_bar,
    provenance,
    stats,
)
from intent_interp.runtime import (
    AnyModel,
    Model,
    Place,
    Runtime,
    as_prompts,
    differences,
    runtime_of,
)
from intent_interp.stimuli import Stimuli
from intent_interp.vectors import Activations, Gate, collect, linear_probe, source_of

N_FOLDS = 5


@dataclass(frozen=True, eq=False, repr=False)
class FittedProbe(Result, kind="fitted-probe"):
    """`probe`'s classifier at one layer, fitted on all the stimuli.

    Attributes:
        weights: With `bias`, they give each label's logit from a raw activation.
        accuracy: With its interval, on groups that neither fitted the probe nor chose its layer.
        table: A row per `layer` tried: its held-out `accuracy` (`low`, `high`) and `log_loss`.
    """

    subject = "Fitted probe"

    weights: Float[Tensor, "label d_model"]
    bias: Float[Tensor, " label"]
    labels: list[Any]
    layer: int
    site: str
    accuracy: tuple[float, float, float]
    table: pd.DataFrame
    provenance: dict[str, Any]

    @property
    def verdict(self) -> str:
        chance = self.provenance["chance"]
        return (
            f"At layer {self.layer}, it reads {plots.with_interval(*self.accuracy)} of held-out "
            f"stimuli rightly. Guessing the commonest label gives {chance:.0%}"
            f"{', so it is not shown to read anything' * (self.accuracy[1] <= chance)}."
        )

    def predict(
        self, model: AnyModel, texts: Any, responses: Any = None, *, batch_size: int | None = None
    ) -> pd.DataFrame:
        """A row per `text`: the likeliest `label`, and a column of probabilities for each label.

        Args:
            texts: Strings, conversations or `Stimuli`. They are read as the activations were.
            responses: One for each text, if the probe reads responses.
        """
        if "at" not in self.provenance:
            raise InputError("`collect` did not read this probe's activations. Use .probabilities.")
        if responses is not None and self.provenance["at"] in ("last", "mean"):
            raise InputError("This probe reads the prompt alone. Leave the responses out.")
        stimuli, model = _unlabelled(texts, responses), Model(self._runtime_of(model))
        reading = {name: self.provenance[name] for name in ("at", "chat")}
        read = collect(
            model, stimuli, layers=self.layer, site=self.site, batch_size=batch_size, **reading
        )
        found = self.probabilities(read.at(self.layer))
        is_clear = not {"text", "response", "label"} & set(self.labels)
        columns = self.labels if is_clear else [f"p({label})" for label in self.labels]
        table = stimuli.table.filter(["text", "response"])
        table["label"] = [self.labels[n] for n in found.argmax(dim=1)]
        return table.join(pd.DataFrame(found.numpy(), columns=pd.Index(columns, dtype=object)))

    def tokens(
        self, model: AnyModel, texts: Any, responses: Any = None, *, label: Any = None
    ) -> TokenProbabilities:
        """The probability of `label`, by default the first, at each token, responses' too."""
        runtime, stimuli = self._runtime_of(model), _unlabelled(texts, responses)
        label = self.labels[0] if label is None else self._label(label)
        place, chat = Place(self.site, self.layer), self.provenance.get("chat")
        table, states = token_states(runtime, stimuli, place, chat)
        table["probability"] = self.probabilities(states)[:, self.labels.index(label)].numpy()
        record = provenance(runtime.describe(), layer=self.layer, site=self.site, toward=label)
        return TokenProbabilities(table, record)

    def probabilities(self, activations: Any) -> Float[Tensor, "*text label"]:
        """From any tensor or array whose last axis is `d_model`, in the order of `labels`."""
        given = torch.as_tensor(activations).to("cpu", torch.float64)
        self._require_width(given.shape[-1])
        return (given @ self.weights.T + self.bias).softmax(dim=-1)

    def plot(self) -> Figure:
        rows = self.table.rename(columns={"layer": "x"}).assign(series="held out")
        losses = rows[["x", "series"]].assign(value=rows["log_loss"])
        panels = [
            plots.Panel(
                "Accuracy", rows.assign(value=rows["accuracy"]), "share", self.provenance["chance"]
            ),
            plots.Panel("Log loss, in nats", losses, "number"),
        ]
        return plots.curves_figure(panels, x="layer", **self._heading())

    def _gate(self, label: Any, threshold: float) -> Gate:
        column = self.labels.index(self._label(label)) - len(self.labels)
        if not 0 <= (least := checks.number(threshold, "threshold")) <= 1:
            raise InputError(f"threshold is a probability, from 0 to 1, not {least:g}.")
        if self.provenance.get("at") not in ("last", "mean"):
            raise InputError("A gate has only the prompt to read. Collect with at='last'.")
        return Gate(
            f"p({label}) ≥ {least:g} at layer {self.layer}",
            lambda model, texts: (self.predict(model, texts).iloc[:, column] >= least).tolist(),
        )

    def _label(self, label: Any) -> Any:
        return Stimuli(["-"] * len(self.labels), self.labels).find_label(label)

    def _runtime_of(self, model: AnyModel) -> Runtime:
        self._require_width((runtime := runtime_of(model)).backend.d_model)
        if other := differences(self.provenance, runtime.describe()):
            warnings.warn(f"This probe was fitted on {other}.", stacklevel=3)
        return runtime

    def _require_width(self, width: int) -> None:
        if width != self.weights.shape[1]:
            raise InputError(f"This probe reads a width of {self.weights.shape[1]}, not {width}.")


def fit_probe(activations: Activations, *, layer: int | None = None, seed: int = 0) -> FittedProbe:
    """Fit a probe that can be saved, and applied to new texts. It takes 2 to 20 labels.

    Its logits are scaled to fit those that it gives to held-out groups, so that of the texts
    given 80%, about 80% have the label. With under 100 stimuli, that is rough.

    Args:
        layer: By default, the one with the lowest held-out log loss.
        seed: Fixes the folds.
    """
    stimuli = checks.instance(activations, Activations, "activations").stimuli
    codes, seed = label_codes(stimuli).astype(int), checks.integer(seed, "seed", at_least=0)
    folds = assign_folds(codes, stimuli.units, seed, N_FOLDS)
    layers = activations.layers if layer is None else [activations.block(layer)]
    with progress_bar(len(layers), "Fitting probes", "layer") as bar:
        found = []
        for own in layers:
            found.append(held_out_logits(activations.at(own), codes, folds))
            bar.update()
    logits = np.stack(found)
    choice = calibrated_choice(logits[:, folds, range(len(codes))], codes)
    table = pd.DataFrame([stats.rate(own, stimuli.units) for own in choice.correct])
    table = table.rename(columns={"mean": "accuracy"}).assign(log_loss=choice.losses)
    table.insert(0, "layer", layers)
    guesses, scale = nested_test(logits, codes, folds)
    mean, low, high = stats.rate(guesses == codes, stimuli.units)
    choice = choice._replace(scale=scale)
    n_labels, best = len(stimuli.classes), layers[choice.best]
    weights, bias = linear_probe(activations.at(best), torch.from_numpy(codes), n_labels)
    order = list(dict.fromkeys(codes.tolist()))
    return FittedProbe(
        weights=(choice.scale * weights)[order],
        bias=torch.from_numpy(choice.calibrated(bias.numpy()))[order],
        labels=stimuli.classes,
        layer=best,
        site=activations.site,
        accuracy=(mean, low, high),
        table=table,
        provenance=provenance(
            source_of(activations), seed=seed, chance=np.exp(choice.priors.max())
        ),
    )


def _unlabelled(texts: Any, responses: str | Sequence[str] | None) -> Stimuli:
    if isinstance(texts, Stimuli):
        if responses is None:
            return texts
        texts = texts.prompts
    prompts = as_prompts(texts)[0]
    given = None if responses is None else checks.texts(responses, "responses")
    return Stimuli(prompts, [0] * len(prompts), responses=given)
