"""What the dynamic loader reads from an ELF file.

pyelftools is not used here: it takes seconds over torch's symbol tables, and sets no limits.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import IO

from prodwheels.binary import dynamic as dt
from prodwheels.binary.dynamic import Dynamic
from prodwheels.binary.layout import (
    ELF_MAGIC,
    PF_W,
    PF_X,
    PT_GNU_PROPERTY,
    PT_GNU_RELRO,
    PT_GNU_STACK,
    PT_INTERP,
    PT_LOAD,
    PT_NOTE,
    PT_TLS,
    SHT_NOBITS,
    Section,
    Segment,
    decode,
    layout_problems,
    read_header,
    read_sections,
    read_segments,
)
from prodwheels.binary.region import FormatError, Region

_DF_SYMBOLIC, _DF_BIND_NOW, _DF_1_NOW, _DF_1_PIE = 2, 8, 1, 0x08000000
_MAX_PROBLEMS = 10
_MAX_SEARCH_PATH = 4096  # Bazel writes hundreds of entries.
# Each is a GNU property's type and size.
_X86_ISA_NEEDED, _X86_ISA_USED = b"\x02\x80\x00\xc0\x04\0\0\0", b"\x02\x00\x01\xc0\x04\0\0\0"
# Where a file with no PT_GNU_STACK asks for an executable stack.
_EXECUTABLE_BY_DEFAULT = ("x86_64", "i686", "s390x", "armv7l")


@dataclass(frozen=True)
class Elf:
    machine: str  # As in a platform tag, or "amdgpu" or "cuda".
    kind: str  # "shared", "executable" (position-independent ones too), "object" or "core".
    segments: tuple[Segment, ...] = ()
    sections: tuple[Section, ...] = ()
    interpreter: str | None = None
    executable_stack: bool = False
    x86_level: int = 0  # As in x86-64-v3, if it is marked as needing one.
    dynamic: bool = False  # False for a static program, an object or a detached debug file.
    soname: str | None = None
    needed: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()  # ("",) for an empty DT_RUNPATH, which still hides DT_RPATH.
    version_needs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # No weak ones.
    version_definitions: tuple[str, ...] = ()
    symbolic: bool = False  # It binds to its own symbols first.
    bind_now: bool = False
    problems: tuple[str, ...] = ()  # Damage. Whatever could not be read is left empty.
    x86_level_used: int = 0  # The highest that the assembler saw, perhaps behind a test of the CPU.

    @property
    def loadable(self) -> bool:
        """Whether the host's dynamic loader is meant to load it."""
        return self.dynamic and self.machine not in ("amdgpu", "cuda")

    @property
    def cost(self) -> int:
        """What keeping it and resolving its needs takes from an `ParseBudget`."""
        paths = (*self.rpath, *self.runpath)
        versions = [name for names in self.version_needs.values() for name in names]
        names = [*self.needed, *paths, *versions, *self.version_definitions, *self.version_needs]
        names += (self.soname or "", *(section.name for section in self.sections))
        lookups = len(self.needed) * (4096 + 64 * len(paths))
        return 256 * (len(names) + len(self.segments)) + sum(map(len, names)) + lookups

    @property
    def loads(self) -> list[Segment]:
        """The segments that the loader maps."""
        return [segment for segment in self.segments if segment.type == PT_LOAD]

    @property
    def tls_size(self) -> int:
        """The bytes that its thread-local variables take in each thread."""
        tls = next((segment for segment in self.segments if segment.type == PT_TLS), None)
        return tls.memory_size + -tls.memory_size % max(tls.align, 1) if tls else 0

    def is_program(self, file_name: str) -> bool:
        """Whether it is there to be run. Old linkers mark a PIE only by its interpreter."""
        is_old_pie = self.interpreter and not self.soname and ".so" not in file_name
        is_started = self.kind == "executable" or (self.kind == "shared" and bool(is_old_pie))
        return is_started and self.machine not in ("amdgpu", "cuda") and not _is_debug_file(self)

    def is_writable(self, address: int) -> bool:
        """Whether the program can change what is there, once the loader has relocated it."""
        around = [s for s in self.segments if 0 <= address - s.address < s.memory_size]
        writable = any(s.type == PT_LOAD and s.flags & PF_W for s in around)
        return writable and all(s.type != PT_GNU_RELRO for s in around)

    def section(self, name: str) -> Section | None:
        """The section of that name, if it has bytes in the file."""
        return next((s for s in self.sections if s.name == name and s.type != SHT_NOBITS), None)


