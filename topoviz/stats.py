"""Rates with confidence intervals, and the paired test that compares two of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, sqrt

Z95 = 1.959964


@dataclass(frozen=True)
class Rate:
    """`count` successes in `n` trials."""

    count: int
    n: int

    @property
    def value(self) -> float:
        return self.count / self.n if self.n else 0.0

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval."""
        if not self.n:
            return 0.0, 1.0
        centre = self.count + Z95**2 / 2
        margin = Z95 * sqrt(self.count * (1 - self.value) + Z95**2 / 4)
        denominator = self.n + Z95**2
        return max((centre - margin) / denominator, 0.0), min((centre + margin) / denominator, 1.0)

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.value:.0%} ({low:.0%}–{high:.0%}, n={self.n})" if self.n else "no data"


def compute_mcnemar_p(first: Sequence[str], second: Sequence[str], labels: Sequence[str]) -> float:
    """Return McNemar's exact two-sided p-value for membership of `labels`.

    Items are paired by index, up to the length of the shorter sequence.
    """
    pairs = zip(first, second, strict=False)
    first_wins = [a in labels for a, b in pairs if (a in labels) != (b in labels)]
    return compute_sign_test_p(sum(first_wins), len(first_wins) - sum(first_wins))


def compute_sign_test_p(win_count: int, loss_count: int) -> float:
    """Return the exact two-sided p-value that wins and losses are equally likely."""
    total = win_count + loss_count
    tail = sum(comb(total, count) for count in range(min(win_count, loss_count) + 1))
    return float(min(1, 2 * tail / 2**total))


def adjust_holm(p_values: Sequence[float]) -> list[float]:
    """Adjust `p_values` by Holm's step-down method, which bounds the family-wise error rate."""
    adjusted, running_maximum = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        running_maximum = max(running_maximum, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(running_maximum, 1.0)
    return adjusted
