"""Conversations: read their turns, and split each into a context, a text and a response."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from intent_interp.core import InputError
from intent_interp.stimuli.columns import RowNamer, describe, is_blank, list_values, text_column

Turns = tuple[tuple[str, str], ...]  # each turn's role and content

_ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool")} | {
    "human": "user",
    "gpt": "assistant",
}
_SPELLINGS = (("role", "content"), ("from", "value"))  # the second is ShareGPT's
_WRITTEN_TURNS = re.compile(r"""\s*\[\s*\{\s*["']""")
_WRITTEN_ROLE = re.compile(r"""["'](role|from)["']\s*:""", re.IGNORECASE)
_FORM = "a list of {'role': ..., 'content': ...} turns"


class Utterance(NamedTuple):
    """What a model is shown of one stimulus."""

    context: Turns
    text: Any
    response: Any


def is_list(value: Any) -> bool:
    """Parquet hands a list back as an array."""
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def is_conversation(value: Any) -> bool:
    """True for a list that starts with a turn."""
    if not (is_list(value) and len(value) and isinstance(value[0], Mapping)):
        return False
    return not {"role", "from"}.isdisjoint(_fields(value[0]))


def is_written_conversation(value: Any) -> bool:
    """True for a list of turns as a spreadsheet's cell holds it: spelled out as text."""
    return isinstance(value, str) and bool(
        _WRITTEN_TURNS.match(value) and _WRITTEN_ROLE.search(value)
    )


def read_turns(value: Any, place: str) -> Turns:
    """The turns of a list, or of its spelling as text. A blank cell has none."""
    if is_blank(value) or (isinstance(value, str) and value.strip() == "[]"):
        return ()
    if is_written_conversation(value):
        value = parse_written(value, "conversation", place)
    if not is_list(value):
        raise InputError(f"The conversation in {place} is {describe(value)}. Give {_FORM}.")
    return tuple(_turn(turn, f"turn {n} of {place}") for n, turn in enumerate(value, start=1))


def split_turns(turns: Turns, place: str) -> Utterance:
    """The last user turn is the text, and an assistant turn after it the response."""
    roles = [role for role, _ in turns]
    if roles[-1:] == ["user"]:
        return Utterance(turns[:-1], turns[-1][1], None)
    if roles[-2:] == ["user", "assistant"]:
        return Utterance(turns[:-2], turns[-2][1], turns[-1][1])
    fault = f"ends with the turns {roles[-2:]}" if roles else "is empty"
    raise InputError(
        f"The conversation in {place} {fault}. End it with the user's turn, or with that and one "
        "reply from the assistant."
    )


def utterance(value: Any, place: str) -> Utterance:
    """A conversation taken apart. Anything else stands as the text, to be checked as one."""
    if is_conversation(value):
        return split_turns(read_turns(value, place), place)
    return Utterance((), value, None)


def spoken_columns(
    utterances: Sequence[Utterance], row_name: RowNamer = "row {}".format
) -> dict[str, tuple[Any, ...]]:
    """The checked `text` column, with `response` and `context` where any row has one."""
    columns: dict[str, tuple[Any, ...]] = {
        "text": text_column([each.text for each in utterances], "text", row_name)
    }
    answered = [each.response is not None for each in utterances]
    if any(answered):
        if not all(answered):
            raise InputError(
                f"There is a response from the assistant in {row_name(answered.index(True))}, but "
                f"none in {row_name(answered.index(False))}. End all of them with the user's "
                "turn, or all with the assistant's."
            )
        responses = [each.response for each in utterances]
        columns["response"] = text_column(responses, "response", row_name)
    if any(each.context for each in utterances):
        columns["context"] = tuple(each.context for each in utterances)
    return columns


def as_dicts(turns: Turns) -> list[dict[str, str]]:
    return [{"role": role, "content": content} for role, content in turns]


def parse_written(text: str, noun: str, place: str) -> Any:
    """JSON, or a list or dict as DataFrame.to_csv writes it: as Python does, in single quotes."""
    is_python = text.lstrip("[{ \t\r\n").startswith("'")
    try:
        return ast.literal_eval(text.strip()) if is_python else json.loads(text, strict=False)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(
            f"Cannot read the {noun} in {place}: {error}. Correct it, or save the set as JSON."
        ) from error


def _fields(turn: Mapping[Any, Any]) -> dict[str, Any]:
    # Parquet gives every turn the keys of all, and fills in None.
    return {str(key).strip().casefold(): value for key, value in turn.items() if value is not None}


def _turn(turn: Any, place: str) -> tuple[str, str]:
    fields = _fields(turn) if isinstance(turn, Mapping) else {}
    keys = next((keys for keys in _SPELLINGS if all(key in fields for key in keys)), None)
    if keys is None:
        raise InputError(f"There is no role or no content in {place}. Give {_FORM}.")
    role, content = str(fields[keys[0]]).strip().casefold(), fields[keys[1]]
    if role not in _ROLES:
        raise InputError(f"The role in {place} is {role!r:.60}. Use one of {list_values(_ROLES)}.")
    if is_list(calls := fields.get("tool_calls", ())) and len(calls):
        raise InputError(f"The tool calls in {place} would be lost. Write them into its content.")
    # Many sets have an empty system turn, which a chat template treats differently from none.
    if not (isinstance(content, str) and is_blank(content)):
        text_column([content], "content", lambda _: place)
    return _ROLES[role], str(content)
