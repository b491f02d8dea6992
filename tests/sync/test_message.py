import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from intent_interp.core.errors import InputError
from sync_comm.inventory import MAX_INVENTORY, Inventory
from sync_comm.message import MAX_WORDS_PER_OBJECT, Message, check_names
from sync_comm.names import MAX_NAME_LENGTH, MAX_OBJECTS
from sync_comm.packet import MAX_JSON_LENGTH, MAX_PACKET_BYTES
from sync_comm.words import MAX_WORD_LENGTH

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
DEFAULT = Inventory.default()
WIDE = Inventory([f"w{index}" for index in range(700)])
WORDS = {"KORV": {"red": 255, "sour": 128}, "TELM": {"green": 255}}
MESSAGE = Message.from_words(WORDS, DEFAULT)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
names = st.text(st.sampled_from("abcKORV019éßЖж红"), min_size=1, max_size=MAX_NAME_LENGTH)
weights = st.dictionaries(st.sampled_from(WIDE.words), st.integers(0, 255), max_size=5)
contents = st.lists(
    st.tuples(names, weights), min_size=1, max_size=4, unique_by=lambda pair: pair[0].casefold()
).map(dict)
splices = st.lists(
    st.tuples(st.integers(0, 400), st.integers(0, 2), st.binary(max_size=2)), min_size=1, max_size=3
)


def sealed(body):
    return body + struct.pack(">I", zlib.crc32(body))


def handmade(objects, *, version=1):
    """A packet written from the documented layout, without the encoder or its checks."""
    body = b"SYNC" + bytes([version]) + bytes.fromhex(DEFAULT.fingerprint) + bytes([len(objects)])
    for name, entries in objects:
        body += bytes([len(name)]) + name + bytes([len(entries)])
        body += b"".join(struct.pack(">HB", *entry) for entry in entries)
    return sealed(body)


def as_json(**changes):
    return json.dumps(json.loads(MESSAGE.to_json()) | changes)


def spliced(data, edits):
    for position, removed, inserted in edits:
        start = position % (len(data) + 1)
        data = data[:start] + inserted + data[start + removed :]
    return data


def assert_exact_or_refused(packet):
    try:
        message = Message.from_bytes(packet, WIDE)
    except InputError:
        return
    assert message.to_bytes() == packet


def test_names_keep_their_order_and_words_take_the_inventorys():
    message = Message.from_words({"TELM": ["sour", "red", "red"], "KORV": []}, DEFAULT)
    assert message.names == ("TELM", "KORV")
    assert list(message.words["TELM"].items()) == [("red", 255), ("sour", 255)]
    assert message.words["KORV"] == {}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"red": 1}, {"red": 0}, (1, 0)),
        ({"red": 1.0}, {"red": 0.25}, (255, 64)),
        ({"red": 1}, {"red": 0.5}, (255, 128)),
        (["red"], {"red": 0.75}, (255, 191)),
        ({"red": np.uint8(200)}, ["red"], (200, 255)),
        ({"red": np.float32(0.5)}, {"red": np.int64(1)}, (128, 255)),
    ],
)
def test_one_float_makes_every_weight_in_the_message_a_share(first, second, expected):
    words = Message.from_words({"A": first, "B": second}, DEFAULT).words
    assert (words["A"]["red"], words["B"]["red"]) == expected


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ({}, "no objects"),
        (["red"], "Give {name"),
        ({1: ["red"]}, "name must be a string"),
        ({"A": "red"}, "list of words"),
        ({"A": None}, "list of words"),
        ({"A": [3]}, "word must be a string"),
        ({"A": ["gren"]}, "'green'"),
        ({"A": {"red": 256}}, "0 to 255"),
        ({"A": {"red": -1}}, "0 to 255"),
        ({"A": {"red": True}}, "must be a number"),
        ({"A": {"red": "1"}}, "must be a number"),
        ({"A": {"red": 128.0}}, "share from 0 to 1"),
        ({"A": {"red": float("nan")}}, "share from 0 to 1"),
        ({"A": {"red": 255}, "B": {"red": 0.5}}, "share from 0 to 1"),
        ({"A": DEFAULT.words}, "too many words"),
    ],
)
def test_bad_words_are_refused_with_their_cause(objects, cause):
    with pytest.raises(InputError, match=cause):
        Message.from_words(objects, DEFAULT)


def test_a_plain_list_is_not_taken_for_an_inventory():
    with pytest.raises(InputError, match="must be an Inventory"):
        Message.from_words({"A": ["red"]}, ["red"])


