"""Which libraries of an install its users open, and which nothing in it uses."""

from collections.abc import Iterator, Sequence
from functools import cache

from prodwheels.binary import short_name
from prodwheels.check.imports import ImportSimulation
from prodwheels.linkage import Library, dependencies_first
from prodwheels.scan import WheelReport
from prodwheels.vendors import vendor_of_runtime_wheel


class OpenedByUsers:
    """The libraries in use, less a package's files that none of its code links or names.

    Each is worked out only when it is asked for, as that may take reading all of the code.
    """

    def __init__(self, simulation: ImportSimulation) -> None:
        install = simulation.install
        self._is_opened = cache(simulation.weigher.is_opened)
        self._sure: set[Library] = set()
        self._through: dict[object, list[Library]] = {}
        packages = {install.wheel_of[module] for module in install.extensions}
        for use in (use for use in simulation.uses if use.matters):
            if (
                install.strict
                or use.role == "import"
                or install.wheel_of[use.library] not in packages
            ):
                self._sure.update(use.load.scope)
            else:
                for library in use.load.scope:
                    self._through.setdefault(library, []).append(use.library)

    def __contains__(self, library: object) -> bool:
        return library in self._sure or any(map(self._is_opened, self._through.get(library, ())))


def unused_libraries(simulation: ImportSimulation, will_use: Sequence[str] | None) -> set[Library]:
    """The suppliers' libraries that no package links, preloads or names for `dlopen`.

    `will_use` has the short names that a package yet to be built needs. With neither that nor a
    package, the suppliers are themselves the product, and all of them counts.
    """
    install = simulation.install
    runtime = {wheel for wheel in install.wheels if vendor_of_runtime_wheel(wheel.name)}
    packages = [p for p in simulation.processes if p.wheel not in runtime | install.suppliers]
    if not packages and will_use is None:
        return set()
    named: dict[str, list[Library]] = {}
    for library in install.wheel_of:
        named.setdefault(short_name(library.path), []).append(library)

    def opened_by(library: Library) -> Iterator[Library]:
        binary = install.binary_of[library]
        can_open = binary.calls_dlopen or library in install.extensions
        for name in (*library.elf.needed, *(binary.library_names if can_open else ())):
            yield from named.get(short_name(name), ())

    def reached_from(wheels: Sequence[WheelReport]) -> set[Library]:
        roots = [library for wheel in wheels for library in install.libraries[wheel]]
        roots += [lib for p in simulation.processes if p.wheel in wheels for lib in p.imported]
        roots += [library for name in will_use or () for library in named.get(short_name(name), ())]
        return set(dependencies_first(roots, lambda library: list(opened_by(library))))

    wheels = [process.wheel for process in packages]
    used = reached_from(wheels)
    # A required wheel that nothing links, such as a plug-in, is opened in a way that we cannot see.
    unseen = [w for w in install.suppliers - runtime if used.isdisjoint(install.libraries[w])]
    return set(install.wheel_of) - (reached_from([*wheels, *unseen]) if unseen else used)
