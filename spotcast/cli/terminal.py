"""Results go to stdout. Progress, warnings and errors go to stderr."""

import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import tzinfo
from typing import TYPE_CHECKING, TextIO

from spotcast.display import printable
from spotcast.settings import Settings

if TYPE_CHECKING:
    from collector.report import Progress
    from spotcast.answer import Answer
    from spotcast.service import Service

# Lays an answer out for a terminal, as blocks of text.
Layout = Callable[["Answer", tzinfo], Iterable[str]]

WIDTH = 100
_SIMULATED = "SIMULATED: these prices are made up, to show how spotcast works."


def wrapped(text: str, stream: TextIO) -> str:
    width = min(WIDTH, shutil.get_terminal_size().columns) if stream.isatty() else WIDTH
    lines = printable(text).splitlines()
    return "\n".join(textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False) for line in lines)


def complain(kind: str, message: str) -> None:
    text = f"{kind}: {message}"
    # In a log, one message stays on one line.
    print(wrapped(text, sys.stderr) if sys.stderr.isatty() else printable(text), file=sys.stderr)


@contextmanager
def progress_bar(label: str) -> Iterator["Progress"]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import console, progress

    name = progress.TextColumn("{task.description}", markup=False)
    columns = name, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(label), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def service_for(settings: Settings) -> "Service":
    from spotcast.service import Service

    return Service(settings.files, settings["demo"], settings["aws_timeout"], progress_bar)


def _print(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def show(answer: "Answer", settings: Settings, layout: Layout) -> int:
    """Prints the answer, and returns its exit status."""
    from spotcast import answer as answers
    from spotcast import formats
    from spotcast.layout import Prose

    as_table = settings["format"] == "table"
    has_table = as_table and bool(answer.rows.height or not answer.error)
    if not as_table:
        _print((formats.to_json if settings["format"] == "json" else formats.to_csv)(answer))
    elif has_table:
        parts = [*layout(answer, settings.zone), *([_SIMULATED] if answer.simulated else [])]
        parts = [wrapped(part, sys.stdout) if isinstance(part, Prose) else part for part in parts]
        _print("\n\n".join(parts) + "\n")
    for notice in answer.warnings:
        if not (has_table and notice == answers.SIMULATED):
            complain("Warning", notice.message)
    if answer.error:
        complain("Error", answer.error.message)
    return answer.exit_status
