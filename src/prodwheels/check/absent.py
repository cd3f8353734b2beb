"""Libraries that a package's Python code opens, and that are not there."""

import re
from collections.abc import Iterator
from itertools import islice

from prodwheels.check import expected
from prodwheels.check.folding import HOLE
from prodwheels.check.imports import ImportSimulation
from prodwheels.check.install import Install
from prodwheels.check.modules import is_test
from prodwheels.check.package import Package, answers_to, file_names
from prodwheels.manylinux import DRIVER_LIBRARIES
from prodwheels.scan import WheelReport
from prodwheels.scan.python_files import OPENERS
from prodwheels.wheelset.findings import Finding, listing

_OPENER = re.compile(rf"\b({'|'.join(OPENERS)})\b".encode())
_SHARED = re.compile(r"\.so($|\.)")
_MAX_HINTS = 4096
_SUFFIX = re.compile(rb"""[."']so[."']""")


def check_opened_files(install: Install, wheel: WheelReport, package: Package) -> Iterator[Finding]:
    found = list(_opened_on_import(install, wheel, package))
    yield from found or _opened_but_none_shipped(install, wheel, package)


def check_supplied_files(simulation: ImportSimulation) -> Iterator[Finding]:
    """Report a library that a package opens, and that the wheel which it requires has lost.

    The package may know no more than a stem. The supplier's programs tell the whole name.
    """
    install = simulation.install
    lacking = {
        (use.process.wheel, link.name)
        for use in simulation.uses
        if use.role == "program" and use.process.wheel in install.suppliers
        for link in use.load.missing
        if not install.providers.get(link.name)
    }
    for supplier, name in lacking:
        is_own = expected.is_named_after(install, supplier, name)
        if not is_own or expected.other_versions(install, name):
            continue
        for wheel, package in simulation.packages.items():
            requires_it = wheel is not supplier and supplier in install.pulled_in(wheel, ())
            if requires_it and (file := package.loader_naming(name)):
                message = f"it opens {name}, which {supplier.name} is meant to ship, but lacks"
                fix = f"Build {supplier.name} again with that library in it."
                yield Finding("missing-library", "error", wheel.path.name, file, message, fix)


def _opened_on_import(install: Install, wheel: WheelReport, package: Package) -> Iterator[Finding]:
    # Following the code is slow, so it is done only where a string hints at a missing file.
    strings = (
        (module, name.rstrip(HOLE))
        for module, names in package.named.items()
        for name in names
        if name.startswith("lib") or ".so" in name
    )
    hints = [
        (m, name) for m, name in islice(strings, _MAX_HINTS) if _is_absent(install, wheel, name)
    ]
    is_own = any(expected.is_named_after(install, wheel, name) for _, name in hints)
    for file, names in package.openings(dict(hints), across_modules=is_own):
        if names and all(_is_absent(install, wheel, name) for name in names):
            name = listing(sorted(names))
            message = f"it opens {name} on import, which no wheel in the set ships"
            fix = f"Ship it. If every user's system has it, pass --allow-external {min(names)}."
            cause = f"{name} is in no wheel of the set"
            yield Finding("missing-library", "error", wheel.path.name, file, message, fix, cause)


def _is_absent(install: Install, wheel: WheelReport, name: str) -> bool:
    is_own = name.startswith("lib") and expected.is_named_after(install, wheel, name)
    if HOLE in name or not (is_own or _SHARED.search(name)):
        return False
    # The driver's installers also make the unversioned link.
    if install.is_external(name) or f"{name}.1" in DRIVER_LIBRARIES or name in install.providers:
        return False
    # What is given only a stem may add to it, and a linker script is no library but is a file.
    return not any(name in file for file in install.library_files)


def _opened_but_none_shipped(
    install: Install, wheel: WheelReport, package: Package
) -> Iterator[Finding]:
    """Report a wheel that opens a library of its own and holds none.

    However the path is found, a platform wheel that wraps a library must hold a library.
    """
    is_for_linux = any("linux" in tag.platform for tag in wheel.tags)
    if not is_for_linux or expected.own_libraries(install, wheel):
        return
    own = [library for library in install.libraries[wheel] if not expected.is_grafted(library.name)]
    # An opener may be passed on as a value, so its name is enough here.
    openers = {p: t for p, t in wheel.sources.items() if _OPENER.search(t) and not is_test(p)}
    if not openers:
        return
    supplied = [lib.name for other in install.pulled_in(wheel) for lib in install.libraries[other]]
    modules = package.modules
    named = {
        name: modules.members[module].name
        for module in modules.holding(".so")
        for name in file_names(modules.text(module))
        if _SHARED.search(name.rstrip(HOLE)) and expected.is_named_after(install, wheel, name)
    }
    if any(answers_to(file, name) for name in named for file in supplied):
        return
    # With a program in it, the wheel has another reason for its tag.
    if not (named or own or any(map(package.looks_for, supplied))):
        near = (p for p, text in openers.items() if b"__file__" in text and _SUFFIX.search(text))
        named = {"a library beside it": path} if (path := next(near, "")) else {}
    if name := min(named, default=""):
        message = f"it opens {name}, but the wheel holds no library of its own"
        fix = "Build the wheel again with its library in it."
        yield Finding("missing-library", "error", wheel.path.name, named[name], message, fix)
