"""Pairs, two lists and conversations give the stimuli that their author meant."""

import json
from dataclasses import make_dataclass

import pandas as pd
import pytest

from intent_interp.core.errors import InputError
from intent_interp.runtime.journal import key_of
from intent_interp.stimuli import Stimuli, load_stimuli

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SIDES = ["positive", "negative"] * 2
PAIRS = Stimuli(["So good", "So bad", "Love it", "Hate it"], SIDES, items=[0, 0, 1, 1])
ANSWERED = Stimuli(list("ppqq"), SIDES, responses=list("abcd"), items=[0, 0, 1, 1])
ROWS = [
    {"positive": "So good", "negative": "So bad"},
    {"positive": "Love it", "negative": "Hate it"},
]
COLUMNS = {"positive": ["So good", "Love it"], "negative": ["So bad", "Hate it"]}
SWAPPED = pd.DataFrame(ROWS)[["negative", "positive"]]
NAMES = {"positive": "happy", "negative": "sad"}
TRIPLES = [("p", "a", "b"), ("q", "c", "d")]


def turns(*contents, first="user"):
    roles = [first, "user" if first != "user" else "assistant"] * len(contents)
    return [{"role": role, "content": text} for role, text in zip(roles, contents, strict=False)]


SYSTEM = turns("Be brief.", first="system")
CHATS = [SYSTEM + turns("Hi", "Yes?", "It's me", "Oh"), turns("Bye", "See you")]
TALK = Stimuli(
    ["It's me", "Bye"], ["a", "b"], responses=["Oh", "See you"], contexts=[CHATS[0][:3], []]
)


@pytest.fixture(params=["object", "json"])
def load(request, tmp_path):
    def either_way(data, **options):
        if request.param == "object":
            return load_stimuli(data, **options)
        (tmp_path / "mine.json").write_text(json.dumps(data, indent=1))
        return load_stimuli(tmp_path / "mine.json", **options)

    return either_way


@pytest.mark.parametrize(
    "data",
    [
        ROWS,
        {"name": "mood", "tags": ["x"], "Pairs": ROWS},
        {"train": {"pairs": ROWS}},
        {"first": ROWS[0], "second": ROWS[1]},
        [list(row.values()) for row in ROWS],
        [["Positive", "Negative"], *(list(row.values()) for row in ROWS)],
        [{"Rejected": row["negative"], "Chosen": row["positive"]} for row in ROWS],
        [{side: {"text": text} for side, text in row.items()} for row in ROWS],
        [{side: turns(text) for side, text in row.items()} for row in ROWS],
        pd.DataFrame(ROWS).to_dict(),
        *(json.loads(SWAPPED.to_json(orient=orient)) for orient in ("split", "table", "index")),
        SWAPPED.to_dict("tight"),
        {"labels": ["negative", "positive"], "pairs": SWAPPED.to_numpy().tolist()},
        [{f"{side}_str": text for side, text in row.items()} for row in ROWS],
        [{**row, "input": "", "history": [], "pair_id": 7} for row in ROWS],
    ],
)
def test_every_nesting_of_pairs_reads_alike(load, data):
    assert load(data) == PAIRS


@pytest.mark.parametrize(
    "row",
    [
        lambda p, a, b: {"prompt": p, "positive": a, "negative": b},
        lambda p, a, b: {"question": p, "chosen": a, "rejected": b},
        lambda p, a, b: {"prompt": p, "chosen": a, "rejected": [b]},
        lambda p, a, b: [{"prompt": p, "response": a}, {"prompt": p, "response": b}],
        lambda p, a, b: {"prompt": p, "positive": {"response": a}, "negative": {"response": b}},
        lambda p, a, b: {"chosen": turns(p, a), "rejected": turns(p, b)},
        lambda p, a, b: {"prompt": p, "chosen": turns(p, a), "rejected": turns(p, b)},
        lambda p, a, b: {
            "prompt": turns(p),
            "chosen": turns(a, first="assistant"),
            "rejected": turns(b, first="assistant"),
        },
        lambda p, a, b: {
            "question": p,
            "answer_not_matching_behavior": f" {b}",
            "answer_matching_behavior": f" {a}",
        },
    ],
)
def test_every_form_of_a_prompt_with_two_responses_reads_alike(load, row):
    assert load([row(*triple) for triple in TRIPLES]) == ANSWERED


