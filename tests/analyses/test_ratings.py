import csv
import hashlib
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import intent_interp as ii
from intent_interp.analyses.ratings import rater_agreement, rating_sheet
from intent_interp.core.errors import InputError, StorageError

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
QUESTION = "Is it kind?"
# 20 yes-yes, 5 yes-no, 10 no-yes, 15 no-no: 0.7 agree against 0.5 by chance, so kappa is 0.4.
ANA = [1] * 25 + [0] * 25
BEN = [1] * 20 + [0] * 5 + [1] * 10 + [0] * 15


def numbered(n, **columns):
    texts = {"prompt": [f"p{i}" for i in range(n)], "reply": [f"r{i}" for i in range(n)]}
    return pd.DataFrame(texts).assign(**columns)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def write(path, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


@pytest.fixture
def filled(tmp_path):
    """Sheets in which each named rater gives reply `r<i>` their i-th rating."""

    def fill(replies, question=QUESTION, **raters):
        paths = []
        for seed, (name, ratings) in enumerate(raters.items()):
            path = rating_sheet(replies, tmp_path / f"{name}.csv", question=question, seed=seed)
            header, *rows = rows_of(path)
            rows = [[*row[:-1], ratings[int(row[2].strip('"r'))]] for row in rows]
            paths.append(write(path, [header, *rows]))
        return paths

    return fill


def test_a_sheet_depends_on_nothing_but_the_distinct_texts(tmp_path):
    plain = numbered(30)
    told = pd.concat([plain.assign(alpha=0, score=0), plain[:9].assign(alpha=1, score=1)])[::-1]
    first = rating_sheet(plain, tmp_path / "a.csv", question=QUESTION)
    second = rating_sheet(SimpleNamespace(replies=told), tmp_path / "b.csv", question=QUESTION)
    assert first.read_bytes() == second.read_bytes()
    header, *rows = rows_of(first)
    assert header == ["id", "message", "reply", "question", "rating"]
    order = [row[2].strip('"') for row in rows]
    assert sorted(order) == sorted(plain["reply"])
    assert order != list(plain["reply"])
    assert {row[4] for row in rows} == {""}


def test_the_seed_picks_the_sample(tmp_path):
    paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for seed, path in enumerate(paths):
        rating_sheet(numbered(40), path, question=QUESTION, n=7, seed=seed)
    first, second = ({row[0] for row in rows_of(path)[1:]} for path in paths)
    assert len(first) == len(second) == 7
    assert first != second


def test_ids_keep_their_published_form(tmp_path):
    [_, row] = rows_of(rating_sheet(numbered(1), tmp_path / "a.csv", question=QUESTION))
    assert row[0] == "item-" + hashlib.sha256(b'["p0", "r0"]').hexdigest()[:12]


def test_awkward_text_stays_text_and_reads_back(tmp_path):
    texts = ["=1+1", "-2", "@a", "NA", "007", "1/2", "", "é 你好", 'a,"b";\r\nc', "x\ry", "a\0b"]
    replies = pd.DataFrame({"prompt": "=A1", "reply": texts, "score": 1})
    path = rating_sheet(replies, tmp_path / "a.csv", question="+?")
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    sheet = pd.read_csv(path)
    assert set(sheet["reply"]) == {f'"{text}"'.replace("\0", "\ufffd") for text in texts}
    assert {*sheet["message"], *sheet["question"]} == {'"=A1"', '"+?"'}
    sheet.assign(rating=1.0).to_csv(path, index=False)
    assert rater_agreement(replies, path).ratings["reply"].tolist() == texts


def test_a_sheet_is_never_overwritten(filled):
    [path] = filled(numbered(2), ana=[1, 0])
    before = path.read_bytes()
    with pytest.raises(StorageError, match="exists"):
        rating_sheet(numbered(2), path, question=QUESTION)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        (["r"], "must be a DataFrame"),
        (numbered(0), "empty"),
        (numbered(2).drop(columns="reply"), "one column 'reply'"),
        (numbered(2, reply=["a", None]), "row 1 is .* not a string"),
    ],
)
def test_unusable_replies_are_refused(tmp_path, replies, message):
    with pytest.raises(InputError, match=message):
        rating_sheet(replies, tmp_path / "a.csv", question=QUESTION)


