"""Train each layer's metric by gradient descent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched, groupby
from math import ceil

import numpy as np
import torch
from torch import Tensor

from topoviz.arrays import Array
from topoviz.detection.metric_losses import MetricLoss
from topoviz.progress import ProgressCallback
from topoviz.topology import Metric
from topoviz.topology.spaces import compute_norms, normalize_states

RANK = 8
EPOCHS = 4
BATCH_SIZE = 16  # questions of equal token count
BATCHES_PER_STEP = 2
MAX_TOKENS = 256  # the last ones of a question, since the MST's cost is quadratic
SCALE_SAMPLE_TOKENS = 2000
MAP_LEARNING_RATE, HEAD_LEARNING_RATE, WEIGHT_DECAY = 0.003, 0.02, 0.1
INITIAL_SCALE = 0.1
NOISE_SCALE = 0.3  # of Gaussian noise on the standardised states, in place of dropout


@dataclass(frozen=True, eq=False)
class MetricExample:
    load_states: Callable[[], Array]  # [layer, token, dim]
    marked: Array  # [token]: a mask of the words at fault, which may be all False


class MetricMaps:
    """The maps of several metrics, which share each pass over the hidden states."""

    def __init__(self, deviation: Array, metric_count: int, rng: np.random.Generator) -> None:
        """`deviation` is the [layer, dim] standard deviation of unit-length states."""
        layer_count, hidden_size = deviation.shape
        self.rng, self.deviation = rng, torch.from_numpy(deviation[..., None])
        weights = self._draw_normal((layer_count, hidden_size, metric_count * RANK))
        self.weights = (weights * INITIAL_SCALE / hidden_size**0.5).requires_grad_()

    def compute_clouds(self, states: Sequence[Array]) -> Tensor:
        """Map equally long questions to noisy [metric, layer, question, token, axis] clouds."""
        tokens = np.concatenate(states, 1)
        points = torch.from_numpy(tokens) @ (self.weights / self.deviation)
        points = points / torch.from_numpy(compute_norms(tokens))
        noise = self._draw_normal(points.shape) * self.weights.norm(dim=1, keepdim=True)
        clouds = (points + NOISE_SCALE * noise).unflatten(1, (len(states), -1))
        return clouds.unflatten(-1, (-1, RANK)).movedim(-2, 0)

    def export_metrics(self) -> list[Metric]:
        axes = (self.weights / self.deviation).detach().half().split(RANK, -1)
        return [Metric(part.contiguous().numpy()) for part in axes]

    def _draw_normal(self, shape: Sequence[int]) -> Tensor:
        return torch.from_numpy(self.rng.standard_normal(tuple(shape), np.float32))


def estimate_deviation(examples: Sequence[MetricExample], rng: np.random.Generator) -> Array:
    """Return the [layer, dim] standard deviation of a sample of unit-length states."""
    sample: list[Array] = []
    for index in rng.permutation(len(examples)):
        sample.append(normalize_states(examples[index].load_states()[:, -MAX_TOKENS:]))
        if sum(states.shape[1] for states in sample) >= SCALE_SAMPLE_TOKENS:
            break
    deviation = np.concatenate(sample, 1).std(1)
    # A floor keeps the map of a nearly constant coordinate within the range of float16.
    return np.asarray(np.maximum(deviation, 1e-3))


def sample_batches(token_counts: Sequence[int], rng: np.random.Generator) -> list[tuple[int, ...]]:
    """Return one epoch's shuffled batches of indices that have equal token counts."""
    order = rng.permutation(len(token_counts)).tolist()
    # One token has no bars.
    indices = sorted((i for i in order if token_counts[i] > 1), key=token_counts.__getitem__)
    groups = groupby(indices, token_counts.__getitem__)
    batches = [batch for _, group in groups for batch in batched(group, BATCH_SIZE, strict=False)]
    return [batches[index] for index in rng.permutation(len(batches))]


@torch.enable_grad()  # a notebook may have disabled gradients globally
def train_metrics(
    examples: Sequence[MetricExample],
    losses: Sequence[MetricLoss],
    seed: int,
    progress: ProgressCallback,
) -> list[Metric]:
    """Train one metric for each of `losses`."""
    rng = np.random.default_rng(seed)
    maps = MetricMaps(estimate_deviation(examples, rng), len(losses), rng)
    token_counts = [min(len(example.marked), MAX_TOKENS) for example in examples]
    batches = [batch for _ in range(EPOCHS) for batch in sample_batches(token_counts, rng)]
    step_count = ceil(len(batches) / BATCHES_PER_STEP)
    head_parameters = [parameter for loss in losses for parameter in loss.parameters()]
    optimizer = torch.optim.AdamW(
        [
            {"params": [maps.weights], "lr": MAP_LEARNING_RATE, "weight_decay": WEIGHT_DECAY},
            {"params": head_parameters, "lr": HEAD_LEARNING_RATE, "weight_decay": 0},
        ],
        fused=True,
    )
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, max(step_count, 1))
    for step, step_batches in enumerate(batched(batches, BATCHES_PER_STEP, strict=False), 1):
        optimizer.zero_grad()
        for indices in step_batches:
            batch = [examples[index] for index in indices]
            clouds = maps.compute_clouds([e.load_states()[:, -MAX_TOKENS:] for e in batch])
            marked = torch.from_numpy(np.array([e.marked[-MAX_TOKENS:] for e in batch]))
            terms = [loss(c, indices, marked) for loss, c in zip(losses, clouds, strict=True)]
            torch.autograd.backward(terms)
        optimizer.step()
        scheduler.step()
        progress("Training the metric", step, step_count)
    return maps.export_metrics()
