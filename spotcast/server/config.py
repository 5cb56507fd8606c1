"""What the settings ask of the daemon. A reload replaces all of it at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from forecast.advice.job import Job, Risk
from forecast.placement.scope import Scope
from spotcast.config.settings import Settings
from spotcast.server.watch import Watch
from spotcast.service.backups import BackupSchedule
from spotcast.service.inquiries import standing_job
from spotcast.service.service import Service
from storage.domain.requirements import Requirement


@dataclass(frozen=True)
class DaemonConfig:
    """What to collect, to rank, to watch and to back up."""

    service: Service
    scope: Scope
    job: Job
    max_series: int
    offline: bool = False
    watch: Watch = field(default_factory=Watch)
    backups: BackupSchedule | None = None
    requirements: Mapping[str, Requirement] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)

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
            settings.requirements,
            settings,
        )
