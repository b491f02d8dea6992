"""Open words, relations and merging."""

import json
import zlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import intent_interp as ii
import sync_comm as sc
from sync_comm.packet import MAX_PACKET_BYTES

INVENTORY = sc.Inventory(["red", "green", "iron", "inside"])
MESSAGE = sc.Message.from_words(
    {"A": {"teal": 9, "red": 255}, "B": []},
    INVENTORY,
    relations=[("B", "atop", "A"), ("A", "inside", "B")],
    open_vocabulary=True,
)
OBJECTS = b"\x02\x01A\x02\0\0\xff\0\x05\x09\x01B\0"
WORDS, LINKS = b"\x02\x04atop\x04teal", b"\x02\0\0\x03\x01\x01\0\x04\0"
FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"


def packet(rest):
    body = b"SYNC\x02" + bytes.fromhex(INVENTORY.fingerprint) + rest
    return body + zlib.crc32(body).to_bytes(4, "big")


def message(**objects):
    return sc.Message.from_words(objects, INVENTORY, open_vocabulary=True)


def test_version_2_is_laid_out_as_documented_and_its_saved_forms_open():
    assert MESSAGE.to_bytes() == packet(OBJECTS + WORDS + LINKS)
    assert MESSAGE.words == {"A": {"red": 255, "teal": 9}, "B": {}}
    assert MESSAGE.relations == [("A", "inside", "B"), ("B", "atop", "A")]
    assert sc.Message.from_bytes((FIXTURES / "packet-2.bin").read_bytes(), INVENTORY) == MESSAGE
    assert sc.Message.from_json((FIXTURES / "message-2.json").read_text(), INVENTORY) == MESSAGE
    assert sc.Message.from_json(MESSAGE.to_json(), INVENTORY) == MESSAGE


def test_a_message_that_needs_nothing_new_stays_version_1():
    assert (
        message(A=["red"]).to_bytes()[4] == json.loads(message(A=["red"]).to_json())["version"] == 1
    )


def test_the_largest_message_fits_a_packet():
    letters = [chr(0x20000 + n) for n in range(64)]
    names, words = [each * 24 for each in letters], [each * 32 for each in letters]
    relations = [(names[n - 1], words[0], names[n]) for n in range(64)]
    largest = sc.Message.from_words(
        dict.fromkeys(names, words), INVENTORY, relations=relations, open_vocabulary=True
    )
    assert len(largest.to_bytes()) <= MAX_PACKET_BYTES
    assert sc.Message.from_json(largest.to_json().encode(), INVENTORY) == largest


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (b"\x01\x01A\0\0\0", "must have format version 1"),
        (OBJECTS + b"\x02\x04teal\x04atop" + LINKS, "unsorted open words"),
        (OBJECTS + b"\x02\x04atop\x03red" + LINKS, "is in the inventory"),
        (OBJECTS + WORDS + b"\0", "never used"),
        (OBJECTS + b"\x02\x04atop\x04t\nal" + LINKS, "could alter"),
        (OBJECTS + b"\x02\x04atop\x01\xff" + LINKS, "UTF-8"),
        (OBJECTS + WORDS + b"\x01\0\0\x04\x02", "out of range"),
        (OBJECTS + WORDS + b"\x01\0\0\x04\0", "two different objects"),
        (OBJECTS + WORDS + b"\x02" + b"\0\0\x04\x01" * 2, "repeated or unsorted relations"),
    ],
)
def test_a_bad_packet_is_refused_with_its_cause(rest, cause):
    with pytest.raises(ii.InputError, match=cause):
        sc.Message.from_bytes(packet(rest), INVENTORY)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(0, len(OBJECTS + WORDS + LINKS) - 1), st.integers(0, 6) | st.integers(0, 255))
def test_a_changed_byte_is_read_exactly_or_refused(place, value):
    rest = bytearray(OBJECTS + WORDS + LINKS)
    rest[place] = value
    try:
        found = sc.Message.from_bytes(packet(bytes(rest)), INVENTORY)
    except ii.InputError:
        return
    assert found.to_bytes() == packet(bytes(rest))


def from_json(**changes):
    return sc.Message.from_json(json.dumps(json.loads(MESSAGE.to_json()) | changes), INVENTORY)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: sc.Message.from_words({"A": ["teal"]}, INVENTORY), "not in the inventory"),
        (lambda: message(A=["Teal"]), "lower-case"),
        (lambda: message(A=[["teal"]]), "must be a string"),
        (lambda: message(A=map(str, range(40)), B=map(str, range(40, 65))), "65, and the limit"),
        (lambda: from_json(open_words=["teal"]), "must list just"),
        (lambda: from_json(relations={}), "must be lists"),
        (lambda: from_json(relations=["A", "inside", "B"]), "a list of .name, word, name"),
        (lambda: from_json(relations=[["A", "inside", "C"]]), "two different objects"),
        (
            lambda: sc.merge([MESSAGE, sc.Message.from_words({"A": []}, sc.Inventory(["a"]))]),
            "invent",
        ),
        (lambda: sc.merge([MESSAGE], exclusive=["red", "green"]), "lists of words"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, cause):
    with pytest.raises(ii.InputError, match=cause):
        call()


def test_a_merge_keeps_every_object_word_and_relation_at_its_highest_weight():
    merged = sc.merge([message(C=["iron"], A={"teal": 30, "red": 1}), MESSAGE])
    assert merged.words == {"C": {"iron": 255}, "A": {"red": 255, "teal": 30}, "B": {}}
    assert (merged.names, merged.relations) == (("C", "A", "B"), MESSAGE.relations)


@pytest.mark.parametrize(
    ("claims", "kept"),
    [
        ([{"red": 100}, {"green": 200}], {"green": 200}),
        ([{"red": 255}, {"green": 255}, {"green": 9}], {"green": 255}),
        ([{"green": 255}, {"red": 255, "iron": 5}], {"green": 255, "iron": 5}),
        ([{"teal": 99}, {"red": 200, "green": 50}], {"red": 200, "green": 50}),
    ],
    ids=["weight", "senders", "order", "the winner's own hedge"],
)
def test_a_conflict_is_settled_by_the_stated_rule(claims, kept):
    with pytest.warns(UserWarning, match="dropped"):
        merged = sc.merge(
            [message(A=each) for each in claims], exclusive=[["red", "green", "teal"]]
        )
    assert merged.words == {"A": kept}


def test_overflow_drops_the_lowest_ranked_word_and_names_it():
    with pytest.warns(UserWarning, match=r"\{'A': \['red'\]\}"):
        merged = sc.merge([message(A={"red": 5, "iron": 9}), message(A=["teal"])], max_words=2)
    assert merged.words == {"A": {"iron": 9, "teal": 255}}


def test_an_overruled_sender_does_not_reweigh_the_deciders_hedge():
    claims = [message(A={"red": 255, "green": 20}), message(A={"green": 250})]
    assert sc.merge(claims, exclusive=[["red", "green"]]).words == {"A": {"red": 255, "green": 20}}
    with pytest.raises(ii.InputError, match="Red"):
        sc.merge(claims, exclusive=[["Red", "Green"]])
