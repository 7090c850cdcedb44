"""The program. Commands import torch only once they run, so that `--help` is quick."""

import sys
import traceback
from typing import Annotated

import typer

import cvaudit
from cvaudit.cli.compare import compare
from cvaudit.cli.convert import convert
from cvaudit.cli.demo import demo
from cvaudit.cli.gate import gate
from cvaudit.cli.inspect import inspect
from cvaudit.cli.report import report
from cvaudit.cli.run import run
from cvaudit.cli.study import study
from cvaudit.cli.train import train
from cvaudit.cli.verify import verify
from cvaudit.errors import ExitCode, InputError, Unfinished, describe, is_out_of_memory
from cvaudit.memory import keep_freed_memory

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (run, gate, compare, report, verify, inspect, convert, train, study, demo):
    app.command()(_command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"cvaudit {cvaudit.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", metavar="", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """How easily is your classifier on complex-valued data (MRI, SAR, radio I/Q) fooled?"""


def main(arguments: list[str] | None = None) -> None:
    keep_freed_memory()
    try:
        app(arguments, prog_name="cvaudit")
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(ExitCode.BAD_INPUT)
    except Unfinished as error:
        print(f"Error: {error} Run the same command again to continue.", file=sys.stderr)
        sys.exit(ExitCode.INCONCLUSIVE)
    except Exception as error:
        if is_out_of_memory(error):
            print(f"Error: Memory ran out before any batch could be tried ({describe(error)}).", file=sys.stderr)
            sys.exit(ExitCode.BAD_INPUT)
        traceback.print_exc()
        print("This is a fault in cvaudit. Please report it with the lines above.", file=sys.stderr)
        sys.exit(ExitCode.OUR_FAULT)
