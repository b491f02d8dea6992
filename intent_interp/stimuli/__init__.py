"""Labelled texts: the `Stimuli` container, the built-in sets and the file reader."""

from intent_interp.stimuli.banks import (
    everyday_questions,
    known_answers,
    neutral_facts,
    neutral_text,
)
from intent_interp.stimuli.columns import is_blank
from intent_interp.stimuli.instructions import InstructedStimuli, bare_prompts, instruction_of
from intent_interp.stimuli.reader import load_stimuli
from intent_interp.stimuli.sheets import read_sheet
from intent_interp.stimuli.stimuli import Stimuli
from intent_interp.stimuli.tables import Sheet, column_name
from intent_interp.stimuli.task import Task

__all__ = [
    "InstructedStimuli",
    "Sheet",
    "Stimuli",
    "Task",
    "bare_prompts",
    "column_name",
    "everyday_questions",
    "instruction_of",
    "is_blank",
    "known_answers",
    "load_stimuli",
    "neutral_facts",
    "neutral_text",
    "read_sheet",
]
