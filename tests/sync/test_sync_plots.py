"""SYNC's figures plot the numbers in their tables, and text stays text. Nothing is rendered."""

import re

import numpy as np
import pandas as pd
import pytest
from test_plots import MARKUP, by_cell, close, displayed, shapes, trace

from sync_comm import plots
from sync_comm.plots import success
from sync_comm.plots.experiments import experiment_figure


def with_intervals(table, column, prefix=""):
    return table.assign(
        **{f"{prefix}low": table[column] * 0.9, f"{prefix}high": table[column] + 0.05}
    )


@pytest.fixture
def routes():
    rows = [
        ("early", "Write at depth 0.1", "write", 0.7, 1.0),
        ("text", "Words as text", "text", 0.8, 0.9),
        ("late", "Write at depth 0.8", "write", 0.1, 0.6),
        ("none", "No message", "control", 0.0, 1.0),
    ]
    table = pd.DataFrame(rows, columns=["route", "label", "role", "success", "validity"])
    return with_intervals(table, "success").assign(changed=0.75, unchanged=0.95, n=144)


@pytest.fixture
def cells():
    rows = [
        (0.5, 12, 1.0, 0.2, 0.95),
        (0.1, 2, 1.0, 0.7, 1.0),
        (0.8, 19, 1.0, 0.0, 0.5),
        (0.1, 2, 4.0, 0.9, 0.85),
        (0.5, 12, 4.0, 0.4, 1.0),
    ]
    table = pd.DataFrame(rows, columns=["depth", "layer", "gamma", "success", "validity"])
    return with_intervals(table, "success")


@pytest.fixture
def probe():
    table = pd.DataFrame(
        {"depth": [0.5, 0.2, 0.1], "layer": [12, 5, 2], "binding": [0.3, 0.8, 0.9]}
    )
    return with_intervals(table, "binding")


@pytest.fixture
def senders():
    rows = [
        ("string matching", "paraphrased", 0.0, np.nan, np.nan),
        ("gpt2 (ranking)", "literal", 0.9, 0.8, 0.02),
        ("gpt2 (ranking)", "paraphrased", 0.5, 0.4, 0.1),
        ("string matching", "literal", 0.95, 0.7, 0.0),
    ]
    measures = ["recall", "precision", "wrong_object"]
    table = pd.DataFrame(rows, columns=["sender", "wording", *measures])
    for measure in measures:
        table = with_intervals(table, measure, f"{measure}_")
    return table


@pytest.fixture
def draw(routes, cells, probe, senders):
    """Draws a figure by its name, with any argument replaced."""
    references = {"text": (0.8, 0.7, 0.85), "threshold": 0.786, "selected": 0.1}
    arguments = {
        "success_by_route": {"table": routes},
        "success_by_depth": {"scan": cells[cells["gamma"] == 1], "probe": probe} | references,
        "depth_by_strength": {"scan": cells, "selected": (0.5, 4.0)},
        "sender_scores": {"table": senders},
        "experiment_figure": {
            "experiment": "sources",
            "table": routes.assign(condition=routes["label"], route="write"),
            "contrasts": pd.DataFrame(),
            "details": None,
            "subtitle": "",
        },
    }
    return lambda name, **changes: getattr(plots, name)(
        **arguments[name] | {"title": "Title"} | changes
    )


def printed(figure, name):
    return [displayed(note.text) for note in figure.layout.annotations if note.name == name]


def names(figure):
    return {displayed(each.name or "") for each in figure.data}


def test_routes_run_from_the_top_in_the_tables_order(draw, routes):
    figure = draw("success_by_route", table=routes.set_axis([7, 7, 1, 0]))
    axis = figure.layout.yaxis
    assert list(axis.ticktext) == routes["label"].tolist()
    assert axis.range[0] > axis.range[1]
    assert printed(figure, "success") == ["70%", "80%", "10%", "0%"]
    assert printed(figure, "interval")[0] == "63% to 75%"


def test_a_route_has_its_interval_its_roles_colour_and_the_rest_on_hover(draw):
    figure = draw("success_by_route")
    dots = [trace(figure, f"{role}: valid") for role in ("write", "text", "control")]
    assert [(dot.x, dot.y) for dot in dots] == [((0.7,), (0,)), ((0.8,), (1,)), ((0,), (3,))]
    assert len({dot.marker.color for dot in dots}) == 3
    assert dots[0].error_x.arrayminus + dots[0].error_x.array == close([0.07, 0.05])
    assert re.search("changed .* 75% .* unchanged .* 95% 144", displayed(dots[0].hovertext[0]))
    assert figure.layout.xaxis.range[0] < 0


