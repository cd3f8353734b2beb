"""The files that list commits to check out: a lock, or TheRock's manifest."""

from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.owned import temporary_folder
from prodwheels.plan.lock import read_lock
from prodwheels.recipe import Recipe
from prodwheels.source import Pin, read_manifest, without_credentials

_MANIFEST_LIMIT = 1 << 20


def pins_of_lock(file: Path) -> dict[str, Pin]:
    pins = {name: entry.source for name, entry in read_lock(file).recipes.items() if entry.source}
    if not pins:
        raise InputError(f"{file} has no source in git", "There is nothing to check out.")
    return pins


def pins_of_manifest(file: Path, known: Mapping[str, Recipe]) -> dict[str, Pin]:
    names = {recipe.folder: name for name, recipe in known.items() if not recipe.source.path}
    return {names[folder]: pin for folder, pin in read_manifest(file, names).items()}


def pins_of_manifest_url(url: str, known: Mapping[str, Recipe]) -> dict[str, Pin]:
    if not url.lower().startswith(("https://", "http://")) or "@" in url.split("/")[2]:
        raise InputError(
            "--manifest-url takes an HTTP or HTTPS URL with no user name",
            "Download the file yourself, and give --manifest.",
        )
    try:
        with urlopen(url, timeout=60) as response:
            data = response.read(_MANIFEST_LIMIT)
    except (OSError, HTTPException) as error:
        why = error if isinstance(error, OSError) else type(error).__name__
        raise ProdwheelsError(
            f"cannot download {without_credentials(url)}: {why}", "Check --manifest-url."
        ) from None
    with temporary_folder() as folder:
        (folder / "manifest.json").write_bytes(data)
        return pins_of_manifest(folder / "manifest.json", known)
