"""Fills the templates. Every value is escaped, since names come from users and their files."""

import re
from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from spotcast.pages.page import AskPage, Page, Waiting
from spotcast.render.text import printable

# What would make a link, a tag, emphasis or a cell. Viewers also link a bare address, and read $...$ as a formula.
_MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>|&~$@]|:(?=//)|(?<=www)\.", re.IGNORECASE)


def _for_html(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _for_markdown(value: object) -> str:
    if isinstance(value, Markup):
        return value
    return _MARKDOWN_MARKS.sub(r"\\\g<0>", " ".join(printable(str(value)).split()))


@cache
def _environment(is_html: bool) -> Environment:
    return Environment(
        loader=PackageLoader("spotcast.pages"),
        autoescape=is_html,
        finalize=_for_html if is_html else _for_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def to_html(page: Page | AskPage | Waiting) -> str:
    """One file, which runs no script and asks for nothing else."""
    # The banners in a few words, for whatever may be seen without them: a chart, or a printed page.
    mark = " · ".join(banner.title for banner in page.banners if banner.is_about_all)
    return _environment(True).get_template(page.template).render(page=page, mark=mark, version=version("spotcast"))


def to_markdown(page: Page) -> str:
    """A report without the pictures, for a wiki or a ticket."""
    return _environment(False).get_template("report.md").render(page=page, version=version("spotcast"))
