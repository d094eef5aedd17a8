"""The dashboard's stylesheets and scripts."""

from pathlib import Path


def read_asset(name: str) -> str:
    return (Path(__file__).parent / "static" / name).read_text("utf-8")
