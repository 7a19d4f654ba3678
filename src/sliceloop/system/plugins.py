"""The one loader of controllers: from an object, a class, a function or a name with settings."""

import ast
import copy
import importlib
import importlib.util
import inspect
import pickle
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from numbers import Integral
from pathlib import Path, PurePath
from types import ModuleType, SimpleNamespace
from typing import Annotated, Any, TypeVar, cast

import cloudpickle
from pydantic import BeforeValidator, PlainSerializer

from sliceloop.core.errors import UserError

_Made = TypeVar("_Made")

Settings = dict[str, Any]

_PLUGIN = re.compile(r"(?P<module>(.*/)?[^\W\d][\w.]*|.+\.py):(?P<attribute>[^\W\d]\w*)")
_SETTINGS = re.compile(r"(.+?),\s*(\w+\s*=.*)")


def describe(spec: object) -> str:
    """A name as it is, and any other controller as ``<what it is>``, for records and tables."""
    if isinstance(spec, str):
        return spec
    if isinstance(spec, partial):
        settings = "".join(f",{key}={value}" for key, value in spec.keywords.items())
        return f"<{describe(spec.func)[1:-1]}{settings}>"
    if inspect.isclass(spec) or inspect.isroutine(spec):
        return f"<{spec.__name__.strip('<>')}>"
    plain = " at 0x" in (shown := repr(spec))
    return f"<{type(spec).__name__ if plain else shown[:200]}>"


def short_name(spec: object) -> str:
    """As ``describe``, less the folder that a scenario puts before a file's name.

    >>> short_name("/home/lab/cell-fit/shares.csv"), short_name("/lab/mine.py:Mine,table=a/b")
    ('shares.csv', 'mine.py:Mine,table=a/b')
    """
    return re.sub(r"^/[^,]*/", "", describe(spec))


def _as_name(spec: object) -> object:
    """A path or a split, such as ``[3, 5, 9]``, as the name that stands for it."""
    if isinstance(spec, list | tuple) and all(isinstance(part, Integral) for part in spec):
        return ",".join(map(str, spec))
    return str(spec) if isinstance(spec, PurePath) else spec


#: A controller as a field of a ``Config``.
Spec = Annotated[
    Any,
    BeforeValidator(_as_name),
    PlainSerializer(describe, str),
]


def resolve(spec: object, method: str, built_in: Callable[[str, Settings], _Made]) -> _Made:
    """A fresh controller that has ``method``.

    An object is copied, a class is made, and a function serves as the method. ``module:Name`` and
    ``FILE.py:Name`` import one of those, and ``,key=value`` after a name gives keyword arguments.

    Args:
        built_in: Makes the controller for any other name and its settings.
    """
    settings: Settings = {}
    controller: Any = spec
    if isinstance(spec, str | PurePath):
        name, settings = split_settings(str(spec))
        if name.startswith("<"):
            raise UserError(f"{name} was a Python object, so it cannot be made again from a record")
        if not is_plugin(name):
            return built_in(name, settings)
        controller = imported(name)
    shown = describe(spec)
    if inspect.isclass(controller) and hasattr(controller, method):
        _check_call(shown, controller, **settings)
        return cast(_Made, controller(**settings))
    if hasattr(controller, method):
        if settings:
            raise UserError(f"{shown}: is an object, which takes no settings; name its class")
        return cast(_Made, _copy(controller, shown))
    if inspect.isclass(controller) or not callable(controller):
        raise UserError(f"{shown}: needs to be a function, or to have a {method} method")
    _check_call(shown, controller, "observation", "now", **settings)
    function = partial(_copy(controller, shown), **settings)
    return cast(_Made, SimpleNamespace(**getattr(controller, "__dict__", {}) | {method: function}))


def load_function(spec: object) -> Callable[..., Any]:
    """A function as it is, or the one that ``module:name`` names, with any settings."""
    if isinstance(spec, str) and is_plugin(spec):
        name, settings = split_settings(spec)
        spec = partial(imported(name), **settings) if callable(imported(name)) else name
    if not callable(spec):
        raise UserError(f"{spec!r} is no function; give one, or name one as module:function")
    return spec


def is_plugin(spec: object) -> bool:
    """Whether ``spec`` is a user's own code, and not a built-in name or a model file."""
    if not isinstance(spec, str | PurePath):
        return True
    return _PLUGIN.fullmatch(split_settings(str(spec))[0]) is not None


def runs_own_code(spec: object) -> bool:
    """Whether it is a user's own code, or a saved agent that has some."""
    return is_plugin(spec) or any(code_beside(file).is_file() for file in files_of(spec))


def split_settings(spec: str) -> tuple[str, Settings]:
    """A name, and the settings after it. Values are Python literals, or else text.

    >>> split_settings("mine:Backlog,gain=2,mode=fast")
    ('mine:Backlog', {'gain': 2, 'mode': 'fast'})
    """
    match = _SETTINGS.fullmatch(spec)
    if match is None or Path(spec).is_file():
        return spec, {}
    pairs = (part.partition("=") for part in re.split(r",\s*(?=\w+\s*=)", match[2]))
    return match[1], {key.strip(): _value(value.strip()) for key, _, value in pairs}


