"""The header of an exported model, which is also its manual."""

from collections.abc import Iterator, Sequence

from hpcnn.interop.c_builder import quoted
from hpcnn.system.arithmetic import ceil_div

MARK = "/* Written by hpcnn export."
MOST_LISTED = 100
HEADER = """\
{mark} Compile the source as C99 or later, and link with -lm.
 *
 * Arrays hold one row after another, in the data's own units, and must not overlap. NaN is a
 * missing input. The functions keep no state and allocate nothing, so any threads may call them at
 * once. A call takes about {stack:,} KiB of stack.
{listing}
 */
#ifndef HPCNN_{prefix}_H
#define HPCNN_{prefix}_H

#define {macro}_INPUTS {inputs}
#define {macro}_OUTPUTS {outputs}

#ifdef __cplusplus
extern "C" {{
#endif

extern const char *const {prefix}_input_names[{macro}_INPUTS];
extern const char *const {prefix}_output_names[{macro}_OUTPUTS];

/* Those two numbers, for a language that cannot read this file. */
int {prefix}_inputs(void);
int {prefix}_outputs(void);

/* From x[rows][inputs] to y[rows][outputs]. In Fortran: x(inputs, rows) and y(outputs, rows). */
void {prefix}_predict(const double *x, double *y, int rows);

/* To jacobian[rows][outputs][inputs]. In Fortran: jacobian(inputs, outputs, rows). */
void {prefix}_jacobian(const double *x, double *jacobian, int rows);

#ifdef __cplusplus
}}
#endif
#endif
"""


def listing(kind: str, names: Sequence[str]) -> Iterator[str]:
    yield from (f"{kind} {place}: {quoted(name)}" for place, name in enumerate(names[:MOST_LISTED]))
    if len(names) > MOST_LISTED:
        yield f"and {len(names) - MOST_LISTED:,} more {kind}s"


def header_of(prefix: str, inputs: Sequence[str], outputs: Sequence[str], stack_bytes: int) -> str:
    lines = "", *listing("input", inputs), "", *listing("output", outputs)
    return HEADER.format(
        mark=MARK,
        prefix=prefix,
        macro=prefix.upper(),
        inputs=len(inputs),
        outputs=len(outputs),
        stack=ceil_div(stack_bytes, 1024) + 1,
        listing="\n".join(f" * {line}".rstrip() for line in lines),
    )
