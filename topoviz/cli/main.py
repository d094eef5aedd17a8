"""The entry point: command registration and the mapping of errors to exit codes."""

import atexit
import os
import sys

import typer

import topoviz
from topoviz.cli.commands import detection, experiments, export, presentation, steering, studies
from topoviz.cli.console import escape_unencodable_output, print_notice
from topoviz.errors import TopovizError

cli = typer.Typer(
    help=topoviz.__doc__,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_FORWARD_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True}

cli.command("app", context_settings=_FORWARD_ARGUMENTS)(presentation.start_dashboard)
cli.command("analyze")(detection.analyze_question)
cli.command("score")(detection.score_file)
cli.command("fit")(studies.fit_study)
cli.command("evaluate")(studies.evaluate_study)
cli.command("seeds")(studies.evaluate_seeds)
cli.command("compare")(studies.add_comparisons)
cli.command("steer")(steering.steer_questions)
cli.command("experiment")(experiments.run_experiment)
cli.command("judge")(steering.judge_responses)
cli.command("sweep")(steering.sweep_hyperparameters)
cli.command("report")(presentation.export_report)
cli.command("export")(export.export)
cli.command("download")(studies.download_datasets)


def main() -> None:
    """Run a command. Exit with 1 on a `TopovizError` or `OSError`, and 2 on a usage error."""
    escape_unencodable_output()
    try:
        sys.exit(cli(sys.argv[1:] or ["--help"], "topoviz", standalone_mode=False))
    except (TopovizError, OSError) as error:
        print_notice(f"topoviz: {error}")
        sys.exit(1)
    except typer.TyperException as error:
        print_notice(f"topoviz: {error.format_message()}")
        sys.exit(2)


def run_process() -> None:
    """Run `main`, then exit without interpreter teardown, which takes seconds after torch."""
    exit_code = 1

    @atexit.register  # registered first, so it runs after the exit handlers of torch and others
    def exit_immediately() -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(exit_code)

    try:
        main()
    except SystemExit as system_exit:
        exit_code = (
            system_exit.code
            if isinstance(system_exit.code, int)
            else int(system_exit.code is not None)
        )
        raise