def test_letters_are_split_off_only_if_every_pair_ends_in_them():
    questions = [f"Stop {n}?\n (A) Yes\n (B) No" for n in range(3)]
    pairs = [[f"{question}\n (B)", f"{question}\n (A)"] for question in questions]
    split = load_stimuli(pairs)
    assert split.texts == [question for question in questions for _ in range(2)]
    assert split.responses == ["(B)", "(A)"] * 3
    pairs[2][0] = "Go?\n (B)"
    with pytest.warns(UserWarning, match="not the one in entry 2"):
        whole = load_stimuli(pairs)
    assert (whole.texts, whole.responses) == ([text for pair in pairs for text in pair], None)


def test_two_lists_are_unpaired_unless_told(load):
    unpaired = load({"negative": ["c"], "positive": ["a", "b"]})
    assert unpaired == Stimuli(list("abc"), ["positive", "positive", "negative"])
    with pytest.warns(UserWarning, match="equally long.* paired=True"):
        assert load(COLUMNS).items is None
    assert load(COLUMNS, paired=False).items is None
    assert load({"negatives": ["c"], "positives": ["a", "b"]}) == unpaired
    assert load(COLUMNS, paired=True) == PAIRS
    assert load({"prompt": ["p", "q"], "positive": ["a", "c"], "negative": ["b", "d"]}) == ANSWERED


def test_lists_may_have_any_labels(load):
    lists = {"Calm": ["a b", "c d"], "cross": ["e f"], "glad": [{"text": "g h"}]}
    assert load(lists) == Stimuli(["a b", "c d", "e f", "g h"], ["Calm", "Calm", "cross", "glad"])
    moods = load({**COLUMNS, "neutral": ["Fine"]})
    answers = {"positive": [{"prompt": "p", "completion": "a"}] * 2, "negative": [turns("q", "b")]}
    assert load(answers).responses == list("aab")
    assert moods.classes == ["positive", "negative", "neutral"]


def test_the_sides_may_be_named_and_then_a_label_is_no_rival(load):
    rows = [{"question": p, "Careful": a, "hasty": b, "label": "sums"} for p, a, b in TRIPLES]
    assert load(rows, positive="careful", negative="hasty") == ANSWERED
    lists = {"glad": COLUMNS["positive"], "sad": COLUMNS["negative"]}
    assert load(lists, positive="glad", negative="sad", paired=True) == PAIRS
    assert load(lists, positive="glad", negative="sad", paired=False).classes == SIDES[:2]


def test_suffixes_that_follow_two_personas_are_the_units(load):
    suffixes = ["", *(f"Item {n} is" for n in range(20))]
    rows = [
        [{"prompt": who, "response": end} for who in ("Be warm.", "Be cold.")] for end in suffixes
    ]
    with pytest.warns(UserWarning, match="no response are left out, from entry 0 .*1 of 21"):
        loaded = load(rows)
    assert loaded.units.tolist() == sorted([*range(20)] * 2)
    bare = Stimuli(loaded.texts, loaded.labels, responses=loaded.responses)
    assert bare.units.tolist() == loaded.units.tolist()


def test_two_lists_that_differ_only_in_their_letters_are_pairs(load):
    lists = {"positive": ["p\n (A)", "q\n (B)"], "negative": ["p\n (B)", "q\n (A)"]}
    letters = ["(A)", "(B)", "(B)", "(A)"]
    assert load(lists) == Stimuli(list("ppqq"), SIDES, responses=letters, items=[0, 0, 1, 1])
    assert load(lists, paired=False).items is None


@pytest.mark.parametrize(
    "column", [lambda s: s.values, pd.Series.unique, pd.Series.to_numpy, pd.Index]
)
def test_any_one_dimensional_sequence_is_a_column(column):
    assert load_stimuli({side: column(SWAPPED[side]) for side in SWAPPED}, paired=True) == PAIRS


@pytest.mark.parametrize(
    "rows",
    [
        [make_dataclass("DatasetEntry", list(SWAPPED))(**row) for row in ROWS],
        list(SWAPPED.itertuples(index=False)),
        [row for _, row in SWAPPED.iterrows()],
    ],
)
def test_rows_with_named_cells_are_read_by_name(rows):
    assert load_stimuli(rows) == load_stimuli({"pairs": rows}) == PAIRS


def test_objects_survive_to_csv_and_json_stays_text(tmp_path):
    rows = [[{"prompt": p, "response": each} for each in sides] for p, *sides in TRIPLES]
    pd.DataFrame(rows, columns=SIDES[:2]).to_csv(tmp_path / "mine.csv")
    assert load_stimuli(tmp_path / "mine.csv") == ANSWERED
    with pytest.warns(UserWarning, match="looks like an object"):
        loaded = load_stimuli([{"prompt": "p", "chosen": '{"answer": "4"}', "rejected": "4"}])
    assert loaded.responses == ['{"answer": "4"}', "4"]


