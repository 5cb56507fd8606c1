"""Answers `forecast plan`."""

from dataclasses import replace
from functools import partial
from importlib import resources
from pathlib import Path

import polars as pl

from forecast.offers.inquiry import Inquiry
from forecast.offers.scope import Scope
from forecast.plan.blocks import CAPACITY_BLOCK
from forecast.plan.costing import cost_plan
from forecast.plan.plan import Plan
from spotcast.commands.plan import Request
from spotcast.config.plan_file import read_plan
from spotcast.config.toml_file import parse_toml, read_toml
from spotcast.render.answer import Answer
from spotcast.render.blocks import block_warnings
from spotcast.render.plan_tables import tables
from spotcast.render.plans import about_a_plans_blocks, verdict, warnings
from spotcast.render.records.fields import to_frame
from spotcast.render.records.plans import PLAN_FIELDS, Planned
from spotcast.render.text import sentences
from spotcast.service.answering import answer_query
from spotcast.service.inquiries import finding_blocks, scope_of_plan
from spotcast.service.service import Service
from spotcast.service.view import View
from storage.db.engine.guard import refuse_database_files
from storage.domain import times
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice


def run(request: Request, service: Service) -> Answer:
    """Prices the plan, collecting only for the phases that don't bring their own rates."""
    if request.example:
        return _example(request.file)
    plan = replace(_read(request), risk=request.risk)
    scope = scope_of_plan(plan, request.scope, service, request.capacity_blocks)
    unpriced = request.capacity_blocks or any(phase.needs_forecast or not phase.on_demand for phase in plan.phases)
    work = partial(_answer, request, plan, scope, service)
    return answer_query(request, service, work, PLAN_FIELDS, fitted=unpriced, scope=scope, collect=unpriced)


def _read(request: Request) -> Plan:
    if request.file:
        return read_plan(read_toml(request.file, "plan"), str(request.file))
    if request.plan:
        return read_plan(parse_toml(request.plan, "The plan"), "The plan")
    raise BadInput("No plan was given. `forecast plan --example job.toml` writes one to start from.")


def _example(file: Path | None) -> Answer:
    example = resources.files("spotcast.config").joinpath("plan_example.toml").read_text()
    if file is None:
        return Answer(times.now(), False, pl.DataFrame(), document=example)
    refuse_database_files(file)
    try:
        with file.open("x") as new:
            new.write(example)
    except OSError as error:
        raise BadInput(f"Can't write {file}: {error.strerror}. Choose another name.") from error
    written = Notice(Code.WRITTEN, f"Wrote {file}. Edit it, and then run `forecast plan` on it.")
    return Answer(times.now(), False, pl.DataFrame(), [written], document="")


def _answer(request: Request, plan: Plan, scope: Scope, service: Service, view: View) -> Answer:
    inquiry = Inquiry(view.outlook, scope, view.now, service.rate_card, service.store.reserved_rates(view.now))
    with finding_blocks(request, scope, service, view) as (find, not_asked):
        costing = cost_plan(plan, inquiry, find)
    about_blocks = ""
    if costing.stretches:
        total = costing.totals.get(CAPACITY_BLOCK)
        about_blocks = about_a_plans_blocks(costing.stretches, total.cost.expected if total else None, request.tz)
    searches = [stretch.search for stretch in costing.stretches]
    notices = [*costing.notices, *not_asked, *block_warnings(searches), *warnings(costing)]
    rows = [Planned(costing, total, item) for total in costing.totals.values() for item in [*total.items, None]]
    summary = sentences(*verdict(costing), about_blocks)
    return view.answer(to_frame(rows, PLAN_FIELDS), notices, tables(costing, about_blocks, request.tz), summary)
