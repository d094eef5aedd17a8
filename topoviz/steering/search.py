"""The hyperparameter grid of a sweep, and its search by successive halving."""

from collections.abc import Callable, Sequence
from itertools import product
from math import ceil

from topoviz.steering.artifacts import Hyperparameters, SteeringArtifacts
from topoviz.steering.outcomes import Trial
from topoviz.steering.requests import calibrate_alpha, get_default_hyperparameters
from topoviz.steering.specs import METHOD_SPECS

PAPER_KS = (3, 5, 10, 20, 40, 50, 100)
PAPER_ALPHAS = tuple(range(1, 16))
PRUNED_KS = (5, 20, 100)
ROUND_FRACTIONS = (0.25, 0.5, 1.0)  # of the validation questions, in each round
REDUCTION_FACTOR = 3  # one cell in this many survives a round

type GridCell = tuple[str, Hyperparameters]  # a method and its hyperparameters


def build_grid(
    method: str,
    artifacts: SteeringArtifacts,
    layers: Sequence[int],
    ks: Sequence[int],
    alphas: Sequence[float],
    full: bool,
) -> list[GridCell]:
    """List the cells to try for a tuned method.

    Empty `ks` and `alphas` default to the topology paper's grid if `full` is set, and otherwise to
    a few values that are calibrated for each layer.
    """
    spec = METHOD_SPECS[method]
    if not spec.tunes_layer:
        layers = [get_default_hyperparameters(method, artifacts).layer]
    ks = ks or (PAPER_KS if full else PRUNED_KS)
    alphas = alphas or spec.alphas or (PAPER_ALPHAS if full else ())
    cells = []
    for layer, k in product(layers, ks if spec.uses_neighbours else [None]):
        layer_alphas = alphas or [
            calibrate_alpha(fraction, method, artifacts, layer, k)
            for fraction in spec.norm_fractions
        ]
        cells += [(method, Hyperparameters(layer, float(alpha), k)) for alpha in layer_alphas]
    return cells


def search_grid(
    cells: Sequence[GridCell],
    question_count: int,
    run_trials: Callable[[Sequence[GridCell], int], list[Trial]],
    prune: bool,
) -> tuple[list[Trial], dict[str, Trial]]:
    """Return every cell's last trial, and each method's best trial.

    `run_trials(cells, n)` evaluates cells on the first n questions. With `prune`, each round drops
    the worst cells of each method. A tie goes to the smaller α.
    """
    trials: dict[GridCell, Trial] = {}
    best_trials = {}
    for fraction in ROUND_FRACTIONS if prune else ROUND_FRACTIONS[-1:]:
        round_size = max(round(fraction * question_count), 1)
        trials |= zip(cells, run_trials(cells, round_size), strict=True)
        survivors = []
        for method in dict.fromkeys(method for method, _ in cells):
            ranked = [cell for cell in cells if cell[0] == method]
            ranked.sort(key=lambda cell: (-trials[cell].objective, cell[1].alpha))
            best_trials[method] = trials[ranked[0]]
            survivors += ranked[: ceil(len(ranked) / REDUCTION_FACTOR)]
        cells = survivors
    return list(trials.values()), best_trials
