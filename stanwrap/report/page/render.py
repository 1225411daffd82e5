"""Sections as one HTML file that loads nothing and runs nothing."""

from os import PathLike

import jinja2

from stanwrap.errors import DataError
from stanwrap.files import checked_target, write_bytes
from stanwrap.report.page.blocks import Sections

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("stanwrap.report.page", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def check_page_path(path: str | PathLike[str]) -> None:
    """Before the work. A slip such as `--report data.csv` must not cost the data."""
    target = checked_target(path)
    is_page = target.suffix.lower() in (".html", ".htm")
    if not is_page and target.exists() and target.stat().st_size:
        raise DataError(f"A report would replace '{path}'. Give a name that ends in .html.")


def write_page(title: str, sections: Sections, path: str | PathLike[str]) -> None:
    page = _ENVIRONMENT.get_template("page.html").render(title=title, sections=sections)
    write_bytes(page.encode(errors="replace"), path)
