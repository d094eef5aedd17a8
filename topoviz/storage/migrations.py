"""Migrations of a study's `contents.json`, by the format number that each one reads."""

from collections.abc import Callable
from typing import Any

type Document = dict[str, Any]


def add_model_identity(document: Document) -> None:
    """Mark the identity as unknown: format 1 recorded only a sample of the weights."""
    document["settings"]["identity"] = None


def rename_file_sources(document: Document) -> None:
    """Rename a file's source that is now a public dataset's name, whose text is never saved."""
    added = "falseqa", "umwp", "umwp-short", "in3", "clariq", "abg-coqa", "selfaware", "mip"
    renamed = {name: f"{name} (file)" for name in added}
    for question in document["questions"]:
        question["source"] = renamed.get(question["source"], question["source"])
    for results in document["results"].values():
        for score in results["scores"]:
            score["by_source"] = {renamed.get(k, k): v for k, v in score["by_source"].items()}


def migrate_format_1(document: Document) -> None:
    add_model_identity(document)
    rename_file_sources(document)


MIGRATIONS: dict[int, Callable[[Document], None]] = {1: migrate_format_1}
FORMAT = max(MIGRATIONS) + 1


def migrate_document(document: Document, version: int) -> None:
    """Update `document` in place from format `version` to `FORMAT`."""
    for source_version in range(version, FORMAT):
        MIGRATIONS[source_version](document)
