"""`logit_lens`: read hidden states through the model's own readout."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from jaxtyping import Float
from plotly.graph_objects import Figure
from torch import Tensor

from intent_interp import plots
from intent_interp.core import InputError, Result, checks, display, provenance, stats
from intent_interp.runtime import AnyModel, Row, Runtime, runtime_of
from intent_interp.stimuli import Stimuli
from intent_interp.study import ONSET_SHARE, Openers, PromptSet, as_openers, first_tokens

MAX_DRAWN_POSITIONS = 12
# Each state becomes a vector as long as the vocabulary.
STATES_AT_ONCE = 256


@dataclass(frozen=True, eq=False, repr=False)
class LogitLens(Result, kind="logit-lens"):
    """What the model would predict if it stopped after each layer.

    Attributes:
        table: For the reply's first token, a row per layer: `agreement` is the share of prompts
            whose top token is already the model's own. With token sets, a row per layer and
            `token_set`, which adds its mean probability `mass` (`low`, `high`).
        tokens: A row per prompt, position, layer and `rank`: the `token` that stands there, and
            the `prediction` of the next, with its `prediction_id`, `logit` and `probability`.
        masses: The rows behind `mass`, one per prompt; `None` without token sets.
    """

    subject = "Logit lens"

    verdict: str
    table: pd.DataFrame
    tokens: pd.DataFrame
    masses: pd.DataFrame | None
    provenance: dict[str, Any]

    def plot(self, kind: str | None = None, *, prompt: int = 0) -> Figure:
        """The sets' "mass" by layer, or the top "tokens" at one prompt's last 12 positions."""
        title = f"Logit lens: {display.title(self.provenance, 'prompts')}"
        kind = kind or ("tokens" if self.masses is None else "mass")
        if checks.choice(kind, "kind", ["mass", "tokens"]) == "mass":
            panel = plots.Panel("Probability as the first token", mass_curves(self), "share")
            return plots.curves_figure([panel], x="layer", title=title, subtitle=self.verdict)
        rows = self.tokens[self.tokens["prompt_index"] == prompt]
        if rows.empty:
            raise InputError(f"prompt must be 0 to {self.tokens['prompt_index'].max()}.")
        rows = rows[rows["position"].isin(sorted(set(rows["position"]))[-MAX_DRAWN_POSITIONS:])]
        return plots.lens_grid(rows, title=title, subtitle=rows["prompt"].iloc[0][-300:])


def logit_lens(
    model: AnyModel,
    prompts: Any,
    *,
    layers: int | Iterable[int] | None = None,
    positions: str | int | Iterable[int] = -1,
    token_sets: Any = None,
    top: int = 5,
    chat: bool | None = None,
    batch_size: int | None = None,
) -> LogitLens:
    """Read each layer's output as if it were the last, under any active edits.

    Args:
        prompts: Strings or conversations; or `Stimuli`, which bring their groups.
        layers: By default all. The last block's reading is the model's own logits.
        positions: The tokens whose top predictions are kept: "all", or indices into the prompt
            as the model sees it, chat template included.
        token_sets: `{name: words}`, or openers as `(wanted, unwanted)`. A word counts by the token
            with which it would open the reply. A built-in set brings its openers.
        top: How many predictions to keep at each layer and position.
    """
    stimuli = prompts if isinstance(prompts, Stimuli) else None
    if token_sets is None and stimuli is not None and stimuli.task is not None:
        token_sets = stimuli.task.openers
    name = stimuli.name if stimuli else None
    return lens_on(
        runtime_of(model),
        PromptSet.of(prompts),
        token_sets,
        name,
        layers,
        positions,
        top,
        chat=chat,
        batch_size=batch_size,
    )


def lens_on(
    runtime: Runtime,
    prompts: PromptSet,
    token_sets: Any,
    name: str | None,
    layers: int | Iterable[int] | None = None,
    positions: str | int | Iterable[int] = -1,
    top: int = 5,
    *,
    chat: bool | None,
    batch_size: int | None,
) -> LogitLens:
    n_layers, texts, groups = runtime.backend.n_layers, prompts.texts, prompts.groups
    blocks = checks.blocks(range(n_layers) if layers is None else layers, n_layers)
    top = checks.integer(top, "top", at_least=1)
    sets = first_tokens(runtime, prompts.prompts[0], _token_sets(token_sets), chat)
    rows = prompts.rows(runtime.encoder, chat)
    asked = [(n, position) for n, row in enumerate(rows) for position in _positions(row, positions)]
    ends = [(n, len(row.prompt) - 1) for n, row in enumerate(rows)]
    places = pd.DataFrame(sorted({*asked, *ends}), columns=["prompt_index", "position"])
    read = _read(runtime, rows, places, sorted({*blocks, n_layers - 1}), sets, top, batch_size)
    read.insert(0, "prompt", [texts[n] for n in read["prompt_index"]])
    place = pd.MultiIndex.from_frame(read[list(places)])
    at_end = read[place.isin(ends)].assign(
        unit=lambda own: [groups[n] for n in own["prompt_index"]]
    )
    table, masses = _summary(at_end, blocks, list(sets))
    tokens = _tokens(runtime, rows, read[place.isin(asked) & read["layer"].isin(blocks)])
    record = provenance(
        runtime.describe(),
        stimuli=name,
        chat=runtime.encoder.uses_chat(chat),
        token_sets={name: runtime.encoder.pieces(ids) for name, ids in sets.items()},
    )
    return LogitLens(_verdict(table), table, tokens, masses, record)


def mass_curves(lens: LogitLens, model: str | None = None) -> pd.DataFrame:
    """The token sets' mass as curves, to be drawn beside a result of `model`."""
    if checks.instance(lens, LogitLens, "lens").masses is None:
        raise InputError("This lens has no token sets. Pass token_sets= to logit_lens.")
    if model not in (None, lens.provenance["model"]):
        raise InputError(f"This lens was read on {lens.provenance['model']}, not on {model}.")
    return lens.table.rename(columns={"token_set": "series", "layer": "x", "mass": "value"})


