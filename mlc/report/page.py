"""Packs the stages of a program into the template.

All that comes from the program travels as JSON, and the script sets it as text, so none of it can become markup. Each
stage is compressed by itself, and the page unpacks only the one that it shows.
"""

import base64
import gzip
import json
import string
from collections import Counter
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple

from mlc.report.listings import Change, Row
from mlc.report.sources import Sources

_MAX_WIDTH = 2000  # characters of a line that are shown. An attribute can hold every weight's name


class Stage(NamedTuple):
    name: str
    description: str
    seconds: float | None
    rows: Sequence[Row]
    is_pass: bool = False


def render(title: str, stages: Sequence[Stage], sources: Sources) -> str:
    packed: dict[str, int] = {}  # the listings. A run of passes that change nothing shares one
    described: list[dict[str, object]] = []
    for stage in stages:
        changes = Counter(change for change, _ in stage.rows)
        described.append(
            {
                "name": stage.name,
                "description": stage.description,
                "seconds": stage.seconds,
                "isPass": stage.is_pass,
                "added": changes[Change.ADDED],
                "removed": changes[Change.REMOVED],
                "listing": packed.setdefault(_packed(stage.rows), len(packed)),
            }
        )
    source_rows = [row._replace(text=_cut(row.text))._asdict() for row in sources.rows()]
    data = json.dumps({"title": title, "stages": described, "listings": list(packed), "source": source_rows})
    parts = {name: _resource(f"page.{name}") for name in ("css", "js")}
    return string.Template(_resource("page.html")).substitute(parts, data=data.replace("<", "\\u003c"))


def _packed(rows: Sequence[Row]) -> str:
    listing = [(change, _cut(line.text), line.source) for change, line in rows]
    return base64.b64encode(gzip.compress(json.dumps(listing).encode(), compresslevel=6, mtime=0)).decode()


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_WIDTH else f"{text[:_MAX_WIDTH]} …"


def _resource(name: str) -> str:
    return resources.files("mlc.report").joinpath(name).read_text(encoding="utf-8")
