"""Train an intervention on reference responses, with the model's weights frozen."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from topoviz.arrays import Array
from topoviz.llm.hooks import compute_low_rank_shift
from topoviz.llm.kv_cache import Prefix
from topoviz.llm.linear import PackedLinear
from topoviz.llm.model import LanguageModel
from topoviz.llm.prompt import Prompt
from topoviz.llm.token_trie import TokenTrie

BATCH_SIZE = 8
TOKEN_BUDGET_FACTOR = 4  # the tokens in a pass, as a multiple of `model.token_budget`
# Adam's learning rates, relative to the scale of the hidden states:
VECTOR_LEARNING_RATE = 0.02
DOWN_LEARNING_RATE = 0.1
UP_LEARNING_RATE = 0.002
WARMUP_STEP_COUNT = 5


@dataclass(frozen=True)
class TrainingExample:
    prompt: Prompt
    response: str
    condition: Array  # [condition]: the weight of each steering vector for this question


type TokenizedExample = tuple[TrainingExample, tuple[int, ...]]  # with the response's token ids


class InterventionTrainer:
    """Learns `vectors` [condition, layer, dim] and a low-rank map for each of `layers`."""

    def __init__(
        self,
        model: LanguageModel,
        layers: tuple[int, ...],
        layer_norms: Array,
        condition_count: int,
        rank: int,
        seed: int,
    ) -> None:
        self.model, self.layers = model, layers
        self.rng = np.random.default_rng(seed)
        # Parameters are in units of each layer's RMS activation, so the rates suit any model.
        self.scale = self._to_tensor(layer_norms / np.sqrt(model.hidden_size))[:, None]
        self.vectors = self._to_tensor(np.zeros((condition_count, len(layers), model.hidden_size)))
        self.down = self._to_tensor(self.rng.normal(size=(len(layers), model.hidden_size, rank)))
        self.up = self._to_tensor(np.zeros((len(layers), rank, model.hidden_size)))

    def train(
        self, examples: Sequence[TrainingExample], step_count: int, trains_low_rank: bool
    ) -> Iterator[int]:
        """Run `step_count` Adam steps, yielding the number completed after each."""
        rates = [(self.vectors, VECTOR_LEARNING_RATE / np.sqrt(len(self.layers)))]
        if trains_low_rank:
            rates += [(self.down, DOWN_LEARNING_RATE), (self.up, UP_LEARNING_RATE)]
        optimizer = torch.optim.Adam(
            [{"params": parameter.requires_grad_(), "lr": rate} for parameter, rate in rates]
        )
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / WARMUP_STEP_COUNT, 1 - step / step_count)
        )
        epoch_count = -(-step_count * BATCH_SIZE // len(examples))
        order = np.concatenate([self.rng.permutation(len(examples)) for _ in range(epoch_count)])
        try:
            for step in range(step_count):
                batch = [examples[i] for i in order[step * BATCH_SIZE : (step + 1) * BATCH_SIZE]]
                self._compute_gradients(batch, optimizer)
                torch.nn.utils.clip_grad_norm_([parameter for parameter, _ in rates], 1.0)
                optimizer.step()
                scheduler.step()
                yield step + 1
        finally:
            for module in self.model.causal_lm.modules():
                if isinstance(module, PackedLinear):
                    module.packed_transpose = None

    @torch.no_grad()
    def compute_loss(self, examples: Sequence[TrainingExample]) -> float:
        """Return the mean cross-entropy per response token."""
        return float(torch.cat(list(self._compute_losses(examples))).mean())

    def export_weights(self) -> tuple[Array, Array, Array]:
        """Return the parameters in hidden-state units.

        They are vectors [condition, layer, dim], down [layer, dim, rank] and up [layer, rank, dim].
        """
        scaled = self.vectors * self.scale, self.down, self.up * self.scale[:, None]
        vectors, down, up = (part.detach().cpu().numpy().copy() for part in scaled)
        return vectors, down, up

    @torch.enable_grad()  # a notebook may have disabled gradients globally
    def _compute_gradients(
        self, batch: Sequence[TrainingExample], optimizer: torch.optim.Optimizer
    ) -> None:
        while True:
            optimizer.zero_grad()
            with self.model.halve_batch_on_oom():
                for losses in self._compute_losses(batch):
                    losses.sum().backward()
                return

    def _compute_losses(self, examples: Sequence[TrainingExample]) -> Iterator[Tensor]:
        """Yield the [response token] losses of each forward pass over `examples`."""
        model = self.model
        rows = [
            (example, (*model.template.tokenize_literally(example.response), model.stop_ids[0]))
            for example in examples
        ]
        max_length = max(len(example.prompt.ids) + len(ids) for example, ids in rows)
        can_batch = model.can_share_pass(max_length)
        row_limit = TOKEN_BUDGET_FACTOR * model.token_budget // max_length if can_batch else 1
        row_count = max(min(BATCH_SIZE, row_limit), 1)
        groups: dict[tuple[int, ...], list[TokenizedExample]] = defaultdict(list)
        for example, ids in rows:
            context_ids = model.find_context_ids(example.prompt) if can_batch else ()
            groups[context_ids[: example.prompt.start]].append((example, ids))
        for context_ids, group in groups.items():
            for start in range(0, len(group), row_count):
                batch = group[start : start + row_count]
                heads = [example.prompt.ids[: example.prompt.start + 1] for example, _ in batch]
                prefix_ids = context_ids or (model.find_template_ids(heads) if can_batch else ())
                yield self._run_forward(batch, model.get_prefix(prefix_ids))

    def _run_forward(self, rows: list[TokenizedExample], prefix: Prefix) -> Tensor:
        model, trie = self.model, TokenTrie(shares_prefixes=False)
        conditions, is_steered, logit_indices, targets = [], [], [], list[int]()
        for example, response_ids in rows:
            ids = example.prompt.ids + response_ids[:-1]
            trie.add_sequence(ids[prefix.length :])
            is_steered += [[i >= example.prompt.start] for i in range(prefix.length, len(ids))]
            conditions += [example.condition] * len(trie.paths[-1])
            logit_indices += trie.paths[-1][-len(response_ids) :]
            targets += response_ids
        condition, mask = (
            self._to_tensor(np.array(conditions)),
            self._to_tensor(np.array(is_steered)),
        )

        def steer_states(layer: int, states: Tensor) -> Tensor:
            index, device = self.layers.index(layer), states.device
            shift = (condition @ self.vectors[:, index]).to(device)
            shift = shift + compute_low_rank_shift(states, self.down[index], self.up[index])
            return states + (shift * (self.scale[index] * mask).to(device)).to(states.dtype)

        logits = model.run_forward(
            model.causal_lm,
            dict.fromkeys(self.layers, steer_states),
            logits_to_keep=torch.tensor(logit_indices, device=model.device),
            **model.build_trie_inputs(trie, prefix),
        ).logits[0]
        if len(logits) > len(targets):  # the model ignores logits_to_keep
            logits = logits[logit_indices]
        return torch.nn.functional.cross_entropy(
            logits.float(), torch.tensor(targets, device=logits.device), reduction="none"
        )

    def _to_tensor(self, array: Array) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.model.device)
