"""Imports run one way, as docs/architecture.md says."""

import ast
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ("core", "plots", "runtime", "scoring", "stimuli", "vectors", "study", "analyses", "cli")
LAYERS = [*(f"intent_interp.{name}" for name in FOLDERS), "sync_comm"]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("intent_interp", "sync_comm")
    for path in (ROOT / package).rglob("*.py")
}


def imports(path):
    package = ".".join(path.relative_to(ROOT).parent.parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            parts = (f"{source}.{alias.name}" for alias in node.names)
            yield from (part if part in FILES else source for part in parts)


GRAPH = {module: set(imports(path)) for module, path in FILES.items()}


def test_no_modules_import_each_other():
    assert set(TopologicalSorter(GRAPH).static_order()) >= set(FILES)


def test_every_module_belongs_to_a_layer():
    assert [module for module in FILES if not module.startswith(tuple(LAYERS))] == ["intent_interp"]


def test_sync_takes_only_what_a_folder_exports():
    taken = [
        (node.module, alias.name)
        for module, path in FILES.items()
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if module.startswith("sync_comm") and isinstance(node, ast.ImportFrom)
        for alias in node.names
        if (node.module or "").startswith("intent_interp")
    ]
    assert {source for source, _ in taken} <= {"intent_interp", *LAYERS}
    assert [pair for pair in taken if pair[1] not in import_module(pair[0]).__all__] == []


def test_no_layer_imports_a_later_one():
    upward = [
        (module, imported)
        for place, layer in enumerate(LAYERS)
        for module in GRAPH
        for imported in GRAPH[module]
        if module.startswith(layer) and imported.startswith(tuple(LAYERS[place + 1 :]))
    ]
    assert upward == []


def test_only_the_runtime_imports_transformer_lens():
    users = {module for module, found in GRAPH.items() if "transformer_lens" in " ".join(found)}
    assert users
    assert all(module.startswith("intent_interp.runtime") for module in users)
