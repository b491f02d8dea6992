"""Forests, curves, histograms and grids plot the numbers in their tables. Nothing is rendered."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from intent_interp import plots
from intent_interp.core import InputError
from intent_interp.plots import Panel, scales, text

MARKUP = "<b>a</b> &amp; %{x} $y$"
NAN = np.nan


def displayed(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup.replace("<br>", " ")))


def traces(figure, name):
    """The traces of that name that hold data, as a legend's keys do not."""
    return [t for t in figure.data if displayed(t.name or "") == name and t.x != (None,)]


def printed(figure, name):
    return [displayed(note.text) for note in figure.layout.annotations if note.name == name]


def legend(figure):
    return [displayed(trace.name) for trace in figure.data if trace.showlegend is not False]


def close(values):
    return pytest.approx(list(values), nan_ok=True)


def bounded(**columns):
    rows = pd.DataFrame(columns)
    return rows.assign(low=rows["value"] - 0.1, high=rows["value"] + 0.05)


def forest(*panels):
    return plots.forest_figure(list(panels), title="Title")


def curves(*tables, x="layer", scale="share"):
    return plots.curves_figure([Panel("y", rows, scale) for rows in tables], x=x, title="Title")


def curve(name, length, **columns):
    return bounded(series=name, x=range(length), value=np.linspace(0.2, 0.8, length), **columns)


def histogram(fitted, random, shuffled=(), axis="Net replies"):
    kinds = ["fitted", *["random"] * len(random), *["shuffled"] * len(shuffled)]
    table = pd.DataFrame({"kind": kinds, "value": [fitted, *random, *shuffled]})
    return plots.null_histogram(table, axis=axis, title="Title")


