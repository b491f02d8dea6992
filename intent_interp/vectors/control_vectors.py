"""`import_gguf` and `export_gguf`: directions as the control vectors of llama.cpp and repeng.

A control vector is a GGUF file of F32 tensors `direction.N`. llama.cpp adds them all at once, each
as it is, at every position of zero-based block N's output.
"""

import os
import re
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path

import gguf
import torch
from jaxtyping import Float
from torch import Tensor

from intent_interp.core import (
    InputError,
    StorageError,
    checks,
    digest,
    provenance,
    require_writable,
    write_atomically,
)
from intent_interp.vectors.activations import column_of
from intent_interp.vectors.directions import IMPORTED, LEARNED, Direction, fitted_texts

ARCHITECTURE = "controlvector"
MODEL_HINT = f"{ARCHITECTURE}.model_hint"
LAYER_COUNT = f"{ARCHITECTURE}.layer_count"
# Our own keys, which other tools pass over.
METHOD, FITTED_TEXTS = "intent_interp.method", "intent_interp.fitted_texts"


def import_gguf(path: str | os.PathLike[str]) -> Direction:
    """Read a control vector. `.at(layer)` is the stored vector, and it steers all positions.

    Example:
        happy = import_gguf("happy.gguf")
        steer(model, happy, happy.layers, alpha=1)  # as in llama.cpp
    """
    file = Path(path).expanduser()
    try:
        if reason := _why_not_a_control_vector(file):
            raise StorageError(f"{file} is not a control vector: {reason}.")
        reader = gguf.GGUFReader(file)
        fields = map(reader.get_field, (MODEL_HINT, METHOD, FITTED_TEXTS))
        model_type, method, texts = (str(each.contents()) if each else None for each in fields)
    except StorageError:
        raise
    except OSError as error:
        raise StorageError(f"Cannot read {file}: {error.strerror}.") from error
    except (ValueError, IndexError, KeyError, OverflowError) as error:
        raise StorageError(f"{file} is truncated or damaged ({error}). Copy it again.") from error

    vectors = dict(_stored_vector(tensor, file) for tensor in reader.tensors)
    if not vectors:
        raise StorageError(f"{file} holds no direction.N tensors, so there is nothing to import.")
    if len(widths := sorted({len(vector) for vector in vectors.values()})) > 1:
        raise StorageError(f"{file} mixes the widths {widths}, so it fits no model.")
    layers = sorted(vectors)
    raw = torch.stack([vectors[layer] for layer in layers])
    # No n_layers: the file's layer_count counts its tensors, not the model's blocks.
    source = {"file": file.name, "digest": digest(reader.data.tobytes()), "model_type": model_type}
    return Direction(
        raw=raw,
        scale=raw.norm(dim=-1),
        layers=layers,
        toward=file.stem,
        method=LEARNED if method == LEARNED else IMPORTED,
        site="resid_post",
        provenance=provenance(source, fitted_texts=texts or ""),
        positions="all",
    )


def export_gguf(
    direction: Direction,
    path: str | os.PathLike[str],
    *,
    layers: int | Iterable[int] | None = None,
    alpha: float | None = None,
    model_hint: str | None = None,
) -> Path:
    """Write what llama.cpp applies as `steer(model, direction, layers, alpha, positions="all")`.

    Args:
        path: The file. A control vector there is replaced; any other file is refused.
        layers: The blocks to steer together, never block 0. Needed for a direction that was
            fitted at several. An imported or learned one defaults to all that it holds.
        alpha: The file holds `alpha * direction.at(layer)`. Needed for a fitted direction. An
            imported or learned one defaults to 1.
        model_hint: A label for the architecture, such as "llama". The default is the direction's
            `provenance["model_type"]`, or else "unknown".

    Example:
        export_gguf(direction, "recognize.gguf", layers=19, alpha=0.25)
    """
    checks.instance(direction, Direction, "direction")
    if direction.site != "resid_post":
        raise InputError(
            f"A control vector is added to a block's output, and this direction is from "
            f"{direction.site!r}. Collect with site='resid_post' and fit it again."
        )
    blocks = _blocks_to_export(direction, layers)
    if alpha is None and not direction.is_one_push:
        raise InputError(
            "Give alpha=, as you would to steer. At 1, a fitted direction adds a vector as long "
            "as the residual itself."
        )
    strength = 1.0 if alpha is None else checks.number(alpha, "alpha")
    vectors = {block: strength * direction.at(block).float() for block in blocks}
    if not all(vector.isfinite().all() for vector in vectors.values()):
        raise InputError(f"{strength:g} times this direction is not finite in float32.")
    if model_hint is None:
        # repeng refuses a file without a hint.
        model_hint = direction.provenance.get("model_type") or "unknown"
    if not checks.instance(model_hint, str, "model_hint"):
        raise InputError("model_hint is empty. Name the architecture, such as 'llama'.")

    texts = " ".join(sorted(fitted_texts(direction.provenance)))
    labels = {MODEL_HINT: model_hint, FITTED_TEXTS: texts}
    labels |= {METHOD: LEARNED} if direction.method == LEARNED else {}

    file = Path(path).expanduser()
    require_writable(file.parent)
    try:
        # Models end in .gguf too, and often lie in the same folder.
        if file.exists() and file.stat().st_size and (reason := _why_not_a_control_vector(file)):
            raise InputError(f"{file} exists and will not be replaced: {reason}. Choose another.")
        if direction.positions != "all":
            warnings.warn(
                "A control vector cannot hold a position scope: llama.cpp adds it at every "
                f"position, and this direction steers {direction.positions!r}. To see what the "
                "file will do, steer with positions='all'.",
                stacklevel=2,
            )
        write_atomically(file, _encoded(vectors, labels))
    except OSError as error:
        raise StorageError(f"Cannot write {file}: {error.strerror}.") from error
    return file


