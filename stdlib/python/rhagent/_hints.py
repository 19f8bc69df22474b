"""Resolves annotations into hints, the one model of a type that contracts and argument binding share.

Names are only looked up. One that is not there is marked unresolved: never guessed, imported or evaluated.
"""

from __future__ import annotations

import ast
import collections.abc
import dataclasses
import enum
import inspect
import sys
import types
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from rhagent._annotations import Written, alias_value, class_annotations, module_scope


@dataclass(frozen=True)
class Hint:
    """A type. `kind` and `name` are the contract's; `cls` is the class that a value should have."""

    kind: str
    name: str
    cls: Any = None
    arguments: tuple[Hint, ...] = ()
    values: tuple[object, ...] = ()
    description: str = ""
    required: bool | None = None  # set by `Required` and `NotRequired`


@dataclass(frozen=True)
class Field:
    """A public field of a dataclass, TypedDict, NamedTuple or Pydantic model."""

    name: str
    hint: Hint
    required: bool
    has_default: bool
    default_is_none: bool


ANY = Hint("any", "Any")
NULL = Hint("null", "None")
_MISSING = object()
_QUALIFIERS = {"Required": True, "NotRequired": False, "ReadOnly": None, "Final": None}


def resolve(written: Written | None) -> Hint:
    """Give the hint for an annotation; no annotation means any value."""
    return ANY if written is None else _Resolver(written.scope, ()).hint(written.annotation)


def hint_of(annotation: object) -> Hint:
    """Give the hint for a type that is already an object, such as a dataclass or `list[Finding]`."""
    return resolve(Written(annotation, module_scope(annotation)))


def fields_of(cls: Any) -> list[Field] | None:
    """Give the public fields of a class, or None when it is not made of fields."""
    # name -> (required, has a default, the default is None)
    facts: dict[str, tuple[bool, bool, bool]] = {}
    fallback: dict[str, Written] = {}
    if dataclasses.is_dataclass(cls):
        for field in dataclasses.fields(cls):
            defaulted = field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
            facts[field.name] = (not defaulted, defaulted, field.default is None)
            fallback[field.name] = Written(field.type, module_scope(cls))
    elif is_typed_dict(cls):
        facts = {name: (name in cls.__required_keys__, False, False) for name in class_annotations(cls)}
    elif issubclass(cls, tuple) and hasattr(cls, "_field_defaults"):
        defaults = cls._field_defaults
        facts = {name: (name not in defaults, name in defaults, defaults.get(name, 0) is None) for name in cls._fields}
    elif is_model(cls):
        models = cls.model_fields.items()
        facts = {name: (info.is_required(), not info.is_required(), info.default is None) for name, info in models}
    else:
        return None
    annotations = fallback | class_annotations(typing.cast(type, cls))
    found = []
    for name, (required, has_default, default_is_none) in facts.items():
        if is_typed_dict(cls) or not name.startswith("_"):
            hint = resolve(annotations.get(name))
            required = required if hint.required is None else hint.required
            found.append(Field(name, hint, required, has_default, default_is_none))
    return found


def is_typed_dict(cls: Any) -> bool:
    """Tell whether a class is a TypedDict, from `typing` or from `typing_extensions`."""
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def is_model(cls: Any) -> bool:
    """Tell whether a class is a Pydantic 2 model, without importing Pydantic."""
    return any(base.__name__ == "BaseModel" and "model_validate" in vars(base) for base in cls.__mro__)


def json_choice(value: object) -> object:
    """Give the JSON that stands for a literal or an enum member: its value, or its name when that is no scalar."""
    if not isinstance(value, enum.Enum):
        return value
    plain = value.value
    is_scalar = plain is None or isinstance(plain, str | int) or (isinstance(plain, float) and plain - plain == 0)
    return plain if is_scalar else value.name


def _special_form(value: object) -> str:
    """Give the name of a form from `typing`, such as `Optional`, or nothing."""
    if getattr(value, "__module__", None) not in ("typing", "typing_extensions"):
        return ""
    return getattr(value, "_name", None) or getattr(value, "__name__", "")


def _is_alias(value: object) -> bool:
    return type(value).__name__ == "TypeAliasType"


