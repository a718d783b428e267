"""Spec strings: Python call syntax, read with `ast` against a table of names and never evaluated."""

import ast
import inspect
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from PIL import Image

from .core.arguments import suggestion
from .core.messages import without_credentials

REGISTERED: dict[str, Any] = {}

_T = TypeVar("_T", bound=Callable[..., Any])
_MAX_LENGTH = 100_000
_HOW_TO_REGISTER = "A class or function of your own needs pairdata.register, or --import on the command line."
_FILTER_OWNERS = ("", "Image", "PIL.Image", "Resampling", "Image.Resampling", "PIL.Image.Resampling")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def register(cls: _T) -> _T:
    """Make a class or function of your own available in spec strings, under its `__name__`.

    A spec string is a call written as text, such as "RandomTilting(0.5), PixelNoise(25)". Use `register` as a
    decorator, or call it. A later registration of the same name replaces the earlier one.

    Args:
        cls: A transform class, a dataset class, or a named function that builds a transform or a dataset.

    Returns:
        `cls`, unchanged.

    Example:
        >>> from pairdata import Scale, instanciate_transformation, register
        >>> @register
        ... def Thumbnail(side=64):
        ...     return Scale(side, largest=True)
        >>> instanciate_transformation("Thumbnail(32)")
        Scale(32, largest=True)
    """
    name = getattr(cls, "__name__", "")
    if not callable(cls) or not name.isidentifier():
        raise TypeError(f"register takes a class or a named function, got {cls!r}")
    REGISTERED[name] = cls
    return cls


def parse(spec: str, names: Mapping[str, Any]) -> list[Any]:
    """Return the values of a comma-separated list of calls, literals and arithmetic."""
    shown = without_credentials(spec[:_MAX_LENGTH])
    quoted = repr(shown if len(shown) <= 200 else shown[:200] + "...")
    if len(spec) > _MAX_LENGTH:
        raise ValueError(f"spec {quoted} is longer than {_MAX_LENGTH:,} characters")
    try:
        tree = ast.parse(f"[{spec}\n]", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        if isinstance(error, SyntaxError):
            cause = error.msg
        else:
            cause = "it is nested too deeply or is not text"
        raise ValueError(f"spec {quoted} has bad syntax; check its brackets, quotes and commas ({cause})") from None
    try:
        if not isinstance(tree, ast.List):
            raise ValueError("expected calls separated by commas")
        return [_value(node, names) for node in tree.elts]
    except RecursionError:
        raise ValueError(f"spec {quoted} is nested too deeply") from None
    except (TypeError, ValueError, ArithmeticError) as error:
        if isinstance(error, OSError):  # This error is about a file, not about the spec.
            raise
        cause = without_credentials(str(error))
        # If the spec holds credentials, the original error may show them, so it is left out of the traceback.
        original_error = error if shown == spec else None
        raise ValueError(f"in spec {quoted}: {cause}") from original_error


def _value(node: ast.expr, names: Mapping[str, Any]) -> Any:
    """Return the value of one expression of a spec. Any syntax that is not listed here is refused."""
    match node:
        case ast.Constant(value=None | int() | float() | str()):
            return node.value
        case ast.Constant(value=value) if value is ...:
            raise ValueError("'...' stands for what a spec cannot hold: a very long list, or an object of your own")
        case ast.Name(id="nan" | "inf" as word):
            return float(word)
        case ast.List(elts=items):
            return [_value(item, names) for item in items]
        case ast.Tuple(elts=items):
            return tuple(_value(item, names) for item in items)
        case ast.Dict(keys=keys, values=items) if all(keys):
            return {_value(key, names): _value(item, names) for key, item in zip(keys, items, strict=True) if key}
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return _calculate(op, _value(operand, names))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _calculate(op, _value(left, names), _value(right, names))
        case ast.Name() | ast.Attribute():
            return _named(ast.unparse(node), names)
        case ast.Subscript(value=ast.Call(func=ast.Attribute()) as call, slice=ast.Constant(value=int(index))):
            # This case selects one part of a method's result, as in `dataset.split(0.9)[0]`.
            parts = _value(call, names)
            if isinstance(parts, tuple) and index < len(parts):
                return parts[index]
        case ast.Call(func=ast.Name() | ast.Attribute()) if all(keyword.arg for keyword in node.keywords):
            name, function = _callee(node.func, names)
            args = [_value(arg, names) for arg in node.args]
            kwargs = {str(keyword.arg): _value(keyword.value, names) for keyword in node.keywords}
            if len(kwargs) < len(node.keywords):
                raise ValueError(f"{name} is given one argument twice")
            return _call(name, function, args, kwargs)
    raise _not_allowed(node)


def _not_allowed(node: ast.expr) -> ValueError:
    shown = without_credentials(ast.unparse(node))
    return ValueError(f"{shown[:80]!r} is not allowed: use calls, literals and arithmetic on numbers")


def _callee(node: ast.expr, names: Mapping[str, Any]) -> tuple[str, Any]:
    """Return the name and the function of a call: a known name, or a method that its object lists in `spec_methods`."""
    if not isinstance(node, ast.Attribute):
        name = ast.unparse(node)
        return name, _named(name, names)
    if isinstance(node.value, ast.Name):
        dotted_name = ast.unparse(node)
        if dotted_name in names:
            return dotted_name, _named(dotted_name, names)
        if node.value.id not in names:
            raise _not_allowed(node)
    if node.attr.startswith("_"):
        raise _not_allowed(node)
    owner = _value(node.value, names)
    if node.attr not in getattr(owner, "spec_methods", ()):
        raise _not_allowed(node)
    return node.attr, getattr(owner, node.attr)


def _named(name: str, names: Mapping[str, Any]) -> Any:
    """Return the Pillow filter, or the entry of `names`, that a name refers to."""
    owner, _, last = name.rpartition(".")
    if owner in _FILTER_OWNERS and last in Image.Resampling.__members__:
        return Image.Resampling[last]
    if name not in names:
        raise ValueError(f"unknown name {name!r}. {suggestion(name, sorted(names))} {_HOW_TO_REGISTER}")
    return names[name]


def _call(name: str, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Call a class or function, after checking that it takes each keyword argument."""
    if not (inspect.isclass(function) or inspect.isfunction(function) or inspect.ismethod(function)):
        raise TypeError(f"{name} takes no arguments: leave out the brackets")
    parameters = inspect.signature(function).parameters
    takes_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    unknown_keywords = kwargs.keys() - parameters.keys()
    if unknown_keywords and not takes_any_keyword:
        keyword = next(iter(unknown_keywords))
        raise TypeError(f"{name} has no argument {keyword!r}. {suggestion(keyword, parameters)}")
    return function(*args, **kwargs)


def _calculate(op: ast.AST, *operands: Any) -> Any:
    """Apply an arithmetic operator to numbers of limited size, or add or multiply datasets."""
    if isinstance(op, ast.Add | ast.Mult) and any(hasattr(operand, "get_pair") for operand in operands):
        return _OPERATORS[type(op)](*operands)  # The result is a mixture of datasets.
    if not all(type(operand) in (int, float) and abs(operand) <= 1e18 for operand in operands):
        raise ValueError("arithmetic works on numbers of at most 1e18 only")
    if isinstance(op, ast.Pow) and abs(operands[1]) > 64:
        raise ValueError(f"the exponent {operands[1]} is too large")
    result = _OPERATORS[type(op)](*operands)
    if isinstance(result, complex):
        raise ValueError(f"{operands[0]} ** {operands[1]} is not a real number")
    return result
