"""Fills the templates. Every value is escaped, since names come from users and their files."""

import re
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from spotcast.pages.page import Page
from spotcast.render.text import printable

# What would make a link, a tag, emphasis or a cell. Viewers also link a bare address, and read $...$ as a formula.
_MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>|&~$@]|:(?=//)|(?<=www)\.", re.IGNORECASE)


def _for_html(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _for_markdown(value: object) -> str:
    if isinstance(value, Markup):
        return value
    return _MARKDOWN_MARKS.sub(r"\\\g<0>", " ".join(printable(str(value)).split()))


def _fill(template: str, page: Page) -> str:
    is_html = template.endswith(".html")
    environment = Environment(
        loader=PackageLoader("spotcast.pages"),
        autoescape=is_html,
        finalize=_for_html if is_html else _for_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(page=page, version=version("spotcast"))


def to_html(page: Page) -> str:
    """One file, which runs no script and asks for nothing else."""
    return _fill("report.html", page)


def to_markdown(page: Page) -> str:
    """The same without the pictures, for a wiki or a ticket."""
    return _fill("report.md", page)
