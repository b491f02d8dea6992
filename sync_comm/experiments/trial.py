"""`Trial`: the one path by which the further experiments ask, score and compare."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from intent_interp.core import checks, display
from intent_interp.runtime import key_of
from intent_interp.study import ruling, stacked
from sync_comm.experiments.answering import answer
from sync_comm.experiments.experiment import Experiment
from sync_comm.experiments.scenes import as_scenes
from sync_comm.experiments.scores import (
    DIGITS,
    contrast,
    corrected,
    lead_in,
    n_clusters,
    scene_success,
    summary,
)
from sync_comm.experiments.verdict import (
    MORE_FAMILIES,
    cannot_read,
    is_untestable,
    to_make_readable,
    why_unreadable,
)
from sync_comm.message import Message
from sync_comm.receiving.channel import Channel, Delivery
from sync_comm.receiving.check import recorded_check
from sync_comm.receiving.receiver import Receiver
from sync_comm.receiving.routes import Routes
from sync_comm.tasks import Scene

WRITE, TEXT, REASSIGNED = "write", "text", "reassigned"
REFERENCES = (WRITE, TEXT, REASSIGNED)

Arm = tuple[str, str]  # A condition and a route.


class Trial:
    """Gathers answers by arm. Making one checks the input, and runs nothing."""

    def __init__(self, receiver: Receiver, scenes: Iterable[Scene], seed: int) -> None:
        self.receiver = checks.instance(receiver, Receiver, "receiver")
        self.routes, self.write = receiver._routes, receiver._write
        self.scenes, self.seed = as_scenes(scenes), checks.integer(seed, "seed", at_least=0)
        self.answers: dict[Arm, pd.DataFrame] = {}
        self.record: dict[str, Any] = {}
        self._columns: dict[Arm, dict[str, Any]] = {}
        self._pooled: set[Arm] = set()

    @contextmanager
    def running(self, experiment: str, **options: Any) -> Iterator[None]:
        """`experiment` is saved with the result and picks its figure, so it must never change."""
        with self.routes.running(
            experiment,
            inputs={"scenes": key_of(self.scenes)},
            experiment=experiment,
            depth=self.receiver.depth,
            layers=self.write.layers,
            **self.write.settings,
            seed=self.seed,
            **options,
        ) as self.record:
            self.record["check"] = recorded_check(self.routes, self.write)
            yield

    def ask(
        self,
        arm: Arm,
        deliveries: Sequence[Delivery],
        *,
        scenes: Sequence[Scene] | None = None,
        channel: Channel | None = None,
        **columns: Any,
    ) -> None:
        """Answer a delivery per world. `columns` go into the arm's row of the table."""
        found = answer(channel or self.routes.channel, scenes or self.scenes, deliveries, arm[0])
        self.answers[arm], self._columns[arm] = found, columns

    def ask_routes(
        self,
        condition: str,
        messages: Sequence[Message],
        which: Sequence[str] = REFERENCES,
        *,
        scenes: Sequence[Scene] | None = None,
        routes: Routes | None = None,
        **columns: Any,
    ) -> None:
        """The receiver's own write, and the two routes to read it against."""
        routes = routes or self.routes
        deliver = {
            WRITE: lambda: routes.write(messages, self.write),
            TEXT: lambda: routes.text(messages),
            REASSIGNED: lambda: routes.reassigned(messages, self.write, self.seed),
        }
        for route in which:
            deliveries = deliver[route]()
            self.ask(
                (condition, route), deliveries, scenes=scenes, channel=routes.channel, **columns
            )

    def pool(self, arm: Arm, parts: Iterable[Arm], **columns: Any) -> None:
        """An arm in which a scene's success is its mean over the `parts` that it was in."""
        frames = [self.answers[part].assign(variant=n) for n, part in enumerate(parts)]
        self.answers[arm], self._columns[arm] = pd.concat(frames), columns
        self._pooled.add(arm)

    def all_answers(self) -> pd.DataFrame:
        asked = {arm: found for arm, found in self.answers.items() if arm not in self._pooled}
        return stacked(asked, "condition", "route")

    def success(self, condition: str, route: str = WRITE) -> float:
        return round(float(scene_success(self.answers[condition, route]).mean()), DIGITS)

    def percent(self, condition: str, route: str = WRITE) -> str:
        return display.percent(self.success(condition, route))

    def fails_in_all(self, arms: Iterable[Arm]) -> bool:
        return all(cannot_read(self.success(*arm)) for arm in arms)

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"condition": arm[0], "route": arm[1], **summary(found), **self._columns[arm]}
            for arm, found in self.answers.items()
        )

    def contrasts(self, pairs: Iterable[tuple[Arm, Arm]]) -> pd.DataFrame:
        """Each first arm's lead over its second, corrected together."""
        rows = [
            (*first, *second, *contrast(self.answers[first], self.answers[second]).values())
            for first, second in pairs
        ]
        arms = ["condition", "route", "against", "against_route"]
        return corrected(rows, arms)

    def result(
        self,
        name: str,
        claim: str,
        *,
        holds: Any,
        fails: Any,
        evidence: str,
        read_in: list[Arm],
        has_sender: bool = False,
        contrasts: pd.DataFrame,
        details: pd.DataFrame | None = None,
        obstacle: str | None = None,
    ) -> Experiment:
        """Nothing is ruled unless the receiver can do the task in one of the arms `read_in`.

        `obstacle` is the next step where more scenes would settle nothing.
        """
        table, answers = self.table(), self.all_answers()
        next_step = f"Use more than {len(self.scenes)} scenes."
        if self.fails_in_all(read_in):
            holds = fails = False
            text_high = max(summary(self.answers[a])["high"] for a in read_in if a[1] == TEXT)
            evidence = f"{why_unreadable(has_sender, text_high)}; {evidence}"
            next_step = to_make_readable(has_sender) if cannot_read(text_high) else next_step
        elif obstacle:
            next_step = obstacle
        elif not (holds or fails) and is_untestable(len(contrasts), n_clusters(self.scenes)):
            evidence += "; there are too few templates or families to tell"
            next_step = MORE_FAMILIES
        outcome = ruling(holds=holds, fails=fails, evidence=evidence, next_step=next_step)
        return Experiment(name, claim, table, contrasts, details, answers, self.record, **outcome)


def both_routes(condition: str) -> list[Arm]:
    return [(condition, WRITE), (condition, TEXT)]


def is_ahead(contrasts: pd.DataFrame) -> pd.Series:
    return pd.Series(
        [lead_in(row).is_ahead for _, row in contrasts.iterrows()], contrasts.index, bool
    )


def is_behind(contrasts: pd.DataFrame) -> pd.Series:
    return pd.Series(
        [lead_in(row).is_behind for _, row in contrasts.iterrows()], contrasts.index, bool
    )
