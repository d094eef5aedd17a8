"""Locate a model in the Hugging Face cache, or download it."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path
from typing import Any

from topoviz.errors import Remedy, TopovizError
from topoviz.llm.model_files import (
    ADAPTER_CONFIG,
    WEIGHT_PATTERNS,
    Checkpoint,
    has_tokenizer,
    is_adapter,
    list_missing_weights,
    read_base_model,
    read_json_object,
)
from topoviz.progress import ProgressCallback, ignore_progress

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
# The bundled studies' revision, so that one download serves them and the user's own fits.
PINNED_REVISIONS = {DEFAULT_MODEL: "a10cc1512eabd3dde888204e902eca88bddb4951"}
PRESETS = {
    "llama": "meta-llama/Llama-3.1-8B-Instruct",
    "mistral": "mistralai/Mistral-7B-Instruct-v0.3",
    "gemma": "google/gemma-7b-it",
}
METADATA_PATTERNS = ["*.json", "*.txt", "*.model", "*.jinja"]
IGNORED_PATTERNS = ["*/*", "consolidated*"]
# A snapshot is incomplete without any of these that its repository has.
REQUIRED_FILES = {
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
}


def resolve_model_name(name: str) -> str:
    """Return a preset's Hub id, or a directory's absolute path."""
    name = PRESETS.get(name, name)
    path = Path(name).expanduser()
    return str(path.resolve()) if path.is_dir() else name


def has_all_metadata(name: str, snapshot: Path) -> bool:
    """Compare a cached snapshot with its repository's file list, if the cache has that list."""
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        listed = {file.path for file in get_cached_repo_tree(name, revision=snapshot.name)}
    except CachedRepoTreeNotFoundError:
        listed = set()
    required = listed & REQUIRED_FILES
    tokenizer_config = read_json_object(snapshot / "tokenizer_config.json")
    if "chat_template.jinja" not in listed and "chat_template" not in tokenizer_config:
        required |= listed & {"chat_template.json"}
    has_vocabulary = has_tokenizer(snapshot) or is_adapter(snapshot)
    return has_vocabulary and all((snapshot / file).exists() for file in required)


def find_model_directory(name: str, revision: str | None = None) -> Path | None:
    """Return the local directory that has all of the model's files, or None. Uses no network."""
    from huggingface_hub import try_to_load_from_cache

    directory = Path(name).expanduser()
    if not directory.is_dir():
        revision = revision or PINNED_REVISIONS.get(name)
        try:
            paths = [
                try_to_load_from_cache(name, file, revision=revision)
                for file in ("config.json", ADAPTER_CONFIG)
            ]
        except ValueError:  # not a valid Hub id
            return None
        snapshots = [Path(path).parent for path in paths if isinstance(path, str)]
        if not snapshots or not has_all_metadata(name, directory := snapshots[0]):
            return None
    return None if list_missing_weights(directory) else directory


def find_checkpoint(name: str, revision: str | None = None) -> Checkpoint | None:
    """Like `find_model_directory`, but an adapter also needs its base model."""
    if not name or not (directory := find_model_directory(resolve_model_name(name), revision)):
        return None
    if not is_adapter(directory):
        return Checkpoint(directory)
    base_name, base_revision = read_base_model(directory)
    base = base_name and find_model_directory(base_name, base_revision)
    return Checkpoint(base, directory) if base else None


def is_downloaded(name: str, revision: str | None = None) -> bool:
    return find_checkpoint(name, revision) is not None


def download_model(
    name: str, revision: str | None = None, progress: ProgressCallback = ignore_progress
) -> Path:
    """Return the model's directory, downloading the files that are not on disk from the Hub."""
    if directory := find_model_directory(name, revision):
        return directory
    if (path := Path(name).expanduser()).exists():
        raise TopovizError(f"{name} holds no model weights ({list_missing_weights(path)[0]}).")

    from huggingface_hub import snapshot_download
    from tqdm.asyncio import tqdm_asyncio

    class ProgressBar(tqdm_asyncio):  # type: ignore[type-arg]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs["file"] = StringIO()
            super().__init__(*args, **kwargs)

        def display(self, *args: object, **kwargs: object) -> None:
            if self.unit == "B" and self.total:
                progress(f"Downloading {name} (MB)", int(self.n) >> 20, int(self.total) >> 20)

    for pattern in WEIGHT_PATTERNS:
        with translate_hub_errors(name):
            snapshot = snapshot_download(
                name,
                revision=revision or PINNED_REVISIONS.get(name),
                allow_patterns=[*METADATA_PATTERNS, pattern],
                ignore_patterns=IGNORED_PATTERNS,
                tqdm_class=ProgressBar,
            )
        if not list_missing_weights(Path(snapshot)):
            return Path(snapshot)
    raise TopovizError(f"{name} has no complete PyTorch weights on huggingface.co.")


def get_download_size(name: str, revision: str | None = None) -> int:
    """Return the number of bytes that loading the model would download, from the Hub's metadata."""
    name = resolve_model_name(name)
    size, directory = 0, find_model_directory(name, revision)
    if Path(name).exists():
        directory = download_model(name)  # raises if the directory is incomplete
    elif directory is None:
        size, directory = query_missing_bytes(name, revision)
    if directory and is_adapter(directory):
        base_name, base_revision = read_base_model(directory)
        if base_name and not find_model_directory(base_name, base_revision):
            size += query_missing_bytes(base_name, base_revision)[0]
    return size


def query_missing_bytes(name: str, revision: str | None) -> tuple[int, Path | None]:
    """Return the size of the uncached files, and the directory of any adapter configuration."""
    from huggingface_hub import hf_hub_download, snapshot_download
    from tqdm.asyncio import tqdm_asyncio

    class HiddenProgressBar(tqdm_asyncio):  # type: ignore[type-arg]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs["disable"] = True
            super().__init__(*args, **kwargs)

    revision = revision or PINNED_REVISIONS.get(name)
    with translate_hub_errors(name):
        for pattern in WEIGHT_PATTERNS:
            files = snapshot_download(
                name,
                revision=revision,
                allow_patterns=[*METADATA_PATTERNS, pattern],
                ignore_patterns=IGNORED_PATTERNS,
                tqdm_class=HiddenProgressBar,
                dry_run=True,
            )
            if any(Path(file.filename).match(pattern) for file in files):
                size = sum(file.file_size or 0 for file in files if file.will_download)
                if not any(file.filename == ADAPTER_CONFIG for file in files):
                    return size, None
                return size, Path(hf_hub_download(name, ADAPTER_CONFIG, revision=revision)).parent
    raise TopovizError(f"{name} has no PyTorch weights on huggingface.co.")


@contextmanager
def translate_hub_errors(name: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except Exception as error:  # the Hub client propagates its HTTP library's exceptions
        cause = error.__cause__ if isinstance(error, errors.DryRunError) else error
        if isinstance(cause, errors.GatedRepoError):
            problem = (
                f"is gated: accept its terms on huggingface.co, then {Remedy.LOG_IN.format()}."
            )
        elif isinstance(cause, errors.RepositoryNotFoundError | errors.HFValidationError):
            problem = "is neither a directory nor a model on huggingface.co."
        else:
            problem = (
                f"is not on this machine and could not be downloaded ({type(cause).__name__}). "
                f"Check the name and the network, or {Remedy.DOWNLOAD_MODEL.format(name)} "
                "and copy the Hugging Face cache here."
            )
        raise TopovizError(f"{name} {problem}") from error
