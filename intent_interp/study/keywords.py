"""Gives a function the shared `Options` as keywords of its own, in its signature and its help."""

import inspect
import re
import textwrap
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any, TypeVar

from intent_interp.core import checks
from intent_interp.study.options import Options

Returned = TypeVar("Returned")
Function = TypeVar("Function", bound=Callable[..., Any])


def takes_options(
    *, only: Collection[str] = (), without: Collection[str] = (), **defaults: Any
) -> Callable[[Callable[..., Returned]], Callable[..., Returned]]:
    """Gathers the shared keywords into a function's `options`, and shows them in its help."""

    def decorate(function: Callable[..., Returned]) -> Callable[..., Returned]:
        signature = inspect.signature(function)
        own = {name: each for name, each in signature.parameters.items() if name != "options"}
        shared = {
            name: each.replace(default=defaults.get(name, each.default), annotation=each.empty)
            for name, each in inspect.signature(Options).parameters.items()
            if name in (only or [name]) and name not in (*without, *own, "_given")
        }

        @wraps(function)
        def call(*args: Any, **keywords: Any) -> Returned:
            names = [checks.choice(name, "An option", shared) for name in keywords.keys() - own]
            given = {name: keywords.pop(name) for name in names}
            return function(*args, **keywords, options=Options(**defaults).giving(**given))

        return _showing(
            call, signature.replace(parameters=[*own.values(), *shared.values()]), shared
        )

    return decorate


def shows_keywords_of(source: Callable[..., Any]) -> Callable[[Function], Function]:
    """For a function that hands its `**keywords` on to `source`, so that its help lists them."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        handed_on = [
            each
            for each in inspect.signature(source).parameters.values()
            if each.kind == each.KEYWORD_ONLY and each.name not in signature.parameters
        ]
        shown = signature.replace(parameters=[*own, *handed_on])
        return _showing(function, shown, [each.name for each in handed_on])

    return decorate


def _showing(function: Function, signature: inspect.Signature, shared: Collection[str]) -> Function:
    vars(function)["__signature__"] = signature
    function.__doc__ = f"{inspect.getdoc(function)}\n\nShared options:\n{_described(shared)}"
    return function


def _described(names: Collection[str]) -> str:
    listed = textwrap.dedent(str(inspect.getdoc(Options)).partition("Args:\n")[2])
    entries = [entry for entry in re.split(r"\n(?=\S)", listed) if entry.split(":")[0] in names]
    return textwrap.indent("\n".join(entries), "    ")