def test_a_route_with_few_valid_answers_is_hollow_and_has_no_bar(draw, routes):
    figure = draw("success_by_route")
    hollow = trace(figure, "write: under 90% valid")
    assert (hollow.x, hollow.marker.color) == ((0.1,), "white")
    assert trace(figure, "bars").y == (0, 1, 3)
    assert printed(figure, "validity") == ["100%", "90%", "60%", "100%"]
    assert "under 90% valid" in names(figure)
    assert "under 90% valid" not in names(draw("success_by_route", table=routes[:2]))


@pytest.mark.parametrize(
    ("validity", "label", "valid"),
    [(0.896, "89.6%", False), (0.8999, "89.9%", False), (0.9 - 1e-15, "90%", True)],
)
def test_printed_validity_falls_on_the_same_side_of_the_line_as_the_mark(validity, label, valid):
    assert success.validity_label(validity) == label
    assert success.is_valid(pd.DataFrame({"validity": [validity]})).item() == valid


def test_long_labels_are_cut_to_fit_their_row(draw, routes):
    layout = draw("success_by_route", table=routes.assign(label="long name " * 30)).layout
    lines = layout.yaxis.ticktext[0].split("<br>")
    assert len(lines) == 2
    assert lines[-1].endswith("…")


def test_a_label_breaks_before_its_bracket_only_when_it_must_wrap(draw, senders):
    long = senders.replace("string matching", "SmolLM2-1.7B-Instruct (prompted JSON)")
    ticks = draw("sender_scores", table=long).layout.yaxis.ticktext
    assert ticks == ("SmolLM2-1.7B-Instruct<br>(prompted JSON)", "gpt2 (ranking)")


def test_success_is_drawn_in_depth_order_against_text(draw):
    figure = draw("success_by_depth")
    curve = trace(figure, "write, 95% interval")
    assert curve.x == (0.1, 0.5, 0.8)
    assert curve.y == close([0.7, 0.2, np.nan])
    assert curve.error_y.arrayminus[:2] == close([0.07, 0.02])
    hollow = trace(figure, "unusable: answers under 90% valid")
    assert (hollow.x, hollow.y, hollow.marker.color) == ((0.8,), (0,), "white")
    assert set(trace(figure, "text, 80%").y) == {0.8}
    assert set(trace(figure, "its 95% interval").y) == {0.7, 0.85}


def test_the_probe_has_its_own_panel_and_threshold(draw):
    figure = draw("success_by_depth")
    curve = trace(figure, "pairs bound, 95% interval")
    line = trace(figure, "predicted usable from 78.6%")
    assert curve.y == (0.9, 0.8, 0.3)
    assert set(line.y) == {0.786}
    assert line.yaxis == curve.yaxis != trace(figure, "text, 80%").yaxis


@pytest.mark.parametrize(
    ("missing", "measure", "absent"),
    [
        ("probe", "Scenes with every answer right", "predicted usable from 78.6%"),
        ("scan", "Word pairs bound", "text, 80%"),
    ],
)
def test_either_panel_stands_alone(draw, missing, measure, absent):
    figure = draw("success_by_depth", **{missing: None})
    assert (figure.layout.yaxis.title.text, figure.layout.yaxis.domain) == (measure, (0, 1))
    assert absent not in names(figure)


def test_depth_ticks_give_the_block_and_thin_out_when_crowded(draw):
    ticks = draw("success_by_depth").layout.xaxis.ticktext
    assert list(map(displayed, ticks)) == ["0.1 (2)", "0.2 (5)", "0.5 (12)", "0.8 (19)"]
    every = pd.DataFrame({"layer": range(79), "depth": np.arange(79) / 80, "binding": 0.5})
    axis = draw("success_by_depth", probe=with_intervals(every, "binding")).layout.xaxis
    assert 5 < len(axis.tickvals) < 16


def test_the_selected_depth_is_ringed_in_each_panel_that_tried_it(draw):
    def rings(figure):
        return [y for each in figure.data if each.name == "selected" for y in each.y]

    figure = draw("success_by_depth")
    assert (rings(figure), shapes(figure)) == ([0.9, 0.7], {"selected": (0.1, 0.1)})
    assert rings(draw("success_by_depth", selected=0.2)) == [0.8]
    bare = draw("success_by_depth", selected=None, text=None)
    assert (rings(bare), shapes(bare)) == ([], {})


def test_the_grid_colours_only_valid_cells_on_a_fixed_scale(draw):
    figure = draw("depth_by_strength")
    colours, hatched = figure.data[0], trace(figure, "unusable: answers under 90% valid")
    assert np.ravel(colours.z).tolist() == close([0.7, np.nan, 0.2, 0.4, np.nan, np.nan])
    assert (colours.zmin, colours.zmax) == (0, 1)
    assert (hatched.x, hatched.base) == ((0, 1), (1.5, -0.5))
    assert figure.layout.xaxis.ticktext == ("1", "4")
    assert figure.layout.yaxis.ticktext == ("0.1 (2)", "0.5 (12)", "0.8 (19)")


