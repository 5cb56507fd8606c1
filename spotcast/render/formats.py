"""An answer in the format that was asked for."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain

import polars as pl
import polars.selectors as cs

from spotcast.render.answer import SIMULATED, Answer
from spotcast.render.hints import explain
from spotcast.render.printout import Printout
from spotcast.render.tables import Fittable
from spotcast.render.text import Prose
from storage.domain.codes import NOTES
from storage.domain.errors import Notice
from storage.domain.times import iso

JSON_SCHEMA = 1
ISO_TIME = "%Y-%m-%dT%H:%M:%SZ"
_SIMULATED_TABLE = "SIMULATED: these prices are made up, to show how spotcast works."
# Drops the noise of binary fractions, and keeps every digit that a stored price has.
_DECIMALS = 8
_TIMES = cs.integer() & (cs.by_name("time", "start", "end", require_all=False) | cs.ends_with("_at", "_end", "_by"))


def _for_output(rows: pl.DataFrame) -> pl.DataFrame:
    iso_times = (_TIMES * 1000).cast(pl.Datetime("ms")).dt.strftime(ISO_TIME)
    return rows.with_columns(iso_times, cs.float().round(_DECIMALS))


def to_json(answer: Answer) -> Iterator[str]:
    """The reply that `request.schema.REPLY` describes, in pieces."""
    notices = answer.warnings
    if answer.error:
        notices.append(answer.error)
    head = {
        "schema": JSON_SCHEMA,
        "as_of": iso(answer.as_of),
        "simulated": answer.simulated,
        "summary": answer.summary,
        "warnings": [{"code": notice.code, "message": explain(notice)} for notice in notices],
    }
    if answer.document is not None:
        head["document"] = answer.document
    yield json.dumps(head)[:-1] + ', "rows": ['
    separator = ""
    for rows in chain([answer.rows], answer.later_rows):
        if rows.height:
            yield separator
            # Polars writes the rows, since there can be millions.
            yield _for_output(rows).write_json()[1:-1]
            separator = ","
    yield "]}\n"


def guard_formulas(rows: pl.DataFrame) -> pl.DataFrame:
    """Puts a quote before text that a spreadsheet would run. A quote gets one too, so that an import can undo this."""
    return rows.with_columns(cs.string().str.replace(r"^([=+\-@\t\r'])", "'$1"))


def to_csv(answer: Answer) -> Iterator[str]:
    """The rows in pieces, with a header even if there are none."""
    for number, batch in enumerate(chain([answer.rows], answer.later_rows)):
        rows = batch.with_columns(cs.list(cs.string()).list.join(" "))
        rows = _for_output(guard_formulas(rows))
        if answer.simulated:
            rows = rows.with_columns(simulated=pl.repeat(True, pl.len()))
        yield rows.write_csv(include_header=number == 0, float_scientific=False)


def _labelled(notice: Notice) -> tuple[str, str]:
    return "Note" if notice.code in NOTES else "Warning", explain(notice)


def _fitted(block: str, width: int | None) -> str:
    return block.fitted(width) if width and isinstance(block, Fittable) else block


def to_printout(answer: Answer, format_name: str, terminal_width: int | None) -> Printout:
    """What a terminal gets for `table`, `json` or `csv`. Tables are whole if no terminal's width is given."""
    if answer.document is not None and format_name != "json":
        advice = [("Advice", answer.summary)] if answer.summary else []
        return Printout([answer.document], complaints=[*advice, *map(_labelled, answer.warnings)])

    warnings = answer.warnings
    data: Iterable[str] = ()
    texts: list[str] = []
    if format_name == "json":
        data = to_json(answer)
    elif format_name == "csv":
        data = to_csv(answer)
    elif answer.rows.height or not answer.error:
        texts = [_fitted(block, terminal_width) for block in answer.table]
        if answer.simulated:
            texts.append(_SIMULATED_TABLE)
            warnings.remove(SIMULATED)

    complaints = list(map(_labelled, warnings))
    if answer.error:
        complaints.append(("Error", explain(answer.error)))
    lead = texts[0].lead if texts and isinstance(texts[0], Prose) else 0
    return Printout(data, [(text, isinstance(text, Prose)) for text in texts], complaints, answer.exit_status, lead)
