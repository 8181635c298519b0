"""The `wherenext` command. Commands import what they need when they run, so that `--help` is quick."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Annotated

import typer

from wherenext.cli import (
    control,
    demos,
    histology,
    perimetry,
    perimetry_exams,
    perimetry_export,
    perimetry_files,
    perimetry_progression,
    runs,
    tuning,
)
from wherenext.files.errors import InputError, NothingWorked, printable
from wherenext.files.extras import missing

_TRAINING_MODULES = ("torch", "tensorboard", "array_api_compat")
"""The `train` extra, which the extra of every other part includes."""
_GYMNASIUM_MARKUP = re.compile(r"\x1b\[\d+m(WARN: )?")
"""The colours and the label that Gymnasium puts around its warnings."""

for command in (
    perimetry_exams.exam,
    perimetry_files.convert,
    perimetry_files.report,
    perimetry_files.indices,
    perimetry_progression.progression,
    perimetry_exams.serve,
    perimetry_export.export,
):
    perimetry.app.command()(command)

app = typer.Typer(rich_markup_mode=None, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(perimetry.app, name="perimetry")
app.add_typer(histology.app, name="histology")
app.add_typer(tuning.app, name="tuning")
app.add_typer(demos.app, name="demos")
app.add_typer(control.app, name="control")
app.add_typer(runs.app, name="runs")


@app.callback(invoke_without_command=True, no_args_is_help=True)
def _root(version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False) -> None:
    """Agents that learn what to measure next and when to stop."""
    if version:
        from importlib import metadata

        print(f"wherenext {metadata.version('wherenext')}")
        raise typer.Exit


def _print_warning(message: str) -> None:
    print(f"warning: {printable(_GYMNASIUM_MARKUP.sub('', message))}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 2 for bad input, 1 if the system refused something, and 130 after Ctrl-C."""
    try:
        with warnings.catch_warnings():
            warn_once = cache(_print_warning)
            warnings.showwarning = lambda message, *_, **__: warn_once(str(message))
            return app(arguments, prog_name="wherenext", standalone_mode=False) or 0
    except InputError as error:
        message, status = str(error), 2
    except ModuleNotFoundError as error:
        if error.name not in _TRAINING_MODULES:
            raise
        part = (sys.argv[1:] if arguments is None else arguments)[0]
        message, status = str(missing(error.name, "train" if part in ("perimetry", "runs") else part)), 2
    except NothingWorked as error:
        message, status = printable(str(error)), 1
    except typer.TyperException as error:
        message, status = error.format_message().replace("Value error, ", ""), error.exit_code
    except MemoryError as error:
        message, status = f"out of memory; is a size set too high? {error}", 1
    except OSError as error:
        message, status = str(InputError((error.strerror or str(error)).lower(), error.filename)), 1
    print(message if message.startswith("Usage:") else f"error: {message}", file=sys.stderr)
    return status
