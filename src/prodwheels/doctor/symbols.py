"""Why a symbol, or a version of symbols, was not there for a library."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from prodwheels import manylinux
from prodwheels.binary import FormatError
from prodwheels.doctor.libraries import is_part_of_every_process
from prodwheels.doctor.run import ImportRun
from prodwheels.linkage import Library
from prodwheels.wheelset.demangle import demangled
from prodwheels.wheelset.findings import Finding, Severity, error_if

_UNDEFINED = re.compile(r"(/[^:\n]+): undefined symbol: ([\w.$]*\w)")
_PYTHON = re.compile(r"_?Py[A-Z_]")
_NEW_ABI = re.compile(r"__cxx11::|\[abi:cxx11\]")
_NAME = re.compile(r"[\w:~]+(?=[(<\[]|$)")
_MOST_CANDIDATES = 400


def unresolved(run: ImportRun) -> Iterator[Finding]:
    """Errors if the import failed. Packages often hide these, and fail later in another way."""
    text = "\n".join((run.trace.said if run.trace.failed else "", *run.trace.refusals))
    severity, find = error_if(run.trace.failed), run.replay.files.find
    hidden = "" if run.trace.failed else "the import goes on without "
    found: dict[Library | None, Finding] = {}
    for path, version, needer in manylinux.NO_VERSION.findall(text):
        if (library := find(needer)) and (provider := find(path)) and library not in found:
            found[library] = _version(run, library, provider, version, severity)
    for path, symbol in _UNDEFINED.findall(text):
        if (library := find(path)) and library not in found and _needs(run, library, symbol):
            code, cause, fix = _why_undefined(run, library, symbol)
            needs = f"{', which' if hidden else ''} needs {symbol}"
            message = f"{hidden}{run.describe(library)}{needs}{cause}"
            found[library] = Finding.general(code, severity, message, fix)
    yield from found.values()


def _needs(run: ImportRun, library: Library, symbol: str) -> bool:
    """A failed lookup with ctypes is told in the same words."""
    symbols = run.replay.symbols(library)
    with suppress(FormatError):
        return bool(symbols and any(one.name == symbol for one in symbols.undefined()))
    return False


def _version(
    run: ImportRun, library: Library, provider: Library, version: str, severity: Severity
) -> Finding:
    message = f"{run.describe(library)} needs {version}, which {run.describe(provider)} lacks"
    if manylinux.is_system_library(provider.name) and not run.owner(provider):
        fix = f"Use a system with a newer {provider.name}, or a build for older systems."
        return Finding.general("platform-tag", severity, message, fix)
    return Finding.general("missing-symbol", severity, message, _match(run, library, provider))


def _why_undefined(run: ImportRun, library: Library, symbol: str) -> tuple[str, str, str]:
    """The finding's code, the end of its message, and the fix."""
    name = _name(run, library)
    if _PYTHON.match(symbol):
        cause = f", which Python {run.survey.version} lacks: it was built for another Python"
        return "python-tag", cause, f"Use the Python that {name} was built for, or another {name}."
    linked = [
        other
        for other in dict.fromkeys((*run.replay.scope_of(library), *run.replay.mapped))
        if other is not library and not is_part_of_every_process(other)
    ]
    (wanted,) = demangled([symbol])
    alike = _alike(run, linked, symbol, wanted)
    for other, has, spelled in alike:
        if has == symbol:
            cause = f" from {run.describe(other)}, which it does not link"
            return "missing-symbol", cause, f"Rebuild {name} so that it links {other.name}."
        if spelled != wanted and _either_abi(spelled) == _either_abi(wanted):
            theirs = int(bool(_NEW_ABI.search(spelled)))
            cause = (
                f", but {run.describe(other)} has {has}: a C++ ABI mismatch. The first was built "
                f"with _GLIBCXX_USE_CXX11_ABI={1 - theirs}, and the second with {theirs}"
            )
            fix = (
                f"Install the build of {name} for that ABI, or compile it with "
                f"-D_GLIBCXX_USE_CXX11_ABI={theirs}."
            )
            return "missing-symbol", cause, fix
    provider = alike[0][0] if alike else _likely_provider(run, library, symbol)
    if not provider:
        fix = f"Rebuild {name} with the library that defines it."
        return "missing-symbol", ", which nothing that it links defines", fix
    cause = f", but {run.describe(provider)} {f'has {alike[0][1]}' if alike else 'lacks it'}"
    cause += f": it was built for another version of {_name(run, provider)}"
    return "missing-symbol", cause, _match(run, library, provider)


def _alike(
    run: ImportRun, libraries: Sequence[Library], symbol: str, wanted: str
) -> list[tuple[Library, str, str]]:
    """The exports with the same qualified name, mangled and not. The very symbol comes first."""
    name = _qualified(wanted)
    pieces = [symbol] if wanted == symbol else re.findall(r"\w+", name.removeprefix("std::"))
    exports = (
        (library, export)
        for library in libraries
        if pieces
        for export in _exports(run, library, pieces[-1])
        if all(piece in export for piece in pieces)
    )
    found = list(islice(exports, _MOST_CANDIDATES))
    spelled = demangled(export for _, export in found)
    alike = [(*one, text) for one, text in zip(found, spelled, strict=True)]
    alike = [one for one in alike if _qualified(one[2]) == name]
    wanted = _either_abi(wanted)
    return sorted(alike, key=lambda one: (one[1] != symbol, _either_abi(one[2]) != wanted))


def _exports(run: ImportRun, library: Library, containing: str) -> Iterator[str]:
    symbols = run.replay.symbols(library)
    if symbols and containing.encode() in symbols.names:
        with suppress(FormatError):
            yield from (one.name for one in symbols.exported() if containing in one.name)


def _qualified(spelled: str) -> str:
    """A function's name without its parameters, as in at::ones."""
    match = _NAME.search(_either_abi(spelled))
    return match[0] if match else spelled


def _either_abi(spelled: str) -> str:
    return _NEW_ABI.sub("", spelled).replace(" ", "")


def _likely_provider(run: ImportRun, library: Library, symbol: str) -> Library | None:
    """The linked library of another distribution whose symbols start most like this one."""
    others = [
        other
        for other in run.replay.scope_of(library)
        if not is_part_of_every_process(other) and run.owner(other) is not run.owner(library)
    ]
    tables = [(other, symbols.names) for other in others if (symbols := run.replay.symbols(other))]
    for length in range(len(symbol), -1, -1):
        start = f"\0{symbol[:length]}".encode()
        if found := next((other for other, names in tables if start in names), None):
            return found
    return None


def _match(run: ImportRun, library: Library, provider: Library) -> str:
    """The fix for two libraries that were not built for each other."""
    owner, supplier = run.owner(library), run.owner(provider)
    if supplier and supplier.name in run.stack.conflicting:
        return run.stack.problems[0].fix
    name, theirs = _name(run, library), _name(run, provider)
    if not owner or not supplier or owner is supplier:
        return f"Use the version of {theirs} that {name} was built for."
    return (
        f"Install the {name} that was made for {theirs} {supplier.version}, or the {theirs} that "
        f"this one was made for, or compile {name} here with pip's --no-build-isolation."
    )


def _name(run: ImportRun, library: Library) -> str:
    owner = run.owner(library)
    return owner.name if owner else library.name
