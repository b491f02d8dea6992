"""Every kind of figure, with users' text that is hard to fit and with crowded tables."""

import numpy as np
import pandas as pd

from intent_interp import plots
from sync_comm import plots as sync_plots

SENTENCE = "Steering toward A MUCH WARMER TONE moves <b>48%</b> of $replies$ & more, p = 0.001. "
CJK = "模型在中间层表示回答的语言而且可以在那里引导。"
PATH = "/models/organisation/Qwen2.5-72B-Instruct_checkpoint_000123456"
AWKWARD = [SENTENCE * 2, CJK * 4, PATH * 2]
HEADING = {"title": f"{SENTENCE}{CJK * 2}", "subtitle": " ".join(AWKWARD)}


def crossed(**columns):
    return pd.MultiIndex.from_product(columns.values(), names=columns).to_frame(index=False)


def estimated(rows, *columns, prefixed=False):
    """The rows with made-up shares in each column, and their intervals."""
    for column in columns:
        values = np.linspace(0.1, 0.9, len(rows))
        prefix = f"{column}_" if prefixed else ""
        ends = {f"{prefix}low": values - 0.1, f"{prefix}high": values + 0.1}
        rows = rows.assign(**{column: values}, **ends)
    return rows


def steering_figures():
    probe = estimated(crossed(layer=range(80)), "accuracy")
    probe = probe.assign(p_value=0.01, p_corrected=0.01, null_low=0.3, null_high=0.6)
    settings = estimated(crossed(layer=range(4, 80, 5), alpha=[-0.125, 0, 0.125]), "score")
    settings = estimated(settings, "gain", "coherent", prefixed=True).assign(n=20, flag="")
    settings.loc[[0, 2], "flag"] = ["incoherent", "opposite sign does as well"]
    settings["usable"] = settings["flag"] == ""
    replies = settings[["layer", "alpha", "score"]].assign(prompt="a", reply="b", coherent=True)
    references = {"chance": 0.5, "bag_of_words": 0.6}
    return {
        "probe": plots.probe_curve(probe, **references, onset=79, **HEADING),
        "untitled": plots.probe_curve(probe, **references, onset=0, title="", subtitle=SENTENCE),
        "dose": plots.dose_response(settings, replies, **HEADING),
        "dose-heatmap": plots.dose_heatmap(settings, replies, **HEADING),
        "depth": plots.depth_figure(
            probe,
            settings,
            replies,
            **references,
            toward=CJK,
            probe_onset=47,
            steering_onset=54,
            lag_interval=(-12, 24),
            selected=(54, 0.125),
            random=settings.loc[[32]],
            lens=estimated(crossed(series=AWKWARD, x=range(80)), "value"),
            measure=SENTENCE,
            **HEADING,
        ),
    }


def panel_figures():
    rows = estimated(crossed(label=AWKWARD, series=[*AWKWARD, "a", "b"]), "value")
    curves = estimated(crossed(series=[*AWKWARD, *"abcdefghi"], x=range(3)), "value")
    large = estimated(crossed(label=["a", "b"]), "value").assign(value=[-123456.0, 654321.0])
    panels = [
        plots.Panel(SENTENCE * 2, rows.assign(note=rows["series"]), "share", 0.5, (0.9, 1), CJK),
        plots.Panel(CJK * 2, large, "number", 0.0, (-9e4, 9e4), SENTENCE),
    ]
    lines = [plots.Panel(words, curves, "points", 0.0, (0, 0.1), words) for words in AWKWARD[:2]]
    null = pd.DataFrame({"kind": ["fitted", "random", "shuffled"], "value": [12345.0, 0, -900]})
    heads = estimated(crossed(layer=[3, 40, 79], head=range(64)), "effect")
    heads = heads.assign(p_corrected=heads["high"] - 0.2, control=heads["layer"] == 3)
    heads["significant"] = heads["p_corrected"] < 0.05
    return {
        "forest": plots.forest_figure(panels, **HEADING),
        "curves": plots.curves_figure(lines, x="layer", **HEADING),
        "null": plots.null_histogram(null, axis=SENTENCE * 2, **HEADING),
        "heads": plots.head_heatmap(heads, measure=SENTENCE, scale="points", **HEADING),
    }


def token_figures():
    tokens = pd.DataFrame({"token": [*AWKWARD, " the", "\n", "WWW", "语言", " mammal"] * 2})
    tokens = tokens.assign(position=tokens.index, logit=np.linspace(-1200, 1200, len(tokens)))
    lens = tokens.merge(crossed(layer=range(4)), how="cross")
    lens = estimated(lens, "probability").assign(rank=0, prediction=lens["token"])
    coloured = tokens.assign(text=0, projection=tokens["logit"], relative=tokens["logit"])
    cells = estimated(crossed(layer=range(36), column=range(36)), "effect")
    cells["tick"] = cells["name"] = tokens["token"][cells["column"] % len(tokens)].to_numpy()
    points = estimated(crossed(label=AWKWARD, text=AWKWARD), "x").assign(y=range(9))
    sets = estimated(crossed(source=AWKWARD, target=AWKWARD), "accuracy")
    return {
        "tokens": plots.token_bars(tokens, **HEADING),
        "lens": plots.lens_grid(lens, **HEADING),
        "short-lens": plots.lens_grid(lens[lens["position"] == 3], title="Lens"),
        "coloured": plots.coloured_tokens(coloured, **HEADING),
        "patched": plots.layer_grid(
            cells, x="Token", measure=SENTENCE, scale="share", is_tokens=True, **HEADING
        ),
        "scatter": plots.scatter(points, axes=("First axis", "Second axis"), **HEADING),
        "matrix": plots.transfer_grid(sets.assign(cosine=0.5, outcome="inverted"), **HEADING),
    }


def sync_figures():
    routes = pd.DataFrame({"label": AWKWARD, "role": ["write", "text", "control"]})
    routes = estimated(routes, "success").assign(validity=[1, 0.899, 1], changed=1, unchanged=1)
    senders = crossed(sender=AWKWARD, wording=["literal", "paraphrased"])
    senders = estimated(senders, "recall", "precision", "wrong_object", prefixed=True)
    scan = estimated(crossed(layer=range(0, 80, 3), gamma=[0.125, 1]), "success", "binding")
    scan = scan.assign(depth=scan["layer"] / 80, validity=scan["success"] + 0.7)
    strong = scan[scan["gamma"] == 1]
    return {
        "routes": sync_plots.success_by_route(routes.assign(n=48), **HEADING),
        "senders": sync_plots.sender_scores(senders, **HEADING),
        "strength": sync_plots.depth_by_strength(scan, selected=(0.075, 1), **HEADING),
        "scan": sync_plots.success_by_depth(
            strong, strong, text=(0.8, 0.7, 0.9), threshold=0.786, selected=0.975, **HEADING
        ),
        "two-links": links(AWKWARD[:2]),
        "seven-links": links([f"SmolLM2-1.7B-Instruct (depth 0.{n}, γ = 2)" for n in range(7)]),
    }


def links(names):
    pairs = pd.DataFrame({"sender": names, "receiver": names})
    table = pairs.merge(crossed(route=["write", "text", "reassigned"]), how="cross")
    table = estimated(table, "success").assign(condition=table["sender"], validity=1.0, n=48)
    details = pairs.assign(outcome="recovers")
    return sync_plots.experiment_figure("links", table, table[:0], details, **HEADING)


def awkward_figures():
    figures = steering_figures() | panel_figures() | token_figures() | sync_figures()
    return {f"awkward-{name}": figure for name, figure in figures.items()}
