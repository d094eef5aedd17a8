"""Run UMAP in a child process, because its JIT compilation would block this one for seconds.

The standard process pools do not fit: their workers rerun the main script, which under Streamlit
is the app, and they keep the server from exiting until their work is done.
"""

import atexit
import pickle
import sys
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from subprocess import PIPE, Popen
from threading import Lock, Thread, Timer
from typing import IO

import numpy as np

from topoviz.arrays import Array
from topoviz.errors import TopovizError
from topoviz.topology.layout import Layout, compute_umap_layout

WARM_UP_DELAY_SECONDS = 5  # the first page and the model load take priority
_request_lock = Lock()


def submit_umap(clouds: Array, dimensions: int = 2, seed: int = 0) -> Future[Layout]:
    """Queue `compute_umap_layout` on the worker."""
    future: Future[Layout] = Future()

    def run_request() -> None:
        with _request_lock:
            worker = _get_worker()
            assert worker.stdin and worker.stdout
            try:
                _send_message((clouds, dimensions, seed), worker.stdin)
                reply = pickle.load(worker.stdout)
            except OSError, EOFError, pickle.UnpicklingError:
                stop_worker()  # the next request starts another
                reply = "The UMAP process ended unexpectedly."
        if isinstance(reply, Layout):
            future.set_result(reply)
        else:
            future.set_exception(TopovizError(reply))

    Thread(target=run_request, daemon=True).start()
    return future


@cache
def warm_up_umap() -> None:
    """Schedule UMAP's compilation once, before the first real request."""
    clouds = np.random.default_rng(0).normal(size=(1, 9, 8))
    timer = Timer(WARM_UP_DELAY_SECONDS, submit_umap, [clouds])
    timer.daemon = True
    timer.start()


@cache
def _get_worker() -> Popen[bytes]:
    # A new session, so that Ctrl-C on the server does not make the worker print a traceback.
    command = [sys.executable, "-m", __name__]
    return Popen(command, stdin=PIPE, stdout=PIPE, start_new_session=True)


@atexit.register
def stop_worker() -> None:
    """Kill the worker process, if one was started, and close its pipes."""
    if _get_worker.cache_info().currsize:
        with suppress(OSError), _get_worker() as process:
            process.kill()
        _get_worker.cache_clear()


def _send_message(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _serve_requests() -> None:
    """Answer requests on standard input until the parent closes the pipe."""
    import psutil

    with suppress(psutil.Error):
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 10))
    reply_pipe, sys.stdout = sys.stdout.buffer, sys.stderr
    with suppress(EOFError, BrokenPipeError):
        while request := pickle.load(sys.stdin.buffer):
            try:
                _send_message(compute_umap_layout(*request), reply_pipe)
            except (TopovizError, ValueError) as error:
                _send_message(str(error), reply_pipe)


if __name__ == "__main__":
    _serve_requests()
