"""Reads gin text into bindings. The only module that parses gin.

gin's own parser gives the statements. Its `import` lines are not used.
"""

import re
import tokenize
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gameagents.errors import InputError, unknown_name
from gameagents.files import user_path

MAX_FILE_BYTES = 1_000_000
MAX_FILES = 200


@dataclass(frozen=True)
class Reference:
    """`@scope/name()`."""

    scope: str
    name: str
    is_called: bool = True

    def __repr__(self) -> str:
        return f"@{self.scope}{'/' if self.scope else ''}{self.name}{'()' if self.is_called else ''}"


@dataclass(frozen=True)
class Macro:
    """`%name`."""

    name: str

    def __repr__(self) -> str:
        return f"%{self.name}"


REQUIRED_MACRO = Macro("gin.REQUIRED")


@dataclass(frozen=True)
class Binding:
    """`scope/section.parameter = value`. With no parameter, it defines a macro."""

    section: str
    parameter: str
    value: Any
    origin: str
    scope: str = ""

    @property
    def name(self) -> str:
        """As on the left of its line."""
        return f"{self.scope}/{self.section}.{self.parameter}".strip("/.")


def from_mapping(settings: Mapping[str, Any], origin: str) -> list[Binding]:
    """Take {"ppo.epochs": 2} or {"ppo": {"epochs": 2}}."""
    bindings = []
    for key, value in settings.items():
        section, _, parameter = key.rpartition(".")
        if section:
            bindings.append(Binding(section, parameter, value, origin))
        elif isinstance(value, Mapping):
            bindings += [Binding(key, name, item, origin) for name, item in value.items()]
        else:
            raise InputError(f"{origin}: {key!r} is not of the form 'name.parameter'")
    return bindings


def follow_macro(value: Any, bindings: Sequence[Binding]) -> Any:
    """The last definition of a macro, through any other macros. Other values stay as they are."""
    macros, seen = {binding.name: binding.value for binding in bindings if not binding.parameter}, set()
    while isinstance(value, Macro):
        if value.name not in macros:
            raise InputError(unknown_name("macro", value.name, macros))
        if value.name in seen:
            raise InputError(f"{value} is defined in a circle")
        seen.add(value.name)
        value = macros[value.name]
    return value


class GinReader:
    """Reads files and `--bind` texts, following their includes."""

    def __init__(self, shipped: Mapping[str, Path]) -> None:
        self._shipped = shipped
        self._open_files: list[Path] = []
        self._files_read = 0

    def read_file(self, name: str | Path, origin: str = "--gin") -> list[Binding]:
        path, label = self._find(str(name), origin)
        self._files_read += 1
        if self._files_read > MAX_FILES:
            raise InputError(f"{origin}: a config may include at most {MAX_FILES} files")
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_FILE_BYTES + 1)
        except UnicodeDecodeError:
            raise InputError(f"{label}: not UTF-8 text. Save the file as UTF-8.") from None
        except OSError as error:
            raise InputError(f"{label}: {error.strerror}") from None
        if len(text) > MAX_FILE_BYTES:
            raise InputError(f"{label}: a gin file may hold at most {MAX_FILE_BYTES:,} characters")
        self._open_files.append(path.resolve())
        try:
            return list(self._read(text, label, numbered=True))
        finally:
            self._open_files.pop()

    def read_bind(self, text: str) -> list[Binding]:
        return list(self._read(text, f"--bind {text!r}", numbered=False))

    def _find(self, name: str, origin: str) -> tuple[Path, str]:
        """Look beside the including file, in the working folder, then among the shipped configs."""
        written = user_path(name)
        candidates = {}
        including = self._open_files[-1] if self._open_files else None
        if including:
            candidates[including.parent / written] = str(including.parent / written)
        # A shipped file must mean the same in every working folder.
        if including not in [path.resolve() for path in self._shipped.values()]:
            candidates[written] = name
        if shipped := self._shipped.get(written.as_posix()):
            candidates[shipped] = name
        existing = [path for path in candidates if path.exists()]
        for path in existing:
            if path.resolve() not in self._open_files:
                return path, candidates[path]
        if existing:
            raise InputError(f"{origin}: {name!r} includes itself")
        neighbours = [written.parent / near.name for path in candidates for near in path.parent.glob("*.gin")]
        known = [*self._shipped, *map(str, neighbours)]
        raise InputError(f"{origin}: {unknown_name('gin file', name, known)}")

    def _read(self, text: str, label: str, numbered: bool) -> Iterator[Binding]:
        from gin import config_parser

        def place(line: int) -> str:
            return f"{label}:{line}" if numbered else label

        class Delegate(config_parser.ParserDelegate):
            def configurable_reference(self, scoped_name: str, evaluate: bool) -> Reference:
                scope, _, name = scoped_name.rpartition("/")
                return Reference(scope, name, evaluate)

            def macro(self, name: str) -> Macro:
                return REQUIRED_MACRO if name == REQUIRED_MACRO.name else Macro(name)

        statements: list[Any] = []
        parser = None
        try:
            with warnings.catch_warnings(action="ignore"):
                parser = config_parser.ConfigParser(text + "\n", Delegate())
                statements += parser
        except (SyntaxError, tokenize.TokenError, TypeError, RecursionError) as error:
            line, complaint = _explain(error, text, parser.current_token.start[0] if parser else 1)
            raise InputError(f"{place(line)}: {complaint}") from None

        for statement in statements:
            origin = place(statement.location.line_num)
            if isinstance(statement, config_parser.IncludeStatement):
                yield from self.read_file(statement.filename, origin)
            elif isinstance(statement, config_parser.ImportStatement):
                raise InputError(
                    f"{origin}: gin files cannot import code here. Remove the line: installed plugins "
                    "are found by themselves, and a local one is given with --plugin FILE.py."
                )
            elif isinstance(statement, config_parser.BindingStatement):
                scope, section, parameter, value, _ = statement
                yield Binding(section, parameter, value, origin, scope)


