"""Temperature sampling whose random numbers do not depend on the other rows of a batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from topoviz.arrays import Array


@dataclass(frozen=True)
class Sampling:
    temperature: float
    seed: int
    index: int  # distinguishes the samples of one prompt

    def iterate_noise(self, prompt_ids: Sequence[int], vocabulary_size: int) -> Iterator[Array]:
        """Yield each step's [vocabulary] noise: argmax(logits + noise) is the Gumbel-max sample.

        Unlike inverting the CDF, this is insensitive to the rounding errors that batching causes.
        """
        generator = np.random.default_rng([self.seed, self.index, *prompt_ids])
        while True:
            yield generator.gumbel(scale=self.temperature, size=vocabulary_size)
