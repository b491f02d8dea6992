"""The figures plot the numbers in their tables, and users' text stays text. Nothing is rendered."""

import html
import re

import numpy as np
import pandas as pd
import plotly.io as pio
import pytest

from intent_interp import plots
from intent_interp.plots import frame, text, theme

FIGURES = ["depth_figure", "dose_heatmap", "dose_response", "probe_curve"]
MARKUP = "<b>a</b> &amp; %{x} $y$"
OPPOSITE = "opposite sign does as well"
SCORE_COLUMNS = ["score", "low", "high", "gain", "gain_low", "gain_high"]


@pytest.fixture
def probe():
    accuracy = np.array([0.5, 0.55, 0.7, 0.8, 0.9, 0.95, 0.95])
    return pd.DataFrame(
        {
            "layer": range(7),
            "accuracy": accuracy,
            "low": accuracy - 0.1,
            "high": accuracy + 0.05,
            "p_value": 0.01,
            "p_corrected": [0.9, 0.5, 0.05, 0.01, 0.01, 0.01, 0.01],
            "null_low": 0.2,
            "null_high": 0.65,
        }
    )


@pytest.fixture
def settings():
    rows = [
        (2, 1.0, 0.55, OPPOSITE),
        (2, -1.0, 0.6, ""),
        (4, 0.5, 0.8, ""),
        (4, -0.5, 0.05, "incoherent"),
        (6, 0.25, 0.9, ""),
        (6, -0.25, 0.2, ""),
        *[(layer, 0.0, 0.5, "") for layer in (2, 4, 6)],
    ]
    table = pd.DataFrame(rows, columns=["layer", "alpha", "score", "flag"])
    coherent = np.where(table["flag"] == "incoherent", 0.3, 0.95)
    gain = table["score"] - 0.5
    return table.assign(
        n=20,
        low=table["score"] - 0.04,
        high=table["score"] + 0.08,
        gain=gain,
        gain_low=gain - 0.1,
        gain_high=gain + 0.1,
        coherent=coherent,
        coherent_low=coherent - 0.1,
        coherent_high=coherent + 0.05,
        usable=table["flag"] == "",
    )


@pytest.fixture
def replies(settings):
    examples = pd.DataFrame({"prompt": ["first", "second", "third"], "score": [0.0, 0.0, 1.0]})
    table = settings[["layer", "alpha"]].merge(examples, how="cross")
    words = [f"{row.prompt} at {row.layer}/{row.alpha}" for row in table.itertuples()]
    return table.assign(reply=words, coherent=True)


@pytest.fixture
def draw(probe, settings, replies):
    """Draws a figure by its name, with any argument replaced."""
    references = {"probe": probe, "chance": 0.5, "bag_of_words": 0.48}
    sweep = {"settings": settings, "replies": replies}
    depth = {
        "toward": "warm",
        "probe_onset": 4,
        "steering_onset": 6,
        "lag_interval": (0, 2),
        "selected": (6, 0.25),
        "random": None,
    }
    arguments = {
        "probe_curve": references | {"onset": 4},
        "depth_figure": references | sweep | depth,
        "dose_response": sweep,
        "dose_heatmap": sweep,
    }
    return lambda name, **changes: getattr(plots, name)(
        **arguments[name] | {"title": "Title"} | changes
    )


def displayed(markup):
    """The text that a reader sees."""
    return html.unescape(re.sub("<[^>]*>", "", markup.replace("<br>", " ")))


def trace(figure, name):
    (found,) = [each for each in figure.data if displayed(each.name or "") == name]
    return found


def notes(figure):
    return [displayed(note.text) for note in figure.layout.annotations]


def shapes(figure):
    return {shape.name: (shape.x0, shape.x1) for shape in figure.layout.shapes}


def by_cell(values):
    """A grid's printed values, by column and row."""
    rows = [round(base + height / 2) for base, height in zip(values.base, values.y, strict=True)]
    return dict(zip(zip(values.x, rows, strict=True), values.text, strict=True))


def close(values):
    return pytest.approx(list(values), nan_ok=True)


@pytest.mark.parametrize("name", ["probe_curve", "depth_figure"])
def test_probe_accuracy_is_drawn_with_its_interval_and_references(draw, probe, name):
    figure = draw(name, probe=probe[::-1])
    assert trace(figure, "accuracy").y == close(probe["accuracy"])
    assert trace(figure, "95% interval").y == close([*probe["high"], *probe["low"][::-1]])
    assert set(trace(figure, "permutation null, 95%").y) == {0.2, 0.65}
    assert set(trace(figure, "bag of words, 48%").y) == {0.48}
    assert figure.layout.yaxis.range[0] < 0.2
    assert shapes(figure)["probe onset"] == (4, 4)


def test_layers_are_significant_by_the_corrected_p_value(draw):
    figure = draw("probe_curve")
    assert trace(figure, "corrected p < 0.05").x == (3, 4, 5, 6)
    assert trace(figure, "not significant").x == (0, 1, 2)


