"""A wheel's Python modules and what they import, read only as far as a question needs.

A scan keeps few of them. The rest are read again here, and searched as text before any is parsed.
"""

import ast
import re
import weakref
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import accumulate, chain

from prodwheels.archive import DamagedArchive, Member, WheelReader
from prodwheels.linkage import dependencies_first
from prodwheels.scan import WheelReport, installed_path
from prodwheels.scan.python_files import is_python_file, opens_libraries
from prodwheels.wheelset.python_source import count_tokens, parse

_IMPORT = re.compile(
    rb"\n([ \t]*)(?:from +([.\w]+) +import *(\([^)]{0,8192}|[^\n#]*)|import +([^\n#]+))"
)
_ALIAS = re.compile(r"(?:^|[,(\n])[ \t]*([\w.]+)")
_MAX_NAME = 512
_NAME_COST = 64  # What Python adds to a string's own bytes.
_MAX_TEXT = 128 << 20  # For one wheel, as are the next three.
_MAX_NAME_BYTES = 128 << 20
_MAX_TOKENS = 400_000
_MAX_PARSED, _MAX_PARSED_BYTES = 16, 768 << 10
_MAX_EAGER = 300  # Libraries are opened near the top, and torch imports a thousand modules.


class Modules:
    """A wheel's Python modules and their imports.

    Names are dotted. A module that is absent, damaged or beyond the limits is empty.
    """

    def __init__(self, wheel: WheelReport) -> None:
        self._wheel = wheel
        self._texts: dict[str, bytes] = {}
        self._trees: dict[str, ast.Module | None] = {}
        self._parsed: dict[bytes, ast.Module] = {}
        self._uncounted: list[bytes] = []
        self._imports: dict[tuple[str, bool], dict[str, None]] = {}
        self._text_left, self._tokens_left = _MAX_TEXT, _MAX_TOKENS
        self._name_bytes_left = _MAX_NAME_BYTES

    @cached_property
    def members(self) -> dict[str, Member]:
        files = filter(is_python_file, self._wheel.members)
        return {module_name(installed_path(member.name)): member for member in files}

    @cached_property
    def roots(self) -> list[str]:
        """What a user imports first: the outermost packages, and the modules beside them."""
        return [
            name
            for name in self.members
            if ("." not in name or self._is_package(name))
            and not any(parent in self.members for parent in with_parents(name)[:-1])
        ]

    def text(self, name: str) -> bytes:
        if name not in self._texts:
            member = self.members.get(name)
            self._texts[name] = self._read(member) if member else b""
        return self._texts[name]

    def tree(self, name: str) -> ast.Module | None:
        if name not in self._trees:
            self._uncounted.append(self.text(name))
            self._tokens_left -= len(self.text(name))
            # Counting is slow, so each byte is taken for a token until that would be too many.
            while self._uncounted and self._tokens_left < 0:
                text = self._uncounted.pop()
                self._tokens_left += len(text) - count_tokens(text)
            self._trees[name] = self.parse(self.text(name)) if self._tokens_left >= 0 else None
        return self._trees[name]

    def parse(self, text: bytes) -> ast.Module | None:
        """Parse a text. One that opens libraries is asked for twice, so the first few are kept."""
        tree = self._parsed.get(text) or parse(text)
        has_room = len(text) + sum(map(len, self._parsed)) <= _MAX_PARSED_BYTES
        if tree and has_room and len(self._parsed) < _MAX_PARSED and opens_libraries(text):
            self._parsed[text] = tree
        return tree

    def holding(self, word: str) -> Iterator[str]:
        """The modules whose text has this word."""
        wanted = word.encode(errors="replace")
        return (name for name in self.members if wanted in self.text(name))

    def imports(self, name: str, indented: bool) -> Collection[str]:
        """What a module may import, in order; without `indented`, only what it always does."""
        if (name, indented) not in self._imports:
            self._imports[name, indented] = dict.fromkeys(self._find_imports(name, indented))
        return self._imports[name, indented]

    def _find_imports(self, name: str, indented: bool) -> Iterator[str]:
        text = self.text(name) if self._name_bytes_left > 0 else b""
        for indent, base, names, plain in _IMPORT.findall(b"\n" + text):
            if indented or not indent:
                aliases = _ALIAS.findall((names or plain).decode(errors="replace"))
                yield from self.targets(name, base.decode(), aliases)

    def targets(self, importer: str, base: str, aliases: Iterable[str]) -> Iterator[str]:
        """Each name that `from base import aliases` touches. With no base, it is a plain import."""
        if len(base) > _MAX_NAME or self._name_bytes_left <= 0:
            return
        names: Iterable[str]
        if base:
            package = self.absolute(importer, base)
            names = chain(with_parents(package), (f"{package}.{alias}" for alias in aliases))
        else:
            names = (name for alias in aliases for name in with_parents(alias[:_MAX_NAME]))
        for name in names:
            self._name_bytes_left -= len(name) + _NAME_COST
            if self._name_bytes_left <= 0:
                return
            yield name

    def absolute(self, importer: str, base: str) -> str:
        if not (level := len(base) - len(base.lstrip("."))):
            return base
        parts = importer.split(".") + (["__init__"] if self._is_package(importer) else [])
        return ".".join(filter(None, (*parts[:-level], base[level:])))

    def is_eager(self, name: str) -> bool:
        """Whether it is in `eager`. The roots often tell, with no need to read the rest."""
        is_near = "eager" not in vars(self) and any(
            name in self.imports(root, indented=False) for root in self.roots
        )
        return is_near or name in self.eager

    @cached_property
    def eager(self) -> dict[str, None]:
        """What importing the roots is sure to import, the nearest first."""
        found = dict.fromkeys(self.roots)
        queue = list(found)
        for name in queue:
            for target in self.imports(name, indented=False):
                if target not in found and target in self.members and len(queue) < _MAX_EAGER:
                    queue.append(target)
                found[target] = None
        return found

    @cached_property
    def order(self) -> dict[str, int]:
        """All that any module may import, numbered in the order that the roots come to it."""
        starts = (*self.roots, *self.members)
        names = dependencies_first(starts, lambda name: self.imports(name, indented=True))
        return {name: number for number, name in enumerate(names)}

    def _is_package(self, name: str) -> bool:
        return name in self.members and self.members[name].name.endswith("/__init__.py")

    def _read(self, member: Member) -> bytes:
        if member.name in self._wheel.sources:
            return self._wheel.sources[member.name]
        self._text_left -= member.size
        try:
            return self._reader.read(member) if self._text_left >= 0 else b""
        except DamagedArchive:
            return b""  # The scan has told of it.

    @cached_property
    def _reader(self) -> WheelReader:
        reader = WheelReader(self._wheel.path, self._wheel.directory)
        weakref.finalize(self, reader.close)
        return reader


def module_name(path: str) -> str:
    """The name that imports a source file or an extension module."""
    folder, _, file = path.rpartition("/")
    parts = (*folder.split("/"), file.partition(".")[0])
    return ".".join(filter(None, parts)).removesuffix(".__init__")


def is_test(name: str) -> bool:
    """Whether a module's name or path is a test's, which no user imports."""
    return bool(re.search(r"(^|[./])(tests?|testing)[./_]", name))


def with_parents(name: str) -> list[str]:
    return list(accumulate(name.split(".", 64), "{}.{}".format))
