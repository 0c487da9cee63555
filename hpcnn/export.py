"""Write a model, with the encoding of its inputs, for ONNX Runtime or as C source.

hpcnn export runs/houses houses.onnx
hpcnn export runs/flow model.c
"""

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from hpcnn import cli
from hpcnn.config import ExportConfig
from hpcnn.errors import UserError
from hpcnn.system.files import is_stream

if TYPE_CHECKING:
    from hpcnn.parallel.world import World


def _export(config: ExportConfig, world: "World") -> None:
    suffix = config.out.suffix.lower()
    if suffix == ".c":
        from hpcnn.interop.c_model import export
    elif suffix != ".onnx" and not is_stream(config.out):
        raise UserError(f"the exported file must end in .onnx or .c, not {config.out}")
    elif not find_spec("onnx"):
        raise UserError("export needs the onnx package: `pip install onnx`")
    else:
        from hpcnn.interop.onnx_model import export

    log = sys.stderr if is_stream(config.out) else sys.stdout
    world.on_root(lambda: print("\n".join(export(config)), file=log))


def main(arguments: Sequence[str] | None = None) -> None:
    cli.run("export", __doc__, ExportConfig, _export, arguments)


if __name__ == "__main__":
    main()
