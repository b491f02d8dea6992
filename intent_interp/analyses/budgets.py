"""`budget=`: how much `localize` and `audit` spend."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Counts of prompts are the most that a stage may use.

    A scan is a control with scores of conditions: specificity, heads and the factorial.
    """

    n_layers: int
    n_ladder_prompts: int
    n_selection_prompts: int
    n_report_prompts: int
    n_finalists: int
    n_random_directions: int

    n_control_prompts: int
    n_scan_prompts: int
    n_seeds: int
    n_head_layers: int
    is_thorough: bool


BUDGETS = {
    "quick": Budget(
        n_layers=5,
        n_ladder_prompts=8,
        n_selection_prompts=16,
        n_report_prompts=48,
        n_finalists=2,
        n_random_directions=0,
        n_control_prompts=24,
        n_scan_prompts=16,
        n_seeds=2,
        n_head_layers=4,
        is_thorough=False,
    ),
    "full": Budget(
        n_layers=12,
        n_ladder_prompts=32,
        n_selection_prompts=128,
        n_report_prompts=256,
        n_finalists=4,
        n_random_directions=19,  # Beating all of them is a permutation test at 0.05.
        n_control_prompts=48,
        n_scan_prompts=24,
        n_seeds=3,
        n_head_layers=8,
        is_thorough=True,
    ),
}
