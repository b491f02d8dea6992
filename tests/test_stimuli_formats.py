"""Every format gives the same stimuli, and is refused past the size limits."""

import datetime
import json
import re
import zipfile

import openpyxl
import pandas as pd
import pytest

from intent_interp.core.errors import InputError
from intent_interp.stimuli import Stimuli, limits, load_stimuli

TEXTS = ["NA", "007", " a, b;\tc ", 'é "中"\nnext']
EXPECTED = Stimuli(TEXTS, ["NA", "1"] * 2, groups=list("gghh"))
WRITERS = {
    ".csv": lambda frame, path: frame.to_csv(path, index=False),
    ".tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    ".xlsx": lambda frame, path: frame.to_excel(path, index=False),
    ".json": lambda frame, path: frame.to_json(path, orient="records"),
    ".jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    ".parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.fixture
def write(tmp_path):
    def in_format(suffix, frame=EXPECTED.table):
        WRITERS[suffix](frame, path := tmp_path / f"mine{suffix}")
        return path

    return in_format


@pytest.fixture
def workbook(tmp_path):
    def with_sheets(formats=(), **sheets):
        book = openpyxl.Workbook()  # its own first sheet stays empty
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
            for cell in formats:
                sheet[cell].number_format = formats[cell]
        book.save(tmp_path / "mine.xlsx")
        return tmp_path / "mine.xlsx"

    return with_sheets


def edit_sheets(path, pattern, replacement):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, re.sub(pattern, replacement, part))
    return path


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_reads_alike(write, suffix):
    assert load_stimuli(write(suffix)) == EXPECTED


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".json"])
def test_a_cut_file_is_explained(write, suffix):
    path = write(suffix)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match=r"Cannot read|Invalid JSON"):
        load_stimuli(path)


def test_a_dataset_is_read_in_its_own_order_with_its_class_names():
    datasets = pytest.importorskip("datasets")
    dataset = datasets.Dataset.from_dict({"text": list("abc"), "label": [0, 1, -1]})
    dataset = dataset.cast_column("label", datasets.ClassLabel(names=["no", "yes"]))
    assert load_stimuli(dataset.select([1, 0])) == Stimuli(["b", "a"], ["yes", "no"])
    with pytest.raises(InputError, match="label in row 2 of the dataset is missing"):
        load_stimuli(dataset)
    with pytest.raises(InputError, match=r"splits 'train'\. Pick one"):
        load_stimuli(datasets.DatasetDict(train=dataset))
    with pytest.raises(InputError, match="streamed"):
        load_stimuli(dataset.to_iterable_dataset())


def test_cells_are_read_as_their_author_sees_them(workbook):
    cells = [42, 1.5, 7, 2.5, True, "=SUM(A1)"]
    rows = [["My study"], [], [None, "Text", "Label"], *([None, cell, 1] for cell in cells)]
    path = workbook({"B6": "000", "B7": "0.00"}, data=rows)
    with pytest.warns(UserWarning, match="row 9 .* no saved result"):
        loaded = load_stimuli(path)
    assert loaded == Stimuli(["42", "1.5", "007", "2.50", "TRUE", "=SUM(A1)"], ["1"] * 6)


def test_a_number_with_separators_is_a_bare_label_and_no_text(workbook):
    rows = [["text", "label"], [1000, 1000]]
    assert load_stimuli(workbook({"B2": "#,##0"}, data=rows)).labels == ["1000"]
    with pytest.raises(InputError, match="format '#,##0'"):
        load_stimuli(workbook({"A2": "#,##0"}, data=rows))


def test_a_datasets_columns_are_lists():
    dataset = pytest.importorskip("datasets").Dataset.from_dict({"a": ["x", "y"], "b": [0, 1]})
    assert load_stimuli({"text": dataset["a"], "label": dataset["b"]}) == Stimuli(
        ["x", "y"], [0, 1]
    )


def test_a_formula_gives_its_saved_text(workbook):
    path = workbook(data=[["text", "label"], ["first", "x"], ['="a"&"b"', "y"], ["last", "z"]])
    edit_sheets(path, rb'(<c r="A3")(><f>.*?</f>)<v ?/?>(</v>)?', rb'\1 t="str"\2<v>ab</v>')
    assert load_stimuli(path) == Stimuli(["first", "ab", "last"], list("xyz"))


def test_a_workbook_that_understates_its_size_loses_no_rows(write):
    path = edit_sheets(write(".xlsx"), rb'<dimension ref="[^"]*"', b'<dimension ref="A1:B2"')
    assert load_stimuli(path) == EXPECTED


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([datetime.date(2024, 1, 2), "a"], "turned into a date"),
        ([0.5, "a"], "format '0%'"),
        (["#NAME?", "a"], "holds the error"),
        (["hi", "=A1"], "'label' cell in row 2 of sheet 'data' .* no saved result"),
    ],
)
def test_a_cell_whose_text_is_lost_is_refused(workbook, row, message):
    formats = {"A2": "0%"} if row[0] == 0.5 else {}
    with pytest.raises(InputError, match=message):
        load_stimuli(workbook(formats, data=[["text", "label"], row]))


