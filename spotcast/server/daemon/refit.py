"""Refits in a child process, so that scrapes stay quick and the memory goes back to the system afterwards."""

import gc
import os
import subprocess
import sys
import threading
from pathlib import Path

from spotcast.render.hints import explain
from storage.db.engine.files import StoreFiles
from storage.domain.errors import SpotcastError

# Not the idle priority, at which a busy machine could starve the refit while it holds the database.
_LOW_PRIORITY = 10
_LONGEST_SECONDS = 30 * 60
_KILLED = -9
_TIED = "--until-stdin-closes"


class Refitter:
    """Runs one child at a time, and can end it from another thread."""

    def __init__(self, files: StoreFiles, sign_in: str) -> None:
        self.sign_in = sign_in  # the daemon's, which the AWS settings may have moved on from
        self._files = files
        self._lock = threading.Lock()
        self._child: subprocess.Popen[str] | None = None
        self._stopped = False

    def refit(self) -> None:
        """Returns once the child has published the outlook."""
        # -P: our packages have common names, which a folder in the working directory must not shadow.
        command = [
            sys.executable,
            "-P",
            "-m",
            "spotcast.server.daemon.refit",
            str(self._files.database),
            self.sign_in,
            _TIED,
        ]
        with self._lock:
            if self._stopped:
                return
            # The system closes our end of this pipe however we die, and the child then ends too.
            childs_end, our_end = os.pipe()
            try:
                self._child = child = subprocess.Popen(command, stdin=childs_end, stderr=subprocess.PIPE, text=True)
            except OSError:
                os.close(our_end)
                raise
            finally:
                os.close(childs_end)
        try:
            cause = child.communicate(timeout=_LONGEST_SECONDS)[1].strip().rpartition("\n")[2]
        except subprocess.TimeoutExpired:
            child.kill()
            child.communicate()
            cause = "it took too long"
        finally:
            os.close(our_end)
        if child.returncode == _KILLED:
            cause = cause or "it was killed, most likely for lack of memory"
        if child.returncode and not self._stopped:
            raise SpotcastError(f"The refit failed: {cause or f'exit status {child.returncode}'}")

    def stop(self) -> None:
        """Kills any child, and starts no more."""
        with self._lock:
            self._stopped = True
            if self._child:
                self._child.kill()


def _end_with_the_daemon() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main(database: str, sign_in: str = "", *options: str) -> None:
    if _TIED in options:
        threading.Thread(target=_end_with_the_daemon, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(_LOW_PRIORITY)
    gc.set_threshold(100_000)
    from spotcast.service.service import Service

    try:
        service = Service(StoreFiles(Path(database)))
        service.sign_in = sign_in or service.sign_in
        service.refit(must_publish=True, trained=service.train())
    except SpotcastError as error:
        sys.exit(explain(error))
    gc.freeze()  # spares Python a last search for garbage


if __name__ == "__main__":
    _main(*sys.argv[1:])