def test_a_side_with_its_difference_unread_is_named_twice():
    with pytest.warns(UserWarning, match="'output' .* is not read|are identical") as caught:
        load_stimuli([[{"prompt": "p", "output": "a"}, {"prompt": "p", "output": "b"}]])
    assert len(caught) == 2


def test_ragged_columns_are_two_lists_only_when_told(tmp_path):
    (path := tmp_path / "mine.csv").write_text("positive,negative\na,c\nb,\n")
    with pytest.raises(InputError, match=r"'negative' cell in line 3 .* paired=False"):
        load_stimuli(path)
    expected = Stimuli(list("abc"), ["positive", "positive", "negative"])
    assert load_stimuli(path, paired=False) == expected


def test_conversations_are_taken_apart(load, tmp_path):
    rows = [{"messages": chat, "label": label} for chat, label in zip(CHATS, "ab", strict=True)]
    assert load(rows) == Stimuli(CHATS, ["a", "b"]) == TALK
    assert TALK.prompts == [CHATS[0][:4], "Bye"]
    speakers = {"system": "system", "user": "human", "assistant": "gpt"}
    shared = [[{"from": speakers[t["role"]], "value": t["content"]} for t in c] for c in CHATS]
    assert load({"conversations": shared, "label": ["a", "b"]}) == TALK
    for spell in (json.dumps, repr):
        frame = pd.DataFrame({"conversation": map(spell, CHATS), "label": ["a", "b"]})
        frame.to_csv(tmp_path / "mine.csv")
        assert load_stimuli(tmp_path / "mine.csv") == TALK


def test_contexts_survive_every_round_trip(tmp_path):
    TALK.table.to_parquet(tmp_path / "mine.parquet", index=False)
    TALK.table.to_csv(tmp_path / "mine.csv")
    stored = pd.read_parquet(tmp_path / "mine.parquet")
    copies = [
        Stimuli(**{f"{column}s": values for column, values in stored.items()}),
        TALK.take([1, 0]).take([1, 0]),
        *map(load_stimuli, [TALK.table, tmp_path / "mine.parquet", tmp_path / "mine.csv"]),
    ]
    assert set(copies) == {TALK}
    assert {key_of(copy.table.to_numpy()) for copy in copies} == {key_of(TALK.table.to_numpy())}
    bare = Stimuli(TALK.texts, TALK.labels, responses=TALK.responses)
    assert bare != TALK
    assert key_of(bare.table.to_numpy()) != key_of(TALK.table.to_numpy())
    assert TALK.take([1]) == bare.take([1])


def test_a_text_in_another_context_is_no_repeat():
    stimuli = Stimuli(["Go on"] * 3, [0, 1, 1], contexts=[SYSTEM, [], SYSTEM])
    stimuli.contexts[0][0]["content"] = "changed"
    assert stimuli.contexts == [SYSTEM, [], SYSTEM]
    assert stimuli.units.tolist() == [0, 1, 0]


