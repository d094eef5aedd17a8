"""Train the token encoder to predict a question's label and subtype."""

from collections.abc import Sequence
from itertools import batched
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from topoviz.arrays import Array
from topoviz.detection.encoder import TokenEncoder
from topoviz.detection.probe import Probe, Scaler

UNIT_COUNT = 64
BATCH_SIZE = 32
MIN_EPOCHS, MAX_EPOCHS, TARGET_STEPS = 4, 10, 600  # a small dataset gets more epochs
LEARNING_RATE, WEIGHT_DECAY = 0.001, 0.1
INPUT_DROPOUT, UNIT_DROPOUT = 0.2, 0.1
MEAN_GAIN = 2  # brings a unit's mean nearer to the scale of its maximum
SCALER_QUESTION_COUNT = 400


@torch.enable_grad()  # a notebook may have disabled gradients globally
def train_encoder(tokens: Sequence[Array], classes: Array, seed: int) -> tuple[TokenEncoder, Probe]:
    """Train the encoder and its linear head on each question's [token, feature] array.

    `classes` is [question], with 0 for clear. One class for each subtype separates ill-posed
    from clear much better than one class for all of them.
    """
    rng = np.random.default_rng(seed)
    sample = [tokens[row] for row in rng.permutation(len(tokens))[:SCALER_QUESTION_COUNT]]
    scaler = Scaler.fit(np.concatenate(sample, dtype=np.float32))
    deviation = np.maximum(scaler.deviation, 1e-3)  # keeps the stored weights within float16
    targets = torch.from_numpy(classes)

    def create_layer(input_count: int, output_count: int) -> tuple[Tensor, Tensor]:
        weights = rng.uniform(-1, 1, (input_count, output_count)) / input_count**0.5
        bias = torch.zeros(output_count, requires_grad=True)
        return torch.tensor(weights, dtype=torch.float32, requires_grad=True), bias

    def draw_dropout_mask(shape: Sequence[int], rate: float) -> Tensor:
        return torch.from_numpy(rng.random(tuple(shape)) >= rate) / (1 - rate)

    weights, bias = create_layer(len(deviation), UNIT_COUNT)
    head, head_bias = create_layer(2 * UNIT_COUNT, int(classes.max()) + 1)

    def standardize_layer(raw_weights: Tensor) -> tuple[Tensor, Tensor]:
        """Fold the scaler into the layer, which is cheaper than applying it to every token."""
        scaled = raw_weights / torch.from_numpy(deviation)[:, None]
        return scaled, bias - torch.from_numpy(scaler.mean) @ scaled

    def compute_loss(rows: Sequence[int]) -> Tensor:
        inputs = torch.from_numpy(np.concatenate([tokens[row] for row in rows])).float()
        lengths = torch.tensor([len(tokens[row]) for row in rows])
        mask = draw_dropout_mask((len(weights), 1), INPUT_DROPOUT)
        scaled, offset = standardize_layer(weights * mask)
        units = torch.addmm(offset, inputs, scaled).relu()
        mean, maximum = (torch.segment_reduce(units, op, lengths=lengths) for op in ("mean", "max"))
        pooled = torch.cat([MEAN_GAIN * mean, maximum], 1)
        logits = pooled * draw_dropout_mask(pooled.shape, UNIT_DROPOUT) @ head + head_bias
        log_odds = logits[:, 1:].logsumexp(1) - logits[:, 0]
        labels = targets[list(rows)]
        binary_loss = binary_cross_entropy_with_logits(log_odds, (labels > 0).float())
        return cross_entropy(logits, labels) + binary_loss

    epoch_count = min(max(ceil(TARGET_STEPS * BATCH_SIZE / len(tokens)), MIN_EPOCHS), MAX_EPOCHS)
    order = np.concatenate([rng.permutation(len(tokens)) for _ in range(epoch_count)]).tolist()
    batches = list(batched(order, BATCH_SIZE, strict=False))
    optimizer = torch.optim.AdamW(
        [weights, bias, head, head_bias], LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
    )
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for rows in batches:
        optimizer.zero_grad()
        compute_loss(rows).backward()
        optimizer.step()
        scheduler.step()
    scaled, offset = standardize_layer(weights)
    encoder = TokenEncoder(scaled.detach().half().numpy(), offset.detach().numpy())
    gains = np.array([MEAN_GAIN, 1], np.float32).repeat(UNIT_COUNT)
    head_scaler = Scaler(np.zeros_like(gains), 1 / gains)
    return encoder, Probe(head_scaler, head.detach().numpy(), head_bias.detach().numpy(), 0)
