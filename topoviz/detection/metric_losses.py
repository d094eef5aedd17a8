"""The losses that train a metric, through the edge lengths of each point cloud's MST."""

from collections.abc import Sequence
from math import log

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from topoviz.arrays import Array
from topoviz.detection.metrics import INVALID_CLASS
from topoviz.topology import barcode

INITIAL_RADIUS_THRESHOLD = 1.5
LAYER_LOSS_WEIGHT = 0.5  # of each layer's own prediction, beside that of their mean
# Typical values and reciprocal spreads of the descriptors, which condition the linear heads:
DESCRIPTOR_CENTRES, DESCRIPTOR_SCALES = (0.5, 0.9, 0.6), (1.0, 4.0, 4.0)


class MetricLoss(nn.Module):
    """The loss of one metric, summed over a batch of its training examples."""

    def forward(self, clouds: Tensor, indices: Sequence[int], marked: Tensor) -> Tensor:
        """`clouds` is [layer, example, token, axis], and `marked` an [example, token] mask."""
        raise NotImplementedError


class LabelLoss(MetricLoss):
    """Makes long, uneven bars mean ill-posed, and with `uses_marks`, isolates the marked words."""

    def __init__(self, labels: Array, layer_count: int, uses_marks: bool) -> None:
        super().__init__()
        self.labels, self.uses_marks = torch.from_numpy(labels).float(), uses_marks
        self.head = nn.Parameter(torch.tensor([1.0, -1.0, 0.0]).repeat(layer_count, 1, 1))
        self.bias = nn.Parameter(torch.zeros(layer_count, 1))
        self.radius_threshold = nn.Parameter(torch.full_like(self.bias, INITIAL_RADIUS_THRESHOLD))

    def forward(self, clouds: Tensor, indices: Sequence[int], marked: Tensor) -> Tensor:
        labels, distances = self.labels[list(indices)], compute_centroid_distances(clouds)
        logits = (compute_head_inputs(clouds) * self.head).sum(-1) + self.bias
        loss = (
            compute_logistic_loss(logits.mean(0, keepdim=True), labels)
            + LAYER_LOSS_WEIGHT * compute_logistic_loss(logits, labels)
            # This term leaves a clear question with no isolated token.
            + compute_logistic_loss(distances.amax(-1) - self.radius_threshold, labels)
        )
        return loss + compute_isolation_loss(distances, marked) if self.uses_marks else loss


class SubtypeLoss(MetricLoss):
    """The cross-entropy of a linear head on every layer's descriptors."""

    def __init__(self, classes: Array, layer_count: int) -> None:
        super().__init__()
        self.classes, class_count = torch.from_numpy(classes), int(classes.max()) + 1
        # Each layer starts by lengthening the bars of one class, which breaks the symmetry.
        head = torch.zeros(layer_count, 3, class_count)
        head[torch.arange(layer_count), 0, torch.arange(layer_count) % class_count] = 1
        self.head, self.bias = nn.Parameter(head), nn.Parameter(torch.zeros(class_count))

    def forward(self, clouds: Tensor, indices: Sequence[int], marked: Tensor) -> Tensor:
        terms = compute_head_inputs(clouds) @ self.head
        logits = terms.sum(0) / len(terms) ** 0.5 + self.bias
        classes = self.classes[list(indices)]
        return cross_entropy(logits, classes, ignore_index=INVALID_CLASS, reduction="sum")


def compute_lifetimes(clouds: Tensor) -> Tensor:
    """Map [..., token, axis] clouds to ascending [..., bar] lifetimes that have a gradient."""
    flat = clouds.flatten(0, -3)
    edges = torch.from_numpy(barcode(flat.detach().numpy()).edges)
    ends = flat[torch.arange(len(flat))[:, None, None], edges]
    lifetimes: Tensor = (ends[:, :, 0] - ends[:, :, 1]).norm(dim=-1)
    return lifetimes.unflatten(0, clouds.shape[:-2])


def compute_descriptors(lifetimes: Tensor) -> Tensor:
    """The differentiable form of `topology.compute_descriptors`, for ascending lifetimes."""
    shares = (lifetimes + 1e-9) / (lifetimes + 1e-9).sum(-1, keepdim=True)
    entropy = -(shares * shares.log()).sum(-1) / log(max(lifetimes.shape[-1], 2))
    return torch.stack([lifetimes.mean(-1), entropy, shares[..., -5:].sum(-1)], -1)


def compute_head_inputs(clouds: Tensor) -> Tensor:
    descriptors = compute_descriptors(compute_lifetimes(clouds))
    return (descriptors - torch.tensor(DESCRIPTOR_CENTRES)) * torch.tensor(DESCRIPTOR_SCALES)


def compute_centroid_distances(clouds: Tensor) -> Tensor:
    """Map [..., token, axis] clouds to each [..., token]'s distance from its cloud's mean."""
    return (clouds - clouds.mean(-2, keepdim=True)).square().sum(-1).add(1e-12).sqrt()


def compute_logistic_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Average the loss of [layer, example] logits over layers, and sum it over examples."""
    losses = binary_cross_entropy_with_logits(logits, labels.expand_as(logits), reduction="none")
    return losses.mean(0).sum()


def compute_isolation_loss(distances: Tensor, marked: Tensor) -> Tensor:
    """Sum the cross-entropy of the `marked` tokens, under a softmax of [layer, example, token]."""
    distances, marked = distances[:, marked.any(1)], marked[marked.any(1)]
    return -distances.log_softmax(-1).masked_fill(~marked, -1e4).logsumexp(-1).mean(0).sum()
