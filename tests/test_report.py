"""The report is one offline page, on which figures are drawn and users' text stays text."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

import pandas as pd
import pytest
from browser import rendered_dom
from plotly.graph_objects import Figure

from intent_interp import plots
from intent_interp.core import Claim, InputError, display
from intent_interp.plots.report import render

MARKUP = ["<script>", "</script><i>x</i>", "<!-- &amp;", '<img src="x.png">']
WORDS = " ".join(MARKUP)


@dataclass
class Stated(Claim):
    name: str = "name"
    claim: str = "claim"
    outcome: str = "held"
    verdict: str = "verdict"
    figure: Figure | None = None
    tables: dict = field(default_factory=dict)

    def plot(self):
        return self.figure

    def _evidence(self):
        return self.tables


class Page(HTMLParser):
    """Every element as (tag, attributes, the text before its first child)."""

    def __init__(self, source):
        super().__init__()
        self.elements, self.open = [], False
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.elements.append([tag, dict(attrs), ""])
        self.open = True

    def handle_endtag(self, tag):
        self.open = False

    def handle_data(self, data):
        if self.open:
            self.elements[-1][2] += data

    def texts(self, tag, style=None):
        return [
            words
            for name, attributes, words in self.elements
            if name == tag and (style is None or style in attributes.get("class", "").split())
        ]

    def values(self, *names):
        return [given[name] for _, given, _ in self.elements for name in names if name in given]


def page_of(table, **options):
    claim = Stated(tables={"rows": table})
    return Page(render("Title", [claim], notes={}, provenance={}, **options))


@pytest.fixture(scope="module")
def source():
    rows = pd.DataFrame({"label": MARKUP[:2], "value": [0.25, 0.75]})
    panel = plots.Panel("Score", rows, "share", 0.5, (0.4, 0.6), "chance")
    forest = plots.forest_figure([panel], title=WORDS)
    cells = pd.DataFrame({"layer": [0, 1], "position": 0, "rank": 0, "probability": 0.5})
    lens = plots.lens_grid(cells.assign(token="a", prediction="b"), title="Lens")
    claims = [
        Stated(WORDS, WORDS, "held", WORDS, forest, {WORDS: pd.DataFrame({WORDS: MARKUP})}),
        Stated("Lens", "It is read late.", "failed", "No.", lens, {}),
        Stated("Heads", "A head carries it.", "not run", "", None, {}),
    ]
    provenance = {"model": WORDS, "settings": {"alphas": [0.03125, 1]}}
    return render(WORDS, claims, notes={WORDS: [WORDS]}, provenance=provenance)


@pytest.fixture(scope="module")
def shown(source, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(source, encoding="utf-8")
    return Page(rendered_dom(path))


def test_a_browser_draws_every_figure(shown):
    assert shown.texts("text", "gtitle") == [WORDS, "Lens"]
    assert sum(tag == "path" and "data-index" in given for tag, given, _ in shown.elements) == 2
    assert len(shown.texts("path", "point")) == 2
    assert len(shown.texts("image")) == 1  # the heatmap's cells


def test_markup_stays_text_in_a_browser(shown):
    assert shown.texts("td", "word") == MARKUP
    assert set(MARKUP[:2]) <= set(shown.texts("text"))
    for tag in ("title", "h1", "h2", "a", "p", "th", "li", "dd"):
        assert WORDS in shown.texts(tag)
    assert shown.texts("i") == shown.texts("img") == []


def test_the_page_refers_to_nothing_outside_itself(shown):
    links = shown.values("src", "href", "xlink:href", "srcset", "data", "action")
    assert [link for link in links if not link.startswith(("#", "data:", "blob:"))] == []
    assert not any("@import" in css or "url(http" in css for css in shown.texts("style"))
    assert any("default-src 'none'" in policy for policy in shown.values("content"))


def test_plotly_is_inlined_once(source):
    assert sum(len(script) > 1e6 for script in Page(source).texts("script")) == 1


def test_the_summary_links_each_outcome_to_its_claim(source):
    page = Page(source)
    assert page.texts("p", "tally") == ["3 claims: 1 held, 1 failed, 1 not run."]
    assert page.texts("span", "outcome") == ["held", "failed", "not run"] * 2
    anchors = [given["id"] for tag, given, _ in page.elements if tag == "section" and given]
    assert page.values("href") == [f"#{anchor}" for anchor in anchors]
    assert "0.03125, 1" in page.texts("dd")


@pytest.mark.parametrize("verdict", ["It steers.", "Something else."])
def test_a_subtitle_is_printed_once_and_the_figure_is_left_alone(verdict):
    tokens = pd.DataFrame({"token": ["a"], "logit": [1.0]})
    figure = plots.token_bars(tokens, title="Title", subtitle="It steers.")
    before = figure.to_json()
    claim = Stated(verdict=verdict, figure=figure)
    assert render("Title", [claim], notes={}, provenance={}).count("It steers.") == 1
    assert figure.to_json() == before


def test_long_tables_and_long_replies_are_shown_whole():
    replies = [f"{number}\n{'word ' * 100}" for number in range(300)]
    assert page_of(pd.DataFrame({"reply": replies})).texts("td", "prose") == replies


def test_only_floats_are_rounded():
    table = pd.DataFrame({"float": [0.123456, 1234.56, None], "n": 12345, "text": "0.123456"})
    page = page_of(table)
    assert page.texts("td", "number") == ["0.123", "12345", "1235", "12345", "n/a", "12345"]
    assert page.texts("td", "word") == ["0.123456"] * 3


def test_a_named_index_and_unprintable_characters_are_shown():
    table = pd.DataFrame({"reply": ["a\x00\ud800"]}, pd.Index([7], name="layer"), dtype=object)
    assert page_of(table).texts("td")[-2:] == ["7", r"a\x00\ud800"]


def test_an_unknown_outcome_is_refused():
    with pytest.raises(InputError, match="Unknown outcome 'passed'"):
        render("Title", [Stated(outcome="passed")], notes={}, provenance={})


def test_with_tables_chooses_what_is_shown():
    table = pd.DataFrame({"layer": [0, 1]})
    page = page_of(table, with_tables=lambda tables: {"From 1": tables["rows"] + 1})
    assert page.texts("summary") == ["From 1 "]
    assert page.texts("td", "number") == ["1", "2"]


def test_markup_stays_text_in_a_notebook_card():
    body = display.text_table(pd.DataFrame({WORDS: [f"{WORDS}\n"]}))
    body += display.tokens([WORDS, "\n"], [1]) + display.shaded_tokens([WORDS], [-1], [0.12345])
    page = Page(display.card(WORDS, WORDS, body=body))
    assert page.texts("b") == page.texts("th") == [WORDS]
    assert page.texts("td") == [f"{WORDS}\n"]
    assert page.texts("span") == [WORDS, "↵\n", WORDS]
    assert WORDS in page.texts("p")
    assert page.values("title") == ["0.123"]
    assert "</span><span" in body  # a space between tokens would show