def test_a_message_is_an_immutable_value():
    MESSAGE.words["KORV"].clear()
    assert MESSAGE.words == WORDS
    assert len({MESSAGE, Message.from_words(WORDS, Inventory.default())}) == 1
    assert Message.from_words(dict(reversed(WORDS.items())), DEFAULT) != MESSAGE
    with pytest.raises(AttributeError):
        MESSAGE.names = ()


def test_displays_show_the_words_and_stay_short():
    assert repr(MESSAGE) == "Message(KORV: red, sour [128/255]; TELM: green)"
    assert len(repr(Message.from_words({"A": WIDE.words[:64]}, WIDE))) < 80
    quoted = Message.from_words({"A": ["o'clock"]}, Inventory(["o'clock"]))
    assert "o&#39;clock" in quoted._repr_html_()


def test_names_of_any_script_are_accepted():
    accepted = ("KORV", "box-2", "my_box", "7", "Жук", "箱子", "किताब")
    assert check_names(iter(accepted)) == accepted


@pytest.mark.parametrize(
    "name",
    [
        *["two words", "KORV\n", "A:", "<|im_end|>", "-A", "A_", "A--B", "A'B", "A\x00"],
        *["A\u2028B", "A\u202eB", "A\u200b", "\u3164", "A\ufe0f", "\u0301A", "\ud800"],
    ],
    ids=ascii,
)
def test_a_name_that_could_alter_the_prompt_is_refused(name):
    with pytest.raises(InputError, match="could alter the receiver's prompt"):
        check_names([name])


@pytest.mark.parametrize(
    "pair", [("KORV", "korv"), ("STRASSE", "straße"), ("\u00e9", "e\u0301"), ("A", "\uff21")]
)
def test_names_that_an_answer_cannot_tell_apart_are_refused(pair):
    with pytest.raises(InputError, match="repeated"):
        check_names(pair)


def test_a_packet_follows_the_documented_layout():
    red, sour, green = map(DEFAULT.index, ("red", "sour", "green"))
    objects = [(b"KORV", [(red, 255), (sour, 128)]), (b"TELM", [(green, 255)])]
    assert MESSAGE.to_bytes() == handmade(objects)


def test_format_1_files_still_open():
    assert Message.from_bytes((FIXTURES / "packet.bin").read_bytes(), DEFAULT).words == WORDS
    assert Message.from_json((FIXTURES / "message.json").read_text("utf-8"), DEFAULT).words == WORDS


def test_the_largest_message_fits_both_forms():
    letter = "\U00020000"  # Four bytes in UTF-8.
    words = [chr(0x20000 + i) + letter * (MAX_WORD_LENGTH - 1) for i in range(MAX_WORDS_PER_OBJECT)]
    inventory = Inventory([*map(str, range(MAX_INVENTORY - len(words))), *words])
    objects = {chr(0x20000 + i) + letter * (MAX_NAME_LENGTH - 1): words for i in range(MAX_OBJECTS)}
    message = Message.from_words(objects, inventory)
    assert Message.from_bytes(message.to_bytes(), inventory) == message
    assert Message.from_json(message.to_json().encode(), inventory) == message


@pytest.mark.parametrize("kind", [bytearray, memoryview])
def test_any_buffer_can_hold_a_packet(kind):
    assert Message.from_bytes(kind(MESSAGE.to_bytes()), DEFAULT) == MESSAGE


def test_a_packet_cut_anywhere_is_called_truncated():
    packet = MESSAGE.to_bytes()
    for length in range(len(packet)):
        with pytest.raises(InputError, match="truncated"):
            Message.from_bytes(packet[:length], DEFAULT)


def test_no_flipped_bit_goes_unnoticed():
    packet = MESSAGE.to_bytes()
    for bit in range(8 * len(packet)):
        with pytest.raises(InputError):
            Message.from_bytes((int.from_bytes(packet) ^ 1 << bit).to_bytes(len(packet)), DEFAULT)


