"""Saving of studies by commands that may run as several processes under `accelerate launch`."""

from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from topoviz.study import Study
    from topoviz.study.repository import FileVersion


def exit_unless_main_process() -> None:
    """Exit every process but rank 0, which alone saves and prints the result."""
    from topoviz.llm.distributed import is_main_process

    if not is_main_process():
        raise typer.Exit


def update_study(study: Study, version: FileVersion) -> None:
    """Save `study` over its file, unless that has changed since `version` was read."""
    from topoviz.study import repository

    exit_unless_main_process()
    repository.replace_if_unchanged(repository.encode_study(study.contents), version)