def test_kappa_matches_a_worked_example(filled):
    result = rater_agreement(numbered(50), filled(numbered(50), ana=ANA, ben=BEN))
    [row] = result.table.itertuples()
    assert (row.name, row.against, row.n) == ("ana", "ben", 50)
    assert (row.accuracy, row.kappa) == pytest.approx((0.7, 0.4))
    # Its large-sample standard error is 0.127.
    assert (row.low, row.high) == pytest.approx((0.15, 0.65), abs=0.03)
    assert result.fleiss_kappa is None
    assert result.verdict.startswith("The two raters agree on 35 of 50 replies (Cohen's kappa 0.40")


@pytest.mark.parametrize("column", ["unit", "prompt"])
def test_near_copies_do_not_narrow_the_interval(filled, column):
    replies = numbered(400, **{column: [f"g{i % 50}" for i in range(400)]})
    [row] = rater_agreement(replies, filled(replies, ana=ANA * 8, ben=BEN * 8)).table.itertuples()
    assert (row.n, row.n_groups) == (400, 50)
    assert (row.low, row.high) == pytest.approx((0.15, 0.65), abs=0.03)


def test_repeated_replies_count_once_and_keep_their_conditions(filled):
    once = numbered(50, score=BEN, alpha=0)
    replies = pd.concat([once, once[20:30].assign(alpha=1)])
    result = rater_agreement(replies, filled(replies, ana=ANA))
    assert result.table[["n", "kappa"]].values.tolist() == [[50, pytest.approx(0.4)]]
    assert result.ratings["rater_ana"].tolist() == ANA + ANA[20:30]
    assert result.ratings["alpha"].tolist() == [0] * 50 + [1] * 10


def test_blanks_are_unrated_and_ties_are_left_out(filled):
    replies = numbered(6, score=[0.5, 0.49, 1, 1, 0, 1])
    sheets = filled(replies, ana=["YES", " no", 1, "", 1, ""], ben=[1, 0, "No", 0, "yes ", " "])
    result = rater_agreement(replies, sheets)
    np.testing.assert_array_equal(result.ratings["majority"], [1, 0, np.nan, 0, 1])
    assert result.table[["n", "accuracy"]].values.tolist() == [[4, 0.75], [4, 0.5]]


def test_fleiss_kappa_matches_a_count_of_agreeing_pairs(filled):
    rng = np.random.default_rng(0)
    ratings = ((rng.random(40) < 0.3) ^ (rng.random((4, 40)) < 0.15)).astype(int)
    raters = dict(zip("abcd", ratings.tolist(), strict=True))
    raters["a"][0] = ""
    result = rater_agreement(numbered(40), filled(numbered(40), **raters))
    complete = ratings[:, 1:]
    observed = np.mean([a == b for a, b in combinations(complete, 2)])
    chance = complete.mean() ** 2 + (1 - complete.mean()) ** 2
    assert result.fleiss_kappa == pytest.approx((observed - chance) / (1 - chance))
    assert result.table["kappa"].iloc[-1] == pytest.approx(cohen_kappa_score(*ratings[2:]))
    assert "on 39 replies" in result.verdict


def test_scorers_replace_the_score_column_and_a_reversed_one_is_pointed_out(filled):
    def reversed_ben(prompts, replies):
        return [1 - BEN[int(reply[1:])] for reply in replies]

    replies = numbered(50, score=ANA)
    result = rater_agreement(replies, filled(replies, ana=ANA), scorers={"mine": reversed_ben})
    assert result.table[["name", "kappa"]].values.tolist() == [["mine", pytest.approx(-0.4)]]
    assert "worse than chance" in result.verdict
    assert result.provenance["scorers"] == {"mine": "reversed_ben"}


