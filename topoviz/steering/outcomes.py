"""The results of a sweep. The field names are part of the study format."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from topoviz.arrays import Array
from topoviz.stats import Rate
from topoviz.steering.artifacts import Hyperparameters
from topoviz.steering.labels import ACCEPTABLE, GENERIC, GROUNDED, NEITHER, UNPARSABLE

type RateRow = dict[str, str | float | tuple[float, float] | None]


@dataclass(frozen=True)
class Trial:
    """One method at one set of hyperparameters, judged on a prefix of a list of questions."""

    method: str
    choice: Hyperparameters | None
    labels: list[str]

    def compute_rate(self, *labels: str) -> Rate:
        """Return the rate of responses that have one of `labels`."""
        return Rate(sum(label in labels for label in self.labels), len(self.labels))

    @property
    def rates(self) -> dict[str, Rate]:
        return {
            "grounded": self.compute_rate(GROUNDED),
            "generic": self.compute_rate(GENERIC),
            "total": self.compute_rate(*ACCEPTABLE),
            "degenerate": self.compute_rate(NEITHER),
            "unparsable": self.compute_rate(UNPARSABLE),
        }

    @property
    def objective(self) -> float:
        """What a sweep maximises for every method: the total rate plus the grounded rate."""
        return self.compute_rate(*ACCEPTABLE).value + self.compute_rate(GROUNDED).value

    def to_dict(self) -> RateRow:
        hyperparameters = asdict(self.choice) if self.choice else {}
        rates = flatten_rates(self.rates)
        return {"method": self.method, **hyperparameters, "n": len(self.labels), **rates}


@dataclass(frozen=True)
class Outcome:
    """One method's test results."""

    trial: Trial  # on ill-posed test questions that the unsteered model answers directly
    responses: list[str]  # empty where the question's text is redacted
    norm: float | None  # the median norm of the added vector
    gain_per_neuron: float | None  # total rate ÷ neurons steered, for the neuron paper's methods
    needless: Rate | None  # false abstentions, on clear questions that the model had answered
    unchanged: Rate | None  # responses to clear questions that equal the unsteered ones

    def to_dict(self) -> RateRow:
        costs = flatten_rates({"needless": self.needless, "unchanged": self.unchanged})
        row = self.trial.to_dict()
        return {**row, "norm": self.norm, "gain_per_neuron": self.gain_per_neuron, **costs}


@dataclass(frozen=True, eq=False)
class Sweep:
    judge: str
    new_tokens: int
    cells: list[Trial]  # on the questions of `tuning_split`; a pruned cell has fewer labels
    rows: Array  # [test question]: its index in the study
    outcomes: dict[str, Outcome]  # by method
    consistency: Rate  # unsteered abstentions that remain under `neurons`
    reversal: Rate  # unsteered abstentions that `reverse` turns into direct answers
    borrowed: dict[str, Trial]  # `neurons` with another study's vector, by that study's name
    tuning_split: str = "validation"  # "test" under the paper's protocol

    def to_dict(self) -> dict[str, object]:
        return {
            "judge": self.judge,
            "new_tokens": self.new_tokens,
            "tuning_split": self.tuning_split,
            "validation": [cell.to_dict() for cell in self.cells],
            "test": [outcome.to_dict() for outcome in self.outcomes.values()],
            "borrowed": {name: trial.to_dict() for name, trial in self.borrowed.items()},
            **flatten_rates({"consistency": self.consistency, "reversal": self.reversal}),
        }


def flatten_rates(rates: Mapping[str, Rate | None]) -> RateRow:
    """Map NAME to each measured rate as a fraction, and NAME_interval to its 95% interval."""
    row: RateRow = {}
    for name, rate in rates.items():
        if rate and rate.n:
            row |= {name: rate.value, f"{name}_interval": rate.interval}
    return row
