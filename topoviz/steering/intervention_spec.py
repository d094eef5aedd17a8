"""The user's description of an intervention, which all three interfaces fill in."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import index
from os import PathLike

from topoviz.arrays import Array
from topoviz.data import QuestionLike, to_questions
from topoviz.data.question import describe_value
from topoviz.errors import TopovizError
from topoviz.llm import Intervention
from topoviz.llm.intervention import DEFAULT_POSITIONS, NAMED_POSITIONS, Positions
from topoviz.llm.validation import validate_finite, validate_integer


@dataclass(frozen=True, eq=False, kw_only=True)
class InterventionSpec:
    """What to change in the residual stream, and where.

    Give one source: a study's `method`, a `vector` or its file, `positive` and `negative`
    prompts, or `neurons`. A vector is added `alpha` times, or removed with `project`. Neurons are
    clamped to `value`, by default 0. With no source, the model is unsteered.
    """

    method: str | None = None
    vector: str | PathLike[str] | Array | Intervention | None = None
    positive: Sequence[QuestionLike] = ()
    negative: Sequence[QuestionLike] = ()
    neurons: Sequence[int] = ()  # coordinates of the residual stream, from 0
    value: float | None = None
    project: bool = False
    alpha: float | None = None
    layer: int | None = None  # from 1
    positions: str | Sequence[int] = DEFAULT_POSITIONS

    def __post_init__(self) -> None:
        normalized = {
            "positive": tuple(to_questions(self.positive)),
            "negative": tuple(to_questions(self.negative)),
            "neurons": parse_indices("neurons", self.neurons),
            "positions": parse_positions(self.positions),
        }
        for name in "value", "alpha":
            if (number := getattr(self, name)) is not None:
                validate_finite(name, number)
        if self.layer is not None:
            object.__setattr__(self, "layer", validate_integer("layer", self.layer, 1))
        for name, value in normalized.items():
            object.__setattr__(self, name, value)
        self._validate_combination()

    def _validate_combination(self) -> None:
        sources = [self.method, self.vector is not None, self.positive, self.neurons]
        if bool(self.positive) != bool(self.negative):
            raise TopovizError("A vector from prompts needs both positive and negative prompts.")
        if sum(map(bool, sources)) > 1:
            raise TopovizError("Give only one of a method, a vector, prompts and neurons.")
        if self.value is not None and not self.neurons:
            raise TopovizError("value is what neurons are clamped to, so it needs neurons.")
        if self.neurons and (self.project or self.alpha is not None):
            raise TopovizError("Neurons are clamped to value, and take neither alpha nor project.")
        if self.project and self.alpha is not None:
            raise TopovizError("project removes the whole direction, and takes no alpha.")
        if self.has_overrides and not any(sources):
            raise TopovizError("Give a method, a vector, prompts or neurons to intervene with.")

    @property
    def has_overrides(self) -> bool:
        has_number = self.alpha is not None or self.layer is not None
        return has_number or self.project or self.positions != DEFAULT_POSITIONS

    @property
    def name(self) -> str:
        """The `method` of its answers. It quotes no prompt and no path."""
        if self.neurons:
            neurons = f"neuron{'s' * (len(self.neurons) > 1)} {format_indices(self.neurons)}"
            name = f"{neurons} clamped to {self.value:g}" if self.value else f"{neurons} ablated"
        elif self.positive:
            name = "prompt contrast"
        else:
            name = str(self.method or "none") if self.vector is None else "vector"
        name += " projected out" * self.project
        if not isinstance(self.positions, str):
            return f"{name} at span tokens {format_indices(self.positions)}"
        if self.positions != DEFAULT_POSITIONS:
            return f"{name} at {NAMED_POSITIONS[self.positions]}"
        return name


def format_indices(indices: Iterable[int]) -> str:
    return ", ".join(map(str, indices))


def parse_indices(name: str, indices: str | Iterable[int]) -> tuple[int, ...]:
    """Return distinct integers, from an iterable or from a string such as "3, 17"."""
    try:
        if isinstance(indices, str):
            indices = [int(part) for part in indices.replace(",", " ").split()]
        return tuple(dict.fromkeys(map(index, indices)))
    except TypeError, ValueError:
        raise TopovizError(
            f"{name} must be a list of integers, not {describe_value(indices)}."
        ) from None


def parse_positions(positions: str | Iterable[int]) -> Positions:
    if isinstance(positions, str) and positions in NAMED_POSITIONS:
        return positions
    with suppress(TopovizError):
        if indices := parse_indices("positions", positions):
            return indices
    raise TopovizError(
        f"positions must be one of {', '.join(NAMED_POSITIONS)}, or a list of token indices, "
        f"not {describe_value(positions)}."
    )
