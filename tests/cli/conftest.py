import json
import sys

import pytest

from topoviz.cli.main import main


@pytest.fixture
def run_cli(monkeypatch, capsys):
    def run_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["topoviz", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exception_info:
            main()
        return exception_info.value.code or 0, *capsys.readouterr()

    return run_cli


@pytest.fixture
def run_json(run_cli):
    def run_json(*arguments):
        exit_code, stdout, stderr = run_cli(*arguments, "--json")
        assert exit_code == 0, stderr
        return json.loads(stdout, parse_constant=pytest.fail)

    return run_json