def _token_sets(given: Any) -> dict[str, list[str]]:
    if given is None or isinstance(given, Mapping):
        return {str(name): checks.texts(words, name) for name, words in (given or {}).items()}
    names = [f"{kind} openers" for kind in Openers._fields]
    return dict(zip(names, as_openers(given), strict=True))


def _positions(row: Row, positions: str | int | Iterable[int]) -> list[int]:
    length = len(row.prompt)
    if isinstance(positions, str):
        checks.choice(positions, "positions", ["all"])
        return list(range(length))
    indices = [checks.integer(each, "A position") for each in checks.listed(positions, "positions")]
    if not all(-length <= index < length for index in indices):
        raise InputError(f"Positions {indices} do not fit a prompt of {length} tokens.")
    return [index % length for index in indices]


def _read(
    runtime: Runtime,
    rows: Sequence[Row],
    places: pd.DataFrame,
    layers: list[int],
    sets: dict[str, list[int]],
    top: int,
    batch_size: int | None,
) -> pd.DataFrame:
    """A row per place and layer. Its top predictions, and the sets' masses, are lists."""
    spans = [range(position, position + 1) for position in places["position"]]
    repeated = [rows[n] for n in places["prompt_index"]]
    states = runtime.activations(repeated, spans, "resid_post", layers, batch_size=batch_size)
    parts = [
        _predictions(runtime.readout(part), sets, top)
        for part in states.flatten(0, 1).split(STATES_AT_ONCE)
    ]
    grid = places.merge(pd.DataFrame({"layer": layers}), how="cross")
    return grid.join(pd.concat(parts, ignore_index=True))


def _predictions(
    logits: Float[Tensor, "state vocab"], sets: dict[str, list[int]], top: int
) -> pd.DataFrame:
    probabilities, best = logits.softmax(dim=-1), logits.topk(min(top, logits.shape[1]))
    masses = [probabilities[:, tokens].sum(dim=1).clamp(max=1) for tokens in sets.values()]
    return pd.DataFrame(
        {
            "prediction_id": best.indices.tolist(),
            "logit": best.values.tolist(),
            "probability": probabilities.gather(1, best.indices).tolist(),
            "mass": torch.stack(masses, dim=1).tolist() if sets else None,
        }
    )


def _tokens(runtime: Runtime, rows: Sequence[Row], read: pd.DataFrame) -> pd.DataFrame:
    kinds = {"prediction_id": int, "logit": float, "probability": float}
    tokens = read.drop(columns="mass").explode(list(kinds)).astype(kinds)
    places = zip(tokens["prompt_index"], tokens["position"], strict=True)
    tokens.insert(3, "token", runtime.encoder.pieces([rows[n].prompt[at] for n, at in places]))
    tokens.insert(5, "rank", tokens.groupby(level=0).cumcount())
    tokens.insert(6, "prediction", runtime.encoder.pieces(tokens["prediction_id"].tolist()))
    return tokens.reset_index(drop=True)


def _summary(
    at_end: pd.DataFrame, layers: list[int], sets: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """`at_end` has the last prompt token's readings, the model's last layer among them."""
    best = at_end["prediction_id"].str[0]
    agrees = best == best.groupby(at_end["prompt_index"]).transform("last")
    at_end = at_end.assign(agrees=agrees)[at_end["layer"].isin(layers)]
    table = pd.DataFrame(
        (layer, *stats.rate(own["agrees"].to_numpy(), own["unit"].to_numpy()))
        for layer, own in at_end.groupby("layer")
    ).set_axis(["layer", "agreement", "agreement_low", "agreement_high"], axis=1)
    if not sets:
        return table, None
    masses = at_end.assign(token_set=at_end["mass"].map(lambda _: sets)).explode(
        ["token_set", "mass"]
    )
    masses = masses[["prompt", "unit", "layer", "token_set", "mass"]].astype({"mass": float})
    means = pd.DataFrame(
        (*key, *stats.average(own["mass"].to_numpy(), own["unit"].to_numpy()))
        for key, own in masses.groupby(["layer", "token_set"], sort=False)
    ).set_axis(["layer", "token_set", "mass", "low", "high"], axis=1)
    means[["low", "high"]] = means[["low", "high"]].clip(0, 1)
    return means.merge(table), masses.reset_index(drop=True)


def _verdict(table: pd.DataFrame) -> str:
    if "mass" not in table:
        agreeing = table.loc[table["agreement"] > 0.5, "layer"]
        where = f"first at layer {agreeing.min()}" if len(agreeing) else "at no layer read"
        return f"For most prompts, the lens gives the model's own next token {where}."
    clauses = []
    for name, rows in table.groupby("token_set", sort=False):
        peak = rows.iloc[rows["mass"].argmax()]
        onset = rows.loc[rows["mass"] >= ONSET_SHARE * peak["mass"], "layer"].min()
        rise = f", and is within a tenth of that by layer {onset}" * bool(onset < peak["layer"])
        clauses.append(
            f"The mass of {name} peaks at {peak['mass']:.1%} at layer {peak['layer']}{rise}."
        )
    return " ".join(clauses)