def section_region(file: IO[bytes], section: Section) -> Region:
    return Region.whole(file).part(section.offset, section.size, f"section {section.name}")


def is_elf(file: IO[bytes]) -> bool:
    file.seek(0)
    return file.read(len(ELF_MAGIC)) == ELF_MAGIC


def read_elf(file: IO[bytes]) -> Elf:
    """Read the headers and the dynamic section, a few kilobytes whatever the file's size.

    Raises FormatError if there is no whole ELF header. Later damage goes into `problems`.
    """
    image = Region.whole(file)
    header = read_header(image)
    elf, problems = Elf(header.machine, header.kind), []
    try:
        elf = replace(elf, sections=read_sections(image, header))
    except FormatError as error:
        problems.append(error.message)
    try:
        elf = _with_segments(elf, image, read_segments(image, header))
        if not _is_debug_file(elf):
            found = layout_problems(image.size, header, elf.segments, elf.sections)
            problems += islice(found, _MAX_PROBLEMS)
            elf = _with_dynamic(elf, Dynamic(image, header, elf.segments))
    except FormatError as error:
        problems.append(error.message)
    return replace(elf, problems=tuple(problems))


def _is_debug_file(elf: Elf) -> bool:
    """Whether a file holds only debug information.

    objcopy --only-keep-debug keeps the headers of the code that it drops.
    """
    return any(s.name in (".text", ".dynamic") and s.type == SHT_NOBITS for s in elf.sections)


def _with_segments(elf: Elf, image: Region, segments: tuple[Segment, ...]) -> Elf:
    by_type = {segment.type: segment for segment in segments}
    interpreter = None
    if found := by_type.get(PT_INTERP):
        text = image.peek(found.offset, min(found.file_size, 4096))
        interpreter = decode(text.partition(b"\0")[0])
    if stack := by_type.get(PT_GNU_STACK):
        executable_stack = bool(stack.flags & PF_X)
    else:
        executable_stack = bool(segments) and elf.machine in _EXECUTABLE_BY_DEFAULT
    # Older linkers give the properties no segment of their own, only a note aligned to 8 bytes.
    wide_note = next((s for s in segments if s.type == PT_NOTE and s.align == 8), None)
    if elf.machine == "x86_64" and (found := by_type.get(PT_GNU_PROPERTY, wide_note)):
        note = image.peek(found.offset, min(found.file_size, 4096))
        needed, used = (_x86_level(note, kind) for kind in (_X86_ISA_NEEDED, _X86_ISA_USED))
        elf = replace(elf, x86_level=needed, x86_level_used=used)
    return replace(
        elf, segments=segments, interpreter=interpreter, executable_stack=executable_stack
    )


def _x86_level(note: bytes, kind: bytes) -> int:
    levels = int.from_bytes(note.partition(kind)[2][:4], "little")
    return (levels & 0xF).bit_length()


def _with_dynamic(elf: Elf, dynamic: Dynamic) -> Elf:
    if not dynamic.entries:
        return elf
    needs: dict[str, list[str]] = {}
    for version in dynamic.needed_versions():
        if not version.weak:
            needs.setdefault(version.library, []).append(version.name)
    flags, flags_1 = dynamic.values.get(dt.DT_FLAGS, 0), dynamic.values.get(dt.DT_FLAGS_1, 0)
    return replace(
        elf,
        kind="executable" if flags_1 & _DF_1_PIE else elf.kind,
        dynamic=True,
        soname=next(reversed(dynamic.strings(dt.DT_SONAME)), None),
        needed=tuple(dynamic.strings(dt.DT_NEEDED)),
        rpath=_search_path(dynamic.strings(dt.DT_RPATH)),
        runpath=_search_path(dynamic.strings(dt.DT_RUNPATH)),
        version_needs={library: tuple(names) for library, names in needs.items()},
        version_definitions=tuple(version.name for version in dynamic.defined_versions()),
        symbolic=dt.DT_SYMBOLIC in dynamic.values or bool(flags & _DF_SYMBOLIC),
        bind_now=bool(flags & _DF_BIND_NOW or flags_1 & _DF_1_NOW),
    )


def _search_path(entries: list[str]) -> tuple[str, ...]:
    if entries and entries[-1].count(":") >= _MAX_SEARCH_PATH:
        raise FormatError(f"its search path has more than {_MAX_SEARCH_PATH} entries")
    return tuple(entries[-1].split(":")) if entries else ()
