"""What a live function is made of: its code, the user's other functions that it calls, and the values that they read.

The compiled code is used, because the source file may have been edited since it was loaded, or may never have existed.
"""

import contextlib
import dis
import functools
import importlib.util
import inspect
import numbers
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Set
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from dse.evaluators.dependencies import Dependencies, is_installed
from dse.evaluators.protocol import CODE, VALUE
from dse.evaluators.watching import digest

#: Of nested lists and dicts, this many levels count, and this many items of each; of an array, this many numbers.
_DEPTH, _ITEMS, _NUMBERS = 4, 1000, 10**6


def definition(function: Callable[..., Any]) -> dict[str, str]:
    """Return entries for a fingerprint. Comments, line numbers and installed packages make no difference."""
    texts: dict[str, set[str]] = defaultdict(set)  # two modules may use one name
    todo: list[tuple[str, Any, Set[str]]] = [(getattr(function, "__name__", "self"), function, frozenset())]
    words: list[str] = []
    seen: dict[tuple[int, Set[str]], Any] = {}  # it holds the objects, so that no id is used twice
    for name, thing, attributes in todo:  # which grows
        if (text := _plain(thing)) is not None:
            texts[VALUE + name].add(text)
            words += _texts(thing)
        key = id(thing), attributes if isinstance(thing, ModuleType) else frozenset()
        if key not in seen and name.count(".") <= 2 * _DEPTH:
            seen[key] = thing
            if isinstance(thing, FunctionType) and not is_installed(thing.__code__.co_filename):
                texts[CODE + name].add(_code(thing.__code__))
                words += _files_named_by(thing.__code__)
                used = frozenset(each for code in _nested(thing.__code__) for each in code.co_names)
                todo += [(inner, value, used) for inner, value in _read_by(thing, name)]
            else:
                todo += [(f"{name}.{inner}", value, attributes) for inner, value in _parts(thing, attributes)]
    entries = {key: digest(ascii(sorted(each)).encode()) for key, each in texts.items()}
    return entries | Dependencies(Path.cwd(), [], mentioned=words).fingerprint()


def _texts(value: Any) -> list[str]:
    """Return the texts that may be paths, such as a simulator's."""
    items = value[:_ITEMS] if isinstance(value, list | tuple) else [value]
    return [str(each) for each in items if isinstance(each, str | PurePath) and re.search("[/.]", str(each))]


def _files_named_by(code: CodeType) -> Iterator[str]:
    """Yield what may be paths among code's constants, and the files of the user's modules that it imports itself."""
    for step in (step for each in _nested(code) for step in dis.get_instructions(each)):
        if step.opname == "LOAD_CONST":
            yield from _texts(step.argval)
        elif step.opname == "IMPORT_NAME":
            with contextlib.suppress(ImportError, ValueError):
                spec = importlib.util.find_spec(step.argval.partition(".")[0])
                if spec and spec.has_location and not is_installed(str(spec.origin)):
                    yield str(spec.origin)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _code(code: CodeType) -> str:
    return repr([(each.co_code, each.co_names, [*map(_plain, each.co_consts)]) for each in _nested(code)])


def _read_by(function: FunctionType, name: str) -> Iterator[tuple[str, Any]]:
    """Yield a function's globals by their own names, and its closure and defaults under the function's."""
    for code in _nested(function.__code__):
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL" and step.argval in function.__globals__:
                yield step.argval, function.__globals__[step.argval]
    for inner, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield f"{name}.{inner}", cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    for inner, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        if parameter.default is not parameter.empty:
            yield f"{name}.{inner}", parameter.default


def _parts(thing: Any, attributes: Set[str]) -> list[tuple[str, Any]]:
    """Return what anything but the user's own function holds. Of a module, only the `attributes` in use count."""
    if isinstance(thing, ModuleType):
        return [item for item in vars(thing).items() if item[0] in attributes] if _is_users(thing) else []
    if isinstance(thing, functools.partial):
        return [("func", thing.func), ("args", thing.args), *thing.keywords.items()]
    if isinstance(thing, MethodType):
        return [(thing.__name__, thing.__func__), ("self", thing.__self__)]
    if isinstance(thing, property):
        return [("get", thing.fget)]
    if isinstance(thing, staticmethod | classmethod):
        return [("wrapped", thing.__func__)]
    if isinstance(thing, dict | list | tuple):
        items = thing.items() if isinstance(thing, dict) else enumerate(thing)
        return [(str(key), value) for key, value in items if isinstance(value, FunctionType)]
    if wrapped := inspect.getattr_static(thing, "__wrapped__", None):  # by a cache or a compiler
        return [("wrapped", wrapped)]
    kinds = [kind for kind in (thing if isinstance(thing, type) else type(thing)).__mro__ if _is_users(kind)]
    held = [item for each in [thing, *kinds] if kinds for item in getattr(each, "__dict__", {}).items()]
    return [(key, value) for key, value in held if not key.startswith("__") or isinstance(value, FunctionType)]


def _is_users(thing: ModuleType | type) -> bool:
    """A script or a notebook is the user's, whatever started it. Any other module without a file is built in."""
    module = inspect.getmodule(thing)
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return bool(file) and not is_installed(str(file))


def _plain(value: Any, depth: int = _DEPTH) -> str | None:
    """Return data as text that is the same in every process, or None for anything else."""
    if value is None or isinstance(value, numbers.Number | str | bytes | PurePath | range):
        return repr(value)
    if isinstance(value, pd.DataFrame | pd.Series):
        return repr([_plain(column.to_numpy(), depth) for _, column in pd.DataFrame(value).items()])
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return _plain(list(value.flat[:_ITEMS]), depth)
        return f"{value.shape} {digest(value.flat[:_NUMBERS].tobytes())}"
    if depth and isinstance(value, dict):
        return _plain(list(value.items()), depth)
    if depth and isinstance(value, set | frozenset):
        return repr(sorted(str(_plain(each, depth - 1)) for each in value))
    if depth and isinstance(value, list | tuple):
        return repr([len(value), *(_plain(each, depth - 1) for each in value[:_ITEMS])])
    return None
