"""Load models in background threads, so that views that need no model stay responsive."""

from dataclasses import dataclass
from pathlib import Path
from threading import Lock, Thread
from typing import TYPE_CHECKING, Self

from topoviz.dashboard.imports import import_page_libraries
from topoviz.errors import TopovizError
from topoviz.llm import hub, is_downloaded, load_model
from topoviz.llm.identity import get_directory_signature
from topoviz.progress import ProgressCallback
from topoviz.study import Study
from topoviz.study.redaction import LOCAL_PREFIX, redact_model_path

if TYPE_CHECKING:
    from topoviz.llm.model import LanguageModel

type ModelKey = tuple[object, ...]


def resolve_model_name(name: str) -> str:
    """Return a preset's Hub id or a directory's absolute path, as a study stores them."""
    try:
        return hub.resolve_model_name(name)
    except RuntimeError, ValueError:  # an unknown ~user
        raise TopovizError(f"{name} is not a directory on this machine.") from None


@dataclass(frozen=True, eq=False)
class ModelSource:
    """The arguments that load a model. With a `study`, the model is verified against it."""

    name: str
    device: str | None = None
    dtype: str | None = None
    revision: str | None = None
    study: Study | None = None

    @classmethod
    def from_study(
        cls, study: Study, directory: str = "", device: str | None = None, dtype: str | None = None
    ) -> Self:
        """Describe the model of a `study` that was opened with the same three options."""
        settings = study.settings
        if directory:
            return cls(resolve_model_name(directory), device, dtype or settings.dtype, None, study)
        return cls(settings.model, device, dtype or settings.dtype, settings.revision, study)

    @property
    def short_name(self) -> str:
        return Path(self.name).name.removeprefix(LOCAL_PREFIX)

    @property
    def key(self) -> ModelKey:
        """The cache key. It changes when a directory's files are overwritten."""
        path, settings = Path(self.name), self.study and self.study.settings
        signature = get_directory_signature(path) if path.is_dir() else None
        fingerprints = settings and (settings.identity, settings.weights, settings.template)
        return self.name, self.revision, self.device, self.dtype, signature, fingerprints

    @property
    def is_downloaded(self) -> bool:
        return not self.is_missing_directory and is_downloaded(self.name, self.revision)

    @property
    def is_missing_directory(self) -> bool:
        """Whether `name` is a path or a redacted path, rather than a Hub id, and does not exist."""
        is_local = redact_model_path(self.name).startswith(LOCAL_PREFIX)
        return is_local and not Path(self.name).is_dir()

    def load(self, progress: ProgressCallback) -> LanguageModel:
        if self.study:
            return self.study.load_model(progress)
        return load_model(self.name, None, self.device, self.dtype, progress)


class ModelLoader(Thread):
    """Downloads a model, and loads it into the model cache."""

    def __init__(self, source: ModelSource) -> None:
        # `Thread` releases its arguments when it ends, so a finished loader retains no study.
        super().__init__(target=self._load_model, args=[source], daemon=True)
        self.message = "Loading the model"
        self.progress = 0.0
        self.error = ""
        self.is_ready = False
        self.sampled_fingerprint = self.identity = ""  # of the loaded model

    @property
    def is_loading(self) -> bool:
        return self.is_alive() and not (self.is_ready or self.error)

    def _load_model(self, source: ModelSource) -> None:
        try:
            model = source.load(self._update_progress)
            self.sampled_fingerprint, self.identity = model.sampled_fingerprint, model.identity
            self.is_ready = True
        except TopovizError as error:
            self.error = str(error)
        except Exception as error:  # a thread has no caller to propagate it to
            self.error = f"The model did not load: {error!r}"

    def _update_progress(self, stage: str, done: int, total: int) -> None:
        self.progress = min(done / max(total, 1), 1.0)
        download_message = f"Downloading the model: {done:,} of {total:,} MB"
        self.message = download_message if done < total else "Loading the model"


_lock = Lock()
_loaders: dict[ModelKey, ModelLoader] = {}


def get_loader(source: ModelSource) -> ModelLoader | None:
    return _loaders.get(source.key)


def has_any_loader() -> bool:
    return bool(_loaders)


def start_loader(source: ModelSource) -> None:
    """Start loading the model, unless it is loading or has loaded. This may download it.

    Ready loaders are kept: if the model cache evicts a model, its next use reloads it from disk.
    """
    import_page_libraries()  # otherwise transformers would import them while a page uses them
    with _lock:
        if (loader := get_loader(source)) is None or loader.error:
            loader = ModelLoader(source)
            loader.start()
            _loaders[source.key] = loader


def is_model_ready(source: ModelSource) -> bool:
    return (loader := get_loader(source)) is not None and loader.is_ready