def test_a_single_layer_still_shows_its_interval(draw, probe):
    assert np.ptp(trace(draw("probe_curve", probe=probe[4:5]), "95% interval").x) > 0


def test_both_signs_are_drawn_with_intervals_against_the_baseline(draw):
    figure = draw("depth_figure")
    toward = trace(figure, "+α, toward warm")
    assert np.round(toward.x).tolist() == [2, 4, 6]
    assert toward.y == close([np.nan, 0.8, 0.9])
    assert toward.error_y.array[1:] == close([0.08, 0.08])
    assert toward.error_y.arrayminus[1:] == close([0.04, 0.04])
    assert set(trace(figure, "unsteered, 50%").y) == {0.5}
    assert trace(figure, "its 95% interval").y == close([0.58, 0.58, 0.46, 0.46])
    assert trace(figure, "dose").text == ("1", "0.5", "0.25")


def test_an_unusable_setting_breaks_the_line_and_is_explained(draw):
    figure = draw("depth_figure")
    assert trace(figure, "−α, away").y == close([0.6, np.nan, 0.2])
    assert trace(figure, "−α, away: unusable: incoherent").y == (0.05,)
    assert trace(figure, f"+α, toward warm: unusable: {OPPOSITE}").marker.color == "white"
    assert trace(figure, "unusable: incoherent").showlegend is not False


@pytest.mark.parametrize(
    ("onset", "interval", "caption"),
    [
        (6, (0, 2), "Lag: +2 layers 95% interval 0 to +2"),
        (4, (-2, 2), "Lag: 0 layers 95% interval −2 to +2"),
        (3, None, "Lag: −1 layer"),
    ],
)
def test_the_lag_is_the_steering_onset_minus_the_probe_onset(draw, onset, interval, caption):
    figure = draw("depth_figure", steering_onset=onset, lag_interval=interval)
    assert caption in notes(figure)
    assert shapes(figure)["steering onset"] == (onset, onset)
    assert shapes(figure).get("lag interval") == (interval and (4 + interval[0], 4 + interval[1]))


@pytest.mark.parametrize(("missing", "present"), [("probe", "steering"), ("steering", "probe")])
def test_no_lag_is_drawn_without_both_onsets(draw, missing, present):
    figure = draw("depth_figure", **{f"{missing}_onset": None})
    assert list(shapes(figure)) == [f"{present} onset"]
    assert f"Lag: not defined no {missing} onset" in notes(figure)
    assert not any(note.showarrow for note in figure.layout.annotations)


def test_the_selected_setting_is_ringed_above_its_random_directions(draw):
    random = pd.DataFrame({"layer": [6], "alpha": 0.25, "score": 0.5, "low": 0.4, "high": 0.6})
    figure = draw("depth_figure", random=random)
    assert trace(figure, "selected: layer 6, α +0.25").y == (0.9,)
    dots = trace(figure, "random directions, same norm")
    assert (dots.y, dots.error_y.array) == ((0.5,), pytest.approx((0.1,)))
    assert set(np.round(dots.x)) == {6}


def test_a_selected_setting_that_was_not_tried_is_an_error(draw):
    with pytest.raises(ValueError, match="not in the settings"):
        draw("depth_figure", selected=(6, 1.0))


def test_dose_labels_of_neighbouring_layers_do_not_collide(draw, probe):
    deep = pd.concat([probe, probe[:1].assign(layer=79)])
    assert len(set(trace(draw("depth_figure"), "dose").y)) == 1
    assert len(set(trace(draw("depth_figure", probe=deep), "dose").y)) > 1


def test_the_lens_adds_a_panel_below_and_leaves_the_others_their_size(draw):
    lens = pd.DataFrame({"series": "wanted", "x": range(12), "value": np.linspace(0, 0.01, 12)})
    plain, figure = draw("depth_figure").layout, draw("depth_figure", lens=lens)
    line = next(each for each in figure.data if each.name == "wanted")
    assert (line.y, line.yaxis) == (close(lens["value"]), "y3")
    assert 0.01 < figure.layout.yaxis3.range[1] < 0.02
    assert figure.layout.xaxis.range[1] > 11

    def pixels(layout, axis):
        return np.ptp(layout[axis].domain) * (layout.height - layout.margin.t - layout.margin.b)

    for axis in ("yaxis", "yaxis2"):
        assert pixels(figure.layout, axis) == pytest.approx(pixels(plain, axis))


def test_dose_response_runs_through_the_baseline_at_each_layer(draw):
    line = trace(draw("dose_response"), "layer 6")
    assert line.x == pytest.approx([-0.25, 0, 0.25], abs=0.02)
    assert line.y == close([0.2, 0.5, 0.9])


def test_ordered_colours_stay_ordered_in_greyscale():
    channels = [list(bytes.fromhex(colour[1:])) for colour in theme.ordered_colours(12)]
    assert (np.diff(np.array(channels) @ [0.299, 0.587, 0.114]) < 0).all()


