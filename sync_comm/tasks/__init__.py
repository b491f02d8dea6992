"""Tasks that show whether a receiver uses the facts it was sent."""

from sync_comm.tasks.banks import load_scenes
from sync_comm.tasks.scenes import Scene, World

__all__ = ["Scene", "World", "load_scenes"]
