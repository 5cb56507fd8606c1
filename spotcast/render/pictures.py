"""`--plot`: what to call to draw an answer. matplotlib is an extra and slow to import, so it waits until then."""

from collections.abc import Callable
from datetime import tzinfo
from pathlib import Path

import polars as pl

from spotcast.render.answer import Answer
from spotcast.render.charts import PastOf
from storage.db.engine.guard import refuse_database_files
from storage.domain.errors import BadInput

Draw = Callable[[], None]
_PICTURE_STARTS = (b"\x89PNG", b"<?xml", b"<svg")


def price_picture(
    path: Path | None, rows: pl.DataFrame, answer: Answer, tz: tzinfo, past_of: PastOf | None = None
) -> Draw | None:
    """Of past prices or of forecasts. None where no picture was asked for."""
    if path is None:
        return None
    _check_target(path)
    from spotcast.render import figures

    return lambda: figures.save(path, lambda figure: figures.draw_prices(figure, rows, tz, past_of), answer, tz)


def hours_picture(path: Path | None, profiles: pl.DataFrame, answer: Answer, tz: tzinfo) -> Draw | None:
    """A heat map of the daily and weekly cycles. None where no picture was asked for."""
    if path is None:
        return None
    _check_target(path)
    from spotcast.render import figures

    return lambda: figures.save(path, lambda figure: figures.draw_hours(figure, profiles, answer.as_of, tz), answer, tz)


def _check_target(path: Path) -> None:
    """A picture replaces whatever has its name. Through a link, that may be a file that the user never meant."""
    refuse_database_files(path)
    try:
        if not path.is_file() or not (path.is_symlink() or path.stat().st_nlink > 1):
            return
        with path.open("rb") as file:
            is_picture = file.read(8).startswith(_PICTURE_STARTS)
    except OSError as error:
        raise BadInput(f"Can't check what {path} is: {error.strerror}. Choose another --plot.") from error
    if not is_picture:
        raise BadInput(f"{path} is a link to a file that is no picture, and would overwrite it. Choose another --plot.")
