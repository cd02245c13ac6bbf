"""Parses user-written YAML (configs, cards, sweeps, manifests), with size limits and located errors."""

import io
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.scanner import Scanner, ScannerError

from insight_toolkit.common.errors import UserError

MAX_BYTES = 128 * 1024
MAX_DEPTH = 20
MAX_VALUES = 10_000


Key = tuple[str | int, ...]
"""The path of a value from the root of a document, such as ("train", "horizon")."""
Locate = Callable[[Key], str]
"""Returns the source location of a key, such as "pong.yaml, line 3"."""


def read_yaml(path: str | Path) -> Any:
    """Return the data in the file `path`, or None if it is empty. Raises `UserError`."""
    return parse_yaml(_read_bytes(Path(path)), str(path))


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Return the data in `text`. Raises `UserError` with a message that starts with `source`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            _check_limits(text, source)
            documents = [data for data in _create_yaml().load_all(text) if data is not None]
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = ", ".join(part for part in (error.context, error.problem) if part)
        if "\xa0".encode() in (text if isinstance(text, bytes) else text.encode(errors="replace")):
            problem += ". It contains no-break spaces (U+00A0); replace them with plain spaces"
        raise UserError(f"{source}, line {mark.line + 1}: not valid YAML: {problem:.300}.") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        # ruamel lets built-in errors through for values such as 2020-13-45 and `!!bool maybe`.
        problem = str(error).partition("\n")[0]
        raise UserError(f"{source} is not valid YAML in UTF-8: {problem:.300}") from None
    if len(documents) > 1:
        raise UserError(f"{source} contains more than one document. Remove the line `---` between them.")
    return documents[0] if documents else None


def dump_yaml(data: Any) -> str:
    yaml = _create_yaml()
    yaml.default_flow_style = False
    yaml.width = 110
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    stream = io.StringIO()
    yaml.dump(data, stream)
    return stream.getvalue()


def make_locator(source: str | Path) -> Locate:
    """Return a `Locate` for the file at a `Path`. A string `source` is the location of every key."""

    def locate(key: Key) -> str:
        if isinstance(source, str):
            return source
        if not lines:
            lines[()] = 0
            if source.is_file():
                with warnings.catch_warnings(action="ignore"):
                    for document in _create_yaml().compose_all(_read_bytes(source)):
                        lines.update(_iter_key_lines(document, ()))
        line = next(lines[key[:length]] for length in range(len(key), -1, -1) if key[:length] in lines)
        return f"{source}, line {line}" if line else str(source)

    lines: dict[Key, int] = {}
    return locate


class _TabScanner(Scanner):
    """YAML allows tabs anywhere but in indentation. ruamel alone rejects them after values too."""

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while self.reader.peek() == "\t":
            is_indentation = self.allow_simple_key
            while self.reader.peek() in " \t":
                self.reader.forward()
            if is_indentation and self.reader.peek() not in "#\r\n\0":
                raise ScannerError(None, None, "indent with spaces, not tabs", self.reader.get_mark())
            super().scan_to_next_token()


def _create_yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = _TabScanner
    return yaml


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of {MAX_BYTES // 1024} KB.")
    return content


def _check_limits(text: str | bytes, source: str) -> None:
    """Check the depth and value count that the document has with aliases expanded, without building it."""
    value_count = 0
    anchors: dict[str, tuple[int, int]] = {}
    stack: list[list[Any]] = []  # (anchor, value count at its start, depth) of each open collection.
    for event in _create_yaml().parse(text):
        depth = 0
        if isinstance(event, events.AliasEvent):
            size, depth = anchors.get(event.anchor, (1, 0))
            value_count += size
        elif isinstance(event, events.ScalarEvent):
            value_count += 1
            anchors[event.anchor] = (1, 0)
        elif isinstance(event, events.CollectionStartEvent):
            anchors[event.anchor] = (1, MAX_DEPTH)  # A recursive alias has unbounded depth.
            stack.append([event.anchor, value_count, 1])
            value_count += 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start_count, depth = stack.pop()
            anchors[anchor] = (value_count - start_count, depth)
        if stack:
            stack[-1][2] = max(stack[-1][2], depth + 1)
        if len(stack) + depth > MAX_DEPTH:
            raise UserError(f"{source} is nested deeper than the limit of {MAX_DEPTH} levels.")
        if value_count > MAX_VALUES:
            raise UserError(f"{source} exceeds the limit of {MAX_VALUES:,} keys and values.")


def _iter_key_lines(node: nodes.Node | None, prefix: Key) -> Iterator[tuple[Key, int]]:
    children: list[tuple[str | int, nodes.Node, nodes.Node]] = []
    if isinstance(node, nodes.MappingNode):
        children = [(str(name.value), name, value) for name, value in node.value]
    elif isinstance(node, nodes.SequenceNode):
        children = [(index, item, item) for index, item in enumerate(node.value)]
    for name, start, child in children:
        yield (*prefix, name), start.start_mark.line + 1
        yield from _iter_key_lines(child, (*prefix, name))
