"""A library that wants more static thread-local storage than glibc keeps for dlopen."""

import os
import re
from collections.abc import Iterator

from prodwheels.doctor.commands import set_variables
from prodwheels.doctor.libraries import preloads
from prodwheels.doctor.run import ImportRun
from prodwheels.wheelset.findings import Finding

_NO_ROOM = re.compile(r"(/[^:\n]+): cannot allocate memory in static TLS block")
_TUNABLE = "glibc.rtld.optional_static_tls"
_PAGE = 4096


def static_tls(run: ImportRun) -> Iterator[Finding]:
    """Advise a variable only after the import has worked with it."""
    match = _NO_ROOM.search(run.trace.said)
    if not match or not (library := run.replay.files.find(match[1])):
        return
    # Libraries that could do without static TLS take from the same room first.
    room = (sum(one.elf.tls_size for one in run.replay.mapped) // _PAGE + 2) * _PAGE
    tunables = os.environ.get("GLIBC_TUNABLES", "").split(":")
    others = [one for one in tunables if one and not one.startswith(f"{_TUNABLE}=")]
    trials = (
        {"GLIBC_TUNABLES": ":".join((*others, f"{_TUNABLE}={room}"))},  # Since glibc 2.32.
        {"LD_PRELOAD": ":".join((*preloads(os.environ), library.path))},
    )
    message = (
        f"{run.describe(library)} needs {library.elf.tls_size:,} bytes of static TLS, more than "
        "glibc has left. It was compiled with initial-exec TLS, not -ftls-model=global-dynamic"
    )
    cure = next((set_variables(trial) for trial in trials if run.works_with(trial)), "")
    fix = cure or "Use a build that was compiled with -ftls-model=global-dynamic."
    yield Finding.general("static-tls", "error", message, fix)
