"""Why an import failed: the causes, the surest first, and the failure with the first one's fix."""

import re
import signal

from prodwheels.doctor import duplicates, integrity, missing, pythons, shadowing, symbols, tls
from prodwheels.doctor.modules import backends_of
from prodwheels.doctor.run import ImportRun
from prodwheels.wheelset.findings import Finding

_HOW = {"exited": "ended the process", "crashed": "crashed", "hung": "hung"}
_BAD_HEAP = re.compile(
    r"^(double free or corruption|(free|malloc|realloc|munmap_chunk)\(\): |corrupted ).*",
    re.MULTILINE,
)
_NO_MODULE = re.compile(r"ModuleNotFoundError: No module named '([\w.]+)'")
_LONGEST_DETAIL = 600


def import_problems(run: ImportRun) -> list[Finding]:
    """All that is wrong with loading the module, whether or not the import worked."""
    found = [
        *symbols.unresolved(run),
        *pythons.foreign_modules(run),
        *duplicates.clashes(run),
        *duplicates.duplicates(run),
    ]
    if not run.trace.failed:
        return [
            *run.stack.problems,
            *missing.not_found_later(run),
            *found,
            *shadowing.shadowed(run),
        ]
    warnings = [finding for finding in found if finding.severity != "error"]
    if not (causes := shadowing.breaking_variables(run)):
        warnings += shadowing.shadowed(run)
        causes = _causes(run, [finding for finding in found if finding.severity == "error"])
    return [_failure(run, causes), *causes, *run.stack.problems, *warnings]


def _causes(run: ImportRun, errors: list[Finding]) -> list[Finding]:
    """The first kind of cause that is found. Damage comes first: it can look like any other."""
    evidence = "\n".join((run.trace.said, run.culprit, *(error.message for error in errors)))
    return (
        integrity.changed_files(run, evidence)
        or missing.not_found(run)
        or integrity.deleted_files(run)
        or [*tls.static_tls(run), *pythons.numpy_mismatch(run), *errors]
        or missing.hidden_failures(run)
        or integrity.changed_files(run, "\n".join(one.path for one in run.replay.mapped))
    )


def _failure(run: ImportRun, causes: list[Finding]) -> Finding:
    trace, code = run.trace, f"import-{run.trace.outcome}"
    if trace.outcome == "raised":
        message = f"import {run.module} raised {_shortened(trace.detail)}"
    else:
        when = "at exit, after" if trace.at_exit else "during"
        message = f"{run.culprit or 'Python'} {_HOW[trace.outcome]} {when} import {run.module}"
        message += f" ({trace.detail})"
        if trace.opened and not run.culprit and not trace.at_exit:
            message += f"; the last library opened was {trace.opened[-1][0]}"
    why, fix = _symptom(run)
    if causes:
        why, fix = why if _BAD_HEAP.search(trace.output) else "", causes[0].fix
    elif run.stack.problems and trace.signal != signal.SIGILL:
        fix = run.stack.problems[0].fix
    return Finding.general(code, "error", f"{message}{why}", fix)


def _symptom(run: ImportRun) -> tuple[str, str]:
    """What the manner of the failure tells by itself, and the fix if no other cause is found."""
    trace, library = run.trace, run.replay.files.find(run.culprit)
    owner = run.owner(library) if library else next(iter(run.stack.own), None)
    name = owner.name if owner else library.name if library else run.module
    report = f"report it to the maintainers of {name}, with this report in JSON."
    if trace.signal == signal.SIGILL:
        level = max(library.elf.x86_level, library.elf.x86_level_used) if library else 0
        built = f"it has x86-64-v{level} code" if level > 1 else "as -march=native makes them"
        return f": SIGILL, an instruction that this CPU does not have ({built})", (
            f"Install a build of {name} for older CPUs, or compile it here without -march=native. "
            "In a virtual machine, pass the host's CPU through."
        )
    if heap := _BAD_HEAP.search(trace.output):
        why = f': glibc found a double free or a corrupt heap ("{heap[0].strip()}")'
        return why, f"It is a bug in the library: try another release, and {report}"
    if trace.signal == signal.SIGKILL:
        return "", "Give it more memory: the kernel kills a process that takes too much."
    if absent := _NO_MODULE.match(trace.detail):
        top = absent[1].partition(".")[0]
        if not any(one.provides(top) for one in run.survey.distributions.values()):
            return "", f"Install the package that has {top}, or check --python."
        if f"{run.module}.".startswith(f"{absent[1]}."):
            return "", f"Check the name: this version of {top} has no such module."
    if trace.outcome == "hung":
        driver = "check the GPU driver, and " if backends_of(run.replay.loaded) else ""
        return "", f"If this machine is only slow, raise --timeout. Otherwise {driver}{report}"
    if library and backends_of([library]):
        return "", f"Check the GPU driver. If that works, {report}"
    return "", f"No file that it used is damaged, so try another release, and {report}"


def _shortened(detail: str) -> str:
    """Some packages raise a page of advice, and give the loader's own words last."""
    detail, half = " ".join(detail.split()), _LONGEST_DETAIL // 2
    if len(detail) <= _LONGEST_DETAIL:
        return detail
    return f"{detail[:half].rpartition(' ')[0]} ... {detail[-half:].partition(' ')[2]}"
