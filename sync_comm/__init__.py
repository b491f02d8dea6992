"""SYNC: one model sends word indices, and another writes them into its own hidden states.

The names here are the public API. The rest is internal.
"""

from intent_interp.storage import load
from sync_comm.experiments.depth_scan import DepthScan, scan_depths
from sync_comm.experiments.evaluation import Evaluation, evaluate
from sync_comm.experiments.sender_scores import SenderScores, score_senders
from sync_comm.inventory import Inventory
from sync_comm.message import Message
from sync_comm.receiving.binding import BindingProbe
from sync_comm.receiving.dictionary import Dictionary
from sync_comm.receiving.layout import Layout
from sync_comm.receiving.reading import Reading
from sync_comm.receiving.receiver import Receiver, binding_probe
from sync_comm.sending import Sender
from sync_comm.tasks import Scene, World, load_scenes

__all__ = [
    "BindingProbe",
    "DepthScan",
    "Dictionary",
    "Evaluation",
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
    "evaluate",
    "load",
    "load_scenes",
    "scan_depths",
    "score_senders",
]
