"""Fixtures of the tests that render figures or compile LaTeX."""

import asyncio
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext

import pytest

from topoviz.errors import TopovizError
from topoviz.reporting.paper import animation, export
from topoviz.reporting.paper import renderer as renderer_module


@pytest.fixture(scope="session")
def shared_renderer():
    """One browser for all tests, opened inside an event loop, as in a notebook."""
    with ExitStack() as stack, ThreadPoolExecutor(1) as executor:

        async def enter_renderer():
            return stack.enter_context(renderer_module.open_renderer())

        try:
            # The browser tests leave Playwright's own event loop running in the main thread.
            yield executor.submit(asyncio.run, enter_renderer()).result()
        except TopovizError as error:
            if "needs Chrome" not in str(error):
                raise
            pytest.skip(str(error))


@pytest.fixture(scope="module")
def renderer(shared_renderer):
    """The shared renderer, which the public functions then use instead of launching a browser."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (animation, export, renderer_module):
            patch.setattr(module, "open_renderer", lambda: nullcontext(shared_renderer))
        yield shared_renderer


@pytest.fixture
def run_tool():
    """run_tool(*command, cwd) returns the standard output of a TeX or Poppler program."""

    def run_tool(*command, cwd):
        if not shutil.which(command[0]):
            pytest.skip(f"{command[0]} is not installed.")
        process = subprocess.run(command, cwd=cwd, capture_output=True, stdin=subprocess.DEVNULL)
        output = process.stdout.decode(errors="replace")
        assert process.returncode == 0, output[-2000:]
        return output

    return run_tool
