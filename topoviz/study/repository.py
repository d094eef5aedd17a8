"""Find, read and write study files: the user's in the cache, and the bundled ones."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import file_digest
from itertools import count
from pathlib import Path

from filelock import FileLock

from topoviz.data import PUBLIC_DATASETS
from topoviz.errors import TopovizError
from topoviz.storage.archive import encode_archive, read_archive, report_damage
from topoviz.storage.migrations import migrate_document
from topoviz.storage.paths import PACKAGE_DIRECTORY, get_cache_directory, write_atomically
from topoviz.study.contents import Contents
from topoviz.study.redaction import redact_paths, redact_text
from topoviz.study.validation import validate_contents

STUDY_SUFFIX = ".topoviz"
BUNDLED_DIRECTORY = PACKAGE_DIRECTORY / "bundled"
NAME_PATTERN = re.compile(r"\w[\w .-]{0,79}")


def list_studies() -> dict[str, Path]:
    """Map names to paths, `default` first. A user's study shadows a bundled one."""
    directories = BUNDLED_DIRECTORY, get_cache_directory() / "studies"
    paths = {
        path.stem: path for directory in directories for path in directory.glob(f"*{STUDY_SUFFIX}")
    }
    return {name: paths[name] for name in sorted(paths, key=lambda name: (name != "default", name))}


def get_user_study_path(name: str) -> Path:
    """Return the study's path in the cache, rejecting a `name` that could resolve outside it."""
    if not NAME_PATTERN.fullmatch(name):
        raise TopovizError(
            f"{name!r} cannot name a study. Use up to 80 letters, digits, spaces, dots and dashes."
        )
    return get_cache_directory() / "studies" / f"{name}{STUDY_SUFFIX}"


def resolve_output_path(name_or_path: str | Path) -> Path:
    """Resolve a bare name to the cache, a directory to a file in it, and a file to itself."""
    path = Path(name_or_path).expanduser()
    if (
        isinstance(name_or_path, str)
        and NAME_PATTERN.fullmatch(name_or_path)
        and path.suffix != STUDY_SUFFIX
    ):
        return get_user_study_path(name_or_path)
    return path / f"study{STUDY_SUFFIX}" if path.is_dir() else path


def find_study(name_or_path: str | Path) -> Path:
    studies = list_studies()
    if isinstance(name_or_path, str) and name_or_path in studies:
        return studies[name_or_path]
    if (path := resolve_output_path(Path(name_or_path))).is_file():
        return path
    raise TopovizError(
        f"There is no study {name_or_path}. Give a path, or one of: {', '.join(studies)}."
    )


def find_unused_name(stem: str) -> str:
    """Return `stem` as a valid study name, with a number appended if that name is in use."""
    stem = re.sub(r"[^\w-]+", "-", stem).strip("-")[:70] or "study"
    studies = list_studies()
    candidates = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in candidates if name not in studies)


def resolve_save_path(name_or_path: str) -> Path:
    """Return the path for an updated study: its file, or for a bundled study, the cache."""
    return (
        get_user_study_path(name_or_path)
        if name_or_path in list_studies()
        else find_study(name_or_path)
    )


def check_not_existing(path: Path) -> None:
    if path.exists() or (
        path.parent == get_cache_directory() / "studies" and path.stem in list_studies()
    ):
        raise TopovizError(
            f"The study {path.stem} exists already. Choose another name, or ask to overwrite it."
        )


def read_contents(path: Path) -> Contents:
    """Read a study file of any released format, migrate it, and validate it."""
    contents = read_archive(path, Contents, migrate_document)
    with report_damage(path):
        validate_contents(contents)
    return contents


def encode_study(contents: Contents, text: bool = True) -> bytes:
    """Serialise without public datasets' text, or with `text=False`, any question or path."""
    rows = {
        row for row, q in enumerate(contents.questions) if not text or q.source in PUBLIC_DATASETS
    }
    return encode_archive(redact_text(contents if text else redact_paths(contents), rows))


def write_study(data: bytes, path: Path, overwrite: bool = False) -> Path:
    with _lock_directory(path):  # of two concurrent writers, the second finds the file
        if not overwrite:
            check_not_existing(path)
        _write_verified(data, path)
    return path


@dataclass(frozen=True)
class FileVersion:
    """A study file's state at one moment, by which a later change to it is detected."""

    path: Path
    sha256: str | None = None  # None if there was no file
    mode: int | None = None


def read_version(path: Path) -> FileVersion:
    try:
        with path.open("rb") as file:
            return FileVersion(path, file_digest(file, "sha256").hexdigest(), path.stat().st_mode)
    except FileNotFoundError:
        return FileVersion(path)


def replace_if_unchanged(data: bytes, expected: FileVersion) -> None:
    """Replace the study, or if it is no longer `expected`, save `data` beside it and raise."""
    path = expected.path
    with _lock_directory(path):
        current = read_version(path)
        if current.sha256 == expected.sha256:
            _write_verified(data, path)
            return
    change = "changed" if expected.sha256 else "created"
    raise TopovizError(
        f"{path} was {change if current.sha256 else 'deleted'} while this command ran, so it was "
        f"not replaced. The results are saved as {_write_conflict_copy(data, expected)}"
    )


def _write_conflict_copy(data: bytes, original: FileVersion) -> Path:
    stem = f"{original.path.stem}-conflict"
    names = (f"{stem}-{number}{STUDY_SUFFIX}" for number in count(1))
    with _lock_directory(original.path.with_name(stem)):
        candidates = map(original.path.with_name, names)
        path = next(path for path in candidates if not path.exists(follow_symlinks=False))
        _write_verified(data, path, original.mode)
    return path


def _write_verified(data: bytes, path: Path, mode: int | None = None) -> None:
    """Write `data` only if it loads as a study. A new file gets `mode`, if that is given."""
    with write_atomically(path) as temporary_path:
        if mode is not None:
            temporary_path.touch(mode | 0o600)
        temporary_path.write_bytes(data)
        try:
            read_contents(temporary_path)
        except TopovizError as error:
            raise TopovizError(
                f"{path} was not written, because the study would not load again: "
                f"{error.__cause__ or error}"
            ) from error


@contextmanager
def _lock_directory(path: Path) -> Iterator[None]:
    """Exclude other writers of `path`. The lock is beside it, since their caches may differ."""
    lock_path = path.resolve().with_name(".topoviz.lock")
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock_path):
        try:
            yield
        finally:
            # A waiter that locks the unlinked file retries. On Windows, FileLock removes it.
            with suppress(OSError):
                lock_path.unlink()


def import_study(file: Path, name: str, overwrite: bool = False) -> Path:
    read_contents(file)  # raises if the file is not a valid study
    return write_study(file.read_bytes(), get_user_study_path(name), overwrite)


def delete_study(name: str) -> None:
    if not (path := get_user_study_path(name)).exists():
        raise TopovizError(f"{name} is not one of your studies. Bundled ones cannot be deleted.")
    with _lock_directory(path):
        path.unlink()
