"""The table of a study's splits."""

import numpy as np

from topoviz.reporting.tables.cells import Row
from topoviz.study.contents import Contents


def build_split_table(contents: Contents) -> list[Row]:
    """Build Table 3 of the topology paper: each class's question count in each split."""
    rows: list[Row] = []
    for name, results in contents.results.items():
        task, split = results.task, results.task.split
        splits = {"train": split.train, "validation": split.validation, "test": split.test}
        rows += [
            {"task": name, "class": class_name}
            | {
                split_name: int(np.sum(task.labels[indices] == label))
                for split_name, indices in splits.items()
            }
            for label, class_name in enumerate(task.classes)
        ]
    return rows
