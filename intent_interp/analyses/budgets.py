"""`budget=`: how much `localize` and `audit` spend."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Counts of prompts are the most that a stage may use.

    `rounds` has, for each round of the search, how many settings run on how many more prompts.
    A scan is a control with many conditions: specificity, heads and the factorial.
    """

    n_layers: int
    n_ladder_prompts: int
    rounds: tuple[tuple[int, int], ...]
    n_report_prompts: int
    n_cross_fitted_settings: int
    n_cross_fitted_prompts: int
    n_check_prompts: int
    n_slope_replies: int

    n_control_prompts: int
    n_scan_prompts: int
    n_seeds: int
    n_head_layers: int
    is_thorough: bool


BUDGETS = {
    "quick": Budget(
        n_layers=5,
        n_ladder_prompts=8,
        rounds=((8, 12), (5, 20), (2, 26)),
        n_report_prompts=128,
        n_cross_fitted_settings=5,
        n_cross_fitted_prompts=88,
        n_check_prompts=32,
        n_slope_replies=24,
        n_control_prompts=24,
        n_scan_prompts=16,
        n_seeds=2,
        n_head_layers=4,
        is_thorough=False,
    ),
    "full": Budget(
        n_layers=12,
        n_ladder_prompts=16,
        rounds=((18, 24), (8, 40), (3, 64)),
        n_report_prompts=512,
        n_cross_fitted_settings=12,
        n_cross_fitted_prompts=256,
        n_check_prompts=64,
        n_slope_replies=96,
        n_control_prompts=48,
        n_scan_prompts=24,
        n_seeds=3,
        n_head_layers=8,
        is_thorough=True,
    ),
}
