"""A saved model as one C99 file and its header, from raw numbers to answers and their Jacobian."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpcnn.config import ExportConfig
from hpcnn.data.target import LARGEST_LOG, Classes, Target, Values, spelt
from hpcnn.errors import UserError
from hpcnn.formats.model_file import locate
from hpcnn.inference.variables import joint_names
from hpcnn.interop.c_builder import Source, block, loop, quoted
from hpcnn.interop.c_header import MARK, header_of, listing
from hpcnn.interop.c_members import Member, Written, members_of
from hpcnn.kernels import Array
from hpcnn.system.files import protect, replacing
from hpcnn.tasks.loading import paths_of, read_all

MOST_WEIGHTS, MOST_STACK_BYTES = 1 << 23, 1 << 22
INCLUDES = ("float.h", "math.h", "stddef.h", "stdint.h", "string.h")


def _origins(target: Target) -> Array:
    """For each place in a row of results, the network's output, or -1 for a blank."""
    places = np.arange(target.width, dtype=float)[None]
    spread = target.with_blanks(places) if isinstance(target, Values) else places
    return np.asarray(np.nan_to_num(spread[0], nan=-1), int)


def _output_names(target: Target) -> list[str]:
    if isinstance(target, Classes):
        return [f"p_{spelt(label)}" for label in target.labels]
    return [target.names[origin] if origin >= 0 else "(blank)" for origin in _origins(target)]


def _spreading(source: Source, target: Target, out: str, each: int) -> list[str]:
    """Moves each output's `each` values to its place among the blanks, from the last one back."""
    if len(origins := _origins(target)) == target.width:
        return []
    origin = f"{source.constant(origins, 'int')}[i / {each}]"
    move = f"{out}[i] = {origin} < 0 ? NAN : {out}[(size_t){origin} * {each} + i % {each}];"
    return [block(f"for (size_t i = {len(origins) * each}; i--;)", [move])]


def _names(stem: str, names: Sequence[str]) -> str:
    lines = (f"{quoted(name)}," for name in names)
    array = block(f"const char *const {stem}_names[{len(names)}] =", lines)
    return f"{array};\n\nint {stem}s(void) {{ return {len(names)}; }}"


def _over_rows(
    name: str, out: str, sizes: tuple[int, int], parts: list[Written], ending: list[str]
) -> str:
    """`sizes` are those of a row of x, and of its results."""
    row = [
        f"memset({out}, 0, {sizes[1]} * sizeof *{out});",
        *(f"{part.name}(x, {out});" for part in parts),
        *ending,
    ]
    rows = block(f"for (; rows > 0; rows--, x += {sizes[0]}, {out} += {sizes[1]})", row)
    return block(f"void {name}(const double *x, double *{out}, int rows)", [rows])


def _texts(
    members: list[Member], prefix: str, inputs: list[str], outputs: list[str]
) -> tuple[list[str], int]:
    """The parts of the source, and the stack that they need."""
    source, is_log, width, count = Source(), members[0].is_log, len(inputs), len(outputs)
    if any((member.is_log != is_log).any() for member in members):
        raise UserError("only some of the members learned on a log scale: export them one by one")
    answers = [member.write_answers(source, inputs) for member in members]
    slopes = [member.write_slopes(source, inputs) for member in members]
    target = members[0].target
    to_values, to_slopes = (
        _spreading(source, target, "y", 1),
        _spreading(source, target, "jacobian", width),
    )
    if is_log.any():
        logs, limit = source.constant(is_log[_origins(target)], "int"), LARGEST_LOG
        clipped = f"y[i] < -{limit} ? -{limit} : y[i] > {limit} ? {limit} : y[i]"
        to_values += [loop("i", count, f"if ({logs}[i]) y[i] = exp({clipped});")]
        scale = loop("v", width, f"if ({logs}[i]) jacobian[(size_t)i * {width} + v] *= y[i];")
        to_slopes += [f"double y[{count}];", f"{prefix}_predict(x, y, 1);", loop("i", count, scale)]
    public = [
        _over_rows(f"{prefix}_predict", "y", (width, count), answers, to_values),
        _over_rows(f"{prefix}_jacobian", "jacobian", (width, width * count), slopes, to_slopes),
    ]
    names = _names(f"{prefix}_input", inputs), _names(f"{prefix}_output", outputs)
    stack = max(part.stack_bytes for part in answers + slopes) + 8 * count
    return [*source.parts_before(public), *public, *names], stack


def _check(config: ExportConfig, header: Path) -> None:
    if config.precision != "fp32":
        raise UserError(f"C is written in fp32, and only ONNX in {config.precision}")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]*", config.out.stem):
        raise UserError(
            f"the functions are named after the file, so {config.out.name!r} must start with a "
            "letter, and go on in letters, digits, _, - and ."
        )
    protect(list(map(locate, paths_of(config.run))), [config.out, header])
    if header.exists() and not header.read_bytes().startswith(MARK.encode()):
        raise UserError(f"{header} is in the way, and would be overwritten: give another name")


def export(config: ExportConfig) -> list[str]:
    """Returns a line about each input and output."""
    saved, header = read_all(config.run), config.out.with_suffix(".h")
    _check(config, header)
    if sum(t.size for one in saved.singles() for t in one.tensors.values()) > MOST_WEIGHTS:
        raise UserError(f"C source holds at most {MOST_WEIGHTS:,} weights: export to .onnx")
    members, prefix = list(members_of(saved)), re.sub(r"\W", "_", config.out.stem)
    inputs = joint_names(members[0].features, [member.input_names for member in members])
    outputs = _output_names(members[0].target)
    parts, stack = _texts(members, prefix, inputs, outputs)
    if stack > MOST_STACK_BYTES:
        raise UserError(f"a row would take {stack / 2**20:.1f} MiB of stack in C: export to .onnx")
    top = [f"{MARK} See {header.name}. */", f'#include "{header.name}"']
    includes = [f"#include <{name}>" for name in INCLUDES]
    with replacing(config.out) as source_file, replacing(header) as header_file:
        source_file.write("\n\n".join([*map("\n".join, (top, includes)), *parts]).encode() + b"\n")
        header_file.write(header_of(prefix, inputs, outputs, stack).encode())
    return [*listing("input", inputs), *listing("output", outputs)]