class _Resolver:
    """Resolves in one scope. `open_names` holds the aliases being expanded, so that a recursive one ends."""

    def __init__(self, scope: Mapping[str, object], open_names: tuple[object, ...]) -> None:
        self.scope = scope
        self.open_names = open_names

    def hint(self, value: Any) -> Hint:
        if isinstance(value, Hint):
            return value
        if isinstance(value, ast.expr):
            return self._syntax(value)
        if isinstance(value, str):
            return self._text(value)
        if value is None or value is type(None):
            return NULL
        if value is inspect.Parameter.empty or value is Any or isinstance(value, typing.TypeVar):
            return ANY
        if isinstance(value, typing.ForwardRef):
            module = sys.modules.get(value.__forward_module__ or "")
            scope = {**self.scope, **vars(module)} if module else self.scope
            return _Resolver(scope, self.open_names).hint(value.__forward_arg__)
        if isinstance(value, typing.NewType):
            return self.hint(value.__supertype__)
        if _is_alias(value):
            return self._alias(value, ())
        if (origin := typing.get_origin(value)) is not None:
            return self._subscript(origin, typing.get_args(value)) or Hint("unresolved", origin.__name__)
        if isinstance(value, type):
            if value in (str, int, float, bool, bytes):
                return Hint("scalar", value.__name__, value)
            return Hint("record" if dataclasses.is_dataclass(value) else "opaque", value.__name__, value)
        return Hint("unresolved", "..." if value is ... else _special_form(value) or type(value).__name__)

    def _text(self, text: str) -> Hint:
        if text in self.open_names:
            return Hint("reference", text)
        try:
            node = ast.parse(f"({text}\n)", mode="eval").body
        except (SyntaxError, ValueError):
            return Hint("unresolved", text)
        return _Resolver(self.scope, (*self.open_names, text)).hint(node)

    def _syntax(self, node: ast.expr) -> Hint:
        hint = None
        if isinstance(node, ast.Constant) and (node.value is None or isinstance(node.value, str)):
            return self.hint(node.value)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            return Hint("union", "union", arguments=self._each([node.left, node.right]))
        if isinstance(node, ast.Subscript):
            base = self._look_up(node.value)
            items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            hint = self._subscript(typing.get_origin(base) or base, tuple(items))
        elif (value := self._look_up(node)) is not _MISSING:
            hint = self.hint(value)
            if isinstance(value, str) and hint.kind == "unresolved":
                hint = None  # the variable was no alias after all, and its content must not be exported
        return hint or Hint("unresolved", ast.unparse(node))

    def _subscript(self, base: Any, items: tuple[Any, ...]) -> Hint | None:
        form = _special_form(base)
        if form == "Annotated" and items:
            meanings = [text for text in map(self._constant, items[1:]) if type(text) is str]
            inner = self.hint(items[0])
            return replace(inner, description="\n".join(meanings)) if meanings else inner
        if form in _QUALIFIERS and items:
            inner = self.hint(items[0])
            return inner if _QUALIFIERS[form] is None else replace(inner, required=_QUALIFIERS[form])
        if form == "Literal":
            return self._literal(items)
        if form == "Optional":
            return Hint("union", "union", arguments=(*self._each(items), NULL))
        if form == "Union" or base is types.UnionType:
            return Hint("union", "union", arguments=self._each(items))
        if _is_alias(base):
            return self._alias(base, self._each(items))
        if not isinstance(base, type) or base is typing.cast(object, collections.abc.Callable):
            return None
        if dataclasses.is_dataclass(base) or is_typed_dict(base):
            return self.hint(base)
        return Hint("generic", base.__name__, base, self._each(items))

    def _literal(self, items: tuple[Any, ...]) -> Hint | None:
        values: list[object] = []
        for item in items:
            value = self._constant(item)
            if value is None or isinstance(value, str | int | enum.Enum):
                values.append(value)
            elif (nested := self.hint(item)).kind == "literal":
                values.extend(nested.values)
            else:
                return None
        return Hint("literal", "Literal", values=tuple(values))

    def _alias(self, alias: Any, arguments: tuple[Hint, ...]) -> Hint:
        if alias in self.open_names:
            return Hint("reference", alias.__name__)
        written = alias_value(alias)
        if written is None:
            return Hint("unresolved", alias.__name__)
        given = {variable.__name__: hint for variable, hint in zip(alias.__type_params__, arguments, strict=False)}
        return _Resolver({**written.scope, **given}, (*self.open_names, alias)).hint(written.annotation)

    def _each(self, items: Iterable[object]) -> tuple[Hint, ...]:
        return tuple(self.hint(item) for item in items)

    def _constant(self, item: object) -> object:
        if not isinstance(item, ast.expr):
            return item
        try:
            return ast.literal_eval(item)
        except (TypeError, ValueError):
            return self._look_up(item)

    def _look_up(self, node: ast.expr) -> object:
        if isinstance(node, ast.Name):
            return self.scope.get(node.id, _MISSING)
        if isinstance(node, ast.Attribute):
            parent = self._look_up(node.value)
            if isinstance(parent, enum.EnumMeta):
                return parent.__members__.get(node.attr, _MISSING)
            if isinstance(parent, types.ModuleType | type):
                return vars(parent).get(node.attr, _MISSING)  # `getattr` could import
        return _MISSING
