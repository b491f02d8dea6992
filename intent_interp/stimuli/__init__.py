"""Labelled texts: the `Stimuli` container, the built-in sets and the file reader."""

from intent_interp.stimuli.builtin import neutral_facts
from intent_interp.stimuli.columns import is_blank
from intent_interp.stimuli.reader import load_stimuli
from intent_interp.stimuli.sheets import read_csv
from intent_interp.stimuli.stimuli import Stimuli
from intent_interp.stimuli.tables import Sheet
from intent_interp.stimuli.task import Task

__all__ = ["Sheet", "Stimuli", "Task", "is_blank", "load_stimuli", "neutral_facts", "read_csv"]
