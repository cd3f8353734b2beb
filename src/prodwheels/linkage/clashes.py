"""Symbols of a global library that take the place of another library's own."""

from collections.abc import Callable, Container, Iterable, Iterator
from typing import NamedTuple

from prodwheels.binary import FormatError, Symbol, Symbols
from prodwheels.linkage.files import Library

# Every linker defines these in every file.
_LINKER_SYMBOLS = frozenset(("_init", "_fini", "_edata", "_end", "_etext", "__bss_start"))


class Clash(NamedTuple):
    library: Library  # Its own definitions lose.
    owner: Library  # Global, and loaded before it.
    symbols: tuple[str, ...]  # The variables first.
    variables: tuple[str, ...]  # The writable ones among them.

    @property
    def is_harmful(self) -> bool:
        return bool(self.variables)

    @property
    def effect(self) -> str:
        if self.variables:
            return "both use, and may destroy, one variable"
        return "its own are not used"

    @property
    def message(self) -> str:
        """What happens to `library`, which it calls "it"."""
        names = ", ".join(self.symbols[:3])
        names += f" and {len(self.symbols) - 3} more" if len(self.symbols) > 3 else ""
        return f"{self.owner.name} is loaded globally and exports {names} too, so {self.effect}"

    @property
    def fix(self) -> str:
        return f"Hide those symbols in one of them, or preload {self.owner.name} locally."


def find_clashes(
    loaded: Iterable[Library],
    global_scope: Container[Library],
    symbols_of: Callable[[Library], Symbols | None],
) -> Iterator[Clash]:
    """A global library's symbol takes the place of the same name in all that is loaded later."""
    first: dict[str, tuple[Library, Symbol]] = {}
    for library in loaded:
        is_global = library in global_scope
        if not (is_global or first):
            continue
        captured: dict[Library, list[Symbol]] = {}
        for symbol in strong_exports(symbols_of(library), None if is_global else first):
            owner, earlier = first.setdefault(symbol.name, (library, symbol))
            can_be_captured = not (library.elf.symbolic or symbol.protected)
            if owner is not library and can_be_captured and binds(symbol, earlier):
                captured.setdefault(owner, []).append(symbol)
        for owner, symbols in captured.items():
            state = [s.name for s in symbols if s.is_data and library.elf.is_writable(s.address)]
            names = dict.fromkeys((*state, *(symbol.name for symbol in symbols)))
            yield Clash(library, owner, tuple(names), tuple(state))


def binds(reference: Symbol, definition: Symbol) -> bool:
    """Whether the loader takes a definition of the right name, given their versions."""
    if not reference.version:
        return not definition.hidden
    return definition.version in ("", reference.version)


def strong_exports(symbols: Symbols | None, only: Container[str] | None = None) -> Iterator[Symbol]:
    """The exports that can clash.

    Weak and unique symbols are C++'s inline functions and their statics, meant to be merged.
    """
    try:
        for symbol in symbols.exported(only) if symbols else ():
            if symbol.binding == "global" and symbol.name not in _LINKER_SYMBOLS:
                yield symbol
    except FormatError:
        return  # Damage is another finding's business.