def test_the_heatmap_colours_only_usable_gains_around_zero(draw):
    cells = draw("dose_heatmap").data[0]
    blank = np.nan
    assert cells.z[0] == close([0.1, blank, blank, 0, blank, blank, blank])
    assert cells.z[1] == close([blank, blank, blank, 0, blank, 0.3, blank])
    assert cells.z[2] == close([blank, blank, -0.3, 0, 0.4, blank, blank])
    assert (cells.zmin, cells.zmax) == close([-0.4, 0.4])


def test_the_heatmap_prints_tried_cells_and_hatches_unusable_ones(draw, settings):
    figure = draw("dose_heatmap")
    values, hatched = trace(figure, "values"), trace(figure, "unusable: incoherent")
    printed = by_cell(values)
    assert len(printed) == len(settings)
    assert (printed[1, 1], printed[4, 2]) == ("−45", "+40")
    assert (hatched.x, hatched.base) == ((1,), (0.5,))


def test_coherence_is_drawn_and_named_when_there_is_no_scorer(draw, settings, replies):
    tables = {
        "settings": settings.drop(columns=SCORE_COLUMNS),
        "replies": replies.drop(columns="score"),
    }
    curve, cells = draw("dose_response", **tables), draw("dose_heatmap", **tables).data[0]
    assert trace(curve, "layer 4: unusable: incoherent").y == (0.3,)
    assert cells.z[2][4] == 0.95
    assert curve.layout.yaxis.title.text == "Coherent replies"
    assert cells.colorbar.title.text.startswith("Coherent replies")


def test_a_hover_shows_the_first_prompts_and_not_the_best(draw):
    hover = displayed(trace(draw("depth_figure"), "+α, toward warm").hovertext[2])
    assert "score 90% (86% to 98%) gain +40 points (+30 to +50)" in hover
    assert "first at 6/0.25" in hover
    assert "second at 6/0.25" in hover
    assert "third" not in hover


def test_a_long_reply_is_cut_short_in_a_hover(draw, replies):
    figure = draw("dose_response", replies=replies.assign(reply="word\n" * 2000))
    hover = trace(figure, "layer 6").hovertext[0]
    assert hover.endswith("…")
    assert len(hover) < 1000


@pytest.mark.parametrize("name", FIGURES)
def test_markup_in_users_text_is_shown_as_written(draw, replies, name):
    changes = {"title": MARKUP, "subtitle": MARKUP}
    if name != "probe_curve":
        changes["replies"] = replies.assign(prompt=MARKUP, reply=MARKUP)
    if name == "depth_figure":
        changes |= {"toward": MARKUP, "measure": MARKUP}
    figure = draw(name, **changes)
    assert displayed(figure.layout.title.text) == MARKUP
    assert displayed(figure.layout.title.subtitle.text).strip() == MARKUP
    assert not re.search(r"<b>a<|&amp; |%\{|\$", str(figure.to_dict()))


def test_control_characters_become_spaces():
    assert text.escape("a\r\n\x00b\ud800") == "a b"


@pytest.mark.parametrize("words", ["a long verdict " * 30, "x" * 400, "很好" * 100, "<&>" * 100])
def test_wrapping_loses_nothing(words):
    lines = [html.unescape(line) for line in text.plain(words, 41).split("<br>")]
    assert max(map(len, lines)) <= 41
    assert "".join(lines).replace(" ", "") == words.replace(" ", "")


@pytest.mark.parametrize("wide", ["很", "W", "🙂"])
def test_wide_characters_count_twice(wide):
    assert text.wrap(wide * 12, 10) == [wide * 5, wide * 5, wide * 2]


def test_a_word_that_is_cut_short_keeps_its_start():
    assert text.wrap("neurotransmitter", 8, max_lines=1) == ["neurotr…"]


def test_only_the_named_subtitle_is_dropped_and_its_height_with_it():
    verdict = f"{MARKUP} " * 20
    figure = frame.new_figure("Title", verdict, 300)
    assert frame.without_subtitle(figure, verdict) == frame.new_figure("Title", "", 300)
    assert frame.without_subtitle(figure, "Something else.") is figure


def test_a_long_heading_adds_height_and_leaves_the_plot_area_alone():
    short = frame.new_figure("a", "", 300).layout
    long = frame.new_figure("title " * 40, "verdict " * 60, 300).layout
    assert long.height - short.height == long.margin.t - short.margin.t > 100


@pytest.mark.parametrize("name", FIGURES)
def test_drawing_changes_neither_the_tables_nor_plotly(draw, probe, settings, replies, name):
    def state():
        tables = [table.to_json() for table in (probe, settings, replies)]
        return pio.templates.default, list(pio.templates), tables

    before = state()
    draw(name).to_json()
    assert state() == before


def test_a_p_value_is_not_split_over_two_lines():
    assert text.wrap("It steers, p = 0.01", 16) == ["It steers,", "p = 0.01"]