def heatmap(effects, p_corrected=NAN, scale="points", measure="Effect"):
    """Layer 3, the control, takes the first half of the effects, and layer 9 the rest."""
    places = [(layer, head) for layer in (3, 9) for head in range(len(effects) // 2)]
    table = pd.DataFrame(places, columns=["layer", "head"])
    table = table.assign(effect=effects, low=NAN, high=NAN, p_corrected=p_corrected)
    table["significant"] = table["p_corrected"] < 0.05
    table = table.assign(control=table["layer"] == 3)[::-1]
    return plots.head_heatmap(table, measure=measure, scale=scale, title="Title")


def lens(inputs, top):
    rows = [
        (layer, position, token, rank, prediction, (layer + position) / 10 / (1 + rank))
        for layer in (2, 4)
        for position, token in enumerate(inputs)
        for rank, prediction in enumerate([top, "second"])
    ]
    columns = ["layer", "position", "token", "rank", "prediction", "probability"]
    return plots.lens_grid(pd.DataFrame(rows[::-1], columns=columns), title="Title")


def bars(tokens, logits):
    return plots.token_bars(pd.DataFrame({"token": tokens, "logit": logits}), title="Title")


@pytest.mark.parametrize(
    ("value", "scale", "words"),
    [
        (0.25, "share", "25%"),
        (0.004, "share", "0.4%"),
        (-0.25, "points", "−25"),
        (-0.001, "points", "0"),
        (-0.12345, "number", "−0.123"),
        (1234.5, "number", "1,234"),
        (np.inf, "points", "n/a"),
    ],
)
def test_a_value_is_printed_on_its_scale(value, scale, words):
    assert scales.printed(value, scale) == words


@pytest.mark.parametrize("scale", scales.NAMES)
@pytest.mark.parametrize("values", [[], [0.0], [0.3, 0.3], [-0.9, 1.2], [1e-7, 3e-7], [-40.0, 900]])
def test_an_axis_holds_its_values(values, scale):
    axis = scales.axis(values, scale, zoom=True)
    assert all(axis["range"][0] < value < axis["range"][1] for value in values)


def test_a_forest_draws_and_prints_each_panel_on_its_own_axis():
    gains = bounded(label=["a", "b"], value=[0.3, -0.2], note=["p = 0.01", None])
    cosines = pd.DataFrame({"label": ["c", "d"], "value": [0.5, -0.034]})
    figure = forest(
        Panel("Gain", gains, "points", 0.0),
        Panel("Cosine", cosines, "number", None, (-2, 2), "null"),
    )
    upper, lower = figure.data
    assert (upper.x, upper.xaxis, lower.x, lower.xaxis) == ((0.3, -0.2), "x", (0.5, -0.034), "x2")
    assert [*upper.error_x.arrayminus, *upper.error_x.array] == close([0.1, 0.1, 0.05, 0.05])
    assert printed(figure, "value") == ["+30", "−20", "0.50", "−0.03"]
    assert printed(figure, "interval") == ["+20 to +35", "−30 to −15"]
    assert printed(figure, "note") + printed(figure, "band") == ["p = 0.01", "null"]
    assert [(s.xref, s.x0, s.x1) for s in figure.layout.shapes] == [("x", 0, 0), ("x2", -2, 2)]
    assert figure.layout.xaxis2.range[1] > 2
    assert figure.layout.yaxis2.domain[1] < figure.layout.yaxis.domain[0]


def test_series_stand_in_one_order_around_their_label():
    series = ["greedy", "sampled", "sampled", "greedy"]
    rows = bounded(label=list("abab"), series=series, value=[0.2, 0.4, 0.3, 0.5])
    figure = forest(Panel("Score", rows, "share"))
    (greedy,), (sampled,) = traces(figure, "greedy"), traces(figure, "sampled")
    assert (greedy.x, sampled.x) == ((0.2, 0.5), (0.3, 0.4))
    assert (np.array(greedy.y) < figure.layout.yaxis.tickvals).all()
    assert (np.array(sampled.y) > figure.layout.yaxis.tickvals).all()
    assert printed(figure, "value") == ["20%", "30%", "50%", "40%"]
    assert legend(figure) == ["greedy", "sampled"]


def test_a_missing_estimate_keeps_its_row():
    rows = bounded(label=["a", "b"], value=[NAN, 0.5]).assign(high=None)
    figure = forest(Panel("Score", rows, "share", NAN, (NAN, 0.5)))
    assert printed(figure, "value") == ["n/a", "50%"]
    assert printed(figure, "interval") == ["n/a", "40% to n/a"]
    assert not figure.layout.shapes


def test_a_series_looks_the_same_in_every_panel_and_like_no_other():
    nine = pd.concat([curve(name, 12, dashed=name == "i") for name in "abcdefghi"])
    figure = curves(nine[::-1], curve("c", 12))
    upper, lower = traces(figure, "c")
    assert (upper.yaxis, lower.yaxis) == ("y", "y2")
    assert (upper.marker, upper.line) == (lower.marker, lower.line)
    assert upper.y == close(np.linspace(0.2, 0.8, 12))
    lines = [traces(figure, name)[0] for name in "abcdefghi"]
    assert len({line.marker.symbol for line in lines}) == 9
    assert [line.line.dash != "solid" for line in lines] == [False] * 8 + [True]
    assert sorted(legend(figure)) == list("abcdefghi")


@pytest.mark.parametrize(
    ("names", "length", "banded", "barred"),
    [("abc", 12, True, False), ("abcde", 12, False, False), ("abcd", 5, False, True)],
)
def test_intervals_are_drawn_only_as_they_stay_legible(names, length, banded, barred):
    figure = curves(pd.concat([curve(name, length) for name in names]))
    (a,), (b,) = traces(figure, "a"), traces(figure, "b")
    assert bool(traces(figure, "a: interval")) == banded
    assert (a.error_y.array is not None, a.x != b.x) == (barred, barred)
    assert np.round(a.x).tolist() == list(range(length))
    assert displayed(a.hovertext[0]) == "a layer 0 20% (10% to 25%)"


def test_an_unusable_point_is_hollow_and_breaks_its_line_and_band():
    rows = curve("a", 12, usable=np.arange(12) != 4)
    figure = curves(rows)
    (line,), (hollow,) = traces(figure, "a"), traces(figure, "a: unusable")
    assert line.y == close(rows["value"].where(rows["usable"]))
    assert (hollow.x, hollow.marker.color) == ((4,), "white")
    assert [(min(t.x), max(t.x)) for t in traces(figure, "a: interval")] == [(0, 3), (5, 11)]


def test_each_panel_of_curves_has_its_own_range():
    faint = pd.DataFrame({"series": "a", "x": [0, 1], "value": [0.001, 0.02]})
    layout = curves(faint.assign(value=0.4), faint, x="depth").layout
    assert layout.yaxis.range[1] > 1
    assert 0.02 < layout.yaxis2.range[1] < 0.03


def test_the_histogram_counts_each_kind_around_zero():
    figure = histogram(19, [-2, 0, 0, 3, NAN], [0, 1])
    random, shuffled = figure.data
    assert (random.name, random.x, random.y) == ("random directions (4)", (-2, 0, 3), (1, 2, 1))
    assert (shuffled.x, shuffled.y) == ((0, 1), (1, 1))
    assert figure.layout.shapes[0].x0 == 19
    assert -figure.layout.xaxis.range[0] == figure.layout.xaxis.range[1] > 19


@pytest.mark.parametrize("value", [0, 0.003, -24, 500])
def test_equal_values_make_one_narrow_bar(value):
    figure = histogram(value, [value] * 48)
    (bar,) = figure.data
    assert (bar.y, figure.layout.yaxis.range[1] > 48) == ((48,), True)
    assert abs(bar.x[0] - value) < bar.width < figure.layout.xaxis.range[1] / 5


def test_a_missing_fitted_value_has_no_line():
    layout = histogram(NAN, [0.5]).layout
    assert displayed(layout.annotations[0].text) == "fitted direction: n/a"
    assert not layout.shapes[0].visible


def test_heads_are_coloured_around_zero_and_marked_by_the_corrected_p_value():
    figure = heatmap([0.1, NAN, -0.4, 0.2], [NAN, NAN, 0.01, 0.05])
    cells, outlines, values = figure.data
    assert [*cells.z[0], *cells.z[1]] == close([0.1, NAN, -0.4, 0.2])
    assert (cells.zmin, cells.zmax) == (-0.4, 0.4)
    assert (outlines.x, outlines.base) == ((0,), (0.5,))
    assert values.text[::-1] == ("+10", "n/a", "−40*", "+20")
    assert figure.layout.yaxis.ticktext == ("3 (control)", "9")


def test_numbers_are_coloured_from_zero():
    cells, values = heatmap([0.01, 0.02, 0.5, 0.031], scale="number").data
    assert (cells.zmin, cells.zmax) == (0, 0.5)
    assert values.text[::-1] == ("0.01", "0.02", "0.50", "0.03")


def test_narrow_cells_keep_only_the_signs_of_strong_effects():
    values = heatmap([0.5, -0.5, *[0.01] * 78]).data[-1]
    assert values.text[::-1] == ("+", "−", *[""] * 78)


def test_the_lens_shows_the_top_prediction_and_keeps_repeated_tokens_apart():
    figure = lens([" a", "\n", " a"], " the")
    cells, words = figure.data
    assert [*cells.z[0], *cells.z[1]] == close([0.2, 0.3, 0.4, 0.4, 0.5, 0.6])
    assert words.text == ("␣the",) * 6
    assert figure.layout.xaxis.ticktext == ("␣a", "↵", "␣a")
    assert displayed(cells.hovertext[1][2]).endswith("␣the  60% second  30%")


def test_every_character_of_a_token_leaves_ink():
    assert text.visible(" é\t\n\r\x00\xa0\u200b") == r"␣é⇥↵\r\x00\xa0\u200b"
    assert text.visible("") == "∅"


def test_tokens_run_from_promoted_to_suppressed():
    figure = bars(["1", " no", "1", "?"], [0.5, -2.0, 1.5, NAN])
    promoted, suppressed = figure.data
    assert (promoted.x, promoted.y, suppressed.x, suppressed.y) == ((1.5, 0.5), (0, 1), (-2,), (2,))
    assert figure.layout.yaxis.ticktext == ("1", "1", "␣no", "?")
    assert printed(figure, "logit") == ["+1.50", "+0.50", "−2.00", "n/a"]


def panel_of(words, value):
    rows = pd.DataFrame([{"label": words, "series": words, "note": words, "x": 1, "value": value}])
    return Panel(words, rows, "number", None, (0, 1), words)


DRAWINGS = {
    "forest": lambda words, value: forest(panel_of(words, value)),
    "curves": lambda words, value: plots.curves_figure(
        [panel_of(words, value)], x="layer", title=words, subtitle=words
    ),
    "null": lambda words, value: histogram(value, [value], axis=words),
    "heads": lambda words, value: heatmap([value] * 2, 0.01, "number", words),
    "lens": lambda words, value: lens([words], words),
    "tokens": lambda words, value: bars([words], [value]),
}


@pytest.mark.parametrize("value", [0.0, NAN])
@pytest.mark.parametrize("name", DRAWINGS)
def test_markup_stays_text_even_with_nothing_to_draw(name, value):
    drawn = DRAWINGS[name](MARKUP, value).to_dict()
    for trace in drawn["data"]:
        trace.pop("legendgroup", None)  # an identifier, never shown
    assert "&lt;b&gt;a" in str(drawn)
    assert not re.search(r"<b>a<|&amp; |%\{|\$", str(drawn))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: Panel("y", curve("a", 2), "percent"), "Unknown scale"),
        (lambda: forest(), "at least one Panel"),
        (lambda: forest(Panel("y", curve("a", 2), "share")), "lacks the columns .'label'"),
        (lambda: curves(curve("a", 0)), "no rows"),
        (lambda: curves(curve("a", 2), x="alpha"), "not 'alpha'"),
        (lambda: heatmap([0, 0], scale="share"), "not 'share'"),
    ],
)
def test_a_table_that_cannot_be_drawn_is_refused_with_the_reason(draw, message):
    with pytest.raises(InputError, match=message):
        draw()
