"""The pages of the simple repository API: HTML (PEP 503) and JSON (PEP 691), with PEP 658."""

import json
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from typing import Any
from urllib.parse import quote

from packaging.utils import parse_wheel_filename

from prodwheels.index.commands import install_commands
from prodwheels.index.landing import landing_page
from prodwheels.index.runtimes import runtime_indexes
from prodwheels.index.state import RUNTIMES, File, State, Status
from prodwheels.index.storage import Store
from prodwheels.index.withdrawn import in_the_way

FILES = "files"
LANDING = "index.html"
CHANNELS: dict[str, tuple[Status, ...]] = {
    "simple": ("released",),
    "staging": ("released", "staged"),
}
PAGE_FOLDERS = (*CHANNELS, RUNTIMES)

_API_VERSION = "1.1"
_YANK_REASON = "rolled back"


def pages(state: State) -> Iterator[tuple[str, str]]:
    """The path and text of every page."""
    for channel, statuses in CHANNELS.items():
        yield from _channel(channel, state.wheels(*statuses, "withdrawn"), statuses, state)
    for runtime, wheels in runtime_indexes(state).items():
        names = {wheel.file for wheel in wheels}
        yield from _channel(f"{RUNTIMES}/{runtime.name}", names, ("released",), state)
    commands = install_commands(state)
    yield f"{RUNTIMES}/{LANDING}", landing_page(commands, state.url, "../")
    yield LANDING, landing_page(commands, state.url, "./")


def _channel(
    folder: str, wheels: set[str], statuses: Iterable[Status], state: State
) -> Iterator[tuple[str, str]]:
    offered, root = state.wheels(*statuses), "../" * (folder.count("/") + 2)
    projects: dict[str, list[dict[str, Any]]] = {}
    # Yanked, not removed: an installer passes over it, yet a lock file that names it works.
    for wheel in sorted(wheels - in_the_way(wheels - offered, wheels & offered)):
        entry = _entry(wheel, state.files[wheel], root, yanked=wheel not in offered)
        projects.setdefault(parse_wheel_filename(wheel)[0], []).append(entry)
    names = sorted(projects)
    yield f"{folder}/index.html", _html("Projects", ((n, {"href": f"{n}/"}) for n in names))
    yield f"{folder}/index.json", _json(projects=[{"name": name} for name in names])
    for name, entries in projects.items():
        links = ((entry["filename"], _attributes(entry)) for entry in entries)
        versions = sorted({parse_wheel_filename(entry["filename"])[1] for entry in entries})
        yield f"{folder}/{name}/index.html", _html(f"Links for {name}", links)
        yield (
            f"{folder}/{name}/index.json",
            _json(name=name, versions=list(map(str, versions)), files=entries),
        )


def read_channel(store: Store, folder: str) -> tuple[dict[str, File], set[str]] | None:
    """The files on a channel's pages, and those of them that are yanked. None if it is damaged."""
    try:
        projects = json.loads(store.read(f"{folder}/index.json"))["projects"]
        entries = [
            entry
            for project in projects
            for entry in json.loads(store.read(f"{folder}/{project['name']}/index.json"))["files"]
        ]
        files = {entry["filename"]: _file(entry) for entry in entries}
        for name in files:
            parse_wheel_filename(name)
        return files, {entry["filename"] for entry in entries if entry["yanked"]}
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _file(entry: Mapping[str, Any]) -> File:
    return File(
        sha256=entry["hashes"]["sha256"],
        size=entry["size"],
        metadata_sha256=entry["core-metadata"]["sha256"],
        requires_python=entry.get("requires-python", ""),
        uploaded=entry["upload-time"],
    )


def _entry(wheel: str, file: File, root: str, yanked: bool) -> dict[str, Any]:
    return {
        "filename": wheel,
        # Quoted, since S3 and others read a bare + as a blank.
        "url": f"{root}{FILES}/{quote(wheel)}",
        "hashes": {"sha256": file.sha256},
        # Not under PEP 658's first name too: as a JSON key, that crashes pip 22.3 to 23.1.
        "core-metadata": {"sha256": file.metadata_sha256},
        "size": file.size,
        "upload-time": file.uploaded,
        "yanked": yanked and _YANK_REASON,
        **({"requires-python": file.requires_python} if file.requires_python else {}),
    }


def _attributes(entry: Mapping[str, Any]) -> dict[str, str]:
    metadata = f"sha256={entry['core-metadata']['sha256']}"
    return {
        "href": f"{entry['url']}#sha256={entry['hashes']['sha256']}",
        "data-core-metadata": metadata,
        "data-dist-info-metadata": metadata,
        **{f"data-{key}": entry[key] for key in ("requires-python", "yanked") if entry.get(key)},
    }


def _html(title: str, links: Iterable[tuple[str, Mapping[str, str]]]) -> str:
    lines = [
        "<!DOCTYPE html>",
        '<html lang="en"><head><meta charset="utf-8">',
        f'<meta name="pypi:repository-version" content="{_API_VERSION}">',
        f"<title>{escape(title)}</title></head><body>",
    ]
    for text, attributes in links:
        spelled = " ".join(f'{key}="{escape(value)}"' for key, value in attributes.items())
        lines.append(f"<a {spelled}>{escape(text)}</a><br>")
    return "\n".join([*lines, "</body></html>\n"])


def _json(**fields: object) -> str:
    return json.dumps({"meta": {"api-version": _API_VERSION}, **fields}, indent=1) + "\n"
