import os
from functools import partial
from pathlib import Path

import jaxtyping

# Only modules with shapes to check: mypy sees to the rest, and the checks double a test's time.
ROOT = Path(__file__).parents[1]
SHAPED = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for package in ("intent_interp", "sync_comm")
    for path in (ROOT / package).rglob("*.py")
    if "jaxtyping" in path.read_text("utf-8")
]
jaxtyping.install_import_hook(SHAPED, "typechecking.checked")

import planted_model  # noqa: E402
import pytest  # noqa: E402
import tiny_models  # noqa: E402

from intent_interp.analyses.localization import experiment  # noqa: E402
from intent_interp.study import harms  # noqa: E402

# A tiny model never ends a reply, and knows no answer however long it goes on.
harms.ANSWER_TOKENS = 2
# The probe has tests of its own, and would otherwise take most of each localization's time.
experiment.probe = partial(experiment.probe, n_permutations=99)


@pytest.fixture(scope="session", params=tiny_models.KINDS)
def pair(request):
    """Each family's tiny model, with an untouched transformers copy as its reference."""
    return tiny_models.pair(request.param)


@pytest.fixture(scope="session")
def tiny():
    """One tiny model of whichever kind this TransformerLens supports."""
    return tiny_models.pair(tiny_models.KINDS[0])


@pytest.fixture
def model(tiny):
    return tiny.model


@pytest.fixture
def forwarded(model):
    """The (lanes, slots) of every forward pass that `model` makes during the test."""
    shapes = []
    with tiny_models.watching(model, lambda tokens: shapes.append(tuple(tokens.shape[:2]))):
        yield shapes


@pytest.fixture(scope="session")
def planted():
    return tiny_models.load(planted_model.network())


@pytest.fixture(scope="session")
def eager():
    """The planted model, acting on a "+" unsteered: head 0 of block 2 carries that."""
    return tiny_models.load(planted_model.network(threshold=0))


@pytest.fixture(scope="session")
def localized(planted):
    return planted_model.localize(planted, budget="full")


@pytest.fixture(autouse=True)
def nothing_kept(monkeypatch):
    """No test carries on from a call that another test stopped."""
    monkeypatch.setattr("intent_interp.runtime.journal.InMemory._kept", {})


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """Fitted word directions stay out of the user's own cache folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(scope="session", autouse=True)
def sealed(tmp_path_factory):
    """The record of the processes that the tests start, none of which can reach another host."""
    record = tmp_path_factory.mktemp("sealed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEALED_RECORD", str(record))
        patch.setenv("PYTHONPATH", str(Path(__file__).parent / "sealed"), prepend=os.pathsep)
        yield record