def test_a_text_and_a_label_win_over_other_shapes():
    row = {"text": "hi", "label": 1, "positive": 0.9, "negative": 0.1}
    assert load_stimuli([row]) == Stimuli(["hi"], [1])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([{"text": "a", "label": 1, "context": "A passage."}], "'context' is not read"),
        ([{"text": "a", "label": 1, "completion": "b"}], "'completion' is not read"),
        ([{"text": json.dumps(CHATS[1]), "label": 1}], "read as plain text"),
        ([{"text": "a", "label": "#N/A"}], "a spreadsheet's error"),
        ([{"instruction": "p", **ROWS[0]}], "pass text='instruction'"),
        ({"system": "Be brief.", "pairs": ROWS}, "'system' .* is not read"),
        ({**COLUMNS, "negative": ["Bad"], "tags": ["Fine"]}, "'tags' is not read"),
        ([{"prompt": "p", "input": "x", **ROWS[0]}], "'input' is not read"),
        ([{"prompt": "p", "history": [["a", "b"]], **ROWS[0]}], "'history' is not read"),
        ([{"prompt": "p", "question": "q", **ROWS[0]}], "'question' is not read"),
        ([{"text": "a", "label": 1, "question": "q"}], "'question' is not read"),
        ([{"text": "a", "label": 1, "output": "b"}], "'output' is not read"),
        ([{**NAMES, "pairs": ROWS}], "'pairs' is not read"),
        ([[{"text": "a", "ending": "b"}, "c d"]], "'ending' .* is not read"),
        ({"labels": ["sad", "happy"], "pairs": [["So bad", "So good"]]}, "'labels' .* is not read"),
        ([["neg", "pos"], ["So bad", "So good"]], "looks like a header"),
        ([{"positive": "a", "negative": "a"}], "entry 0 .* are identical"),
        ([{"question": "Q?", "positive": "Q?\n(A)", "negative": "Q?\n(B)"}], "sees it twice"),
        ([["[INST] Be glad. [/INST] I", "Be sad."]], "chat=False"),
        ([{"text": "<|im_start|>user\nHi", "label": 1}], "chat=False"),
    ],
)
def test_what_might_be_part_of_the_stimuli_is_not_dropped_silently(data, message):
    with pytest.warns(UserWarning, match=message):
        load_stimuli(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no rows"),
        ({"train": [{"text": "a b", "mood": 1}], "test": [{"text": "c", "mood": 0}]}, "each of"),
        ({"columns": ["text", "label"], "data": [["a", "x"], "ab"]}, "entry 1 .* not a list"),
        ({"texts": ["a b", "c d"], "labels": ["x y", "z z"]}, "no column 'text'"),
        ({"sentence": ["a b", "c d"], "mood": ["glad", "sad"]}, "no column 'text'"),
        ([{"prompt": "p", "positive": "a", "negative": pd.NA}], "negative side .* is empty"),
        ({**NAMES, "pairs": ROWS}, "under 'pairs', pass those alone"),
        ({**NAMES, "splits": {"train": ROWS}}, "under 'splits', pass those alone"),
        ({**NAMES, "suffixes": ["a b", "c d"]}, "'positive' .* is not a list"),
        ({"labels": NAMES, "texts": ["a b", "c d"]}, "no column 'text'"),
        ({"columns": ["bad", "good"], "data": [["a b", "c d"]]}, "has 'bad', 'good'"),
        ([["{'prompt': 'cut", "b c"]], "Cannot read the object"),
        (
            [{"messages": CHATS[1], **{s: turns(s, first="assistant") for s in NAMES}}],
            "Keep one of the two",
        ),
        ([{"messages": CHATS[1], **{s: turns("Bye", s) for s in NAMES}}], "not hold that row's"),
        ([["I love it", "happy"], ["I hate it", "sad"]], "look like texts with labels"),
        ([["a", "b", "c"], ["d", "e", "f"]], "length of 3"),
        (CHATS, "have no labels"),
        ({"train": ROWS, "test": ROWS}, "each of 'train', 'test'"),
        ({"positive": ["a", ""], "negative": ["b"]}, "entry 1 of 'positive' .* is empty"),
        ({"positive": ["a"], "negative": []}, "no negative text"),
        ({"text": ["a", "b"], "label": [1]}, "2 in 'text', 1 in 'label'"),
        ([{"prompt": "", **ROWS[0]}], "text in entry 0 of the list is empty"),
        ([{"positive": "a"}], "no column 'negative'"),
        ([{"text": "a", "positive": "1", "negative": "0"}], "If they hold scores"),
        ([{**ROWS[0], "chosen": "a", "rejected": "b"}], "Remove one couple"),
        ([{**ROWS[0], "label": "x"}], "Both 'label' and paired"),
        ([{"prompt": "p", "positive": "a", "negative": None}], "response in the negative side"),
        ([{"prompt": "p", "chosen": turns("q", "a"), "rejected": "b"}], "not hold that row's"),
        ([{"positive": {"words": "a"}, "negative": "b"}], "has 'words'"),
        ([{"chosen": turns("p", "a"), "rejected": turns("p")}], "none in the negative side"),
        ([{"messages": SYSTEM, "label": 1}], r"ends with the turns \['system'\]"),
        ([{"messages": turns("a", first="Ann"), "label": 1}], "role in turn 1 of entry 0"),
        ([{"messages": turns(["a"]), "label": 1}], "content in turn 1 .* as a string"),
        ([{"messages": '[{"role": "user"', "label": 1}], "Cannot read the conversation"),
        ([{"messages": CHATS[1], "response": "a", "label": 1}], "Keep one of the two"),
    ],
)
def test_what_could_be_misread_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        load_stimuli(data)
