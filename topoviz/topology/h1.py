"""H1 persistence, which the topology paper leaves as future work."""

import numpy as np

from topoviz.arrays import Array

# These are also the values of the `h1` link parameter.
H1_DESCRIPTORS = ("loops", "total loop lifetime", "longest loop")


def compute_h1_diagrams(clouds: Array) -> list[Array]:
    """Map [layer, token, dim] point clouds to one [feature, (birth, death)] diagram per layer."""
    from gudhi.sklearn import RipsPersistence

    if clouds.shape[1] < 4:  # a Rips complex fills every triangle
        return [np.empty((0, 2)) for _ in clouds]
    return list(RipsPersistence(homology_dimensions=1).fit_transform(clouds.astype(np.float64)))


def compute_h1_descriptors(diagrams: list[Array]) -> Array:
    """Return each diagram's feature count, total and longest lifetime, as [layer, descriptor]."""
    lifetimes = [diagram[:, 1] - diagram[:, 0] for diagram in diagrams]
    return np.array([[len(x), x.sum(), x.max(initial=0)] for x in lifetimes], np.float32)
