"""The daemon's steps, and how each has been going."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum

from exporter.daemon_health import StepRecord
from spotcast.render.hints import explain
from spotcast.render.text import printable
from storage.domain.codes import Code
from storage.domain.errors import Notice, SpotcastError

log = logging.getLogger("spotcast")


class Step(Enum):
    """The name, in lower case, is the metric's label. The value is for the log."""

    COLLECT = "Collecting"
    REFIT = "Refitting"
    JOBS = "Estimating the watched jobs"
    RENDER = "Rendering the metrics"
    BACKUP = "Backing up"
    RELOAD = "Reloading the settings"


class Steps:
    """Times each step, and logs and counts its failures."""

    def __init__(self) -> None:
        # From 0, or Prometheus would miss a counter's first rise.
        self._failure_counts = dict.fromkeys(Step, 0)
        self._last_failures: dict[Step, Notice] = {}
        self._seconds: dict[Step, float] = {}

    @contextmanager
    def attempt(self, step: Step) -> Iterator[None]:
        """Swallows a failure, which must not keep the next step from running."""
        started = time.monotonic()
        try:
            yield
        except Exception as error:
            self.fail(step, error)
        else:
            self.forget_failure(step)
        self._seconds[step] = time.monotonic() - started

    def fail(self, step: Step, error: Exception) -> None:
        """Notes a failure, also one that came to light after the step."""
        cause = explain(error) if isinstance(error, SpotcastError) else f"{type(error).__name__}: {error}"
        if step is Step.RELOAD:
            cause += " The old settings stay in force."
        log.error("%s failed. %s", step.value, printable(cause), exc_info=log.isEnabledFor(logging.DEBUG))
        self._failure_counts[step] += 1
        self._last_failures[step] = Notice(Code.DAEMON_FAILING, f"{step.value} failed in the daemon. {cause}")

    def forget_failure(self, step: Step) -> None:
        """For a step whose work is now done."""
        self._last_failures.pop(step, None)

    def has_run(self, step: Step) -> bool:
        """Whether it was ever attempted."""
        return step in self._seconds

    def warnings(self) -> list[Notice]:
        """One for each step that failed at its last try. A full disk would leave no trace in the store."""
        return list(self._last_failures.values())

    def records(self) -> dict[str, StepRecord]:
        """Since the daemon started, by label."""
        return {
            step.name.lower(): StepRecord(failures, step in self._last_failures, self._seconds.get(step))
            for step, failures in self._failure_counts.items()
        }
