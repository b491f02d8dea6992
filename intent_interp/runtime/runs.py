"""The one context in which an analysis runs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from intent_interp.core import provenance
from intent_interp.runtime.active import require_clean
from intent_interp.runtime.cluster import on_cluster
from intent_interp.runtime.engine import Runtime
from intent_interp.runtime.journal import Folder, keeping_work
from intent_interp.runtime.run_settings import note_settings


@contextmanager
def running(
    analysis: str,
    runtime: Runtime | None = None,
    /,
    *,
    run_folder: Folder | None = None,
    cluster: Any = None,
    under_edits: bool = False,
    inputs: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Iterator[dict[str, Any]]:
    """Require a clean model, keep finished work, start any workers, and give the provenance.

    A run inside another shares its folder and its workers, unless it names its own.

    Args:
        under_edits: Whether the analysis is meant to see any active edits.
        inputs: What a run folder should notice a change in, beside the provenance.
        settings: The analysis's part of the provenance.
    """
    if runtime is not None and not under_edits:
        require_clean(runtime.backend, analysis)
    with keeping_work(run_folder), on_cluster(cluster):
        record = provenance({} if runtime is None else runtime.describe(), **settings)
        if run_folder is not None:
            note_settings(run_folder, {"analysis": analysis, **record, **(inputs or {})})
        yield record
