"""SYNC: one model sends word indices, and another writes them into its own hidden states.

The names here are the public API. The rest is internal.
"""

from intent_interp.core import load
from sync_comm.experiments.depth_scan import DepthScan, scan_depths
from sync_comm.experiments.earlier_interface import compare_earlier_interface
from sync_comm.experiments.evaluation import Evaluation, evaluate
from sync_comm.experiments.experiment import Experiment
from sync_comm.experiments.hedges import compare_hedges
from sync_comm.experiments.late_writes import explain_late_writes
from sync_comm.experiments.layouts import compare_layouts
from sync_comm.experiments.links import compare_links
from sync_comm.experiments.predictions import score_probe
from sync_comm.experiments.sender_scores import SenderScores, score_senders
from sync_comm.experiments.several_senders import combine_senders
from sync_comm.experiments.sources import compare_sources
from sync_comm.experiments.weights import compare_weights
from sync_comm.inventory import Inventory
from sync_comm.merging import merge
from sync_comm.message import Message
from sync_comm.receiving.binding import BindingProbe
from sync_comm.receiving.dictionary import Dictionary
from sync_comm.receiving.layout import Layout
from sync_comm.receiving.reading import Reading
from sync_comm.receiving.receiver import Receiver, binding_probe
from sync_comm.sending import Sender
from sync_comm.tasks import Scene, World, load_scenes, make_scenes

__all__ = [
    "BindingProbe",
    "DepthScan",
    "Dictionary",
    "Evaluation",
    "Experiment",
    "Inventory",
    "Layout",
    "Message",
    "Reading",
    "Receiver",
    "Scene",
    "Sender",
    "SenderScores",
    "World",
    "binding_probe",
    "combine_senders",
    "compare_earlier_interface",
    "compare_hedges",
    "compare_layouts",
    "compare_links",
    "compare_sources",
    "compare_weights",
    "evaluate",
    "explain_late_writes",
    "load",
    "load_scenes",
    "make_scenes",
    "merge",
    "scan_depths",
    "score_probe",
    "score_senders",
]
