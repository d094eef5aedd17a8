"""Two CPU processes under `accelerate launch` resume a killed run and match a single process."""

import json
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import topoviz

pytestmark = pytest.mark.slow


@pytest.fixture
def run_resumed_command(tmp_path):
    """Kill a command after its first cache write, rerun it in two processes and parse its JSON."""
    cache_directory = tmp_path / "cache"
    environment = {
        "TOPOVIZ_CACHE": str(cache_directory),
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
    }

    def read_output_files():
        return {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}

    def run_command(cache_subdirectory, *arguments):
        files_before = read_output_files()
        command, entry_pattern = (
            ["-m", "topoviz.cli", *map(str, arguments), "--json"],
            f"{cache_subdirectory}/*/[!.]*",
        )
        with subprocess.Popen([sys.executable, *command], env=os.environ | environment) as process:
            while process.poll() is None and not any(cache_directory.glob(entry_pattern)):
                time.sleep(0.005)
            process.kill()
        modification_times = {
            path: path.stat().st_mtime_ns for path in cache_directory.glob(entry_pattern)
        }
        assert process.returncode
        assert modification_times
        assert read_output_files() == files_before  # no study was written or changed

        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
        launcher += [
            "--num_processes=2",
            "--main_process_ip=127.0.0.1",
            f"--main_process_port={port}",
        ]
        output = subprocess.check_output([*launcher, *command], env=os.environ | environment)
        assert modification_times == {path: path.stat().st_mtime_ns for path in modification_times}
        return json.loads(output)

    return run_command


def test_distributed_fit_resumes_and_matches_single_process(
    run_resumed_command, tiny_study, tiny_model, question_file, tmp_path
):
    options = "--model", tiny_model(), "--induce", "--out", tmp_path / "distributed"
    assert run_resumed_command("features", "fit", question_file, *options)["questions"] == 128
    distributed, expected = topoviz.load_study(tmp_path / "distributed"), tiny_study
    np.testing.assert_allclose(
        distributed.contents.descriptors, expected.contents.descriptors, rtol=2e-3
    )
    np.testing.assert_allclose(distributed.steering.overall, expected.steering.overall, atol=1e-3)
    assert distributed.steering.examples.rows.tolist() == expected.steering.examples.rows.tolist()


def test_distributed_sweep_resumes_and_matches_single_process(
    run_resumed_command, tiny_study, tmp_path
):
    path = tiny_study.save(tmp_path / "copy.topoviz")
    options = "--study", path, "--method", "global", "--method", "local", "--validation", 6
    output = run_resumed_command("answers", "sweep", *options, "--test", 6)
    expected = topoviz.sweep_study(
        tiny_study, ["global", "local"], validation=6, test=6
    ).contents.sweep
    assert output == json.loads(json.dumps(expected.to_dict()))
    for method, outcome in topoviz.load_study(path).contents.sweep.outcomes.items():
        assert outcome.responses == expected.outcomes[method].responses