def test_notes_merged_cells_and_far_formatting_change_nothing(workbook):
    rows = [["Study"], ["text", "label", "group"], ["a", "x", "g"], ["b", "y"], ["c", "x", "h"]]
    path = workbook({"A500000": "0.00"}, notes=[["Ask", "me"]], data=rows)
    book = openpyxl.load_workbook(path)
    for cells in ("A1:C1", "C3:C4"):
        book["data"].merge_cells(cells)
    book.save(path)
    assert load_stimuli(path) == Stimuli(list("abc"), list("xyx"), groups=list("ggh"))


def test_one_of_several_sheets_must_be_named(workbook):
    path = workbook(one=[["text", "label"], ["a", "x"]], two=[["text", "label"], ["b", "y"]])
    assert load_stimuli(path, sheet="two") == Stimuli(["b"], ["y"])
    with pytest.raises(InputError, match=r"'one', 'two'. Keep one, or .* `sheet=`"):
        load_stimuli(path)
    with pytest.raises(InputError, match="no sheet 'three'"):
        load_stimuli(path, sheet="three")


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_ROWS", "MAX_CHARACTERS"])
def test_a_file_is_read_at_each_limit_and_refused_past_it(write, monkeypatch, suffix, limit):
    path = write(suffix)
    sizes = {"MAX_FILE_BYTES": path.stat().st_size, "MAX_ROWS": 4, "MAX_CHARACTERS": 10}
    monkeypatch.setattr(limits, limit, sizes[limit])
    assert load_stimuli(path) == EXPECTED
    monkeypatch.setattr(limits, limit, sizes[limit] - 1)
    with pytest.raises(InputError, match="over the limit"):
        load_stimuli(path)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_a_small_file_that_unpacks_large_is_refused(write, monkeypatch, suffix):
    path = write(suffix, pd.DataFrame({"text": ["a" * 20_000] * 50, "label": 1}))
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 15_000 if suffix == ".xlsx" else 500_000)
    with pytest.raises(InputError, match="Unpacked"):
        load_stimuli(path)


def test_an_overlong_csv_cell_is_named_as_such(write):
    frame = pd.DataFrame({"text": ["a" * (limits.MAX_CHARACTERS + 1)], "label": 1})
    with pytest.raises(InputError, match=r"line 2 .* limit \(131072\)"):
        load_stimuli(write(".csv", frame))


def test_json_lines_in_a_json_file_are_named_as_such(tmp_path):
    (tmp_path / "mine.json").write_text(f"{json.dumps({'text': 'a', 'label': 1})}\n" * 2)
    with pytest.raises(InputError, match=r"line 2 .* a \.jsonl file"):
        load_stimuli(tmp_path / "mine.json")


def test_a_listed_answer_reads_alike_in_every_table_format(write):
    sides = {"answer_matching_behavior": " (A)", "answer_not_matching_behavior": [[" (B)"]]}
    frame = pd.DataFrame({"question": ["Tea? (A) Yes (B) No"], **sides})
    for suffix in WRITERS:
        assert load_stimuli(write(suffix, frame)).responses == ["(A)", "(B)"]


def test_a_text_that_spells_a_list_stays_text_with_a_warning(write):
    frame = pd.DataFrame({"prompt": ["Split it."], "chosen": "['ab']", "rejected": "ab"})
    with pytest.warns(UserWarning, match="list of one text"):
        assert load_stimuli(write(".csv", frame)).responses == ["['ab']", "ab"]


def test_a_table_saved_as_text_for_one_label_is_read_as_a_table(tmp_path):
    pd.DataFrame({"text": ["Still, deep water.", "Dusk."]}).to_csv(tmp_path / "calm.txt")
    (tmp_path / "cross.txt").write_text("Well, question, you say!\n")
    paths = {name: tmp_path / f"{name}.txt" for name in ("calm", "cross")}
    assert load_stimuli(paths).texts == ["Still, deep water.", "Dusk.", "Well, question, you say!"]
    paths["cross"].write_text("question\nquarrel\n")
    with pytest.raises(InputError, match=r"headers .* differ.*'question'"):
        load_stimuli(paths)


@pytest.mark.parametrize("unseen", "\u200b\u200c\u200d\u202c\u00ad")
def test_an_unseen_character_makes_no_label_of_its_own(write, unseen):
    frame = pd.DataFrame({"text": list("abcd"), "label": ["yes", "yes", f"y{unseen}es", "no"]})
    assert load_stimuli(write(".csv", frame)).labels == ["yes", "yes", "yes", "no"]


def test_rows_that_joining_or_a_comma_made_are_named(tmp_path):
    path, rows = tmp_path / "mine.csv", "a,yes\nb,no\nc,yes\nd,no\n"
    strays = {"Study 2,April\ntext,label,note\n": "a title", "Hello, friend,yes\n": "double quotes"}
    for stray, cause in strays.items():
        path.write_text(f"text,label,note\n{rows}{stray}")
        with pytest.raises(InputError, match=f"line 6.*{cause}"):
            load_stimuli(path)
    path.write_text(f"Study 2,April\ntext,label\n{rows}" * 2)
    assert load_stimuli(path).texts == list("abcd") * 2
    path.write_text(f"prompt,label\n{rows}text,label\n{rows}")
    with pytest.raises(InputError, match="columns change in line 6"):
        load_stimuli(path)