def _explain(error: Exception, text: str, line_number: int) -> tuple[int, str]:
    """Turn a parser's complaint into the line at fault and, for the usual slips, the fix."""
    lines = text.split("\n")
    if isinstance(error, SyntaxError) and error.lineno:
        line_number = error.lineno
    line_number = min(line_number, len(text.rstrip("\n").split("\n")))
    line = lines[line_number - 1].strip(" \t")
    name, _, value = (part.strip() for part in line.partition("#")[0].partition("="))
    literal = {"true": "True", "false": "False", "none": "None", "null": "None"}.get(value.lower())
    if odd := re.search("[\u00a0\u200b\u2018\u2019\u201c\u201d\u2013\u2212\ufeff\0]", line):
        advice = f"it holds the character U+{ord(odd[0]):04X}. Use plain quotes, spaces and minus signs."
    elif literal and literal != value:
        advice = f"write {name} = {literal}"
    elif re.fullmatch(r"-?(float\(.inf.*\)|(\w+\.)?inf)", value, re.IGNORECASE):
        advice = "write None for no limit, or a large number such as 1e30"
    elif re.match(r"[\w.]+\(", value):
        advice = "gin runs no Python. Write the value itself, or a reference such as @linear()"
    elif re.fullmatch(r"-?\d[\d,. ]*[kKM]?", value):
        advice = "write numbers like 1000000, 1_000_000, 1e6 or 0.5"
    elif re.fullmatch(r"[\w/.~:-]+", value) and re.fullmatch(r"[\w/.]+", name):
        advice = f"text needs quotes: {name} = {value!r}"
    elif re.match(r"[\[(]\s*[A-Za-z_]", value):
        advice = "each piece of text in a list needs quotes"
    elif re.match(r"include\s+[^'\"]", line):
        advice = "the file name needs quotes"
    elif isinstance(error, tokenize.TokenError):
        advice = "a bracket or quote on or before this line is never closed"
    elif "<ast." in str(error):
        advice = "a value is a number, text in quotes, True, False, None, or a list or dict of those"
    else:
        advice = f"{str(getattr(error, 'msg', error)).splitlines()[0]} A line reads: name.parameter = value"
    return line_number, f"cannot read {line[:200]!r}: {advice}"


def lines_of(bindings: Iterable[Binding]) -> list[str]:
    return [f"{binding.name} = {binding.value!r}" for binding in bindings]
