"""load_stimuli reads a table correctly, or names the cause, the line and the fix."""

import json

import pandas as pd
import pytest

from intent_interp.core.errors import InputError
from intent_interp.stimuli import Stimuli, load_stimuli

EXPECTED = Stimuli(["Hi, café", "Bye"], ["a", "b"])
CSV = 'text,label\n"Hi, café",a\nBye,b\n'
RUSSIAN = "text,label\nПривет мой старый друг,да\nЭто очень хорошо,нет\n"  # noqa: RUF001
JSONL = '{"text": "Hi, café", "label": "a"}\n{"text": "Bye", "label": "b"}\n'


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, suffix=".csv", **columns):
        path = tmp_path / f"mine{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_stimuli(path, **columns)

    return write_and_load


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV,
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        '\n,\n Text , LABEL\n"Hi, café",a\n\n , \nBye,b',
        "text;label\nHi, café;a\n;\nBye;b\n",
        "text\tlabel\nHi, café\ta\nBye\tb\n",
        'label, text\na, "Hi, café"\nb, Bye\n',
        'prompt,label,notes,notes\n"Hi, café", a,,\nBye,b ,,\n',
        EXPECTED.table.to_csv(),
        "My study\n\n" + CSV,
        "My study,\nSecond wave,\n" + CSV,
        "Study 1,March 2026\n" + CSV,
        CSV.encode("utf-16"),
        'text,label,note\n"Hi, café",a\nBye,b,odd,,\n',
        '\ufefftext,label\n"Hi, café",a\n\ufeff"Text","Label"\nBye,b\n',
        'text,label,note\n"Hi, café",a,odd\ntext,label\nBye,b\n',
        "sep=;\nMy study, again\ntext;label\nHi, café;a\nBye;b\n",
    ],
)
def test_csv_reads_alike_however_it_was_saved(load, content):
    assert load(content) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [JSONL, "\ufeff" + JSONL, JSONL.replace("\n", "\r\n\r\n"), JSONL.replace("text", " Text", 1)],
)
def test_jsonl_reads_alike_however_it_was_saved(load, content):
    assert load(content, ".JSONL") == EXPECTED


def test_windows_1252_is_read_and_any_other_code_page_can_be_named(load):
    with pytest.warns(UserWarning, match="read as Windows-1252.*café"):
        assert load(CSV.encode("cp1252")) == EXPECTED
    assert load(RUSSIAN.encode("cp1251"), encoding="cp1251").labels == ["да", "нет"]
    assert (
        load(
            CSV.replace(",a", "\ta").replace(",b", "\tb").replace(",l", "\tl").encode("utf-16"),
            ".txt",
        )
        == EXPECTED
    )
    with pytest.raises(InputError, match="unknown encoding"):
        load(CSV, encoding="excel")


@pytest.mark.parametrize("text", ["½¼¾", "×÷±", "§¶†‡", "→∀∃≤", "😀😀😀", "°C", "▁▁Ġ", "€3"])
def test_utf_8_is_never_taken_for_anything_else(load, text):
    assert load(f"text,label\n{text},a\n{text},b\n").texts == [text] * 2


def test_a_label_or_group_typed_in_several_ways_gets_the_commonest(load):
    loaded = load("text,label,group\na,Yes,1\nb,no,1.0\nc,yes,1\nd,yes\u200b,2\ne,YES.,2\n")
    assert (loaded.labels, loaded.groups) == (["yes", "no", *["yes"] * 3], list("11122"))


def test_a_title_that_could_be_a_pair_is_named(load):
    with pytest.warns(UserWarning, match="line 1 .* skipped as a title"):
        assert load("Study,May\npositive,negative\na,b\n").texts == ["a", "b"]


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".json", lambda texts: json.dumps([{"task": own, "kind": None} for own in texts])),
        (".jsonl", lambda texts: "\n".join(map(json.dumps, texts))),
        (".csv", lambda texts: "\n".join(["task", *texts])),
        (".txt", "\n".join),
        (".txt", lambda texts: "\n".join(["text", *texts])),
    ],
)
def test_each_label_may_have_a_file(tmp_path, suffix, write):
    paths = {label: tmp_path / f"{label}{suffix}" for label in ("Calm", "cross")}
    for path, texts in zip(paths.values(), (["a b", "c d"], ["e f", "g h"]), strict=True):
        path.write_text(write(texts))
    named = {} if suffix == ".txt" else {"text": "task"}
    assert load_stimuli({k: str(v) for k, v in paths.items()}, paired=True, **named) == Stimuli(
        ["a b", "c d", "e f", "g h"], ["Calm", "Calm", "cross", "cross"], items=[0, 1, 0, 1]
    )


