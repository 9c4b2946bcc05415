"""The templates' environment, in which all text is cleaned and escaped."""

import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from upmass.core.text import clipped, printable
from upmass.results import formatting, layout

if TYPE_CHECKING:
    import jinja2


def render(template: str, file: Path, **values: Any) -> str:
    """Return the text of the page that is to be saved as `file`."""

    def link(target: Path) -> str:
        """A relative address, so that a page can be moved together with its files."""
        try:
            return quote(Path(os.path.relpath(target, file.parent)).as_posix(), errors="surrogateescape")
        except ValueError:  # another drive, on Windows
            return target.absolute().as_uri()

    return _environment().get_template(template).render(words=formatting, layout=layout, link=link, **values)


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _shown(value: Any) -> Any:
    """Clean and shorten any text that is not the template's own markup. Jinja then escapes it."""
    return clipped(printable(value), 2000) if type(value) is str else value
