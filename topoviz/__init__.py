"""See, detect and steer how a language model handles ill-posed questions."""

from importlib import import_module
from typing import TYPE_CHECKING

from topoviz.errors import TopovizError

if TYPE_CHECKING:
    from topoviz.study import (
        Experiment,
        InterventionSpec,
        Study,
        analyze_question,
        compare_detectors,
        evaluate_seeds,
        fit_quick_study,
        fit_study,
        list_studies,
        load_study,
        sweep_study,
    )
    from topoviz.study.estimator import TopologyFeatures

__all__ = [
    "Experiment",
    "InterventionSpec",
    "Study",
    "TopologyFeatures",
    "TopovizError",
    "analyze_question",
    "compare_detectors",
    "evaluate_seeds",
    "fit_quick_study",
    "fit_study",
    "list_studies",
    "load_study",
    "sweep_study",
]


def __getattr__(name: str) -> object:
    # Imported lazily, so that `topoviz --help` does not load NumPy.
    if name == "TopologyFeatures":  # apart from the rest, since it imports scikit-learn
        return getattr(import_module("topoviz.study.estimator"), name)
    if name in __all__:
        return getattr(import_module("topoviz.study"), name)
    raise AttributeError(f"module 'topoviz' has no attribute {name!r}")
