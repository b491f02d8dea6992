"""The further experiments' figures, from the tables that `Experiment` describes."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from intent_interp.core import percent
from intent_interp.plots import Panel, curves_figure, escape, forest_figure, grid
from sync_comm.criteria import MARGIN, MIN_SUCCESS, USABLE

from . import success

_LEAD = "Paired lead in success"


def experiment_figure(
    experiment: str,
    table: pd.DataFrame,
    contrasts: pd.DataFrame,
    details: pd.DataFrame | None,
    *,
    title: str,
    subtitle: str,
) -> go.Figure:
    """Success by condition and route, unless the experiment has a figure of its own."""
    heading: dict[str, Any] = {"title": title, "subtitle": subtitle, "colours": success.COLOURS}
    if experiment == "weights":
        return _by_level(table, heading)
    if details is not None and experiment in _WITH_DETAILS:
        return _WITH_DETAILS[experiment](table, details, heading)
    panels = [_by_condition(table)]
    if experiment == "layouts":
        rows = contrasts.rename(columns={"condition": "label", "lead": "value", "test": "note"})
        panels.append(Panel(f"{_LEAD} over the standard layout", rows, "points", reference=-MARGIN))
    return forest_figure(panels, **heading)


def _by_condition(table: pd.DataFrame) -> Panel:
    order = table["route"].map({"write": 0, "text": 1, "reassigned": 2})
    first_seen = pd.factorize(table["condition"])[0]
    rows = table.assign(place=first_seen, order=order).sort_values(["place", "order"])
    notes = [
        "" if valid else f"{success.validity_label(validity)} valid"
        for valid, validity in zip(success.is_valid(rows), rows["validity"], strict=True)
    ]
    rows = rows.assign(label=rows["condition"], value=rows["success"], series=rows["route"])
    return Panel(success.TITLE, rows.assign(note=notes), "share")


def _curve(rows: pd.DataFrame, name: str, x: str, value: str, ends: str = "") -> pd.DataFrame:
    """`ends` opens the names of the interval's columns."""
    found = rows.reindex(columns=[x, value, f"{ends}low", f"{ends}high"]).dropna(subset=x)
    return found.set_axis(["x", "value", "low", "high"], axis=1).assign(series=name)


def _level(table: pd.DataFrame, route: str, name: str) -> pd.DataFrame:
    value = table.loc[table["route"] == route, "success"].iloc[0]
    return pd.DataFrame({"x": [0.0, 1.0], "value": value, "series": name, "dashed": True})


def _references(table: pd.DataFrame) -> list[pd.DataFrame]:
    return [_level(table, "text", "Words as text"), _level(table, "reassigned", "Reassigned")]


def _late_writes(table: pd.DataFrame, details: pd.DataFrame, heading: dict[str, Any]) -> go.Figure:
    writes = table[table["route"] == "write"]
    curves = [
        _curve(writes, "Written at this depth", "depth", "success"),
        *_references(table),
        _curve(writes, "Written early, cache restored to this depth", "cut", "success"),
    ]
    auc = _curve(details, "Written words among others (0.5 is chance)", "depth", "auc", "auc_")
    ratio = _curve(details, "Edit norm over residual norm", "depth", "ratio")
    panels = [
        Panel(success.TITLE, pd.concat(curves), "share"),
        Panel("AUC of the logit gain", auc, "number", reference=0.5),
        Panel("Size of the edit", ratio, "number", reference=0),
    ]
    return curves_figure(panels, x="depth", **heading)


def _probe(table: pd.DataFrame, details: pd.DataFrame, heading: dict[str, Any]) -> go.Figure:
    scan = pd.concat([_curve(details, "Write", "depth", "success"), *_references(table)])
    probe = _curve(details, "Binding probe", "depth", "binding", "binding_")
    panels = [
        Panel(f"{success.TITLE} (usable from the line)", scan, "share", MIN_SUCCESS),
        Panel("Pairs bound (predicted usable from the line)", probe, "share", USABLE),
    ]
    return curves_figure(panels, x="depth", **heading)


def _hedges(table: pd.DataFrame, details: pd.DataFrame, heading: dict[str, Any]) -> go.Figure:
    rows = details.assign(
        label=details["kind"].str.capitalize() + " value", value=details["weight"]
    )
    weights = Panel("The sender's mean weight, as a share of full", rows, "share")
    return forest_figure([_by_condition(table), weights], **heading)


def _links(table: pd.DataFrame, details: pd.DataFrame, heading: dict[str, Any]) -> go.Figure:
    cells = table[table["route"] == "write"].merge(details, on=["sender", "receiver"])
    others = table.pivot(index="condition", columns="route", values="success")
    labels = [
        f"<b>{percent(row['write'])}<br>{row['outcome']}</b>"
        f"<br>text {percent(row['text'])}<br>reassigned {percent(row['reassigned'])}"
        for row in cells.join(others, on="condition").to_dict("records")
    ]
    rows, columns = ("sender", "Sender"), ("receiver", "Receiver")
    # A figure can grow taller but not wider.
    if cells["receiver"].nunique() > cells["sender"].nunique():
        rows, columns = columns, rows
    return _grid(cells.assign(label=labels), rows, columns, heading)


def _by_level(table: pd.DataFrame, heading: dict[str, Any]) -> go.Figure:
    cells = table.assign(
        label=table["success"].map(percent), level=table["level"].replace("graded", "All graded")
    )
    return _grid(cells, ("form", ""), ("level", "The rival value's weight, of 255"), heading)


def _grid(
    cells: pd.DataFrame, rows: tuple[str, str], columns: tuple[str, str], heading: dict[str, Any]
) -> go.Figure:
    """`rows` and `columns` each give a column of `cells` and its axis's title."""
    (row, row_names), (column, column_names) = (pd.factorize(cells[k]) for k, _ in (rows, columns))
    valid = success.is_valid(cells)
    cells = cells.assign(
        row=row.max() - row,
        column=column,
        z=cells["success"].where(valid),
        hover=[
            f"{success.hover(escape(str(each.condition)), each)}<br>{each.n} scenes"
            for each in cells.itertuples()
        ],
    )
    return grid.new_figure(
        cells,
        grid.share_scale(success.TITLE),
        [] if valid.all() else [grid.hatching(cells[~valid], success.UNUSABLE, "x")],
        x=(columns[1], list(column_names)),
        y=(rows[1], list(row_names[::-1])),
        title=heading["title"],
        subtitle=heading["subtitle"],
    )


_WITH_DETAILS: dict[str, Callable[[pd.DataFrame, pd.DataFrame, dict[str, Any]], go.Figure]] = {
    "late-writes": _late_writes,
    "probe": _probe,
    "hedges": _hedges,
    "links": _links,
}
