from collections.abc import Callable

type ProgressCallback = Callable[[str, int, int], None]  # stage, done, total


def ignore_progress(stage: str, done: int, total: int) -> None:
    """Discard a progress report. This is the default callback."""
