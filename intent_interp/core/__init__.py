"""What every other folder stands on: errors, checks, statistics, files and the bases of results."""

from intent_interp.core import checks, display, stats
from intent_interp.core.display import claimed, counted, percent
from intent_interp.core.errors import InputError, IntentInterpError, ModelError, StorageError
from intent_interp.core.files import (
    as_json,
    digest,
    read_manifest,
    require_writable,
    set_aside,
    verified,
    write_atomically,
)
from intent_interp.core.out_folder import require_savable, save_with_page
from intent_interp.core.progress import progress_bar
from intent_interp.core.resampling import (
    MAX_FOLDS,
    assign_folds,
    relabel,
    relabel_groups,
    shuffle_items,
)
from intent_interp.core.results import (
    FAILED,
    HELD,
    INCONCLUSIVE,
    NOT_RUN,
    OUTCOMES,
    Claim,
    Result,
    Shown,
)
from intent_interp.core.stats import SIGNIFICANCE, TIE
from intent_interp.core.storage import NamedTable, load, provenance
from intent_interp.core.terminal import (
    Device,
    Dtype,
    RunFolder,
    new_app,
    report,
    reporting_errors,
)
from intent_interp.core.text_files import read_text, visible

__all__ = [
    "FAILED",
    "HELD",
    "INCONCLUSIVE",
    "MAX_FOLDS",
    "NOT_RUN",
    "OUTCOMES",
    "SIGNIFICANCE",
    "TIE",
    "Claim",
    "Device",
    "Dtype",
    "InputError",
    "IntentInterpError",
    "ModelError",
    "NamedTable",
    "Result",
    "RunFolder",
    "Shown",
    "StorageError",
    "as_json",
    "assign_folds",
    "checks",
    "claimed",
    "counted",
    "digest",
    "display",
    "load",
    "new_app",
    "percent",
    "progress_bar",
    "provenance",
    "read_manifest",
    "read_text",
    "relabel",
    "relabel_groups",
    "report",
    "reporting_errors",
    "require_savable",
    "require_writable",
    "save_with_page",
    "set_aside",
    "shuffle_items",
    "stats",
    "verified",
    "visible",
    "write_atomically",
]
