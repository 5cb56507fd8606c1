"""Reads the settings again when their files change."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from forecast.advice.job import Risk
from forecast.offers.scope import Scope
from spotcast.config.settings import Settings
from spotcast.config.toml_file import decode, read_bytes
from spotcast.server.config import DaemonConfig
from storage.domain.errors import BadInput, some_of

log = logging.getLogger("spotcast")

ReadSettings = Callable[[], tuple[Settings, Scope, Risk]]
# The process is built around these.
_FIXED = ("db", "demo", "listen", "allowed_hosts", "token", "interval", "log_format")
# A file's identity, size and time of change, or None if it is missing.
_Stamp = tuple[int, int, int] | None
# The text from which the settings in force were read, by config file. A process has one daemon.
_text_in_force: dict[Path, str] = {}


class FileWatch:
    """Notices a change to the config file or the rate card, however an editor or Kubernetes makes it."""

    def __init__(self, settings: Settings) -> None:
        self._read = self._last_seen = _stamps(settings)
        if settings.config_file:
            _text_in_force[settings.config_file] = _read_text(settings.config_file)

    def has_changed(self, settings: Settings) -> bool:
        """True once for each change, and only when two looks in a row agree, so that no half-written file is read."""
        earlier, self._last_seen = self._last_seen, _stamps(settings)
        if self._last_seen != earlier or self._last_seen == self._read:
            return False
        self._read = self._last_seen
        return True


def _stamps(settings: Settings) -> list[_Stamp]:
    return [_stamp(path) for path in (settings.config_file, settings.rate_card) if path]


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def reread(read: ReadSettings, old: Settings) -> DaemonConfig:
    """The config by today's files. Raises if those are wrong, or if the config file is gone, emptied or cut short."""
    settings, scope, risk = read()
    # Without its file the daemon would drop every limit, job and backup.
    if old.config_file and not settings.config_file:
        raise BadInput(f"{old.config_file} is gone. Put it back, or restart the daemon to do without it.")
    path, text = settings.config_file, ""
    if path:
        text = _read_text(path)
        if _config_keys(old) and not _config_keys(settings):
            raise BadInput(f"{path} has no settings left. Put them back, or restart the daemon to do without them.")
        if _is_cut_short(text, _text_in_force.get(path, "")):
            raise BadInput(f"{path} is cut short, within a line. Put the rest back, or end it with a line break.")

    if fixed := [key for key in _FIXED if getattr(settings, key) != getattr(old, key)]:
        log.warning("Restart the daemon to change %s.", " and ".join(fixed))
    config = DaemonConfig.of(replace(settings, **{key: getattr(old, key) for key in fixed}), scope, risk)
    # A cut between two lines looks like an edit, so the log says what went.
    if dropped := _config_keys(old) - _config_keys(settings):
        log.warning("The config file no longer has %s.", some_of(dropped))
    if path:
        _text_in_force[path] = text
    return config


def _read_text(path: Path) -> str:
    return decode(read_bytes(path, "config file"), str(path))


def _config_keys(settings: Settings) -> set[str]:
    """What the config file gave: its settings, jobs and requirements."""
    keys = {key for source in settings.sources[-1:] for key in source.written}
    jobs = {f"the job {job.name}" for job in settings.jobs}
    return keys | jobs | {f"the requirement {name}" for name in settings.requirements}


def _is_cut_short(text: str, before: str) -> bool:
    """Whether it is the earlier text up to the middle of a line. `budget = 500`, of 50000, is still valid TOML."""
    if not before.startswith(text):
        return False
    kept_of_line, lost_of_line = text.rpartition("\n")[2], before[len(text) :].partition("\n")[0]
    return bool(kept_of_line.strip() and lost_of_line.strip())
