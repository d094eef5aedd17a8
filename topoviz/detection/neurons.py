"""Ambiguity-encoding neurons (AENs): section 3.2 of the neuron paper."""

from dataclasses import dataclass

import numpy as np

from topoviz.arrays import Array
from topoviz.detection.metrics import compute_auroc
from topoviz.detection.probe import Probe, Scaler, Split, fit_probe
from topoviz.detection.protocol import FitProtocol

NOISE_SCALE = 5.0  # in standard deviations of each neuron
NOISE_DRAW_COUNT = 20
MAX_SPARSE_NEURONS = 10
NOISE_KS = (*range(MAX_SPARSE_NEURONS + 1), 15, 20, 30, 50, 100)
RANKED_NEURON_COUNT = 100
REPORTED_NEURON_COUNT = 50
MIN_RETAINED_MARGIN = 0.8  # of the full probe's accuracy above chance, to count as sparse


@dataclass(frozen=True, eq=False)
class Neurons:
    ranking: Array  # [rank]: neuron indices, by the magnitude of their probe weight
    k: int  # the first k of `ranking` are the AENs
    sparse: bool  # whether the AENs retain `MIN_RETAINED_MARGIN` on validation data
    noise_ks: Array  # [point]: the number of top neurons that receive noise
    noise_accuracy: Array  # [point], on test questions
    activations: Array  # [test question, rank], as stored: read them with `get_activations`
    # Each is [rank] over the top `REPORTED_NEURON_COUNT`, on test questions:
    weights: Array
    mean_gap: Array  # |Δμ| between ill-posed and clear, in the model's units
    length_correlation: Array
    aurocs: Array  # oriented by the sign of the probe's weight
    aurocs_equal_length: Array
    # Standardises `activations`, so that float16 neither overflows nor loses a small variance.
    # Format 1 had none, and stored the first k + 1 ranks in the model's units.
    activation_scaler: Scaler | None = None

    @property
    def selected(self) -> Array:
        """The indices of the AENs."""
        return self.ranking[: self.k]

    def get_activations(self, rank: int) -> Array:
        """Return the [test question] activations at a 0-based `rank`, in the model's units."""
        values, scaler = self.activations[:, rank].astype(float), self.activation_scaler
        return values * scaler.deviation[rank] + scaler.mean[rank] if scaler else values


def rank_by_weight(probe: Probe) -> Array:
    """Return the indices of the top neurons by the norm of their weights over all classes."""
    return np.argsort(-np.linalg.norm(probe.weights.astype(float), axis=1), kind="stable")[
        :RANKED_NEURON_COUNT
    ]


def noise_curve(probe: Probe, pooled: Array, labels: Array, ks: Array, seed: int) -> Array:
    """Return the balanced accuracy with Gaussian noise in the top k neurons, for each of `ks`.

    `pooled` is [question, dim] mean hidden states.
    """
    weights = probe.direction[rank_by_weight(probe)]
    log_odds = np.diff(probe.compute_logits(pooled))[:, 0]
    # Independent noise in k inputs of a linear probe is one Gaussian in its log-odds.
    draws = np.random.default_rng(seed).normal(size=(NOISE_DRAW_COUNT, len(labels)))
    noisy = (log_odds + NOISE_SCALE * np.linalg.norm(weights[:k]) * draws for k in ks)
    return np.array([compute_balanced_accuracy(values > 0, labels) for values in noisy])


def compute_balanced_accuracy(predicted: Array, labels: Array) -> float:
    """Return the mean recall over classes. `predicted` is [..., question]."""
    return float(np.mean([(predicted[..., labels == c] == c).mean() for c in np.unique(labels)]))


def select_k(noise_accuracy: Array) -> int:
    """Return the least k, up to ten, whose noise halves the probe's accuracy above chance.

    The paper takes the k with the largest drop, but more noise always lowers accuracy further.
    """
    is_halved = noise_accuracy[1 : MAX_SPARSE_NEURONS + 1] - 0.5 <= (noise_accuracy[0] - 0.5) / 2
    return int(is_halved.argmax()) + 1 if is_halved.any() else MAX_SPARSE_NEURONS


def select_largest_drop(noise_accuracy: Array) -> int:
    """Return the paper's k: that of the largest drop in accuracy, up to ten."""
    return int(noise_accuracy[1 : MAX_SPARSE_NEURONS + 1].argmin()) + 1


def find_neurons(
    probe: Probe,
    pooled: Array,
    labels: Array,
    lengths: Array,
    split: Split,
    seed: int = 0,
    protocol: str = FitProtocol.STANDARD,
) -> Neurons:
    """Select the AENs of a full probe on validation data, and measure them on test data.

    `pooled` is [question, dim] mean hidden states, and `lengths` is [question] token counts.
    The paper's protocol selects them on test data, as the paper has no validation split.
    """
    ranking = rank_by_weight(probe)
    ks = np.array([k for k in NOISE_KS if k <= pooled.shape[1]])
    validation_states, validation_labels = pooled[split.validation], labels[split.validation]
    validation_curve = noise_curve(probe, validation_states, validation_labels, ks, seed)
    test_curve = noise_curve(probe, pooled[split.test], labels[split.test], ks, seed)
    if protocol == FitProtocol.PAPER:
        k = select_largest_drop(test_curve)
    else:
        k = select_k(validation_curve)
    k = min(k, len(ranking) - 1)
    sparse_probe = fit_probe(pooled[:, ranking[:k]], labels, split)
    predicted = sparse_probe(validation_states[:, ranking[:k]]).argmax(1)
    margin = compute_balanced_accuracy(predicted, validation_labels) - 0.5

    top_neurons = ranking[:REPORTED_NEURON_COUNT]
    test_labels, test_lengths = labels[split.test], lengths[split.test]
    activations = pooled[split.test][:, top_neurons]
    scaler = Scaler.fit(activations)
    oriented = (activations * np.sign(probe.direction[top_neurons])).T
    mean_gap = activations[test_labels == 1].mean(0) - activations[test_labels == 0].mean(0)

    def compute_aurocs(groups: Array | None) -> Array:
        return np.array([compute_auroc(neuron, test_labels, groups) for neuron in oriented], float)

    return Neurons(
        ranking,
        k,
        sparse=bool(margin > 0 and margin >= MIN_RETAINED_MARGIN * (validation_curve[0] - 0.5)),
        noise_ks=ks,
        noise_accuracy=test_curve,
        activations=scaler(activations).astype(np.float16),
        weights=probe.direction[top_neurons],
        mean_gap=np.abs(mean_gap),
        length_correlation=compute_length_correlation(activations, test_lengths),
        aurocs=compute_aurocs(None),
        aurocs_equal_length=compute_aurocs(test_lengths),
        activation_scaler=scaler,
    )


def compute_length_correlation(activations: Array, lengths: Array) -> Array:
    """Return each neuron's larger |r| with length or 1/length, from [question, neuron] values.

    A mean that includes a constant first token is proportional to 1/length.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        correlations = np.corrcoef(np.vstack([lengths, 1 / lengths]), activations.T)
    return np.nan_to_num(np.abs(correlations[:2, 2:])).max(0)
