"""The entry point, which runs a command and turns every failure into a message and an exit status."""

import gc
import io
import os
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import click

from spotcast.cli.help import GroupedByPurpose
from spotcast.cli.parser import click_command
from spotcast.cli.terminal import print_error, progress_bar, show, terminal_width
from spotcast.commands import MODULES, Command, load_command
from spotcast.dispatch import dispatch
from spotcast.render.hints import explain
from spotcast.request.parsing import Arguments
from storage.db.engine import drafts
from storage.domain.errors import SpotcastError

_INTERRUPTED = 130
_SERVERS = ("serve", "mcp")


def _run_command(command: Command, arguments: Arguments) -> int:
    printout, draw = dispatch(command, arguments, progress_bar, terminal_width())
    show(printout)
    if draw:  # only now, so that a picture that fails doesn't cost the answer
        draw()
    return printout.exit_status


class _Commands(Mapping[str, click.Command]):
    """Builds each command when Click asks for it, so that running one imports no other."""

    def __iter__(self) -> Iterator[str]:
        return iter([*MODULES, *_SERVERS])

    def __len__(self) -> int:
        return len(MODULES) + len(_SERVERS)

    def __getitem__(self, name: str) -> click.Command:
        if name in _SERVERS:
            from spotcast.cli.servers import SERVERS

            return click_command(name, *SERVERS[name])
        command = load_command(name)
        return click_command(name, command.request_type, partial(_run_command, command))


@click.group(
    cls=GroupedByPurpose,
    commands=_Commands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="spotcast", message="spotcast %(version)s")
def forecast() -> None:
    """Where and when to run on EC2 spot.

    \b
      forecast best-window p4d            with AWS credentials
      forecast best-window p4d --public   without, from a public catalogue
      forecast best-window p4d --demo     from a simulated market
    """


def run(words: Sequence[str]) -> int:
    """Runs one command line, and returns its exit status."""
    try:
        return int(forecast.main(list(words), "forecast", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return _INTERRUPTED
    except Exception as error:
        if "--debug" in words:
            import traceback

            traceback.print_exc()
        if isinstance(error, SpotcastError):
            print_error("Error", explain(error))
            return error.exit_status
        print_error("Error", f"Unexpected {type(error).__name__}: {error}. Add --debug to see where.")
        return 1


def _terminate(number: int, frame: object) -> None:
    """Ends at once, as the signal would have, but without leaving drafts. Every write is a transaction."""
    drafts.discard_all()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process outlives that


def main() -> None:
    """The `forecast` program."""
    # The models multiply small matrices, where more threads burn CPU and gain nothing.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage, and looking through them takes a tenth of a quick answer's time.
    gc.set_threshold(500_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, _terminate)
    status = run(sys.argv[1:])
    gc.freeze()  # or Python would look through them all again as it ends
    sys.exit(status)
