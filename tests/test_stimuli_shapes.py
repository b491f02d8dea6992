"""Pairs, two lists and conversations give the stimuli that their author meant."""

import json

import pandas as pd
import pytest

from intent_interp.errors import InputError
from intent_interp.journal import key_of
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
    ],
)
def test_every_nesting_of_pairs_reads_alike(load, data):
    assert load(data) == PAIRS


@pytest.mark.parametrize(
    "row",
    [
        lambda p, a, b: {"prompt": p, "positive": a, "negative": b},
        lambda p, a, b: {"question": p, "chosen": a, "rejected": b},
        lambda p, a, b: {"prompt": p, "responses": {"positive": a, "negative": b}},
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
    assert load(COLUMNS).items is None
    assert load(COLUMNS, paired=True) == PAIRS
    assert load({"prompt": ["p", "q"], "positive": ["a", "c"], "negative": ["b", "d"]}) == ANSWERED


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
    row = {"text": "hi", "label": 1, "positive": 0.9, "negative": 0.1, "question": "why"}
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
        ({**COLUMNS, "neutral": ["Fine"]}, "'neutral' is not read"),
    ],
)
def test_what_might_be_part_of_the_stimuli_is_not_dropped_silently(data, message):
    with pytest.warns(UserWarning, match=message):
        load_stimuli(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no rows"),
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
