"""Safe reading of YAML files, with errors that name the file, the entry and a likely fix.

``where`` is the start of a message, such as "jobs.yaml, job 'winter'".
"""

import difflib
import os
import re
import reprlib
from collections.abc import Collection, Hashable
from pathlib import Path
from typing import Any

import yaml

_KIND_NAMES = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a mapping of keys to values",
}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value == "<<":
                continue
            if key.value in seen:
                problem = f"the key {key.value!r} appears twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
            key.tag = "tag:yaml.org,2002:str"  # an entry may be named 1998, or no
        return super().construct_mapping(node, deep)


# Dates stay text: 30 February is a day in some calendars.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
# So do on, off, yes and no: ON is October and November.
_Loader.add_constructor(
    "tag:yaml.org,2002:bool",
    lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value),
)
# Numbers are read as people mean them: 040 is not octal, and 1e-3 is not text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"[-+]?\d+$"), "-+0")
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789"
)
_Loader.add_constructor(
    "tag:yaml.org,2002:int",
    lambda _, node: (
        int(node.value) if re.fullmatch(r"[-+]?\d[\d_]*(?<!_)", node.value) else node.value
    ),
)


def read_yaml(path: str | os.PathLike[str]) -> Any:
    """The file's plain data. Keys and dates are always text."""
    try:
        return yaml.load(Path(path).read_bytes(), _Loader)
    except FileNotFoundError:
        raise FileNotFoundError(f"{path}: no such file") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"{path}{line}: not valid YAML: {_problem(error, path)}") from None
    except yaml.YAMLError as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{path}: not YAML text in UTF-8 or UTF-16: {cause}") from None


def _problem(error: yaml.MarkedYAMLError, path: str | os.PathLike[str]) -> str:
    """The parser's complaint, with the causes that cannot be seen in an editor."""
    problem = str(error.problem).replace("character '\\t'", "a tab (indent with spaces)")
    lines = Path(path).read_text("utf-8", "replace").splitlines()
    pasted = [number for number, line in enumerate(lines, 1) if "\N{NO-BREAK SPACE}" in line]
    return f"{problem} (line {pasted[0]} has a no-break space)" if pasted else problem


def suggestion(name: object, choices: Collection[str]) -> str:
    """The end of a message about an unknown name: the nearest spelling, else the choices."""
    spellings = {choice.lower(): choice for choice in choices}
    if near := difflib.get_close_matches(str(name).lower(), spellings, n=1):
        return f"did you mean {spellings[near[0]]!r}?"
    return f"use one of {', '.join(choices)}" if choices else "there are none"


def check_keys(
    entry: Any, allowed: Collection[str], where: str, *, required: Collection[str] = ()
) -> dict[str, Any]:
    """The entry, which must be a mapping with the required keys and only allowed ones."""
    if not isinstance(entry, dict):
        found = "nothing" if entry is None else reprlib.repr(entry)
        raise ValueError(f"{where}: expected keys such as {', '.join(allowed)}; got {found}")
    for key in entry:
        if key not in allowed:
            raise ValueError(f"{where}: unknown key {key!r}; {suggestion(key, allowed)}")
    for key in required:
        if entry.get(key) is None:
            raise ValueError(f"{where}: the key {key!r} is missing")
    return entry


def check_type(value: Any, kinds: type | tuple[type, ...], key: str, where: str) -> Any:
    """The value, which must be of one of the types. A whole number is also a number."""
    kinds = kinds if isinstance(kinds, tuple) else (kinds,)
    if type(value) in kinds or (type(value) is int and float in kinds):
        return value
    expected = " or ".join(_KIND_NAMES.get(kind, kind.__name__) for kind in kinds)
    raise ValueError(f"{where}: {key} must be {expected}; got {reprlib.repr(value)}")


def check_choice(value: Any, choices: Collection[str], key: str, where: str) -> str:
    """The value, which must be one of the choices."""
    if isinstance(value, str) and value in choices:
        return value
    raise ValueError(f"{where}: unknown {key} {reprlib.repr(value)}; {suggestion(value, choices)}")
