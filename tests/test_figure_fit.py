"""In a real browser, no figure clips or overlaps its text, in a narrow font or a wide one."""

import html
import json
import re
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import plotly.graph_objects as go
import pytest
from awkward_figures import awkward_figures
from browser import rendered_dom
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

HERE = Path(__file__).parent
# The first has Arial's metrics. The second is what Linux falls back on.
FONTS = {"Liberation Sans": "fonts-liberation", "DejaVu Sans": "fonts-dejavu-core"}


def measured(figures, font, folder):
    """Whether the font is installed, and each figure's faults and kinds of part."""
    call = f"measure({to_json_plotly(figures)}, {json.dumps(font)})"
    scripts = [get_plotlyjs(), (HERE / "figure_fit.js").read_text(encoding="utf-8"), call]
    page = folder / f"{font}.html"
    body = "".join(f"<script>{script}</script>" for script in scripts)
    page.write_text(f'<!DOCTYPE html><meta charset="utf-8"><body>{body}', encoding="utf-8")
    found = re.search(r"<html>(\{.*\})</html>", rendered_dom(page))
    assert found, "The page did not finish drawing its figures."
    return json.loads(html.unescape(found[1]))


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    saved = runpy.run_path(str(HERE.parent / "figures" / "scripts" / "redraw.py"))[
        "saved_figures"
    ]()
    figures = {name: figure.to_dict() for name, figure in (saved | awkward_figures()).items()}
    folder = tmp_path_factory.mktemp("figures")
    with ThreadPoolExecutor() as pool:
        found = pool.map(lambda font: measured(figures, font, folder), FONTS)
    return dict(zip(FONTS, found, strict=True))


@pytest.mark.parametrize("font", FONTS)
def test_nothing_is_clipped_or_overlaps(pages, font):
    assert pages[font]["installed"], f"{font} is missing: install {FONTS[font]}."
    figures = pages[font]["figures"]
    faults = [f"{name}: {fault}" for name, found in figures.items() for fault in found["faults"]]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("font", FONTS)
def test_every_published_figure_and_every_kind_of_part_was_measured(pages, font):
    figures = pages[font]["figures"]
    assert {path.stem for path in HERE.parent.glob("figures/*.png")} <= set(figures)
    assert all("plot area" in found["kinds"] for found in figures.values())
    assert "subtitle" in figures["awkward-untitled"]["kinds"]
    assert set(figures["awkward-heads"]["kinds"]) | set(figures["awkward-depth"]["kinds"]) == {
        *("title", "subtitle", "legend", "colour bar", "axis title"),
        *("tick", "annotation", "value", "plot area"),
    }


def test_a_missing_font_and_each_kind_of_fault_are_noticed(tmp_path):
    layout = {"width": 300, "title": {"text": "wide " * 40}, "showlegend": True, "legend_x": 0.5}
    figure = go.Figure(go.Scatter(y=[0, 1])).update_layout(layout)
    figure.update_xaxes(tickvals=[0, 0.03], ticktext=["slanted", "slanted"], tickangle=-45)
    found = measured({"bad": figure.to_dict()}, "No Such Font", tmp_path)
    assert not found["installed"]
    faults = "\n".join(found["figures"]["bad"]["faults"])
    assert re.search("title .* is clipped", faults)
    assert re.search("legend .*overlaps plot area", faults)
    assert "tick slanted overlaps tick slanted" in faults
