"""Labelled texts: the `Stimuli` container, the built-in sets and the file reader."""

from intent_interp.stimuli.reader import load_stimuli
from intent_interp.stimuli.stimuli import Stimuli
from intent_interp.stimuli.task import Task

__all__ = ["Stimuli", "Task", "load_stimuli"]
