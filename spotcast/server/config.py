"""What the settings ask of the daemon. A reload replaces all of it at once."""

from dataclasses import dataclass

from forecast.advice.job import Job, Risk
from forecast.offers.scope import Scope
from spotcast.config.settings import Settings
from spotcast.server.watch import Watch
from spotcast.service.backups import BackupSchedule
from spotcast.service.inquiries import standing_job
from spotcast.service.service import Service


@dataclass(frozen=True)
class DaemonConfig:
    """What to collect, to rank, to watch and to back up."""

    service: Service
    scope: Scope
    job: Job
    max_series: int
    offline: bool
    watch: Watch
    backups: BackupSchedule | None
    settings: Settings

    @classmethod
    def of(cls, settings: Settings, scope: Scope, risk: Risk) -> "DaemonConfig":
        """Reads any rate card too."""
        return cls(
            Service.of(settings, is_query=False),
            scope,
            standing_job(settings, risk),
            settings.max_series,
            settings.offline and not settings.demo,
            Watch(settings, risk),
            BackupSchedule.of(settings),
            settings,
        )
