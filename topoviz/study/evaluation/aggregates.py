"""Aggregates of a study's stored descriptors, which need no model."""

from dataclasses import dataclass

import numpy as np

from topoviz.arrays import Array
from topoviz.data import CLEAR_SUBTYPE
from topoviz.stats import Z95
from topoviz.study.contents import Contents
from topoviz.topology import Space

LENGTH_FIT_DEGREE = 3  # a line would understate a dependence such as 5 / token count


@dataclass(frozen=True, eq=False)
class Curve:
    mean: Array  # [layer, descriptor]
    margin: Array  # half the 95% interval of that mean
    question_count: int


@dataclass(frozen=True, eq=False)
class Atlas:
    """The first two principal axes of standardised topology space."""

    points: Array  # [question, 2]
    axes: Array  # [3 × layer, 2]; a standardised topology vector @ axes is its point
    variance: Array  # [2]: each axis's explained variance ratio


def standardize_descriptors(contents: Contents, descriptors: Array, space: str) -> Array:
    """Convert [..., layer, descriptor] values to z-scores under the training distribution."""
    flat = descriptors.reshape(*descriptors.shape[:-2], -1)
    return contents.get_descriptors(space).scaler(flat).reshape(descriptors.shape)


def compute_mean_curve(
    contents: Contents, mask: Array, standardize: bool, space: str
) -> Curve | None:
    """Average the descriptors over a [question] `mask`, or return None if none are left.

    One-token questions have no bars, and are excluded. In the trained metric, so are the training
    questions, whose classes it separates more than those of unseen ones.
    """
    mask = mask & (contents.lengths > 1)
    if space == Space.METRIC:
        mask[contents.results["binary"].task.split.train] = False
    descriptors = contents.get_descriptors(space).values[mask]
    if not (question_count := len(descriptors)):
        return None
    if standardize:
        descriptors = standardize_descriptors(contents, descriptors, space)
    margin = Z95 * descriptors.std(0) / np.sqrt(max(question_count - 1, 1))
    return Curve(descriptors.mean(0), margin, question_count)


def compute_subtype_curves(
    contents: Contents, standardize: bool = False, space: str = Space.PAPER
) -> dict[str, Curve]:
    """Compute each subtype's mean curve: Figure 2 of the topology paper."""
    subtypes = np.array([question.subtype for question in contents.questions])
    names = sorted(
        map(str, set(subtypes)), key=lambda name: (name != CLEAR_SUBTYPE, name.casefold())
    )
    masks = {name: subtypes == name for name in names}
    return compute_group_curves(contents, masks, standardize, space)


def compute_class_curves(
    contents: Contents, standardize: bool = False, space: str = Space.PAPER
) -> dict[str, Curve]:
    """Compute the mean curves of clear and of ill-posed questions."""
    is_ill_posed = np.array([bool(question.ill_posed) for question in contents.questions])
    masks = {"clear": ~is_ill_posed, "ill-posed": is_ill_posed}
    return compute_group_curves(contents, masks, standardize, space)


def compute_group_curves(
    contents: Contents, masks: dict[str, Array], standardize: bool, space: str
) -> dict[str, Curve]:
    curves = {
        name: compute_mean_curve(contents, mask, standardize, space) for name, mask in masks.items()
    }
    return {name: curve for name, curve in curves.items() if curve}


def compute_length_shares(contents: Contents, space: str) -> Array:
    """Return the [layer, descriptor] share of variance that the token count explains.

    It is the R² of a cubic in the log token count, over the questions that have bars.
    """
    has_bars, descriptors = contents.lengths > 1, contents.get_descriptors(space).values
    if not has_bars.any():
        return np.zeros(descriptors.shape[1:])
    values = descriptors.reshape(len(has_bars), -1)[has_bars].astype(np.float64)
    values -= values.mean(0)
    design = np.vander(np.log(contents.lengths[has_bars], dtype=float), LENGTH_FIT_DEGREE + 1)
    explained, total = (design @ np.linalg.lstsq(design, values)[0]).var(0), values.var(0)
    # A constant descriptor varies only by float32 rounding.
    shares = explained / np.where(total > 1e-12, total, np.inf)
    return np.asarray(shares.reshape(descriptors.shape[1:]))


def compute_topology_vectors(contents: Contents, space: str) -> Array:
    """Return the standardised [question, 3 × layer] descriptors."""
    values, scaler = contents.get_descriptors(space)
    return scaler(values.reshape(len(values), -1))


def compute_atlas(contents: Contents, space: str = Space.PAPER) -> Atlas:
    topology = compute_topology_vectors(contents, space)
    train = topology[contents.results["binary"].task.split.train]
    variances, axes = np.linalg.eigh(np.cov(train.T))
    axes = axes[:, :-3:-1]
    axes *= np.where(axes.sum(0) < 0, -1, 1)  # an eigenvector's sign is arbitrary
    return Atlas(topology @ axes, axes, variances[:-3:-1] / variances.sum())
