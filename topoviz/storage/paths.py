"""The cache and data directories, and atomic file writes."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from topoviz.errors import TopovizError

PACKAGE_DIRECTORY = Path(__file__).parents[1]
IS_SOURCE_CHECKOUT = (PACKAGE_DIRECTORY.parent / "pyproject.toml").exists()

# Windows denies access while one process replaces a file that another has open.
retry_sharing_violation = retry(
    retry=retry_if_exception_type(PermissionError),
    stop=stop_after_delay(2),
    wait=wait_fixed(0.02),
    reraise=True,
)


def get_cache_directory() -> Path:
    default_directory = (
        PACKAGE_DIRECTORY.parent / "cache" if IS_SOURCE_CHECKOUT else user_cache_path("topoviz")
    )
    return Path(os.environ.get("TOPOVIZ_CACHE") or default_directory)


def get_data_directory() -> Path:
    return Path(os.environ.get("TOPOVIZ_DATA") or get_cache_directory() / "datasets")


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, then fsync it and rename it to `path`.

    A symlink's target is replaced, not the symlink, and an existing file keeps its permissions.
    """
    if path.exists() and not path.is_file():
        raise TopovizError(f"Cannot write {path}: it is not a regular file.")
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{uuid4().hex}.part")
    try:
        original_stat = target.stat()
    except FileNotFoundError:
        original_stat = None
    try:
        if original_stat:
            temporary_path.touch(0o600)  # the target may be private, so its new content is too
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if original_stat:
            _copy_permissions(original_stat, temporary_path)
        retry_sharing_violation(temporary_path.replace)(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(original_stat: os.stat_result, path: Path) -> None:
    if os.name == "posix":
        with suppress(
            OSError
        ):  # any group member may set the group, but only root may set the owner
            os.chown(path, -1, original_stat.st_gid)
            os.chown(path, original_stat.st_uid, -1)
    path.chmod(stat.S_IMODE(original_stat.st_mode))
