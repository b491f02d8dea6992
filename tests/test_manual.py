"""Every snippet and notebook runs as written, with a tiny random model in place of each real one.

That shows that the code still fits the library. It says nothing of the numbers printed beside it.
"""

import inspect
import json
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
import tiny_models
from transformers import AutoTokenizer

import intent_interp as ii
import sync_comm as sc
from intent_interp.analyses import contrasts, surveys
from intent_interp.analyses.localization import experiment, pushes
from intent_interp.core import checks
from intent_interp.runtime import Runtime
from intent_interp.study import PromptSet
from intent_interp.vectors import learning

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
# Layer numbers wrap round. These pages name heads by number, or depths that need more blocks.
NAME_HEADS = ("tokens-and-heads.md",)
NAME_DEPTHS = ("sync.md",)


def cells(notebook):
    found = json.loads(notebook.read_text("utf-8"))["cells"]
    return [cell for cell in found if cell["cell_type"] == "code"]


def code_of(path):
    if path.suffix == ".ipynb":
        return ["".join(cell["source"]) for cell in cells(path)]
    return re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.DOTALL)


@pytest.fixture
def stand_in(path, tmp_path):
    """A folder, which a cluster's workers can load too."""
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    sizes = {
        "num_hidden_layers": 8 if path.name in NAME_DEPTHS else 4,
        "num_attention_heads": 16 if path.name in NAME_HEADS else 2,
        "vocab_size": len(tokenizer),
        "max_position_embeddings": 2048,
    }
    for part in (tiny_models.network("llama", **sizes), tokenizer):
        part.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def quick(stand_in, monkeypatch):
    """The stand-in for every model, and less of everything."""
    load = cache(ii.load_model)

    def alter(owner, name, call):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **options: call(original, *args, **options))

    def selecting(search, *args, **options):
        """A random model steers nowhere, and the manual goes on from a selected setting."""
        found = search(*args, **options)
        return replace(found, gains=True)

    def obeying(obedience, frames, *rest):
        """A random model obeys nothing, and the manual goes on from usable pairs."""
        replies = {"positive": "Ahoy, matey, and well met!", "negative": "Hello, and good day."}
        marks = {"positive": 1.0, "negative": 0.0}
        frames = {
            label: own.head(18).assign(reply=replies[label], coherent=True, score=marks[label])
            for label, own in frames.items()
        }
        return obedience(frames, *rest)

    for module in (ii, surveys):
        monkeypatch.setattr(module, "load_model", lambda *_, **__: load(stand_in))
    monkeypatch.setattr(surveys, "checkpoints", Mock())
    monkeypatch.setitem(inspect.unwrap(ii.probe).__kwdefaults__, "n_permutations", 3)
    monkeypatch.setattr(experiment, "probe", ii.probe)
    monkeypatch.setattr("intent_interp.analyses.transfer.guesses.N_REFITS", 3)
    for name in ("LEAST_GAP", "LEAST_AGREEMENT"):
        monkeypatch.setattr(f"intent_interp.analyses.patching.experiment.{name}", 0)
    monkeypatch.setattr(sc.DepthScan, "best", (0.1, 1.0))
    alter(pushes, "search", selecting)
    alter(experiment, "positive_doses", lambda doses, alphas: doses(alphas or 0.25))
    alter(contrasts, "_obedience", obeying)
    alter(learning, "_steps", lambda steps, *given: islice(steps(*given), 2))
    alter(checks, "block", lambda block, layer, depth: block(layer % depth, depth))
    alter(PromptSet, "at_most", lambda at_most, prompts, _, seed: at_most(prompts, 4, seed))
    alter(
        Runtime, "generate", lambda run, *args, **rest: run(*args, **rest | {"max_new_tokens": 1})
    )
    alter(sc, "load_scenes", lambda scenes, bank, n: scenes(bank, n)[:12])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Beside the saved figures, with the files that the manual supposes its reader to have."""
    (tmp_path / "figures").symlink_to(ROOT / "figures")
    (here := tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(here)
    pairs = {"prompt": [f"Q{n}" for n in range(12)], "positive_response": "Yes"}
    pd.DataFrame(pairs).assign(negative_response="No").to_json(
        "pairs.jsonl", orient="records", lines=True
    )
    ii.load_stimuli("recognize-evaluate").where(group=range(9)).table.to_csv("their-stimuli.csv")
    Path("their-lexicon.txt").write_text("suggest\n")


@pytest.mark.pretrained
@pytest.mark.filterwarnings("always")
@pytest.mark.usefixtures("quick", "folder")
@pytest.mark.parametrize("path", [*filter(code_of, PAGES + NOTEBOOKS)], ids=lambda path: path.name)
def test_the_code_runs_as_written(path):
    names = {}
    for number, source in enumerate(code_of(path)):
        exec(compile(source, f"{path.name}, block {number}", "exec"), names)
    assert {"ii", "sc"} & set(names)


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.name)
def test_a_notebook_has_been_run_and_shows_its_figures_without_plotly(notebook):
    found = cells(notebook)
    assert [cell["execution_count"] for cell in found] == list(range(1, len(found) + 1))
    outputs = [output.get("data", {}) for cell in found for output in cell["outputs"]]
    figures = [data for data in outputs if "application/vnd.plotly.v1+json" in data]
    assert figures
    assert all("image/png" in data for data in figures)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], anchor


def test_the_reference_is_current():
    page = runpy.run_path(ROOT / "docs" / "write_reference.py")["page"]()
    assert page == (ROOT / "docs" / "api.md").read_text("utf-8"), "Run `make reference`."


def test_the_wheel_holds_every_data_file_and_the_type_markers(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path, "zip")
    for package in ("intent_interp", "sync_comm"):
        here, shipped = (
            {path.relative_to(root) for path in (root / package).rglob("*.*")}
            for root in (ROOT, tmp_path)
        )
        assert shipped == {path for path in here if "__pycache__" not in path.parts}
        assert Path(package, "py.typed") in shipped