BAD_PACKETS = {
    "is bytes": MESSAGE.to_json(),
    "not a SYNC packet": b"PK\x03\x04" + bytes(30),
    "oversized": MESSAGE.to_bytes() + bytes(MAX_PACKET_BYTES),
    "trailing bytes": MESSAGE.to_bytes() + b"\n",
    "checksum": MESSAGE.to_bytes().replace(b"KORV", b"KORB"),
    "another inventory": Message.from_words(WORDS, Inventory(DEFAULT.words[::-1])).to_bytes(),
    "newer": handmade([(b"A", [])], version=3),
    "no valid format version": handmade([(b"A", [])], version=0),
    "no objects": handmade([]),
    "too many objects": handmade([(b"%d" % i, []) for i in range(MAX_OBJECTS + 1)]),
    "too many words": handmade([(b"A", [(i, 1) for i in range(MAX_WORDS_PER_OBJECT + 1)])]),
    "out of range": handmade([(b"A", [(len(DEFAULT), 255)])]),
    "unsorted indices": handmade([(b"A", [(2, 255), (1, 255)])]),
    "repeated indices": handmade([(b"A", [(1, 255), (1, 9)])]),
    "name is repeated": handmade([(b"KORV", []), (b"Korv", [])]),
    "has 0": handmade([(b"", [])]),
    "has 25": handmade([(b"A" * 25, [])]),
    "could alter": handmade([(b"A\nAnswer: A", [])]),
    "UTF-8": handmade([(b"\xff", [])]),
}


@pytest.mark.parametrize("cause", BAD_PACKETS)
def test_a_bad_packet_is_refused_with_its_cause(cause):
    with pytest.raises(InputError, match=cause):
        Message.from_bytes(BAD_PACKETS[cause], DEFAULT)


BAD_JSON = [
    ("is a string", WORDS),
    ("oversized", MESSAGE.to_json() + " " * MAX_JSON_LENGTH),
    ("not valid JSON", MESSAGE.to_json()[:-1]),
    ("not valid JSON", MESSAGE.to_json() + "{}"),
    ("not valid JSON", "[" * 100_000),
    ("not valid JSON", "9" * 5000),
    ("not valid JSON", b'"\xff"'),
    ("not a SYNC message", json.dumps(WORDS)),
    ("not a SYNC message", "[]"),
    ("newer", as_json(version=3, added=1)),
    ("no valid format version", as_json(version=True)),
    ("exactly the keys", as_json(added=1)),
    ("another inventory", as_json(inventory=WIDE.fingerprint)),
    ("no objects", as_json(objects={})),
    ("must have the form", as_json(objects={"A": ["red"]})),
    ("whole number", as_json(objects={"A": {"red": 1.0}})),
    ("0 to 255", as_json(objects={"A": {"red": 10**400}})),
    ("not in the inventory", as_json(objects={"A": {"x" * 100_000: 1}})),
    ("could alter", as_json(objects={"A B": {}})),
    ("has 100000", as_json(objects={"A" * 100_000: {}})),
    ("name is repeated", MESSAGE.to_json().replace("TELM", "korv")),
    ("key 'KORV' is repeated", MESSAGE.to_json().replace("TELM", "KORV")),
    ("key 'red' is repeated", MESSAGE.to_json().replace("sour", "red")),
]


@pytest.mark.parametrize(("cause", "text"), BAD_JSON, ids=[cause for cause, _ in BAD_JSON])
def test_bad_json_is_refused_briefly_with_its_cause(cause, text):
    with pytest.raises(InputError, match=cause) as refusal:
        Message.from_json(text, DEFAULT)
    assert len(str(refusal.value)) < 300


@seeded
@given(contents)
def test_both_forms_round_trip(objects):
    message = Message.from_words(objects, WIDE)
    assert message.words == objects
    assert Message.from_bytes(message.to_bytes(), WIDE) == message
    assert Message.from_json(message.to_json(), WIDE) == message


@seeded
@given(contents, splices)
def test_a_mutated_packet_is_read_exactly_or_refused(objects, edits):
    packet = Message.from_words(objects, WIDE).to_bytes()
    assert_exact_or_refused(spliced(packet, edits))
    # With a sound header and checksum, the mutation reaches the checks behind them.
    assert_exact_or_refused(sealed(packet[:13] + spliced(packet[13:-4], edits)))


@seeded
@given(st.binary(max_size=40))
def test_random_bytes_are_read_exactly_or_refused(noise):
    assert_exact_or_refused(noise)
    assert_exact_or_refused(sealed(b"SYNC\x01" + bytes.fromhex(WIDE.fingerprint) + noise))


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 256) | st.floats() | names,
    lambda inner: st.lists(inner) | st.dictionaries(names | st.just("red"), inner),
    max_leaves=5,
)


@seeded
@given(st.sampled_from(["format", "version", "inventory", "objects"]), json_values, splices)
def test_mutated_json_is_read_exactly_or_refused(key, value, edits):
    for text in (
        as_json(**{key: value}),
        as_json(objects={"A": {"red": value}}),
        spliced(MESSAGE.to_json().encode(), edits),
    ):
        try:
            message = Message.from_json(text, DEFAULT)
        except InputError:
            continue
        assert json.loads(message.to_json()) == json.loads(text)