def anchored(spec: str, folder: Path) -> str:
    """The name with any file of its own found from ``folder``, so that it works from anywhere."""
    name, _ = split_settings(spec)
    if match := _PLUGIN.fullmatch(name):
        module = match["module"]
        file = folder / Path(module if module.endswith(".py") else f"{module}.py").expanduser()
        if file.is_file():
            return f"{file}{spec[len(module) :]}"
        return f"{folder}/{spec}" if _source_of(module, folder) else spec
    file = folder / Path(name).expanduser()
    return f"{file}{spec[len(name) :]}" if file.is_file() else spec


def code_beside(model: Path) -> Path:
    """Where a saved agent keeps its own functions."""
    return model.with_name(f"{model.name}.py")


def files_of(spec: object) -> list[Path]:
    """A controller's model or source, the modules beside it that it imports, and named files."""
    found: Any = spec.func if isinstance(spec, partial) else spec
    files: list[Path] = []
    if isinstance(spec, str | PurePath):
        name, settings = split_settings(str(spec))
        words = [name, *(value for value in settings.values() if isinstance(value, str))]
        with suppress(OSError):  # a setting may be too long for a file's name
            files += (Path(word) for word in words if Path(word).is_file())
        if not is_plugin(name):
            return files + [code for file in files if (code := code_beside(file)).is_file()]
        found = _module(name)
    with suppress(TypeError, OSError):  # it was typed at a prompt, or is compiled
        named = inspect.ismodule(found) or inspect.isclass(found) or inspect.isroutine(found)
        file = Path(inspect.getfile(found if named else type(found)))
        if file.is_file() and not file.is_relative_to(Path(__file__).parents[1]):
            depth = getattr(inspect.getmodule(found), "__name__", "").count(".")
            files += _with_imports(file, file.parents[depth + (file.stem == "__init__")])
    return files


def _with_imports(file: Path, root: Path) -> list[Path]:
    files = [file]
    for one in files:
        for node in ast.walk(ast.parse(one.read_bytes())) if one.suffix == ".py" else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
                names = [package, *(f"{package}.{alias.name}" for alias in node.names)]
                sources = (_source_of(n, one.parents[level - 1] if level else root) for n in names)
                files += [new for new in dict.fromkeys(sources) if new and new not in files]
    return files


def _source_of(module: str, folder: Path) -> Path | None:
    stem = folder.joinpath(*module.split("."))
    places = (stem.with_name(f"{stem.name}.py"), stem / "__init__.py") if module else ()
    return next(filter(Path.is_file, places), None)


def _value(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text in ("true", "false") else text)
    except (ValueError, SyntaxError):
        return text


def _check_call(shown: str, function: Callable[..., Any], *arguments: str, **settings: Any) -> None:
    try:
        inspect.signature(function).bind(*arguments, **settings)
    except TypeError as error:
        takes = "take (observation, now), and " if arguments else ""
        raise UserError(f"{shown}: {error}; {takes}give settings as NAME,key=value") from None


def _copy(controller: _Made, shown: str) -> _Made:
    try:
        with suppress(RuntimeError):  # PyTorch lets a network that has learned be only pickled.
            return copy.deepcopy(controller)
        return cast(_Made, pickle.loads(cloudpickle.dumps(controller)))
    except (TypeError, RuntimeError, AttributeError, pickle.PicklingError) as error:
        raise UserError(
            f"{shown}: cannot be copied for each cell and trial ({error}); give its class"
        ) from error


def imported(name: str) -> Any:
    """What ``module:Name`` or ``FILE.py:Name`` names, as it is."""
    module, attribute = _module(name), name.rpartition(":")[2]
    if not hasattr(module, attribute):
        raise UserError(f"{name}: {module.__name__} has no class or function {attribute}")
    return getattr(module, attribute)


def _module(name: str) -> ModuleType:
    module = name.rpartition(":")[0]
    try:
        if module.endswith(".py"):
            file = Path(module).resolve()
            return _from_file(file, file.stat().st_mtime_ns)
        folder, _, module = module.rpartition("/")
        with _searching(Path(folder).absolute(), first=bool(folder)):
            found = importlib.import_module(module)
    except (ModuleNotFoundError, FileNotFoundError) as error:
        raise UserError(f"{name}: {error}; run from its folder or set PYTHONPATH") from error
    if folder and not Path(inspect.getfile(found)).is_relative_to(Path(folder).absolute()):
        raise UserError(f"{name}: {module} is already imported from {found.__file__}; rename one")
    return found


@lru_cache(maxsize=64)
def _from_file(file: Path, modified: int) -> ModuleType:
    # Two folders may each hold a policy.py, so the module's name tells them apart.
    name = f"{file.stem}_{zlib.crc32(bytes(file)):08x}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with _searching(file.parent):
        spec.loader.exec_module(module)
    return module


@contextmanager
def _searching(folder: Path, first: bool = False) -> Iterator[None]:
    """Let imports find ``folder``, which a console script, unlike ``python -m``, does not."""
    entry, place = str(folder), 0 if first else len(sys.path)
    sys.path.insert(place, entry)
    try:
        yield
    finally:
        del sys.path[sys.path.index(entry, place)]