def test_the_grid_prints_tried_cells_and_outlines_the_selected_one(draw):
    figure = draw("depth_by_strength")
    values = trace(figure, "values")
    shown = by_cell(values)
    assert shown == {(0, 0): "70%", (1, 0): "90%", (0, 1): "20%", (1, 1): "40%", (0, 2): "0%"}
    outline = figure.layout.shapes[-1]
    assert (outline.x0, outline.x1, outline.y0, outline.y1) == (0.5, 1.5, 0.5, 1.5)
    assert not draw("depth_by_strength", selected=None).layout.shapes


def test_each_sender_measure_has_a_panel_with_the_wordings_apart(draw):
    figure = draw("sender_scores")
    literal, paraphrased = trace(figure, "recall: literal"), trace(figure, "recall: paraphrased")
    assert figure.layout.yaxis.ticktext == ("string matching", "gpt2 (ranking)")
    assert dict(zip(np.round(literal.y), literal.x, strict=True)) == {0: 0.95, 1: 0.9}
    assert min(literal.y) < 0 < min(paraphrased.y) < 0.5
    wrong = trace(figure, "wrong_object: literal")
    assert (wrong.x, wrong.error_x.array) == ((0.02, 0), close([0.05, 0.05]))
    assert len({literal.xaxis, wrong.xaxis, trace(figure, "precision: literal").xaxis}) == 3


def test_a_sender_that_sent_nothing_has_no_precision_rather_than_zero(draw):
    figure = draw("sender_scores")
    assert trace(figure, "precision: paraphrased").x == close([np.nan, 0.4])
    assert printed(figure, "precision: paraphrased") == ["n/a", "40%"]
    assert printed(figure, "recall: paraphrased") == ["0%", "50%"]


def test_what_cannot_be_drawn_is_refused_with_its_cause(draw, routes, senders, cells):
    for name, changes, cause in [
        ("success_by_route", {"table": routes.assign(role="other")}, "Unknown roles"),
        ("success_by_route", {"table": routes[:0]}, "no rows"),
        ("sender_scores", {"table": senders.assign(wording="other")}, "Unknown wordings"),
        ("success_by_depth", {"scan": None, "probe": None}, "a scan, a probe or both"),
        ("depth_by_strength", {"scan": cells[:0]}, "no rows"),
        ("depth_by_strength", {"selected": (0.8, 4.0)}, "not in the scan"),
    ]:
        with pytest.raises(ValueError, match=cause):
            draw(name, **changes)


@pytest.mark.parametrize("name", plots.__all__)
def test_markup_in_users_text_is_shown_as_written(draw, routes, senders, name):
    changes = {
        "success_by_route": {"table": routes.assign(label=MARKUP)},
        "sender_scores": {"table": senders[1:3].assign(sender=MARKUP)},
    }.get(name, {})
    figure = draw(name, title=MARKUP, subtitle=MARKUP, **changes)
    assert displayed(figure.layout.title.text) == MARKUP
    assert displayed(figure.layout.title.subtitle.text).strip() == MARKUP
    assert not changes or displayed(figure.layout.yaxis.ticktext[0]) == MARKUP
    assert not re.search(r"<b>a<|&amp; |%\{|\$", str(figure.to_dict()))


@pytest.mark.parametrize("name", plots.__all__)
def test_drawing_leaves_the_tables_alone(draw, routes, cells, probe, senders, name):
    before = [table.to_json() for table in (routes, cells, probe, senders)]
    draw(name).to_json()
    assert [table.to_json() for table in (routes, cells, probe, senders)] == before


@pytest.mark.parametrize(("n_receivers", "wrapped"), [(2, True), (7, False)])
def test_a_grid_of_links_keeps_real_model_names_whole(n_receivers, wrapped):
    names = [f"SmolLM2-1.7B-Instruct (depth 0.{n}, γ = 2)" for n in range(n_receivers)]
    senders = [f"{MARKUP} {n}" for n in range(n_receivers)]
    links = pd.DataFrame({"sender": senders, "receiver": names, "outcome": "recovers"})
    table = links[["sender", "receiver"]].merge(
        pd.DataFrame({"route": ["write", "text", "reassigned"]}), how="cross"
    )
    table = table.assign(condition=table["receiver"], success=0.5, validity=1.0, n=48)
    table = with_intervals(table, "success")
    figure = experiment_figure("links", table, table[:0], links, title="Links", subtitle="")
    layout = figure.layout
    assert ("<br>" in layout.xaxis.ticktext[0]) == wrapped
    assert [tick.replace("<br>", " ") for tick in layout.xaxis.ticktext] == names
    assert "<b>" not in layout.yaxis.ticktext[0]
