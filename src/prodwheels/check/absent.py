"""Libraries that a package's Python code opens, and that are not there."""

from collections.abc import Iterator

from prodwheels.check import expected
from prodwheels.check.folding import HOLE
from prodwheels.check.install import Install
from prodwheels.check.package import Package, answers_to, file_names
from prodwheels.scan import WheelReport
from prodwheels.wheelset.findings import Finding, listing


def check_opened_files(install: Install, wheel: WheelReport, package: Package) -> Iterator[Finding]:
    if not package.loaders:
        return
    found = list(_opened_on_import(install, wheel, package))
    yield from found or _opened_but_none_shipped(install, wheel, package)


def _opened_on_import(install: Install, wheel: WheelReport, package: Package) -> Iterator[Finding]:
    # Following the code is slow, so it is done only where a string hints at a missing file.
    hints = {
        module: absent
        for module, text in package.loaders.items()
        if (
            absent := [
                n for n in set(file_names(text)) if _is_absent(install, wheel, n.rstrip(HOLE))
            ]
        )
    }
    is_own = any(expected.is_named_after(install, wheel, n) for ns in hints.values() for n in ns)
    for file, names in package.openings(hints, across_modules=is_own):
        if names and all(_is_absent(install, wheel, name) for name in names):
            name = listing(sorted(names))
            message = f"it opens {name} on import, which no wheel in the set ships"
            fix = f"Ship it. If every user's system has it, pass --allow-external {min(names)}."
            cause = f"{name} is in no wheel of the set"
            yield Finding("missing-library", "error", wheel.path.name, file, message, fix, cause)


def _is_absent(install: Install, wheel: WheelReport, name: str) -> bool:
    is_own = name.startswith("lib") and expected.is_named_after(install, wheel, name)
    if HOLE in name or not (is_own or ".so" in name) or install.is_external(name):
        return False
    # What is given only a stem may add to it, and a linker script is no library but is a file.
    return not any(name in file for file in install.library_files)


def _opened_but_none_shipped(
    install: Install, wheel: WheelReport, package: Package
) -> Iterator[Finding]:
    """However the path is found, a platform wheel that wraps a library must hold a library."""
    own = [library for library in install.libraries[wheel] if not expected.is_grafted(library.name)]
    if not wheel.variant.architectures or any(library.elf.kind == "shared" for library in own):
        return
    modules = package.modules
    named = {
        name: module
        for module in modules.holding(".so")
        for name in file_names(modules.text(module))
        if ".so" in name and expected.is_named_after(install, wheel, name)
    }
    if not named and not own:  # With a program in it, the wheel has another reason for its tag.
        beside = (
            m for m, text in package.loaders.items() if b"__file__" in text and b".so" in text
        )
        named = dict.fromkeys(("a library beside it",), next(beside, ""))
    supplied = [lib.name for w in install.pulled_in(wheel) for lib in install.libraries[w]]
    if not any(named.values()) or any(answers_to(x, name) for name in named for x in supplied):
        return
    if not any(map(package.looks_for, supplied)) or "a library beside it" not in named:
        name = min(named)
        message = f"it opens {name}, but the wheel holds no library of its own"
        fix = "Build the wheel again with its library in it."
        file = modules.members[named[name]].name
        yield Finding("missing-library", "error", wheel.path.name, file, message, fix)
