"""The templates of pages and figures, in which every value stays text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from cvaudit.reports.text import MARK, printable


def _finalize(value: object) -> object:
    if isinstance(value, float):
        return round(value, 2)
    return printable(value) if type(value) is str else value


_ENVIRONMENT = Environment(
    loader=PackageLoader("cvaudit.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def fill(template: str, **values: object) -> str:
    return _ENVIRONMENT.get_template(template).render(values, mark=MARK)
