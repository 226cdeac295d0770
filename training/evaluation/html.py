"""Write a report as one self-contained page."""

import base64
from pathlib import Path

import jinja2

from eccrine.core.files import write_atomically


def write_page(path: Path, template_name: str, **values: object) -> None:
    """Render a template, named by its path under `training/`, with `values` HTML-escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["data_url"] = _encode_svg_url
    page = environment.get_template(template_name).render(values)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, "utf-8")


def _encode_svg_url(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
