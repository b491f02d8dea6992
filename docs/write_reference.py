"""Writes api.md from the docstrings of the public names: `make reference`."""

import inspect
import re
import textwrap
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path

import intent_interp
import sync_comm
from intent_interp.core.storage import Savable, _kinds
from intent_interp.stimuli import InstructedStimuli, Task
from intent_interp.stimuli.checkup import Checkup
from intent_interp.study import Options
from sync_comm.receiving.check import Check
from sync_comm.sending import Selection

PAGE = Path(__file__).with_name("api.md")
OTHER_RESULTS = (Check, Checkup, InstructedStimuli, Selection, Task)
MODULES = (intent_interp, intent_interp.scoring, sync_comm)
OPENING = """# API reference

Every public name. This page is written from the docstrings by `make reference`.
"""


class Bare(str):
    __repr__ = str.__str__


def signature(name, function):
    """Without annotations, and with a function as a default shown by its name."""

    def plain(parameter):
        default = parameter.default
        shown = Bare(default.__name__) if inspect.isroutine(default) else default
        return parameter.replace(annotation=parameter.empty, default=shown)

    given = inspect.signature(function).parameters
    parameters = [plain(each) for key, each in given.items() if key != "self"]
    return f"{name}{inspect.Signature(parameters)}"


def markdown(docstring):
    def section(found):
        body = textwrap.dedent(found[2]).strip()
        if found[1] == "Example":
            return f"```py\n{body}\n```\n\n"
        entries = re.split(r"\n(?=\S)", body)
        pairs = (" ".join(each.split()).partition(": ") for each in entries)
        return f"{found[1]}:\n\n" + "".join(f"- `{n}`: {text}\n" for n, _, text in pairs) + "\n"

    pattern = r"^(Args|Attributes|Example):\n((?:    .*\n|\n(?=    ))+)\n?"
    return re.sub(pattern, section, f"{docstring or ''}\n", flags=re.MULTILINE).strip()


def description(value):
    """Its docstring, with a link in place of the shared options that its help spells out."""
    own, has_shared, _ = (inspect.getdoc(value) or "").partition("\n\nShared options:\n")
    if not has_shared:
        return markdown(own)
    # A function's own parameter may have the name of a shared one, as `ablate_heads`' site does.
    code = inspect.unwrap(value).__code__
    declared = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    shared = {field.name for field in fields(Options)} - set(declared)
    names = ", ".join(f"`{name}`" for name in inspect.signature(value).parameters if name in shared)
    taken = textwrap.fill(f"[Shared options](#shared-options): {names}.", 100)
    return f"{markdown(own)}\n\n{taken}"


def members(kind):
    for name in dir(kind):
        owner = next((base for base in kind.__mro__ if name in vars(base)), object)
        if name.startswith("_") or not owner.__module__.startswith(("intent_interp", "sync_comm")):
            continue
        value = getattr(kind, name)
        if isinstance(value, property | cached_property) or inspect.isroutine(value):
            shown = signature(name, value) if callable(value) else name
            text = markdown(inspect.getdoc(value))
            yield f"- `.{shown}`" + (f": {textwrap.indent(text, '  ').strip()}" if text else "")


def entry(name, value):
    parts = [f"### {name}"]
    is_class = inspect.isclass(value)
    if not is_class or _is_built_by_users(value):
        call = textwrap.fill(signature(name, value), 96, subsequent_indent="    ")
        parts.append(f"```py\n{call}\n```")
    elif is_dataclass(value):
        parts.append("Fields: " + ", ".join(f"`{field.name}`" for field in fields(value)) + ".")
    parts += [description(value), "\n".join(members(value)) if is_class else ""]
    return "\n\n".join(filter(None, parts))


def _has_a_docstring(value):
    return inspect.isfunction(value) or inspect.isclass(value)


def _is_built_by_users(kind):
    made_by_calls = ("Intervention", "Message", "Model", "Reading")
    is_result = issubclass(kind, (Savable, Exception, *OTHER_RESULTS))
    return kind is intent_interp.Activations or not (is_result or kind.__name__ in made_by_calls)


def page():
    sections = [OPENING, f"## Shared options\n\n{description(Options)}\n"]
    for module in MODULES:
        public = (name for name in module.__all__ if _has_a_docstring(getattr(module, name)))
        names = sorted(public, key=lambda name: (name[0].isupper(), name))
        links = ", ".join(f"`{name}`" for name in names)
        sections.append(f"## {module.__name__}\n\n{textwrap.fill(links, 100)}\n")
        sections += [entry(name, getattr(module, name)) + "\n" for name in names]
    public = {getattr(module, name) for module in MODULES for name in module.__all__}
    returned = {*_kinds.values(), *OTHER_RESULTS} - public
    ours = [kind for kind in returned if kind.__module__.startswith(("intent_interp", "sync_comm"))]
    sections.append(
        "## Other results\n\nCalls return these. Their fields are public, but not their names.\n"
    )
    sections += [entry(k.__name__, k) + "\n" for k in sorted(ours, key=lambda k: k.__name__)]
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
