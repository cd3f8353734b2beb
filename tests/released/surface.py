"""Print what programs may rely on in the prodwheels that this Python imports.

At each release, save the output beside this file as COMMIT.json.
"""

import argparse
import inspect
import json
import pkgutil
from importlib import import_module

import prodwheels
from prodwheels.cli import COMMANDS, build_parser


def parameters(function):
    """Each name, with `*` before it if it is keyword-only and `=` after it if it is optional."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # Written in C.
        return []
    return [
        ("*" if one.kind >= one.KEYWORD_ONLY else "")
        + one.name
        + ("=" if one.default is not one.empty or "VAR" in one.kind.name else "")
        for one in found
    ]


def own_members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("prodwheels")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    return sorted(name for name in names if not name.startswith(("_", "model_")))


def surface():
    """The parameters of each public name, and the flags of each command."""
    found = {}
    names = [module.name for module in pkgutil.iter_modules(prodwheels.__path__)]
    for package in (import_module(f"prodwheels.{name}") for name in names if name != "__main__"):
        for name in getattr(package, "__all__", ()):
            value, key = getattr(package, name), f"{package.__name__}.{name}"
            is_ours = inspect.isclass(value) or inspect.isfunction(value)
            found[key] = parameters(value) if is_ours else []
            for member in own_members(value) if inspect.isclass(value) else ():
                method = getattr(value, member, None)
                found[f"{key}.{member}"] = parameters(method) if callable(method) else []
    for command in COMMANDS:
        actions = build_parser([command])._actions
        (commands,) = (one for one in actions if isinstance(one, argparse._SubParsersAction))
        for flag in commands.choices[command]._option_string_actions:
            found[f"{command} {flag}"] = []
    return {key: " ".join(words) for key, words in sorted(found.items())}


if __name__ == "__main__":
    print(json.dumps(surface(), indent=0))
