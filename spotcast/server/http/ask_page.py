"""`GET /ask`: `best-window` as a page, from the API's parameters."""

import shlex
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from urllib.parse import urlencode

from spotcast.answers.best_window import Advised
from spotcast.commands import load_command
from spotcast.commands.best_window import Request
from spotcast.config import kinds
from spotcast.pages.banners import BANNER_TITLES, banners
from spotcast.pages.context import Context
from spotcast.pages.form import Form
from spotcast.pages.page import AskPage
from spotcast.pages.type_section import advice_section
from spotcast.pages.writer import to_html
from spotcast.render.answer import Answer
from spotcast.render.hints import explain
from spotcast.render.numbers import moment
from spotcast.render.text import sentences
from spotcast.request.options import FrontEnd
from spotcast.server.http.api import HTTP_STATUSES, Api
from storage.domain.codes import Code
from storage.domain.errors import BadInput, Notice, Remedy

COMMAND = load_command("best-window")
OPTIONS = COMMAND.options_for(FrontEnd.HTTP)
# A glob can match hundreds of types, and a chart reads a month of prices.
_MOST_CHARTS = 4
_LAUNCHERS = {"skypilot": "SkyPilot", "karpenter": "Karpenter", "fleet": "EC2 Fleet"}
# The field to change, for a reason why there is no answer.
_FIELD_OF_CODE = {Code.UNKNOWN_TYPE: "types", Code.TYPE_NOT_OFFERED: "types", Code.NO_ALLOWED_POOL: "area"}
_FIELD_OF_REMEDY = {Remedy.MOVE_DEADLINE: "deadline", Remedy.EASE_REQUIREMENT: "gpus"}

Parameters = Mapping[str, Sequence[str]]


def ask(api: Api, query_string: str, typed: Parameters) -> tuple[str, HTTPStatus]:
    """The page for `typed`, which is the query without its empty fields. Raises SpotcastError if it must wait."""
    form = Form(OPTIONS, api.settings, typed)
    try:
        with api.admitting(query_string):
            form.check_each()
            if form.errors:
                return to_html(AskPage(form)), HTTPStatus.BAD_REQUEST
            request = api.request_of(COMMAND, typed)
            assert isinstance(request, Request)
            answer = api.answer(COMMAND, request)
            return to_html(_page(api, form, request, answer)), HTTP_STATUSES[answer.exit_status]
    except BadInput as error:
        name = error.option or (_FIELD_OF_REMEDY.get(error.hint.remedy, "") if error.hint else "")
        is_missing = name == "types" and "type" not in typed
        form.refuse(name, "Name a type, or say what hardware a node needs." if is_missing else explain(error))
        return to_html(AskPage(form)), HTTPStatus.BAD_REQUEST


def _page(api: Api, form: Form, request: Request, answer: Answer) -> AskPage:
    notices = [each for each in answer.warnings if each != answer.error]
    warnings = [form.in_its_words(explain(each)) for each in notices if each.code not in BANNER_TITLES]
    if not isinstance(answer, Advised):
        assert answer.error
        form.refuse(_field_of(answer.error, request), explain(answer.error))
        return AskPage(form, banners(notices), warnings)

    context = Context(request.settings, api.service, answer.view, answer.job)
    top = len(answer.rows) if answer.document else request.top
    sections = [
        advice_section(context, form, each.choices, each.words, top, n < _MOST_CHARTS)
        for n, each in enumerate(answer.sections)
    ]
    question = {name: texts for name, texts in form.typed.items() if name not in ("launch", "launch-template")}
    return AskPage(
        form,
        banners(notices),
        warnings,
        as_of=moment(answer.as_of, request.tz),
        sections=sections,
        legend=form.in_its_words(sentences(*answer.assumptions, request.columns_help)),
        document=answer.document or "",
        launchers={title: query_of({**question, "launch": [name]}) for name, title in _LAUNCHERS.items()},
        command=_command_line(request, form.typed, answer.simulated),
        query=query_of(form.typed),
        is_real=not answer.simulated,
    )


def query_of(parameters: Parameters) -> str:
    """The parameters as they stand in an address."""
    return urlencode(parameters, doseq=True)


def _field_of(reason: Notice, request: Request) -> str:
    name = _FIELD_OF_REMEDY.get(reason.hint.remedy) if reason.hint else None
    name = name or _FIELD_OF_CODE.get(reason.code, "")
    return name if name in request.given else ""


def _command_line(request: Request, typed: Parameters, is_simulated: bool) -> str:
    """The same question for a shell."""
    flags = ["--demo"] if is_simulated else []
    for option in OPTIONS:
        if option.positional or option.parameter not in typed:
            continue
        if option.kind is not kinds.SWITCH:
            flags += [word for text in typed[option.parameter] for word in (option.flag, text)]
        elif getattr(request, option.name):
            flags.append(option.flag)
    types = request.types or ()
    looks_like_a_flag = any(name.startswith("-") for name in types)
    return shlex.join(["forecast", COMMAND.name, *([*flags, "--", *types] if looks_like_a_flag else [*types, *flags])])
