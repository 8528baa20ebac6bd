"""A strict YAML parser: `1e-3` is a number, `no` and `on` are strings, and a repeated key is an error."""

import re
from typing import Any

import yaml

from archwright.core.errors import InputError
from archwright.core.settings import KeyPath

MAX_DEPTH = 32
MAX_VALUE_COUNT = 200_000
"""Each use of an alias counts, so that nested aliases can't expand exponentially."""

_MAX_NUMBER_LENGTH = 99  # Longer scalars stay strings, since `int` raises on thousands of digits.
_INTEGER_PATTERN = re.compile(r"[-+]?\d+(_\d+)*", re.ASCII)
_NUMBER_PATTERN = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_VALUES_BY_KEYWORD = {"true": True, "false": False, "null": None, "~": None, "": None}
_MERGE_KEY = "<<"


class YamlDocument:
    """A parsed YAML document with the line number of each key.

    Args:
        text: The YAML.
        source_name: The name by which error messages refer to `text`, such as its path.

    Attributes:
        value: The document as dicts, lists and scalars. It is None for an empty document.
        line_numbers: The line of each mapping key, counted from 1.

    Raises:
        InputError: If `text` is invalid YAML, repeats a key, or exceeds `MAX_DEPTH` or `MAX_VALUE_COUNT`.
    """

    def __init__(self, text: str, source_name: str) -> None:
        self._source_name = source_name
        self._value_count = 0
        self.line_numbers: dict[KeyPath, int] = {}
        # Text that was pasted from a web page may be indented with non-breaking spaces.
        root = self._compose_nodes(text.replace("\xa0", " "))
        self.value: Any = self._convert_node(root, ()) if root else None

    def format_location(self, key_path: KeyPath) -> str:
        """Return the prefix of an error message, with the line of `key_path` or of its nearest existing ancestor."""
        while key_path and key_path not in self.line_numbers:
            key_path = key_path[:-1]
        if not key_path:
            return f"{self._source_name}: "
        return f"{self._source_name}, line {self.line_numbers[key_path]}: "

    def _compose_nodes(self, text: str) -> yaml.Node | None:
        try:
            self._validate_nesting(text)  # Composing is recursive, so deep nesting would overflow the stack.
            root: yaml.Node | None = yaml.compose(text, yaml.BaseLoader)
            return root
        except yaml.MarkedYAMLError as error:
            location = self._source_name
            if error.problem_mark:
                location += f", line {error.problem_mark.line + 1}"
            problem = error.problem
            if error.problem_mark and text.startswith("\t", error.problem_mark.index):
                problem = "indent with spaces, not tabs"
            raise InputError(f"{location}: this is not valid YAML: {problem}") from error
        except yaml.YAMLError as error:
            raise InputError(f"{self._source_name} is not valid YAML: {str(error).splitlines()[0]}") from error

    def _validate_nesting(self, text: str) -> None:
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
                self._validate_depth(depth)
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1

    def _validate_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"{self._source_name} nests deeper than the limit of {MAX_DEPTH} levels")

    def _convert_node(self, node: yaml.Node, key_path: KeyPath) -> Any:
        self._validate_depth(len(key_path))  # An alias can refer to its own ancestor.
        self._value_count += 1
        if self._value_count > MAX_VALUE_COUNT:
            raise InputError(f"{self._source_name} has over {MAX_VALUE_COUNT:,} values, counting each use of an alias")
        if isinstance(node, yaml.ScalarNode):
            is_quoted = bool(node.style)
            return node.value if is_quoted else _parse_scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self._convert_node(item, (*key_path, index)) for index, item in enumerate(node.value)]
        return self._convert_mapping(node, key_path)

    def _convert_mapping(self, node: yaml.Node, key_path: KeyPath) -> dict[str, Any]:
        merged_items: dict[str, Any] = {}
        explicit_items: dict[str, Any] = {}
        for key_node, value_node in node.value:
            line_number = key_node.start_mark.line + 1
            location = f"{self._source_name}, line {line_number}"
            if not isinstance(key_node, yaml.ScalarNode):
                raise InputError(f"{location}: a key must be a string, not a list or mapping")
            key = key_node.value
            value_path = (*key_path, key)
            if key in explicit_items:
                raise InputError(f"{location}: {key!r} is repeated; it was on line {self.line_numbers[value_path]}")
            self.line_numbers[value_path] = line_number
            value = self._convert_node(value_node, value_path)
            if key == _MERGE_KEY and isinstance(value, dict):
                merged_items = value
            else:
                explicit_items[key] = value
        return merged_items | explicit_items


def _parse_scalar(text: str) -> Any:
    if len(text) <= _MAX_NUMBER_LENGTH and _NUMBER_PATTERN.fullmatch(text):
        return int(text) if _INTEGER_PATTERN.fullmatch(text) else float(text)
    return _VALUES_BY_KEYWORD.get(text.lower(), text)
