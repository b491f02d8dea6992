"""What hovering on a steering setting shows: its numbers and example replies."""

from typing import Any

import pandas as pd

from . import frame
from .text import escape, plain, points, signed, with_interval

EXAMPLES = 2


def setting_hovers(settings: pd.DataFrame, replies: pd.DataFrame) -> list[str]:
    """A hover text per row of `settings`.

    The examples answer the first prompts, whatever the replies are like. That flatters no setting,
    and lets a reader follow the same prompts from one setting to the next.
    """
    examples: dict[tuple[Any, Any], list[str]] = {}
    for row in replies.groupby(["layer", "alpha"]).head(EXAMPLES).itertuples():
        examples.setdefault((row.layer, row.alpha), []).append(_example(row))
    return [
        "<br><br>".join([_numbers(row), *examples.get((row.layer, row.alpha), [])])
        for row in settings.itertuples()
    ]


def _numbers(row: Any) -> str:
    place = getattr(row, "layers", f"layer {row.layer}").capitalize()
    setting = f"{place}, α {signed(row.alpha)}" if row.alpha else "Unsteered"
    lines = [f"<b>{setting}</b> ({row.n} replies)"]
    if hasattr(row, "score"):
        lines.append(f"score {with_interval(row.score, row.low, row.high)}")
    if hasattr(row, "gain") and row.alpha:
        interval = f"{points(row.gain_low)} to {points(row.gain_high)}"
        lines.append(f"gain {points(row.gain)} points ({interval})")
    lines.append(f"coherent {with_interval(row.coherent, row.coherent_low, row.coherent_high)}")
    if not row.usable:
        lines.append(f"<b>Unusable: {escape(row.flag)}</b>")
    return "<br>".join(lines)


def _example(row: Any) -> str:
    prompt = plain(str(row.prompt), frame.HOVER_LENGTH, max_lines=2)
    if not hasattr(row, "reply"):
        return f"<i>{prompt}</i><br>score {row.score:.2g}"
    reply = plain(str(row.reply), frame.HOVER_LENGTH, max_lines=4) or "(empty)"
    notes = [f"score {row.score:.2g}"] if hasattr(row, "score") else []
    notes += [] if row.coherent else ["incoherent"]
    noun = "Likelier response" if {"log_odds", "margin"} & set(row._fields) else "Reply"
    heading = f"{noun} ({', '.join(notes)})" if notes else noun
    return f"<i>{prompt}</i><br><b>{heading}</b><br>{reply}"
