"""Writes a user's functions out as a module that stands alone, even from a notebook."""

import ast
import builtins
import dis
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from sliceloop.core.errors import UserError

_INSTALLED = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[1]),
)


def source_of(named: Mapping[str, Any]) -> str:
    """Python that binds each name, after the functions, constants and imports that it uses."""
    module = _Module()
    for name, value in named.items():
        module.bind(name, value)
    return "\n".join(dict.fromkeys(module.lines)) + "\n"


class _Module:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._bound: dict[str, Any] = {}

    def bind(self, name: str, value: Any) -> None:
        if name in self._bound:
            if self._bound[name] is not value:
                raise UserError(f"two things that the agent uses are called {name}; rename one")
            return
        self._bound[name] = value
        if isinstance(value, ModuleType) and _is_installed(value.__name__):
            self.lines.append(f"import {value.__name__} as {name}")
        elif getattr(value, "__name__", None) == name and _is_own(value):
            self._define(value)
        elif (text := self._expression(name, value)) != name:
            self.lines.append(f"{name} = {text}")

    def _expression(self, name: str, value: Any) -> str:
        inner = partial(self._expression, name)
        if isinstance(value, Enum):
            return f"{inner(type(value))}.{value.name}"
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            self.lines.append("import numpy")
            return f"numpy.array({inner(value.tolist())}, {value.dtype.name!r})[()]"
        if type(value) is float and not np.isfinite(value):
            return f"float('{value}')"
        if type(value) in (type(None), bool, int, float, str, bytes, range):
            return repr(value)
        if type(value) in (list, tuple, set, frozenset):
            return f"{type(value).__name__}([{', '.join(map(inner, value))}])"
        if type(value) is dict:
            return "{" + ", ".join(f"{inner(k)}: {inner(v)}" for k, v in value.items()) + "}"
        if isinstance(value, partial):
            given = inner(value.func), f"*{inner(value.args)}", f"**{inner(value.keywords)}"
            return f"{inner(partial)}({', '.join(given)})"
        own_name, module = getattr(value, "__name__", ""), getattr(value, "__module__", "")
        if _is_own(value):
            if own_name == "<lambda>":
                return self._text(value)
            self.bind(own_name, value)
            return own_name
        if getattr(sys.modules.get(module), own_name, None) is value:
            self.lines.append(f"import {module}")
            return f"{module}.{own_name}"
        if _is_own(type(value)) and hasattr(value, "__dict__"):
            self.lines.append(_RESTORE)
            return f"_restored({inner(type(value))}, {inner(vars(value))})"
        raise UserError(
            f"{name} holds a {type(value).__name__}, which cannot be saved as Python; use only "
            "numbers, arrays, installed modules, and functions or classes of your own"
        )

    def _define(self, value: Any) -> None:
        self.lines.append(f"\n\n{self._text(value)}\n\n")

    def _text(self, value: Any) -> str:
        """The definition, once everything that it names is bound."""
        members = vars(value).values() if isinstance(value, type) else [value]
        functions = [inspect.unwrap(one) for one in members if isinstance(one, FunctionType)]
        functions = [one for one in functions if one.__code__.co_filename != "<string>"]
        try:
            tree = ast.parse("".join(inspect.findsource(functions[0])[0]))
            node = min(_definitions(tree, value, functions[0].__code__), key=lambda n: -n.lineno)
        except (OSError, IndexError, ValueError, SyntaxError):
            raise UserError(
                f"the source of {value.__name__} cannot be found; define it in a file or a notebook"
            ) from None
        scope = dict(functions[0].__globals__)
        for one in functions:
            cells = zip(one.__code__.co_freevars, one.__closure__ or (), strict=True)
            scope |= {name: cell.cell_contents for name, cell in cells}
        text = ast.unparse(node)
        for name in dict.fromkeys(_free_names(compile(text, "", "exec"))):
            if name in scope and scope[name] is not getattr(builtins, name, scope):
                self.bind(name, scope[name])
        return text


_RESTORE = """

def _restored(kind, values):
    made = object.__new__(kind)
    vars(made).update(values)
    return made

"""


def _definitions(tree: ast.AST, value: Any, code: CodeType) -> Iterator[ast.stmt | ast.expr]:
    """The nodes that may be this function, or this class with ``code`` as one of its methods."""
    line = code.co_firstlineno
    spans = [(first, start) for first, _, start, end in code.co_positions() if end]
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda) and value.__name__ == "<lambda>" and node.lineno == line:
            body = node.body  # several may share a line
            ends = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
            if any(ends[0] <= span < ends[1] for span in spans):
                yield node
        elif isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == value.__name__:
            first = min(one.lineno for one in (node, *node.decorator_list))
            if first <= line <= (node.end_lineno or 0):
                yield node


def _free_names(code: CodeType) -> Iterator[str]:
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in loads)
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            yield from _free_names(nested)


def _is_own(value: Any) -> bool:
    return isinstance(value, FunctionType | type) and not _is_installed(value.__module__)


def _is_installed(module: str) -> bool:
    if module in sys.builtin_module_names:
        return True
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module != "__main__" and (file.startswith(_INSTALLED) or "site-packages" in file)
