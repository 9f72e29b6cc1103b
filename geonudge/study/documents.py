"""Reading the YAML of studies and catalogs, without the format's silent surprises."""

import re
from pathlib import Path
from typing import Any

import yaml

from geonudge.errors import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    """Keeps keys and zero-padded codes as typed, and refuses a key given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value == "<<":
                continue
            if key.value in seen:
                problem = f"the key {key.value!r} is given twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
            key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)

    def construct_integer(self, node: yaml.ScalarNode) -> int | str:
        # YAML 1.1 would read the ZIP code 02134 as octal, and 1:30 as 90.
        plain = re.fullmatch(r"0|[-+]?[1-9][\d_]*", node.value)
        return self.construct_yaml_int(node) if plain else node.value


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_integer)


def read_document(path: Path) -> dict[str, Any]:
    """The keys of a YAML (or JSON) file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of 1 MB. Is it the YAML file you meant?")
        loader = _Loader(path.read_bytes())
        root = loader.get_single_node()
        _check_size(root, path)
        keys = root and loader.construct_document(root)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except yaml.reader.ReaderError:
        raise InputError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
    except yaml.MarkedYAMLError as error:
        raise InputError(_explain_syntax(error, path)) from None
    except RecursionError:
        raise _too_deep(path) from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} holds an impossible value: {error}. Correct it.") from None
    if not isinstance(keys, dict):
        raise InputError(f"{path} holds no `key: value` lines. `geonudge init` writes an example.")
    return keys


def _too_deep(path: Path) -> InputError:
    return InputError(
        f"{path} is over the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values, counting "
        "repeats by alias. Flatten it."
    )


def _check_size(root: yaml.Node | None, path: Path) -> None:
    """Counts values level by level, so that aliases cannot multiply without end."""
    level, count = [root], 0
    for _ in range(MAX_DEPTH):
        below: list[Any] = []
        for node in level:
            if isinstance(node, yaml.MappingNode):
                below.extend(item for pair in node.value for item in pair)
            elif isinstance(node, yaml.SequenceNode):
                below.extend(node.value)
            if count + len(below) > MAX_VALUES:
                raise _too_deep(path)
        level, count = below, count + len(below)
    if level:
        raise _too_deep(path)


def _explain_syntax(error: yaml.MarkedYAMLError, path: Path) -> str:
    problem = error.problem or "not valid YAML"
    if "'\\t'" in problem:
        problem = "YAML allows no tabs; use spaces"
    elif "escape" in problem:
        problem = "a backslash inside double quotes; use forward slashes or single quotes"
    elif error.context or "mapping values" in problem:
        problem += "; check the indentation and brackets, and quote text that holds : * { or ,"
    line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
    return f"{path}{line}: {problem}."
