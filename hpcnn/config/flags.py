"""From a command line, and any --config file, to a command's options."""

import argparse
import dataclasses
import re
import sys
import tomllib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NoReturn

from hpcnn.config.options import SWITCH, Group, Options, all_options, build, flag
from hpcnn.errors import UserError, suggestion
from hpcnn.system import launcher
from hpcnn.system.decoding import as_text


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(message)

    def print_help(self, file: object = None) -> NoReturn:
        show_help(self.format_help())


def show_help(text: str) -> NoReturn:
    if launcher.rank() == 0:
        print(text.rstrip())
    sys.exit(0)


def _add_options(parser: _Parser, group: type[Options], title: str | None = None) -> None:
    section = parser.add_argument_group(title) if title else parser
    for field in dataclasses.fields(group):
        if isinstance(field.default, Options):
            _add_options(parser, type(field.default), field.default.__doc__)
        if not field.metadata:
            continue
        kind, text = field.metadata["kind"], field.metadata["help"].replace("%", "%%")
        settings: dict[str, Any] = {"nargs": "+"} if kind.repeats else {}
        settings |= {"action": "extend"} if kind.adds_up else {}
        if field.metadata["positional"]:
            settings = {"nargs": "*"} if kind.repeats else {}
            section.add_argument(field.name, metavar=field.name.upper(), help=text, **settings)
            continue
        if kind is SWITCH:
            section.add_argument(flag(field.name), action="store_true", help=text)
            continue
        if field.default not in (None, ()):
            text += f" (default: {field.default[0] if kind.repeats else field.default})"  # type: ignore[index]
        section.add_argument(flag(field.name), metavar=kind.metavar, help=text, **settings)


def _read_config(path: Path, known: Collection[str]) -> dict[str, Any]:
    try:
        with as_text(path.open("rb")) as text:
            found = tomllib.loads(text.read())
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise UserError(f"cannot read {path}: {error}") from error
    values = {name.replace("-", "_").lower(): value for name, value in found.items()}
    if name := min(values.keys() - known, default=None):
        raise UserError(f"{path}: there is no option {name!r}{suggestion(name, known)}")
    return values


def _joined(arguments: Sequence[str]) -> list[str]:
    """argparse would take the value in `--target -2,-1` for another flag."""
    words: list[str] = []
    for word in arguments:
        if re.match(r"-\.?\d", word) and words and re.fullmatch(r"--[\w-]+", words[-1]):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def without(arguments: Sequence[str], group: type[Options], names: Collection[str]) -> list[str]:
    """A valid command line, less some of its options."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    for name, field in all_options(group).items():
        if name in names:
            is_switch = field.metadata["kind"] is SWITCH
            parser.add_argument(flag(name), action="store_true" if is_switch else "store")
    return parser.parse_known_args(_joined(arguments))[1]


def parse(name: str, about: str, group: type[Group], arguments: Sequence[str] | None) -> Group:
    known = all_options(group)
    positionals = [key.upper() for key, field in known.items() if field.metadata["positional"]]
    parser = _Parser(
        prog=f"hpcnn {name}",
        usage=" ".join(["%(prog)s", *positionals, "[options]"]),
        description=about,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    _add_options(parser, group)
    given, unknown = parser.parse_known_args(
        _joined(sys.argv[1:] if arguments is None else arguments)
    )
    if "file" in known:  # argparse loses positionals that follow an option
        loose = [word for word in unknown if word == "-" or not word.startswith("-")]
        given.file = [*getattr(given, "file", []), *loose]
        unknown = [word for word in unknown if word not in loose]
    if unknown:
        word = unknown[0].partition("=")[0]
        flags = [flag(key) for key in known if key.upper() not in positionals]
        raise UserError(f"{name} has no option {word!r}{suggestion(word, flags)}")
    from_file = _read_config(Path(given.config), known) if "config" in given else {}
    return build(group, from_file | vars(given))
