"""Checks on a caller's arguments, so that a wrong one raises `Error` and names itself."""

import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from heddle._native import Error

Path = str | os.PathLike[str]
T = TypeVar("T")


def wrong_type(what: str, expected: str, value: object) -> Error:
    return Error(f"{what} must be {expected}, not {type(value).__name__}")


def as_text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(what, "a string", value)
    if not value.isascii() and any("\ud800" <= character <= "\udfff" for character in value):
        raise Error(f"{what} must be valid Unicode, not {value!r}")
    return value


def as_integer(what: str, value: Any, bits: int = 64) -> int:
    try:
        integer = operator.index(value)
    except TypeError:
        raise wrong_type(what, "an integer", value) from None
    if integer.bit_length() >= bits:
        raise Error(f"{what} is too large: {integer}")
    return integer


def as_path(what: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(what, "a path", value)
    path = os.fsdecode(value)
    if "\0" in path:
        raise Error(f"{what} holds a null character: {path!r}")
    return path


def as_list(what: str, value: Iterable[T]) -> list[T]:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise wrong_type(what, "a list or tuple", value)
    return list(value)


def as_named(what: str, value: Mapping[str, T] | None) -> dict[str, T]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise wrong_type(what, "a dict keyed by name", value)
    return {as_text(f"each name in {what}", name): item for name, item in value.items()}