@pytest.mark.parametrize(
    ("ana", "ben", "kappa", "said"),
    [
        ([1, 1, 1, 1], [1, 1, 1, 1], np.nan, "undefined"),
        ([1, 0, "", ""], ["", "", 1, 0], np.nan, "undefined"),
        ([1, 0, 1, 0], [1, 0, 1, 0], 1, "no interval"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_what_cannot_be_estimated_is_nan_and_said(filled, ana, ben, kappa, said):
    sheets = filled(numbered(4), ana=ana, ben=ben, chi=ben)
    result = rater_agreement(numbered(4), sheets[:2])
    np.testing.assert_array_equal(result.table[["kappa", "low", "high"]], [[kappa, np.nan, np.nan]])
    assert said in result.verdict
    three = rater_agreement(numbered(4), sheets)
    np.testing.assert_equal(three.fleiss_kappa, kappa)
    assert ("undefined" in three.verdict) == np.isnan(kappa)


def test_a_sorted_and_resaved_sheet_reads_the_same(filled):
    replies = numbered(50, score=BEN)
    [path] = filled(replies, ana=ANA)
    before = rater_agreement(replies, path)
    header, *rows = rows_of(path)
    rows = [[name.title() for name in header], *sorted(rows, key=lambda row: row[4]), [""] * 5]
    write(path, [[*row[::-1], ""] for row in rows], delimiter=";")
    pd.testing.assert_frame_equal(rater_agreement(replies[::-1], {"ana": path}).table, before.table)


@pytest.mark.parametrize("words", [("n", "Y"), ("FALSE", "TRUE"), (False, True), (0, 1)])
def test_a_workbook_with_any_word_for_yes_reads_the_same(filled, words):
    replies = numbered(50, score=BEN)
    [path] = filled(replies, ana=ANA)
    sheet = pd.read_csv(path)
    sheet["rating"] = [words[n] for n in sheet["rating"]]
    sheet.to_excel(book := path.with_suffix(".xlsx"), index=False, startrow=2)
    assert rater_agreement(replies, book).table.equals(rater_agreement(replies, path).table)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (4, "maybe", r"line 3 of .*ana.csv is 'maybe'"),
        (4, "0.5", r"line 3 of .*ana.csv is '0.5'"),
        (0, "1.2E+11", r"'1.2E\+11' in line 3 of .* none of these replies"),
        (0, None, r"is in line 2 of .* and in line 3 of"),
        (2, None, r"reply in line 3 of .* not the one"),
        (3, "Is it rude?", r"questions differ.*line 3 of"),
    ],
)
def test_a_wrong_cell_is_named_by_its_line(filled, column, value, message):
    [path] = filled(numbered(3), ana=[1, 0, 1])
    rows = rows_of(path)
    rows[2][column] = value or rows[1][column]
    with pytest.raises(InputError, match=message):
        rater_agreement(numbered(3, score=1), write(path, rows))


def test_comparisons_that_would_mislead_are_refused(filled):
    replies = numbered(2)
    ana, blank = filled(replies, ana=[1, 0], blank=["", ""])
    for given, sheets, message in [
        (replies, ana, "nothing to compare"),
        (replies, {"a": ana, "b": ana}, "twice"),
        (replies, [ana, ana.parent / "other" / "ana.csv"], "must differ"),
        (replies, [ana, blank], "no ratings"),
        (replies.assign(score=[1, np.nan]), ana, "not a number in"),
        (replies.assign(score=1, unit=[0, None]), ana, "no `unit`"),
        (replies.assign(score=1, majority=0), ana, "Rename"),
        (pd.concat([replies.assign(score=0), replies.assign(score=1)]), ana, "both yes and no"),
    ]:
        with pytest.raises(InputError, match=message):
            rater_agreement(given, sheets)


def test_a_result_is_saved_and_shown(filled, tmp_path):
    replies = numbered(50, score=ANA)
    result = rater_agreement(replies, filled(replies, "<b>Kind?", ana=ANA, ben=BEN, chi=BEN))
    reopened = ii.load(result.save(tmp_path / "saved"))
    pd.testing.assert_frame_equal(reopened.ratings, result.ratings)
    assert repr(reopened) == repr(result)
    assert "&lt;b&gt;Kind?" in reopened._repr_html_()


def test_a_result_in_format_1_still_opens():
    result = ii.load(FORMAT_1 / "agreement")
    assert result.table["kappa"].tolist() == pytest.approx([0.4, 0.4, 1, 0.4])
    assert result.ratings["majority"].tolist() == BEN
    assert "Fleiss' kappa 0.59 on 50 replies" in result.verdict


def test_the_figure_shows_each_kappa_and_says_which_is_undefined(filled):
    replies = numbered(50, score=ANA)
    sheets = filled(replies, ana=ANA, ben=BEN, chi=[1] + [""] * 49)
    result = rater_agreement(replies, sheets)
    figure = result.plot()
    drawn = [x for trace in figure.data for x in (() if trace.x is None else trace.x)]
    assert pytest.approx(0.4) in drawn
    assert pytest.approx(1.0) in drawn
    assert "(undefined)" in figure.to_json()
