"""Apply interventions to the `generate` method of a model that the caller loaded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor

from topoviz.errors import TopovizError
from topoviz.llm.architecture import find_decoder_blocks
from topoviz.llm.hooks import Steerer, register_hooks
from topoviz.llm.in_memory import require_causal_lm
from topoviz.llm.intervention import Intervention, TokenBounds

type Target = tuple[tuple[int, ...], Intervention | None]  # a span's token ids, its intervention

UNSUPPORTED_DECODING = (
    "An intervention needs one forward pass for each new token, so it cannot be combined with "
    "assisted decoding, chunked prefill or guidance_scale."
)


@contextmanager
def steer_generate(model: object, targets: Sequence[Target]) -> Iterator[None]:
    """Wrap `model.generate`, so that each row gets the intervention of the span that it contains.

    Hooks exist only during a call, and only for the calling thread.
    """
    causal_lm: Any = require_causal_lm(model)
    config = causal_lm.config.get_text_config()
    blocks = find_decoder_blocks(causal_lm.get_decoder(), config.num_hidden_layers)
    for _, intervention in targets:
        if intervention:
            intervention.validate_shape(len(blocks), config.hidden_size)
    original, was_overridden = causal_lm.generate, "generate" in vars(causal_lm)

    @wraps(original)
    def generate(*arguments: Any, **options: Any) -> Any:
        ids = arguments[0] if arguments else options.get("input_ids", options.get("inputs"))
        if ids is None:
            raise TopovizError("An intervention needs input_ids to locate its token positions.")
        settings = options.get("generation_config") or causal_lm.generation_config
        if options.get("guidance_scale", settings.guidance_scale) not in (None, 1):
            raise TopovizError(UNSUPPORTED_DECODING)
        call = GenerateCall(ids, targets, config.hidden_size)
        with register_hooks(blocks, dict.fromkeys(call.steerer.vectors, call.steer_states)):
            return original(*arguments, **options)

    causal_lm.generate = generate
    try:
        yield
    finally:
        del causal_lm.generate
        if was_overridden:
            causal_lm.generate = original


def match_target(
    ids: tuple[int, ...], targets: Sequence[Target]
) -> tuple[Intervention | None, TokenBounds]:
    """Find the span that ends last in a prompt, and of those the longest."""
    for stop in range(len(ids), 0, -1):
        for span_ids, intervention in sorted(targets, key=lambda target: -len(target[0])):
            if ids[max(stop - len(span_ids), 0) : stop] == span_ids:
                return intervention, TokenBounds(stop - len(span_ids), stop, len(ids))
    raise TopovizError("A prompt given to generate does not contain the tokens of any question.")


class GenerateCall:
    """Tracks the token positions of one call, whose prompts `ids` are [row, token]."""

    def __init__(self, ids: Tensor, targets: Sequence[Target], hidden_size: int) -> None:
        self.rows = [match_target(tuple(row), targets) for row in ids.tolist()]
        self.steerer = Steerer([row[0] for row in self.rows], hidden_size, ids.device)
        self.prompt_length = ids.shape[1]
        self.pass_counts = dict.fromkeys(self.steerer.vectors, 0)  # by layer

    def steer_states(self, layer: int, states: Tensor) -> Tensor:
        row_count, token_count = states.shape[:2]
        length = self.prompt_length + self.pass_counts[layer]
        if token_count > length or (self.pass_counts[layer] and token_count not in (1, length)):
            raise TopovizError(UNSUPPORTED_DECODING)
        self.pass_counts[layer] += 1
        positions = np.arange(length - token_count, length)
        masks = [
            intervention.select_tokens(positions, bounds) if intervention else positions < 0
            for intervention, bounds in self.rows
        ]
        # Beam search and `num_return_sequences` repeat each prompt.
        rows = torch.arange(len(self.rows)).repeat_interleave(row_count // len(self.rows))
        is_steered = torch.from_numpy(np.stack(masks))[rows]
        return self.steerer.build_hooks(rows, is_steered)[layer](layer, states)
