"""The claims that `localize` itself tests, each with its outcome."""

from intent_interp import display, stats
from intent_interp.analyses.findings import FAILED, HELD, INCONCLUSIVE, ruling
from intent_interp.analyses.leads import LARGEST_NEGLIGIBLE_GAIN
from intent_interp.analyses.lens import LogitLens
from intent_interp.analyses.localization import Localization
from intent_interp.analyses.localization.verdict import CEILING
from intent_interp.analyses.settings import rows_of
from intent_interp.analyses.trials import Setting
from intent_interp.report import Section


def chain_sections(found: Localization, lens: LogitLens, *, draws: bool) -> list[Section]:
    """Represented, not acted on, recoverable, and in that order of depth."""
    probe, drawn_lens = found.probe, None if lens.masses is None else lens
    peak = probe.table.iloc[probe.table["accuracy"].argmax()]
    represented = ruling(
        holds=probe.beats_bag_of_words,
        fails=peak["p_corrected"] >= stats.SIGNIFICANCE
        and probe.table["high"].max() <= probe.chance + LARGEST_NEGLIGIBLE_GAIN,
        evidence=probe.verdict[0].lower() + probe.verdict[1:-1],
    )
    baseline = found.table.query("alpha == 0").iloc[0]
    missed = ruling(
        holds=baseline["high"] < CEILING,
        fails=baseline["score"] >= CEILING,
        evidence=(
            f"unsteered, the model scores {display.percent(baseline['score'])} "
            f"({baseline['low']:.0%} to {baseline['high']:.0%}) on {baseline['n']} held-out "
            f"prompts; {CEILING:.0%} counts as the ceiling"
        ),
    )
    unsteered = rows_of(found.replies, Setting(int(baseline["layer"]), 0))
    selected = found.replies[
        (found.replies["layer"] == found.layer) & (found.replies["alpha"] == found.alpha)
    ]
    return [
        Section(
            "Probe",
            "The concept is represented, beyond the words used.",
            *represented,
            probe.plot() if draws else None,
            {"Accuracy by layer": probe.table},
        ),
        Section(
            "Default replies",
            "Unsteered, the model often does not act on it.",
            *missed,
            None,
            {"Unsteered replies": unsteered.drop(columns=["layer", "alpha"])},
        ),
        Section(
            "Steering",
            "Steering brings out the behaviour.",
            {"steers": HELD, "no effect": FAILED}.get(found.outcome, INCONCLUSIVE),
            found.verdict,
            found.plot(lens=drawn_lens) if draws else None,
            {"Held-out scores": found.table, "Replies at the selected setting": selected},
        ),
        Section(
            "Lag",
            "It is represented at earlier layers than those where it steers.",
            *_lag(found),
            lens.plot() if draws and drawn_lens else None,
            {"Logit lens": lens.table},
        ),
    ]


def _lag(found: Localization) -> tuple[str, str]:
    if found.lag_interval is None:
        return ruling(holds=False, fails=False, evidence="the probe or steering has no onset")
    low, high = found.lag_interval
    evidence = (
        f"the probe sets in at layer {found.probe.onset} and steering at {found.steering_onset}, "
        f"a lag of {found.lag:+} layers ({low:+} to {high:+})"
    )
    return ruling(holds=low > 0, fails=high <= 0, evidence=evidence)
