"""The sending side: from descriptions to inventory words."""

from sync_comm.sending.sender import Selection, Sender

__all__ = ["Selection", "Sender"]