def _why_not_a_control_vector(file: Path) -> str | None:
    """Judged from the file's start: gguf's reader would first parse a model's whole vocabulary."""
    with file.open("rb") as stream:
        start = stream.read(2**20)
    if not start.startswith(b"GGUF"):
        return "it is not a GGUF file"
    # A key is followed by its value's type (8 is text), a 64-bit length, and the text.
    found = re.search(rb"general\.architecture\x08\0{3}(.)\0{7}", start, re.DOTALL)
    if not found or found.end() + ord(found[1]) > len(start):
        return "it is truncated, big-endian, or names no architecture"
    name = start[found.end() :][: ord(found[1])].decode(errors="replace")
    return None if name == ARCHITECTURE else f"it is a {name!r} model, or an adapter for one"


def _stored_vector(tensor: gguf.ReaderTensor, file: Path) -> tuple[int, Float[Tensor, " d_model"]]:
    """A tensor's block number and a copy of its values."""
    subject = f"In {file}, the tensor {tensor.name!r}"
    if not (name := re.fullmatch(r"direction\.(0|[1-9][0-9]*)", tensor.name)):
        raise StorageError(f"{subject} is not named direction.N, with N a block number.")
    if tensor.tensor_type != gguf.GGMLQuantizationType.F32:
        raise StorageError(f"{subject} is {tensor.tensor_type.name}. Write it again as F32.")
    if tensor.data.ndim != 1 or not tensor.data.size:
        raise StorageError(f"{subject} has shape {tensor.data.shape}, and must be one vector.")
    vector = torch.tensor(tensor.data)
    if not vector.norm().isfinite():
        raise StorageError(f"{subject} is not finite: it holds NaN, infinite or huge values.")
    return int(name[1]), vector


def _blocks_to_export(direction: Direction, layers: object) -> list[int]:
    held = direction.layers
    if layers is None:
        if len(held) > 1 and not direction.is_one_push:
            raise InputError(
                f"This direction was fitted at {len(held)} layers, and llama.cpp would add all of "
                "them at once. Give layers=, the block or blocks that you would steer."
            )
        layers = held
    chosen = checks.listed(layers, "layers")
    blocks = sorted({held[column_of(layer, held, direction.provenance)] for layer in chosen})
    if blocks[0] == 0:
        rest = f"Leave it out with layers={blocks[1:]}." if blocks[1:] else "Use a later block."
        raise InputError(f"llama.cpp rejects a file that holds layer 0 (direction.0). {rest}")
    return blocks


def _encoded(vectors: dict[int, Float[Tensor, " d_model"]], labels: dict[str, str]) -> bytes:
    # gguf's writer takes only a path.
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder) / "draft.gguf"
        writer = gguf.GGUFWriter(draft, ARCHITECTURE)
        for key, text in labels.items():
            writer.add_string(key, text)
        writer.add_uint32(LAYER_COUNT, len(vectors))
        for block, vector in vectors.items():
            writer.add_tensor(f"direction.{block}", vector.numpy(force=True))
        try:
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        finally:
            writer.close()
        return draft.read_bytes()