def test_paths_never_become_texts(tmp_path):
    for name in ("a.md", "b.md"):
        (tmp_path / name).write_text("Hi")
    with pytest.raises(InputError, match="texts are paths"):
        load_stimuli({"positive": str(tmp_path / "a.md"), "negative": str(tmp_path / "b.md")})


def test_text_stays_text(load):
    texts = ["NA", "007", "null", "1e3", " spaced ", 'a "b"\n\nc', "a\u2028b", "#1; =2"]
    stimuli = Stimuli(texts, ["NA", "007"] * 4, responses=texts)
    assert load(stimuli.table.to_csv(index=False)) == stimuli
    lines = [json.dumps(row, ensure_ascii=False) for row in stimuli.table.to_dict("records")]
    assert load("\n".join(lines), ".jsonl") == stimuli


def test_an_accent_typed_in_two_ways_is_one_label(load):
    assert load("text,label\nhi,caf\u00e9\nbye,cafe\u0301\n").classes == ["café"]


def test_a_table_round_trips_with_its_types():
    stimuli = Stimuli(
        ["a", "b"], [True, False], responses=["c", "d"], groups=[3, 4], items=["1", "2"]
    )
    loaded = load_stimuli(stimuli.table)
    assert loaded == stimuli
    assert loaded.labels[0] is True
    assert load_stimuli(stimuli) is stimuli


def test_a_file_names_its_set_and_supplies_no_task(load):
    assert (load(CSV).name, load(CSV).task) == ("mine", None)


def test_keywords_name_columns(load):
    content = "Message,Intent,Wording,Topic\nhi,a,w,t\n"
    loaded = load(content, text="Message", label="intent", group="wording", item="topic")
    assert loaded == Stimuli(["hi"], ["a"], groups=["w"], items=["t"])
    assert load_stimuli(pd.DataFrame([["hi", 1]]), text=0, label=1) == Stimuli(["hi"], [1])


def test_a_column_named_as_the_label_is_not_also_the_group(load):
    assert load("text,group\nhi,control\n", label="group") == Stimuli(["hi"], ["control"])


def test_a_named_index_is_a_column():
    stimuli = Stimuli(["a", "b"], [0, 1], groups=["g", "h"])
    assert load_stimuli(stimuli.table.set_index("group")) == stimuli


def test_paired_responses_give_two_stimuli_and_identical_prompts_share_an_item(load):
    content = "Prompt,Positive Response,Negative Response,Group\np,a,b,g\nq,c,d,h\np,e,f,g\n"
    assert load(content) == Stimuli(
        list("ppqqpp"),
        ["positive", "negative"] * 3,
        responses=list("abcdef"),
        groups=list("gghhgg"),
        items=[0, 0, 1, 1, 0, 0],
    )


