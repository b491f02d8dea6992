"""Tasks that show whether a receiver uses the facts it was sent."""

from sync_comm.tasks.builtin import load_scenes
from sync_comm.tasks.scenes import Scene, World
from sync_comm.tasks.tables import make_scenes

__all__ = ["Scene", "World", "load_scenes", "make_scenes"]
