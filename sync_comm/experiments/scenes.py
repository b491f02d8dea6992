"""Checks the scenes that an experiment is given, and lists their worlds."""

from collections.abc import Sequence

from intent_interp.core import InputError, checks
from sync_comm.tasks import Scene, World


def as_scenes(given: object) -> list[Scene]:
    scenes = checks.listed(given, "scenes")
    if not all(isinstance(scene, Scene) for scene in scenes):
        raise InputError("scenes must be a list of Scene objects, such as load_scenes() gives.")
    if len({scene.id for scene in scenes}) < len(scenes):
        raise InputError("Two scenes have the same id. Give each scene once.")
    return scenes


def require_descriptions(scenes: Sequence[Scene]) -> None:
    for scene in scenes:
        if not all(world.descriptions for world in scene.worlds):
            raise InputError(
                f"Scene {scene.id} has no descriptions. A sender needs them, as does that route."
            )


def worlds_of(scenes: Sequence[Scene]) -> list[World]:
    return [world for scene in scenes for world in scene.worlds]


def sides_of(scenes: Sequence[Scene]) -> list[tuple[Scene, int, World]]:
    """Each of `worlds_of`, with its scene and its place there."""
    return [(scene, side, world) for scene in scenes for side, world in enumerate(scene.worlds)]
