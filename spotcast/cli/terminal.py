"""Results go to stdout. Progress, warnings and errors go to stderr."""

from __future__ import annotations

import os
import shutil
import signal
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import click

from spotcast.render.printout import Printout
from spotcast.render.progress import Bar
from spotcast.render.text import one_line, printable

WIDTH = 100
_COLOURS = {"Warning": "yellow", "Error": "red"}


def wrapped(text: str, stream: TextIO) -> str:
    """A paragraph, with lines that fit the terminal."""
    width = min(WIDTH, shutil.get_terminal_size().columns) if stream.isatty() else WIDTH
    lines = printable(text).splitlines()
    return "\n".join(textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False) for line in lines)


def print_error(label: str, message: str) -> None:
    """Prints a warning or an error. Where stderr is a log, one message stays on one line."""
    text = one_line(f"{label}: {message}")
    if sys.stderr.isatty():
        text = wrapped(text, sys.stderr)
    heading, colon, rest = text.partition(":")
    print(_styled(heading + colon, sys.stderr, _COLOURS.get(label)) + rest, file=sys.stderr)


@contextmanager
def _asking() -> Iterator[None]:
    """Lets Ctrl-C end a prompt. Importing Polars installs a handler under which the read would go on."""
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    yield


@contextmanager
def progress_bar(label: str) -> Iterator[Bar]:
    """Shows a bar for as long as the block runs, if someone is watching."""
    can_type = sys.stdin is not None and sys.stdin.isatty()
    if not sys.stderr.isatty():
        yield Bar(terminal=_asking if can_type else None)
        return
    from rich import console, progress

    name = progress.TextColumn("{task.description}", markup=False)
    columns = name, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(one_line(label), total=None)

        @contextmanager
        def hidden() -> Iterator[None]:
            bar.stop()
            try:
                with _asking():
                    yield
            finally:
                bar.start()

        yield Bar(lambda done, total: bar.update(task, completed=done, total=total), hidden if can_type else None)


def terminal_width() -> int | None:
    """How many columns a table may take. None where the output goes to a pipe or a file."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def show(printout: Printout) -> None:
    """Prints a command's result and its warnings. In a terminal, the warnings come straight after the answer."""
    blocks = [wrapped(block, sys.stdout) if is_prose else printable(block) for block, is_prose in printout.blocks]
    complaints = printout.complaints
    opens_with_answer = len(blocks) > 1 and printout.blocks[0][1]
    if opens_with_answer and sys.stdout.isatty():
        opening = blocks.pop(0)
        _print(_styled(opening[: printout.lead], sys.stdout) + opening[printout.lead :] + "\n")
        if complaints and sys.stderr.isatty():
            _print("\n")
        for label, message in complaints:
            print_error(label, message)
        _print("\n")
        complaints = ()
    for piece in printout.data:
        if not _print(piece):
            break
    if blocks:
        _print("\n\n".join(blocks) + "\n")
    for label, message in complaints:
        print_error(label, message)


def _print(text: str) -> bool:
    """Returns False if the reader has gone."""
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        # The reader has seen enough, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return False
    return True


def _styled(text: str, stream: TextIO, colour: str | None = None) -> str:
    if not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return text
    return click.style(text, fg=colour, bold=True)
