"""`compare_models` and `compare_stimuli`: one experiment, repeated and set side by side."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.analyses.localization import Localization, localize
from intent_interp.analyses.localization.result import by_depth
from intent_interp.analyses.probing import Probe, label_codes, probe
from intent_interp.core import Result, checks, display
from intent_interp.runtime import (
    AnyModel,
    Model,
    checkpoints,
    load_model,
    open_cluster,
    release,
    running,
    runtime_of,
)
from intent_interp.stimuli import Stimuli, load_stimuli
from intent_interp.study import Options, checked, first_layer, shows_keywords_of, stacked
from intent_interp.vectors import collect, require_stimuli

READING = ("at", "site", "chat", "batch_size")
PROBE_OPTIONS = (*READING, "seed", "run_folder")
SUMMARY = [
    *("name", "n_layers", "chat", "bag_of_words", "accuracy", "low", "high", "peak_depth"),
    *("beats_bag_of_words", "probe_onset_depth", "outcome", "steering_depth", "alpha"),
    *("unsteered", "steered", "lag_depth"),
]


@dataclass(frozen=True, eq=False, repr=False)
class Survey(Result, kind="survey"):
    """Results side by side. A depth is a layer over the number of layers.

    Attributes:
        table: A row per `name`: `bag_of_words`, the probe's `accuracy` (`low`, `high`) at its
            peak, which flatters it a little, and, where steering was tried, its `outcome`, the
            selected setting, and the held-out score `unsteered` and `steered`.
        results: By name, the `Localization` or, where nothing was steered, the `Probe`.
    """

    table: pd.DataFrame
    results: dict[str, Localization | Probe]
    provenance: dict[str, Any]

    @property
    def verdict(self) -> str:
        table, tried = self.table, self.table.dropna(subset="outcome")
        peaks = dict.fromkeys(map(display.percent, table["accuracy"].agg(["min", "max"])))
        sentence = (
            f"The probe peaks at {' to '.join(peaks)}, "
            f"and beats bag of words in {table['beats_bag_of_words'].sum()} of {len(table)}."
        )
        outcomes = "; ".join(tried["name"] + ", " + tried["outcome"]) if len(tried) else ""
        return f"{sentence} Steering: {outcomes}." if outcomes else sentence

    def plot(self) -> Figure:
        """Probe accuracy over steering's gain, by relative depth. Plain prompts are dashed."""
        probes, gains = {}, {}
        for name, result in self.results.items():
            depth, is_plain = result.provenance["n_layers"], not result.provenance["chat"]
            rows = _probe_of(result).table
            probes[name] = rows.assign(
                x=rows["layer"] / depth, value=rows["accuracy"], dashed=is_plain
            )
            if isinstance(result, Localization) and not result.together:
                rows = by_depth(result).query("alpha > 0")
                ends = {"value": rows["gain"], "low": rows["gain_low"], "high": rows["gain_high"]}
                gains[name] = rows.assign(x=rows["layer"] / depth, **ends, dashed=is_plain)
        panels = [plots.Panel("Probe accuracy", stacked(probes, "series"), "share")]
        if gains:
            panels.append(
                plots.Panel("Gain from steering", stacked(gains, "series"), "points", 0.0)
            )
        return plots.curves_figure(panels, x="depth", **self._heading())

    def _title(self) -> str:
        title = display.title(self.provenance, "Stimuli")
        return title if "model" in self.provenance else f"{title} across models"


@shows_keywords_of(localize)
def compare_models(
    models: Iterable[Any],
    stimuli: Stimuli,
    *,
    steer: bool | None = None,
    loading: Mapping[str, Any] | None = None,
    **options: Any,
) -> Survey:
    """Run `localize` on each model. One given by name is loaded for its turn and then released.

    The other keywords are for `localize`. With `cluster=`, each worker takes whole models.

    Args:
        models: Hub names, folders or loaded models.
        steer: `False` only probes. By default a model is steered if it has a chat template, since
            a base model continues a message and does not reply to it.
        loading: Keywords for `load_model`, such as `{"dtype": "bfloat16"}`.
    """
    sources = checks.listed(models, "models")
    given = options.pop("cluster", None)
    _check(require_stimuli(stimuli), steer, options)
    names = _distinct([_model_name(source) for source in sources])
    keywords = dict(loading or {})
    with running("compare_models", cluster=given, stimuli=stimuli.name) as record:
        cluster = open_cluster()
        # Whole models go to the workers, so that none of them is ever loaded here.
        if cluster and all(isinstance(source, str | os.PathLike) for source in sources):
            keywords |= {} if keywords.keys() & {"device", "device_map"} else cluster.placement
            if (folder := options.get("run_folder")) is not None:
                options["run_folder"] = Path(folder).expanduser().resolve()
            found = [Path(each).resolve() if Path(each).is_dir() else each for each in sources]
            results = dict(cluster._map(partial(_turn, stimuli, steer, keywords, options), found))
        else:
            results = dict(enumerate(_turn(stimuli, steer, keywords, options, s) for s in sources))
    return _survey({name: results[index] for index, name in enumerate(names)}, record)


