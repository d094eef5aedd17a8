"""The registry of named datasets."""

import csv
from dataclasses import replace

from topoviz.data.catalog import DATASET_SPECS
from topoviz.data.downloads import PUBLISHED_FILES, PublishedFile
from topoviz.data.question import Question
from topoviz.data.splits import assign_splits
from topoviz.data.starter import read_bundled_dataset
from topoviz.errors import Remedy, TopovizError
from topoviz.storage.paths import get_data_directory

DATASETS = tuple(DATASET_SPECS)
PUBLIC_DATASETS = tuple(name for name, spec in DATASET_SPECS.items() if spec.read)


def load_dataset(name: str) -> list[Question]:
    """Load a dataset with its deterministic splits. This never downloads."""
    _check_downloaded(name)
    spec = DATASET_SPECS[name]
    if spec.read:
        directory = get_data_directory() / spec.subdirectory
        try:
            questions = assign_splits(spec.read(directory))
        except (OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error) as error:
            raise TopovizError(
                f"The files in {directory} are not {name} as published. "
                f"{Remedy.REPLACE_DATASET.format(name)}."
            ) from error
    else:
        questions = assign_splits(
            read_bundled_dataset(name), validation_fraction=0.12, test_fraction=0.18
        )
    return [replace(question, source=name) for question in questions]


def is_available(name: str) -> bool:
    return all(file.path.is_file() for file in _list_published_files(name))


def download(name: str) -> None:
    """Fetch the dataset's missing or damaged files into the data directory."""
    for file in _list_published_files(name):
        file.download()


def _list_published_files(name: str) -> list[PublishedFile]:
    if name not in DATASETS:
        raise TopovizError(f"There is no dataset {name!r}. Choose from {', '.join(DATASETS)}.")
    return [
        file
        for file in PUBLISHED_FILES
        if name in PUBLIC_DATASETS and file.name.startswith(f"{DATASET_SPECS[name].subdirectory}/")
    ]


def _check_downloaded(name: str) -> None:
    for file in _list_published_files(name):
        if not file.path.is_file():
            raise TopovizError(
                f"The dataset {name} is not downloaded. {Remedy.DOWNLOAD_DATASET.format(name)}, "
                f"or {file.manual_instructions}"
            )
