"""Which moves precede a sweep's scan of the customers.

The schedule depends on the sweep's index, never on `n_sweeps`, so a run that is extended equals
one that was longer from the start.
"""

from typing import NamedTuple

from .posterior import Prior

WARM_UP_SWEEPS = 5

# Dish steps sort the documents at the start. Later they add little that table steps do not.
_EARLY_DISH_SWEEPS, _DISH_INTERVAL = 3, 20
_MIN_TABLE_SIZE = 3  # table steps already move smaller tables between dishes

# Theme steps decorrelate the draws, which matters once the chain has settled.
_SETTLED_SWEEP, _EARLY_THEME_INTERVAL, _THEME_INTERVAL = 100, 20, 5

# Rounds of the burn-in optimisers: for all themes, and then for large ones
_EARLY_ROUNDS, _LATE_ROUNDS = range(10, 41, 10), range(60, 221, 20)
_MIN_THEME_SIZE, _MIN_LATE_FRACTION = 50, 0.01


class Plan(NamedTuple):
    """The settings of a run that choose its moves and its kept sweeps."""

    priors: tuple[Prior | None, ...]  # of alpha, gamma and eta; None if it is fixed
    warm_up: int  # sweeps in which no dish is opened
    is_literal: bool  # whether a sweep is the thesis's: every table's dish, and no other move
    split_merge: int
    optimise_until: float
    burn_in: int
    thin: int
    max_samples: int

    def get_min_table_size(self, sweep: int) -> int | None:
        """Return the size from which tables draw their dish, or None if none does."""
        is_due = self.is_literal or sweep <= _EARLY_DISH_SWEEPS or sweep % _DISH_INTERVAL == 0
        if sweep == 0 or not is_due:  # at sweep 0, whole documents would move and empty themes
            return None
        return 1 if self.is_literal else _MIN_TABLE_SIZE

    def count_proposals(self, sweep: int) -> int | None:
        """Return the split-merge proposals of a theme step, or None if there is no theme step."""
        interval = _THEME_INTERVAL if sweep >= _SETTLED_SWEEP else _EARLY_THEME_INTERVAL
        return self.split_merge * _THEME_INTERVAL if sweep > 0 and sweep % interval == 0 else None

    def can_optimise(self, sweep: int) -> bool:
        return sweep < self.optimise_until and not self.is_literal

    def seeds_themes(self, sweep: int) -> bool:
        """Return whether too few themes are divided. Only shared starting themes have a warm-up."""
        return sweep == 0 and self.warm_up > 0 and self.can_optimise(sweep)

    def get_min_theme_size(self, sweep: int, customer_count: int) -> float | None:
        """Return the size from which the optimisers may remove a theme, or None if they rest."""
        if not self.can_optimise(sweep):
            return None
        if sweep in _LATE_ROUNDS:
            return max(_MIN_THEME_SIZE, _MIN_LATE_FRACTION * customer_count)
        return _MIN_THEME_SIZE if sweep in _EARLY_ROUNDS else None

    def keeps_sample(self, sweep_count: int) -> bool:
        return self.max_samples > 0 and sweep_count > self.burn_in and sweep_count % self.thin == 0