@shows_keywords_of(localize)
def compare_stimuli(
    model: AnyModel, sets: Iterable[Any], *, steer: bool = False, **options: Any
) -> Survey:
    """Probe one model on each set, or with `steer=True` run `localize` on each.

    Args:
        sets: `Stimuli`, or anything that `load_stimuli` takes.
    """
    cluster = options.pop("cluster", None)
    loaded = [load_stimuli(source) for source in checks.listed(sets, "sets")]
    for stimuli in loaded:
        _check(stimuli, steer, options)
    names = _distinct([stimuli.name or "stimuli" for stimuli in loaded])
    with running("compare_stimuli", runtime_of(model), cluster=cluster, under_edits=True) as record:
        results = {
            name: _run(model, own, steer, options) for name, own in zip(names, loaded, strict=True)
        }
    return _survey(results, record)


def _check(stimuli: Stimuli, steer: bool | None, options: dict[str, Any]) -> None:
    label_codes(stimuli)
    known = PROBE_OPTIONS if steer is False else list(signature(localize).parameters)[2:]
    for name in options:
        checks.choice(name, "An option", known)
    if steer is not False:
        checked(stimuli, Options(**{k: v for k, v in options.items() if hasattr(Options, k)}))


def _model_name(source: Any) -> str:
    if not isinstance(source, str | os.PathLike):
        return runtime_of(source).backend.name.split("/")[-1]
    checkpoints.find(os.fspath(source))
    return Path(source).name


def _distinct(names: list[str]) -> list[str]:
    return [name if names.count(name) == 1 else f"{name} ({n + 1})" for n, name in enumerate(names)]


def _turn(
    stimuli: Stimuli,
    steer: bool | None,
    loading: dict[str, Any],
    options: dict[str, Any],
    source: Any,
) -> Localization | Probe:
    release()
    model = source if isinstance(source, Model) else load_model(source, **loading)
    result = _run(model, stimuli, steer, options)
    del model
    release()
    return result


def _run(
    model: AnyModel, stimuli: Stimuli, steer: bool | None, options: dict[str, Any]
) -> Localization | Probe:
    chat = options.get("chat")
    if steer or (steer is None and runtime_of(model).encoder.uses_chat(chat)):
        return localize(model, stimuli, **options)
    with running(
        "probe",
        runtime_of(model),
        run_folder=options.get("run_folder"),
        under_edits=True,
        stimuli=stimuli.name,
    ):
        reading = {name: options[name] for name in READING if name in options}
        activations = collect(model, stimuli, **reading)
        return probe(activations, seed=options.get("seed", 0))


def _probe_of(result: Localization | Probe) -> Probe:
    return result.probe if isinstance(result, Localization) else result


def _survey(results: dict[str, Localization | Probe], record: dict[str, Any]) -> Survey:
    rows = [{"name": name, **_summary(result)} for name, result in results.items()]
    return Survey(pd.DataFrame(rows, columns=SUMMARY), results, record)


def _summary(result: Localization | Probe) -> dict[str, Any]:
    probed, n_layers = _probe_of(result), result.provenance["n_layers"]

    def depth(layers: int | None) -> float:
        return np.nan if layers is None else layers / n_layers

    peak = probed.peak
    row = {
        "n_layers": n_layers,
        "chat": result.provenance["chat"],
        "bag_of_words": probed.bag_of_words,
        **{name: peak[name] for name in ("accuracy", "low", "high")},
        "peak_depth": depth(int(peak["layer"])),
        "beats_bag_of_words": probed.beats_bag_of_words,
        "probe_onset_depth": depth(probed.onset),
    }
    if isinstance(result, Localization):
        table = result.table
        chosen = table[(table["layer"] == first_layer(result)) & (table["alpha"] == result.alpha)]
        row |= {
            "outcome": result.outcome,
            "steering_depth": np.nan if result.together else depth(first_layer(result)),
            "alpha": result.alpha or np.nan,
            "unsteered": table.query("alpha == 0")["score"].iloc[0],
            "steered": chosen["score"].mean(),
            "lag_depth": depth(result.lag),
        }
    return row
