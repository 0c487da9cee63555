"""`hpcnn NAME` is `python -m hpcnn.NAME`."""

import sys
from importlib import import_module

from hpcnn import cli
from hpcnn.config.flags import show_help
from hpcnn.errors import UserError, suggestion

COMMANDS = (
    "train",
    "tune",
    "predict",
    "evaluate",
    "generate",
    "export",
    "distill",
    "cascade",
    "scaling",
    "plan",
    "doctor",
)


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in COMMANDS:
        import_module(f"hpcnn.{name}").main(arguments)
    elif name in ("-h", "--help"):
        lines = [f"  {c:10}{import_module(f'hpcnn.{c}').__doc__}".split("\n")[0] for c in COMMANDS]
        show_help("\n".join(["usage: hpcnn COMMAND [--help]", "", *lines]))
    else:
        cli.refuse(UserError(f"there is no command {name!r}{suggestion(name, COMMANDS)}"))


if __name__ == "__main__":
    main()
