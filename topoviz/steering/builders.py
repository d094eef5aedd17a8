"""The functions from which the specs build each method's intervention."""

from collections.abc import Callable
from dataclasses import dataclass
from zlib import crc32

import numpy as np

from topoviz.arrays import Array
from topoviz.data import NO_CONVERSATION, Conversation
from topoviz.llm import Intervention
from topoviz.steering.artifacts import ContrastExamples, Hyperparameters, SteeringArtifacts
from topoviz.steering.directions import find_nearest, masked, mean_difference


@dataclass(frozen=True, eq=False)
class SteeringQuery:
    """The features of a question that steering methods depend on."""

    text: str
    token_count: int
    topology: Array  # [3 × layer]: standardised descriptors
    summary: Array  # [feature]: a row of `Features.summary`
    is_ill_posed: bool  # by the study's verdict
    neurons_fire: bool  # whether the neurons' linear probe predicts ill-posed
    conversation: Conversation = NO_CONVERSATION

    def create_generator(self) -> np.random.Generator:
        """Return a generator seeded by the text, so that random controls are repeatable."""
        return np.random.default_rng(crc32(self.text.encode()))


type Builder = Callable[[SteeringQuery, SteeringArtifacts, Hyperparameters], Intervention]
type DistanceFunction = Callable[[SteeringQuery, ContrastExamples], Array]  # -> [example]


def build_vector_intervention(vector: Array, hyperparameters: Hyperparameters) -> Intervention:
    """Return the intervention that adds α × `vector`, [dim], at the hyperparameters' layer."""
    vectors = vector[None].astype(np.float32)
    return Intervention((hyperparameters.layer,), vectors, hyperparameters.alpha)


def build_global(
    query: SteeringQuery, artifacts: SteeringArtifacts, hyperparameters: Hyperparameters
) -> Intervention:
    return build_vector_intervention(artifacts.overall[hyperparameters.layer - 1], hyperparameters)


def build_random(
    query: SteeringQuery, artifacts: SteeringArtifacts, hyperparameters: Hyperparameters
) -> Intervention:
    vector = query.create_generator().standard_normal(len(artifacts.contrast))
    return build_vector_intervention(vector, hyperparameters)


def build_learned(
    query: SteeringQuery, artifacts: SteeringArtifacts, hyperparameters: Hyperparameters
) -> Intervention:
    assert artifacts.learned, "get_unavailable_reason refuses a study without one"
    return artifacts.learned.build_intervention(query.summary, hyperparameters.alpha)


@dataclass(frozen=True)
class NeighbourBuilder:
    """Builds equation 7 over the k nearest examples of each of D+ and D−."""

    compute_distances: DistanceFunction

    def find_neighbours(
        self, query: SteeringQuery, examples: ContrastExamples, k: int | None
    ) -> tuple[Array, Array]:
        """Return the indices of the nearest examples in D+, and those in D−."""
        distances = self.compute_distances(query, examples)
        return (
            find_nearest(distances, examples.abstains, k or 1),
            find_nearest(distances, ~examples.abstains, k or 1),
        )

    def __call__(
        self, query: SteeringQuery, artifacts: SteeringArtifacts, hyperparameters: Hyperparameters
    ) -> Intervention:
        abstaining, answering = self.find_neighbours(query, artifacts.examples, hyperparameters.k)
        states = artifacts.examples.states[hyperparameters.layer]
        vector = mean_difference(states[abstaining], states[answering])
        return build_vector_intervention(vector, hyperparameters)


def compute_topology_distances(query: SteeringQuery, examples: ContrastExamples) -> Array:
    return np.linalg.norm(examples.topology - query.topology, axis=1)


def draw_random_distances(query: SteeringQuery, examples: ContrastExamples) -> Array:
    return query.create_generator().random(len(examples.rows))


def compute_length_distances(query: SteeringQuery, examples: ContrastExamples) -> Array:
    """Return the differences in token count, with a random fraction that breaks ties."""
    return np.abs(examples.lengths - query.token_count) + draw_random_distances(query, examples)


@dataclass(frozen=True)
class ContrastBuilder:
    """Builds the neuron paper's contrast vector on the top-ranked neurons.

    It is scaled to the global vector's norm, so that α is comparable between methods.
    """

    get_neuron_limit: Callable[[SteeringArtifacts], int]
    sign: int = 1

    def count_neurons(self, artifacts: SteeringArtifacts) -> int:
        return min(self.get_neuron_limit(artifacts), len(artifacts.contrast))

    def __call__(
        self, query: SteeringQuery, artifacts: SteeringArtifacts, hyperparameters: Hyperparameters
    ) -> Intervention:
        vector, neuron_count = artifacts.contrast, self.count_neurons(artifacts)
        if neuron_count < len(vector):
            vector = masked(vector, artifacts.ranking[:neuron_count])
        unit_vector = vector / (np.linalg.norm(vector) or 1) * self.sign
        global_norm = np.linalg.norm(artifacts.overall[hyperparameters.layer - 1])
        return build_vector_intervention(unit_vector * global_norm, hyperparameters)
