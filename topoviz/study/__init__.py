"""Fit, store, load and query studies."""

from topoviz.steering import InterventionSpec
from topoviz.study.analysis import Analysis, Answer, TopologyAnalysis
from topoviz.study.evaluation.significance import compare_detectors, evaluate_seeds
from topoviz.study.evaluation.sweep import sweep_study
from topoviz.study.experiment import Experiment
from topoviz.study.fitting.pipeline import fit_study
from topoviz.study.fitting.quick import fit_quick_study
from topoviz.study.inspection import analyze_question
from topoviz.study.repository import list_studies
from topoviz.study.study import Study, load_study

__all__ = [
    "Analysis",
    "Answer",
    "Experiment",
    "InterventionSpec",
    "Study",
    "TopologyAnalysis",
    "analyze_question",
    "compare_detectors",
    "evaluate_seeds",
    "fit_quick_study",
    "fit_study",
    "list_studies",
    "load_study",
    "sweep_study",
]