@pytest.mark.parametrize(
    "column", ["groups", "group_id", "gruop", "Items", "model response", "pair_id", "template"]
)
def test_a_column_that_looks_meant_for_us_is_not_dropped_silently(load, column):
    with pytest.warns(UserWarning, match="is not read"):
        load(f"text,label,{column}\nhi,a,1\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RUSSIAN.encode("cp1251"), "not UTF-8, UTF-16 or Windows-1252 text.* encoding="),
        ("text,label\n".encode("utf-16-le"), "null bytes"),
        (" \n", "is empty"),
        (",,\n", "only blank rows"),
        ("text,label\n", "no rows"),
        ("Early,b\n" + CSV, "header is in line 2 .* below what looks like a stimulus in line 1"),
        ("Early,B\n" + CSV, "looks like a stimulus in line 1"),
        ("prompt,chosen,rejected,label\n2+2?,4,5,sums\n", "Pass positive='chosen'"),
        ("One,c\nTwo,c\n" + CSV, "looks like a stimulus in line 1"),
        ("text|label\nhi|a\n", "commas, semicolons or tabs"),
        ("text,class\nhi,a\n", "no column 'label'.*'text', 'class'.*`label=`"),
        ("text,label,Label\nhi,a,b\n", "'label' appears more than once"),
        ("text,prompt,label\na,b,c\n", "Choose one with `text=`"),
        ("prompt,positive_response\na,b\n", "no column 'negative_response'"),
        ("prompt,label,positive_response,negative_response\na,b,c,d\n", "Both 'label' and paired"),
        ("text,label\nHi, you,a\nBye, you,b\n", "2 fields, but line 2 .* has 3"),
        ('text,label\n"two\nlines",a\n\nshort\n', "label in line 5 .* is missing"),
        ('text,label\n"open,a\nBye,b\n', "starts in line 2 .* quotes"),
        (CSV + "label,text\na,Hey\n", "columns change in line 4"),
        ("text,label\nhi,a\nHI,A\n", "'a' in line 2 .* 'A' in line 3"),
        ("text,label,item\nhi,a,x\nbye,b,X\n", "one item typed in two ways"),
        ("prompt,chosen,rejected,label\nq,Four.,Five.,sums\n", "Pass positive='chosen'"),
        (CSV + "Hey,\n", "label in line 4 .* is missing"),
        (CSV + " ,a\n", "text in line 4 .* is empty"),
    ],
)
def test_a_csv_that_could_be_misread_is_refused(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"text": "a", "label": "a"', "Invalid JSON in line 3"),
        ('["a", "a"]', "line 3 .* is not an object"),
        ('{"text": "a", "label": "a", "label": "b"}', "line 3 .* 'label' appears twice"),
        ('{"text": "a"}', "label in line 3 .* is missing"),
        ('{"text": "a", "label": 1}', r"mixed types.* 1 \(int\) in line 3"),
        ('{"text": ["a"], "label": "a"}', "text in line 3 .* as a string"),
        ('{"text": "a", "label": "a", "group": 1}', "group in line 1 .* is missing"),
    ],
)
def test_a_bad_json_line_is_named(load, line, message):
    with pytest.raises(InputError, match=message):
        load(JSONL + line, ".jsonl")


def test_a_dataframes_bad_row_is_named_by_its_index():
    frame = pd.DataFrame({"text": ["a", None], "label": [0, 1]}, index=[10, 20])
    with pytest.raises(InputError, match="text in row 20 of the DataFrame is empty"):
        load_stimuli(frame)


@pytest.mark.parametrize(
    ("source", "columns", "message"),
    [
        ("recognise_evaluate", {}, "Did you mean 'recognize-evaluate'"),
        ("absent.csv", {}, "Cannot read absent.csv"),
        ("book.xls", {}, r"not a \.csv, .* Save it as one of those"),
        ("absent.xlsx", {}, "Cannot read absent.xlsx"),
        ("someone/some-set", {}, "datasets.load_dataset"),
        (EXPECTED.table, {"sheet": "one"}, "`sheet=` names a sheet"),
        (EXPECTED.table, {"paired": True}, "has 'label'. Leave it out"),
        (["a", "b"], {}, r"Stimuli\(texts, labels\)"),
        (pd.DataFrame(), {}, "no column 'text'"),
        ("reply-language", {"group": "item"}, "`group=` is for a file"),
        (EXPECTED.table, {"positive": "text"}, "together"),
        (EXPECTED.table, {"group": "wording"}, "no column 'wording'"),
        (EXPECTED.table, {"text": "label", "label": "label"}, "both text and label"),
        (EXPECTED.table, {"text": "label"}, "both text and label"),
    ],
)
def test_an_unusable_source_is_explained(source, columns, message):
    with pytest.raises(InputError, match=message):
        load_stimuli(source, **columns)


@pytest.mark.parametrize("suffix", [".tsv", ".csv"])
def test_rows_that_stray_quotes_may_have_joined_are_named(load, suffix):
    with pytest.warns(UserWarning, match="line 2 .* several rows read as one"):
        load('text\tlabel\n"I am sad\tneg\nfine day\tpos\nhe is 6"\tpos\n', suffix)


@pytest.mark.parametrize("spell", [list, json.dumps])
@pytest.mark.parametrize(
    "turn", [{"from": "wiki", "page": 3}, {"role": "customer", "content": "hi"}]
)
def test_a_context_that_is_not_turns_is_passed_over(load, spell, turn):
    rows = EXPECTED.table.assign(context=[spell([turn])] * 2)
    with pytest.warns(UserWarning, match="'context' is not read.* turn 1 of line 1"):
        assert load(rows.to_json(orient="records", lines=True), ".jsonl") == EXPECTED


def test_a_bracket_does_not_make_a_conversation(load):
    assert load("conversation,label\n[] todo,a\n", text="conversation").texts == ["[] todo"]
