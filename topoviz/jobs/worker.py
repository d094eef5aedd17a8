"""A job's worker process: `python -m topoviz.jobs.worker JOB_DIRECTORY`."""

import shutil
import sys
import time
import traceback
from pathlib import Path

import psutil

from topoviz.errors import TopovizError
from topoviz.jobs.job import Job, JobStatus
from topoviz.study import Study, fit_quick_study, fit_study, repository

REPORT_INTERVAL_SECONDS = 0.5


class StatusReporter:
    """A progress callback that writes the job's status file, at a limited rate."""

    def __init__(self, job: Job) -> None:
        self.job, self.stage = job, ("", 0)
        self.start_time = self.last_report_time = 0.0
        self.initial_done = 0  # a resumed stage does not start from 0

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if (stage, total) != self.stage:
            self.stage, self.start_time, self.initial_done = (stage, total), now, done
        elif now - self.last_report_time < REPORT_INTERVAL_SECONDS:
            return
        self.last_report_time, step_count = now, done - self.initial_done
        seconds_left = (
            (now - self.start_time) / step_count * (total - done) if step_count > 0 else None
        )
        self.job.write_status(JobStatus("running", stage, done, total, seconds_left))


def fit_requested_study(job: Job) -> Study:
    request, progress = job.request, StatusReporter(job)
    if request.is_quick:
        return fit_quick_study(
            request.model, device=request.device, dtype=request.dtype, progress=progress
        )
    return fit_study(
        job.sources,
        request.model,
        steering=request.steering,
        induce=request.induce,
        protocol=request.protocol,
        span=request.span,
        layer=request.layer,
        prior=request.prior,
        seed=request.seed,
        columns=request.columns,
        device=request.device,
        dtype=request.dtype,
        progress=progress,
    )


def fit_and_save_study(job: Job) -> JobStatus:
    request, study = job.request, fit_requested_study(job)
    study.save(repository.get_user_study_path(request.name), request.overwrite)
    shortage_message = study.steering.examples.shortage_message if request.steering else ""
    if not shortage_message:  # otherwise a refit needs the upload
        shutil.rmtree(job.upload_directory, ignore_errors=True)
    return JobStatus("done", shortage_message, too_few_examples=bool(shortage_message))


def run_job(job: Job) -> JobStatus:
    """Run the job and return its final status, also if it raises."""
    try:
        return fit_and_save_study(job)
    except (TopovizError, OSError) as error:
        return JobStatus("failed", str(error))
    except Exception as error:  # the status file must record every failure
        traceback.print_exc()
        return JobStatus("failed", f"{type(error).__name__}: see {job.directory / 'log.txt'}.")


if __name__ == "__main__":
    if psutil.POSIX:
        psutil.Process().nice(max(psutil.Process().nice(), 10))  # the dashboard has CPU priority
    current_job = Job(Path(sys.argv[1]))
    current_job.write_status(run_job(current_job))
