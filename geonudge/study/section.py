"""The base of every part of a study or catalog, and the wording of their errors."""

import difflib
import os
import reprlib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator


def suggest(name: object, known: Iterable[object]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    names = {str(item).lower(): str(item) for item in known}
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    if nearest:
        return f"Did you mean {names[nearest[0]]!r}?"
    listed = list(names.values())
    return f"Choose from: {', '.join(listed[:60]) or 'none'}{', ...' * (len(listed) > 60)}."


class Section(BaseModel):
    """Frozen keys. An unknown key is refused with the nearest known one."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @classmethod
    def expand(cls, value: Any) -> Any:
        """The keys that a short form, such as a bare path, stands for."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        keys = value if isinstance(value, cls) else cls.expand(value)
        if isinstance(keys, cls):
            return keys
        if not isinstance(keys, Mapping):
            known = ", ".join(cls.model_fields)
            raise ValueError(f"{reprlib.repr(value)} should be `key: value` pairs, from: {known}")
        for key in keys:
            if key in cls.model_fields:
                continue
            if str(key)[:1].isdigit() and keys[key] is None:
                raise ValueError(
                    f"a comma inside braces cut a number before {key!r}: write it like 0.15 or 1200"
                )
            raise ValueError(f"unknown key {key!r}. {suggest(key, cls.model_fields)}")
        return {key: item for key, item in keys.items() if item is not None}


def explain(error: ValidationError) -> str:
    """The first problem, as `key.key: what is wrong`."""
    problems = error.errors()
    # Of a union's branches, the one that got furthest into the value is the one that was meant.
    rivals = [item for item in problems if item["loc"][:1] == problems[0]["loc"][:1]]
    problem = max(rivals, key=lambda item: (item["type"] == "value_error", len(item["loc"])))
    # Pydantic names the branches of a union in the location; users never typed those.
    keys = [str(key) for key in problem["loc"] if "[" not in str(key) and key not in _BRANCHES]
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        message = "this key is required: add it"
    else:
        rule = problem["msg"].removeprefix("Input ")
        message = f"{reprlib.repr(problem['input'])} is not allowed: it {rule[0].lower()}{rule[1:]}"
    return f"{'.'.join(keys)}: {message}" if keys else message


_BRANCHES = ("int", "str", "float", "bool", "constrained-int", "constrained-float")


def _clean_path(value: Any) -> Any:
    if not isinstance(value, str | os.PathLike):
        return value
    text = os.fspath(value)
    if not text.isprintable():
        raise ValueError(
            f"the path {text!r} holds a control character, as a backslash inside double quotes "
            "makes: use forward slashes or single quotes"
        )
    return text.replace("\\", "/")


def as_tuple(value: Any) -> Any:
    """Lets one item stand for a list of one."""
    return value if isinstance(value, list | tuple) else (value,)


PathText = Annotated[str, BeforeValidator(_clean_path)]
