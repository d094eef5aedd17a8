"""A fit in a subprocess. Its state is a directory, so it outlives the page and the server."""

import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread
from typing import Literal

import msgspec
import psutil

from topoviz.detection.protocol import FitProtocol
from topoviz.errors import TopovizError
from topoviz.storage.paths import get_cache_directory, retry_sharing_violation, write_atomically
from topoviz.study import repository
from topoviz.study.fitting.quick import QUICK_SOURCES


@dataclass(frozen=True)
class FitRequest:
    """The arguments of `fit_study`, and the name to save under."""

    name: str
    datasets: list[str]
    model: str
    file: str | None = None  # a file name in `Job.upload_directory`
    columns: dict[str, str] = field(default_factory=dict)
    steering: bool = True
    induce: bool = False
    protocol: str = FitProtocol.STANDARD.value
    span: str | None = None
    layer: int | None = None
    prior: float = 0.5
    seed: int = 0
    overwrite: bool = False
    device: str | None = None
    dtype: str | None = None
    is_quick: bool = False  # `fit_quick_study`, which chooses the sources and `induce` itself


def build_quick_request(
    name: str, model: str, device: str | None = None, dtype: str | None = None
) -> FitRequest:
    """Build the request for `fit_quick_study`."""
    return FitRequest(name, list(QUICK_SOURCES), model, device=device, dtype=dtype, is_quick=True)


@dataclass(frozen=True)
class JobStatus:
    state: Literal["running", "done", "failed", "cancelled", "interrupted"] = "running"
    message: str = "Starting"  # the current stage, or the final message
    done: int = 0
    total: int = 0
    seconds_left: float | None = None  # of this stage
    too_few_examples: bool = False  # for steering; a refit with `induce` may succeed


@dataclass(frozen=True)
class Job:
    directory: Path

    @property
    def request(self) -> FitRequest:
        return msgspec.json.decode(self._read_file("fit.json"), type=FitRequest)

    @property
    def upload_directory(self) -> Path:
        return self.directory / "upload"

    @property
    def sources(self) -> list[str | Path]:
        """The upload is first, so that its questions take precedence over duplicates."""
        request = self.request
        return [
            *([self.upload_directory / request.file] if request.file else []),
            *request.datasets,
        ]

    @property
    def status(self) -> JobStatus:
        is_alive = self._find_process() is not None  # checked first: it may exit during the read
        status = msgspec.json.decode(self._read_file("status.json"), type=JobStatus)
        if status.state == "running" and not is_alive:
            return JobStatus("interrupted", "The fit stopped early. It may have run out of memory.")
        return status

    def write_status(self, status: JobStatus) -> None:
        self._write_json("status.json", status)

    def start(self, request: FitRequest) -> None:
        """Start the worker unless it is running. A restarted fit resumes from the feature cache."""
        if self._find_process():
            return
        self._write_json("fit.json", request)
        self.write_status(JobStatus())
        with (self.directory / "log.txt").open("wb") as log_file:
            process = subprocess.Popen(
                [sys.executable, "-m", "topoviz.jobs.worker", str(self.directory)],
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                start_new_session=True,  # so that the server's SIGINT does not reach it
            )
        self._write_json("pid.json", process.pid)
        Thread(target=process.wait, daemon=True).start()  # reaps the worker when it exits

    def cancel(self) -> None:
        """Kill the worker. This is safe: the study and the feature cache are written atomically."""
        if process := self._find_process():
            with suppress(psutil.Error):
                process.kill()
                process.wait(5)
        if self.status.state == "interrupted":
            self.write_status(JobStatus("cancelled", "Cancelled. What was computed is kept."))

    def remove(self) -> None:
        self.cancel()
        shutil.rmtree(self.directory)

    def _find_process(self) -> psutil.Process | None:
        with suppress(OSError, psutil.Error):
            process = psutil.Process(int(self._read_file("pid.json")))
            if str(self.directory) in process.cmdline():  # the PID may have been reused
                return process
        return None

    @retry_sharing_violation
    def _read_file(self, file_name: str) -> bytes:
        return (self.directory / file_name).read_bytes()

    def _write_json(self, file_name: str, value: object) -> None:
        with write_atomically(self.directory / file_name) as temporary_path:
            temporary_path.write_bytes(msgspec.json.encode(value))


def list_jobs() -> list[Job]:
    """List the started jobs, newest first."""
    pid_files = (get_cache_directory().resolve() / "jobs").glob("*/pid.json")
    return [Job(path.parent) for path in sorted(pid_files, key=lambda path: -path.stat().st_mtime)]


def list_running_jobs() -> list[Job]:
    return [job for job in list_jobs() if job.status.state == "running"]


def submit_job(request: FitRequest, upload: bytes = b"") -> Job:
    """Start a fit. `upload` is the content of `fit.file`, which is kept for resuming."""
    path = repository.get_user_study_path(request.name)
    if not request.overwrite:
        repository.check_not_existing(path)
    job = Job(get_cache_directory().resolve() / "jobs" / path.name)
    if job in list_running_jobs():
        raise TopovizError(f"{request.name} is being fitted. Cancel that, or choose another name.")
    shutil.rmtree(job.directory, ignore_errors=True)  # left by an earlier job of this name
    if request.file:
        with write_atomically(job.upload_directory / request.file) as temporary_path:
            temporary_path.write_bytes(upload)
    job.start(request)
    return job
