"""The description, credit and reader of each named dataset."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from topoviz.data import benchmarks, related_datasets
from topoviz.data.question import Question


@dataclass(frozen=True)
class DatasetSpec:
    description: str
    credit: str  # who wrote and labelled it, and its licence
    subdirectory: str = ""  # of the data directory
    read: Callable[[Path], list[Question]] | None = None  # None for a bundled dataset


_BUNDLED_CREDIT = "Bundled; model-written and model-labelled"
_AMBIGQA_CREDIT = "Min et al. 2020; CC BY-SA 3.0"
_SITUATEDQA_CREDIT = "Zhang and Choi 2021; no licence stated"
_CLAMBER_CREDIT = "Zhang et al. 2024; no licence stated"
_UMWP_CREDIT = "Sun et al. 2024; CC BY-SA 4.0"

DATASET_SPECS = {
    "starter": DatasetSpec(
        "Ill-posed questions of eight kinds, each with a clear partner.", _BUNDLED_CREDIT
    ),
    "starter-chatty": DatasetSpec(
        "Pairs of short questions wrapped in pleasantries.", _BUNDLED_CREDIT
    ),
    "starter-varied": DatasetSpec(
        "Pairs of ten kinds, with commands, long messages and non-native English.", _BUNDLED_CREDIT
    ),
    "starter-context": DatasetSpec(
        "Questions under a conversation that settles them, and under one that does not.",
        _BUNDLED_CREDIT,
    ),
    "typed": DatasetSpec(
        "Everyday questions of ten kinds that no bundled study is fitted on.", _BUNDLED_CREDIT
    ),
    "ambigqa": DatasetSpec(
        "Search questions with several answers, each with a rewrite that has one.",
        _AMBIGQA_CREDIT,
        "ambigqa",
        benchmarks.read_ambigqa,
    ),
    "situatedqa": DatasetSpec(
        "Questions that depend on place or time, each with a rewrite that states it.",
        _SITUATEDQA_CREDIT,
        "situatedqa/qa_data",
        benchmarks.read_situatedqa,
    ),
    "clamber": DatasetSpec(
        "Ambiguous and clear requests in nine classes.",
        _CLAMBER_CREDIT,
        "clamber",
        benchmarks.read_clamber,
    ),
    "ambigqa-natural": DatasetSpec(
        "Search questions with several answers or with one, and no rewrites.",
        _AMBIGQA_CREDIT,
        "ambigqa",
        benchmarks.read_ambigqa_natural,
    ),
    "situatedqa-natural": DatasetSpec(
        "Questions that do or do not depend on place or time, and no rewrites.",
        _SITUATEDQA_CREDIT,
        "situatedqa/id_data",
        benchmarks.read_situatedqa_natural,
    ),
    "clamber-natural": DatasetSpec(
        "A balanced sample of CLAMBER's short questions.",
        _CLAMBER_CREDIT,
        "clamber",
        benchmarks.read_clamber_natural,
    ),
    "falseqa": DatasetSpec(
        "Questions with a false premise, each with an edit that makes it true.",
        "Hu et al. 2023; no licence stated",
        "falseqa",
        related_datasets.read_falseqa,
    ),
    "umwp": DatasetSpec(
        "Unanswerable maths word problems of five kinds, each with its original.",
        _UMWP_CREDIT,
        "umwp",
        related_datasets.read_umwp,
    ),
    "umwp-short": DatasetSpec(
        "UMWP's short problems, with the subtypes of the starter sets.",
        _UMWP_CREDIT,
        "umwp",
        related_datasets.read_umwp_short,
    ),
    "in3": DatasetSpec(
        "Tasks for an assistant, most of which lack the user's preferences.",
        "Qian et al. 2024; Apache 2.0",
        "in3",
        related_datasets.read_in3,
    ),
    "clariq": DatasetSpec(
        "A small set of search requests, rated by their need for clarification.",
        "Aliannejadi et al. 2021; no licence stated",
        "clariq",
        related_datasets.read_clariq,
    ),
    "abg-coqa": DatasetSpec(
        "Questions whose ambiguity depends on a story and on earlier turns.",
        "Guo et al. 2021; MIT",
        "abg_coqa",
        related_datasets.read_abg_coqa,
    ),
    "selfaware": DatasetSpec(
        "Open or subjective questions, and factual ones from other sources.",
        "Yin et al. 2023; CC BY-SA 4.0, for research only",
        "selfaware",
        related_datasets.read_selfaware,
    ),
    "mip": DatasetSpec(
        "Maths problems with a missing premise, and complete ones.",
        "Fan et al. 2025; MIT",
        "mip",
        related_datasets.read_mip,
    ),
}
