"""The table of steering methods. Fits, sweeps, pages and commands all read it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from topoviz.errors import TopovizError
from topoviz.steering import builders
from topoviz.steering.builders import Builder, ContrastBuilder, NeighbourBuilder, SteeringQuery


class Method(StrEnum):
    """The built-in methods. Studies store, and functions accept, the plain string."""

    NONE = "none"
    GLOBAL = "global"
    LOCAL = "local"
    LEARNED = "learned"
    AUTO = "auto"
    NEURONS = "neurons"
    TOP_50 = "top-50"
    TOP_100 = "top-100"
    FULL = "full"
    REVERSE = "reverse"
    GATED = "gated"
    RANDOM = "random"
    RANDOM_NEIGHBOURS = "random-neighbours"
    LENGTH_NEIGHBOURS = "length-neighbours"
    INSTRUCTION = "instruction"


@dataclass(frozen=True)
class Gate:
    """A condition without which a method leaves the question unsteered."""

    is_open: Callable[[SteeringQuery], bool]
    closed_reason: str


@dataclass(frozen=True)
class MethodSpec:
    name: str
    description: str
    build: Builder | None = None
    prompt_suffix: str = ""
    gate: Gate | None = None
    parent: str | None = None  # the method whose hyperparameters it uses, instead of being tuned
    applies_best: bool = False  # applies the method that validated best, and has no `build`
    is_control: bool = False  # a control with a parent is scaled to the parent's norm
    is_primary: bool = False  # has a toggle on the page, stored examples and a full test set
    is_swept: bool = True  # part of a sweep that names no methods
    needs_training: bool = False  # needs the learned intervention instead of D+ and D−
    # The search space of a tuned method:
    tunes_layer: bool = False
    norm_fractions: tuple[float, ...] = (0.3, 0.5, 0.8)  # of the median hidden state's norm
    alphas: tuple[float, ...] = ()  # if set, tried instead of `norm_fractions`

    @property
    def intervenes(self) -> bool:
        return self.build is not None or self.applies_best

    @property
    def is_tuned(self) -> bool:
        return self.build is not None and self.parent is None

    @property
    def uses_neighbours(self) -> bool:
        return isinstance(self.build, NeighbourBuilder)

    @property
    def uses_contrast(self) -> bool:
        return isinstance(self.build, ContrastBuilder)


_BUILT_IN_SPECS = [
    MethodSpec(Method.NONE, "The model with no intervention.", is_swept=False),
    MethodSpec(
        Method.GLOBAL,
        "One steering vector for every question: the mean hidden state where the model abstains "
        "(D+) minus where it answers (D−). From the topology paper.",
        builders.build_global,
        is_primary=True,
        tunes_layer=True,
        norm_fractions=(0.2, 0.3, 0.4, 0.5),
    ),
    MethodSpec(
        Method.LOCAL,
        "A steering vector for this question: D+ minus D−, over its k nearest neighbours in each, "
        "by their topological descriptors. From the topology paper.",
        NeighbourBuilder(builders.compute_topology_distances),
        is_primary=True,
        tunes_layer=True,
        norm_fractions=(0.3, 0.45),
    ),
    MethodSpec(
        Method.LEARNED,
        "Vectors and a low-rank map of the residual stream, trained on reference clarifications.",
        builders.build_learned,
        is_primary=True,
        needs_training=True,
        alphas=(0.8, 1.0, 1.2),
    ),
    MethodSpec(
        Method.AUTO,
        "The study's best method on validation questions, applied if the verdict is ill-posed.",
        applies_best=True,
        gate=Gate(lambda query: query.is_ill_posed, "the verdict is not ill-posed"),
    ),
    MethodSpec(
        Method.NEURONS,
        "The contrast vector on the ambiguity-encoding neurons. From the neuron paper.",
        ContrastBuilder(lambda artifacts: artifacts.aens),
    ),
    MethodSpec(
        Method.TOP_50,
        "The contrast vector on the top 50 neurons. From the neuron paper.",
        ContrastBuilder(lambda artifacts: 50),
    ),
    MethodSpec(
        Method.TOP_100,
        "The contrast vector on the top 100 neurons. From the neuron paper.",
        ContrastBuilder(lambda artifacts: 100),
    ),
    MethodSpec(
        Method.FULL,
        "The contrast vector on all neurons. From the neuron paper.",
        ContrastBuilder(lambda artifacts: len(artifacts.contrast)),
    ),
    MethodSpec(
        Method.REVERSE,
        "The neurons method negated, towards a direct answer. From the neuron paper.",
        ContrastBuilder(lambda artifacts: artifacts.aens, sign=-1),
        parent=Method.NEURONS,
        is_swept=False,
    ),
    MethodSpec(
        Method.GATED,
        "The neurons method, applied if the neurons' linear probe fires. From the neuron paper.",
        ContrastBuilder(lambda artifacts: artifacts.aens),
        parent=Method.NEURONS,
        gate=Gate(lambda query: query.neurons_fire, "the neurons do not fire"),
    ),
    MethodSpec(
        Method.RANDOM,
        "Control: a random steering vector, at local's norm.",
        builders.build_random,
        parent=Method.LOCAL,
        is_control=True,
    ),
    MethodSpec(
        Method.RANDOM_NEIGHBOURS,
        "Control: local with random examples, at local's norm.",
        NeighbourBuilder(builders.draw_random_distances),
        parent=Method.LOCAL,
        is_control=True,
    ),
    MethodSpec(
        Method.LENGTH_NEIGHBOURS,
        "Control: local with the examples nearest in token count, at local's norm.",
        NeighbourBuilder(builders.compute_length_distances),
        parent=Method.LOCAL,
        is_control=True,
    ),
    MethodSpec(
        Method.INSTRUCTION,
        "Control: no intervention. The prompt tells the model to ask for clarification.",
        prompt_suffix=(
            "\n\nIf this cannot be answered as it stands, ask me what you need to know instead."
        ),
        is_control=True,
    ),
]
METHOD_SPECS = {str(spec.name): spec for spec in _BUILT_IN_SPECS}


def list_primary_methods() -> list[str]:
    """List `none` and the primary methods, whose responses to the examples a study stores."""
    return [name for name, spec in METHOD_SPECS.items() if spec.is_primary or name == Method.NONE]


def register_method(spec: MethodSpec) -> None:
    """Add a user-defined method for this process, or replace an earlier one of the same name."""
    if spec.name in Method:
        raise TopovizError(f"{spec.name} is a built-in method. Choose another name.")
    METHOD_SPECS[spec.name] = spec
