"""The `sync-comm` command."""

from pathlib import Path
from typing import Annotated

import typer

import intent_interp as ii
import sync_comm as sc
from intent_interp.core import (
    Device,
    Dtype,
    RunFolder,
    checks,
    new_app,
    read_text,
    report,
    reporting_errors,
    require_savable,
    write_atomically,
)
from sync_comm.experiments.evaluation import ROUTES
from sync_comm.names import check_names
from sync_comm.packet import MAGIC, MAX_PACKET_BYTES, VERSION
from sync_comm.sending.sender import checked_descriptions

DEMO_SENDER, DEMO_RECEIVER = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEMO_OBJECTS = {"KORV": "This candy is red and tastes sour.", "TELM": "A green candy, very sweet."}
DEMO_QUESTIONS = ["Which object is sour?", "Which object is green?"]

ModelName = Annotated[str, typer.Option(help="A hub name or a folder.")]
InventoryFile = Annotated[
    Path | None, typer.Option(help="A UTF-8 file with one word a line, in place of the default.")
]
Depth = Annotated[str, typer.Option(help="The relative depth to write at, or auto.")]
Gamma = Annotated[float, typer.Option(help="The strength of the write.")]
LayoutName = Annotated[str, typer.Option(help="compact, paper, list, places or relations.")]
Method = Annotated[
    str, typer.Option(help="How the sender picks words: constrained, json or states.")
]

app = new_app()


@app.callback()
def main() -> None:
    """Pass facts from one language model into another's hidden states."""


@app.command()
def demo(
    sender: ModelName = DEMO_SENDER,
    receiver: ModelName = DEMO_RECEIVER,
    depth: Depth = "0.1",
    gamma: Gamma = 2.0,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Send two objects from one model to another, and ask about them."""
    with reporting_errors():
        inventory, chosen = sc.Inventory.default(), _depth(depth)
        message = sc.Sender(ii.load_model(sender, device=device), inventory).send(DEMO_OBJECTS)
        packet = message.to_bytes()
        for name, description in DEMO_OBJECTS.items():
            typer.echo(f"{name}: {description} -> {', '.join(message.words[name])}")
        typer.echo(f"Packet, {len(packet)} bytes: {packet.hex()}")
        loaded = ii.load_model(receiver, device=device, dtype=dtype)
        link = sc.Receiver(loaded, inventory, depth=chosen, gamma=gamma)
        _print_answers(link.read(sc.Message.from_bytes(packet, inventory)), DEMO_QUESTIONS)


@app.command()
def send(
    objects: Annotated[list[str], typer.Argument(help="Each as NAME=description.")],
    model: ModelName,
    out: Annotated[Path, typer.Option(help="The file for the packet.")],
    inventory: InventoryFile = None,
    method: Method = "constrained",
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Pick words for each object, write the packet, and print the message as JSON."""
    with reporting_errors():
        words, descriptions = _inventory(inventory), _descriptions(objects)
        require_savable(out.parent)
        _require_replaceable(out.expanduser())
        sender = sc.Sender(ii.load_model(model, device=device, dtype=dtype), words, method=method)
        message = sender.send(descriptions)
        typer.echo(message.to_json())
        write_atomically(out.expanduser(), message.to_bytes())


@app.command()
def ask(
    packet: Annotated[Path, typer.Argument(help="A file that `send` wrote.")],
    questions: list[str],
    model: ModelName,
    inventory: InventoryFile = None,
    depth: Depth = "0.2",
    gamma: Gamma = 1.0,
    layout: LayoutName = "compact",
    route: Annotated[str, typer.Option(help="write or text.")] = "write",
    word: Annotated[bool, typer.Option("--word", help="Ask for a word, not an object.")] = False,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Give a packet to a receiver, and print its answer to each question."""
    with reporting_errors():
        words, form, chosen = _inventory(inventory), sc.Layout.named(layout), _depth(depth)
        checks.choice(route, "--route", ["write", "text"])
        with packet.open("rb") as file:
            message = sc.Message.from_bytes(file.read(MAX_PACKET_BYTES + 1), words)
        loaded = ii.load_model(model, device=device, dtype=dtype)
        receiver = sc.Receiver(loaded, words, depth=chosen, gamma=gamma, layout=form)
        _print_answers(receiver.read(message, route=route), questions, word=word)


@app.command()
def evaluate(
    model: ModelName,
    out: Annotated[Path, typer.Option(help="The folder for the result and its figure.")] = Path(
        "results/sync"
    ),
    sender: Annotated[
        str | None, typer.Option(help="A sender. Without one, the facts are complete.")
    ] = None,
    method: Method = "constrained",
    bank: Annotated[str, typer.Option(help="confirmation or development.")] = "confirmation",
    scenes: Annotated[int, typer.Option(min=1, help="How many scenes.")] = 48,
    route: Annotated[
        list[str] | None, typer.Option(help="A route to run; repeatable. By default, all.")
    ] = None,
    depth: Depth = "0.2",
    gamma: Gamma = 1.0,
    layout: LayoutName = "compact",
    device: Device = None,
    dtype: Dtype = None,
    run_folder: RunFolder = None,
) -> None:
    """Measure a link against its controls, print the verdict, and save the result and figure."""
    with reporting_errors():
        words, form, chosen = sc.Inventory.default(), sc.Layout.named(layout), _depth(depth)
        routes = [checks.choice(each, "--route", ROUTES) for each in route] if route else None
        drawn = sc.load_scenes(bank, scenes)
        require_savable(out, sc.Evaluation.kind)
        source = (
            sc.Sender(ii.load_model(sender, device=device), words, method=method)
            if sender
            else None
        )
        loaded = ii.load_model(model, device=device, dtype=dtype)
        receiver = sc.Receiver(loaded, words, depth=chosen, gamma=gamma, layout=form)
        result = sc.evaluate(receiver, drawn, sender=source, routes=routes, run_folder=run_folder)
        report(result, out, "sync_comm")


def _print_answers(reading: sc.Reading, questions: list[str], *, word: bool = False) -> None:
    answers = reading.ask_word(questions) if word else reading.ask(questions)
    unanswered = "(no word that was sent)" if word else "(no object named)"
    for question, answer in zip(questions, answers, strict=True):
        typer.echo(f"{question} {answer or unanswered}")


def _require_replaceable(path: Path) -> None:
    """A packet is soon sent again. Any other file, such as the inventory, may be the only copy."""
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            start = file.read(len(MAGIC) + 1)
        # The version byte tells a packet from a text that begins with the same word.
        if start not in {MAGIC + bytes([version]) for version in range(1, VERSION + 1)}:
            raise ii.InputError(f"{path} exists and is not a packet. Choose another --out.")


def _depth(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError as error:
        raise ii.InputError(f"--depth must be a number or auto, not {text!r}.") from error


def _descriptions(objects: list[str]) -> dict[str, str]:
    names, signs, texts = zip(*(each.partition("=") for each in objects), strict=True)
    if not all(signs):
        raise ii.InputError(
            f"Give each object as NAME=description, not {objects[signs.index('')]!r}."
        )
    return dict(checked_descriptions(dict(zip(check_names(names), texts, strict=True))))


def _inventory(path: Path | None) -> sc.Inventory:
    if path is None:
        return sc.Inventory.default()
    lines = read_text(path).splitlines()
    return sc.Inventory([line.strip() for line in lines if line.strip()])
