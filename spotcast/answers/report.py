"""Answers `forecast report`."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from forecast.offers.scope import Scope
from spotcast.commands.report import Request
from spotcast.config.plan_file import read_plan
from spotcast.config.toml_file import read_toml
from spotcast.pages import writer
from spotcast.pages.builder import build_report
from spotcast.pages.context import Context
from spotcast.render.answer import Answer
from spotcast.render.text import Prose
from spotcast.request.jobs import speeds_of
from spotcast.service.answering import answer_query
from spotcast.service.inquiries import scope_of_plan, standing_job
from spotcast.service.service import Service
from spotcast.service.view import View
from spotcast.service.watched_jobs import with_forecasts, with_jobs_types
from storage.db.engine import drafts
from storage.db.engine.guard import refuse_database_files
from storage.domain import times
from storage.domain.errors import BadInput, NoAnswer, plural

_FIELDS = ["file", "bytes", "instance_types"]


def run(request: Request, service: Service) -> Answer:
    """Collects what the types and the jobs need, and writes the page."""

    # Whatever is wrong with the call is refused before anything is collected.
    refuse_database_files(request.output)
    request.past_month(times.now())
    job = standing_job(request.settings, request.risk)
    throughputs, scope, plan = speeds_of(request.throughput), request.scope, None
    if request.plan:
        plan = replace(read_plan(read_toml(request.plan, "plan"), str(request.plan)), risk=request.risk)
        scope = scope.of_types(*scope.patterns, *scope_of_plan(plan, scope, service).patterns)

    def work(view: View) -> Answer:
        whole = view
        if request.moment is None:  # the view has only the types that were asked for, and none of other clouds
            whole = replace(view, outlook=service.view(Scope(), offline=True, fitted=False).outlook)
            whole = with_forecasts(service, whole, request.scope)
        with service.bar("Writing"):
            context = Context(request.settings, service, whole, job, plan, throughputs)
            page, notices, why_no_types = build_report(context, request.scope, request.past_month(view.now))
        if request.month and not page.spend:
            raise BadInput("--month needs jobs. Add a [[job]] to the config file, or collect with --own-usage.")
        if why_no_types and not page.plan and not (page.spend and page.spend.figures):
            raise NoAnswer.from_notices([*notices, why_no_types])
        is_html = request.output.suffix.lower() == ".html"
        size = _save(writer.to_html(page) if is_html else writer.to_markdown(page), request.output)

        contents = [f"the spend in {page.spend.month}"] if page.spend else []
        contents += ["the plan"] if page.plan else []
        listed = filter(None, [", ".join(contents), plural(len(page.types), "type")])
        summary = f"Wrote {request.output}, with {' and '.join(listed)}."
        rows = pl.DataFrame([(str(request.output), size, len(page.types))], _FIELDS, orient="row")
        return view.answer(rows, [*notices, *filter(None, [why_no_types])], [Prose(summary)], summary)

    return answer_query(request, service, work, _FIELDS, fitted=True, scope=with_jobs_types(scope, request, service))


def _save(text: str, path: Path) -> int:
    """Replaces the file whole or not at all, and gives its size."""
    try:
        with drafts.scratch_folder(path.parent) as folder:
            size = (folder / "report").write_bytes(text.encode(errors="replace"))
            drafts.put_in_place(folder / "report", path)
    except OSError as error:
        raise BadInput(f"Can't write {path}: {error.strerror}. Choose another --output.") from error
    return size
