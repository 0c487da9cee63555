"""What operations and optimizers ask of a device.

Arrays are float32 and contiguous unless said otherwise, and results go into `out`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

T = TypeVar("T")
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


class Link(NamedTuple):
    """out = a (kind) b, by registers. A function of a writes its derivative to b."""

    kind: str
    a: int
    b: int
    out: int
    accumulate: bool = False
    slope: float = 0

    @property
    def is_function(self) -> bool:
        return self.kind not in ("add", "subtract", "multiply", "divide")


class Packed(Protocol):
    """The right side of a product, copied into the order in which the kernels read it."""

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def shape(self) -> tuple[int, int]: ...


class Trace(Protocol):
    def record(self, function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
        """Call it, and keep the call. The commonest kernels then need no interpreter.

        A random key that is given as an array of one uint64 is read anew each time.
        """


class Backend(Protocol):
    def pack(self, b: Array, precision: str = "fp32") -> Packed:
        """A float32 matrix is converted to the precision. int8 and int16 are kept as they are."""

    def empty(self, size: int) -> Array:
        """A vector that starts on a cache line."""

    def values_a_lane(self, precision: str) -> int:
        """How many values one multiplication takes from 32 bits, on this path."""

    def gemm(
        self,
        a: Array,
        b: Array | Packed,
        out: Array | None = None,
        accumulate: bool = False,
        bias: Array | None = None,
        slope: float | None = None,
        gate: Array | None = None,
        precision: str = "fp32",
        a_dither: int = 0,
        b_dither: int = 0,
        any_order: bool = False,
        function: str | None = None,
        derivative: Array | None = None,
    ) -> Array:
        """out = a b [+ out] [+ bias], where a and b have contiguous rows or contiguous columns.

        Given a slope, the result is multiplied by it wherever `gate` is not positive. The gate is
        the result itself by default, which makes a rectifier; a rectifier's output makes its
        gradient.

        The operands are rounded to the precision, or to that of a packed b. In fixed point, a
        dither other than 0 is the key with which that operand is rounded stochastically.

        With `any_order` the threads may share out a deep sum, whose rounding then depends on them.

        A `function` is applied last, as `activate` would, to a contiguous `out`.
        """

    def convolve(
        self,
        x: Array,
        pixels: Array,
        taps: Array,
        w: Array | Packed,
        out: Array,
        places: Array,
        accumulate: bool = False,
        bias: Array | None = None,
        slope: float | None = None,
        precision: str = "fp32",
        dither: int = 0,
    ) -> None:
        """As `gemm`, where a[i, k] is x.flat[pixels[i] + taps[k]], and row i starts at places[i].

        In fixed point each of the images x[n] has one scale.
        """

    def convolve_weights(
        self, x: Array, pixels: Array, taps: Array, dz: Array, places: Array, out: Array
    ) -> None:
        """The gradient of that product's w, given that of its result."""

    def winograd_prepare(self, kernel: Array) -> Array:
        """From a kernel of 9 inputs x outputs, both multiples of 16, to what `winograd` takes."""

    def winograd(
        self,
        x: Array,
        prepared: Array,
        out: Array,
        added: Array | None = None,
        bias: Array | None = None,
    ) -> None:
        """out = x * kernel + added, within the border. With a bias: rectified, and with a
        border.
        """

    def winograd_kernel(self, x: Array, dz: Array, out: Array) -> None:
        """The gradient of that kernel, given that of the result with a border of zeros."""

    def slide(
        self,
        x: Array,
        kernel: Packed,
        out: Array,
        added: Array | None = None,
        bias: Array | None = None,
        dither: int = 0,
    ) -> None:
        """As `winograd`, in int8 with a scale for each image, for up to 112 inputs."""

    def slide_kernel(self, x: Array, dz: Array, out: Array, dither: int = 0) -> None:
        """As `winograd_kernel`, in int8 with a scale for each channel of a few images."""

    def add_up(self, terms: Array, out: Array, accumulate: bool = False) -> None:
        """`terms` has the size of `out`, or rows of that size, which are added in their order.

        Either may be uint16, which holds bf16, though such an `out` cannot accumulate.
        """

    def sgd(
        self,
        values: Array,
        gradient: Array,
        velocity: Array,
        rate: float,
        scale: float,
        decay: float,
        momentum: float,
        rows: Array | None = None,
    ) -> None:
        """One step along scale * gradient + decay * values, for all values or for some rows.

        For all values, the gradient may be terms, as `add_up` takes them.
        """

    def adam(
        self,
        values: Array,
        gradient: Array,
        first: Array,
        second: Array,
        rate: float,
        scale: float,
        decay: float,
        beta1: float,
        beta2: float,
        epsilon: float,
        step: int,
        rows: Array | None = None,
        shrink: float = 0,
    ) -> None:
        """As `sgd`. Steps count from 1. Each value first loses the share `shrink` of itself."""

    def softmax(self, logits: Array, out: Array) -> None: ...

    def softmax_loss(
        self,
        logits: Array,
        labels: Array,
        weights: Array | None,
        gradient: Array | None,
        scale: float,
    ) -> float:
        """The sum of the rows' losses, for int32 labels. Writes `scale` times its gradient."""

    def squared_loss(
        self,
        outputs: Array,
        targets: Array,
        weights: Array | None,
        gradient: Array | None,
        scale: float,
    ) -> float:
        """As `softmax_loss`. A row's loss is its mean squared error."""

    def activate(
        self,
        function: str,
        slope: float,
        x: Array,
        out: Array,
        gradient: Array | None = None,
        derivative: Array | None = None,
    ) -> None:
        """out = f(x), and derivative = f'(x). Only the rectifier has a slope, below 0.

        Given a gradient, for rectifier, sigmoid or tanh: out = gradient * f', where f gave x.
        """

    def combine(self, kind: str, a: Array, b: Array, out: Array, accumulate: bool = False) -> None:
        """add, subtract, multiply or divide. An operand may be one value, row or column."""

    def chain(self, links: list[Link], arrays: int, constants: list[float]) -> Callable[..., None]:
        """A kernel that takes so many arrays of one size, and runs the links on each piece.

        Registers are those arrays, then the constants, and then scratch.
        """

    def normalise(
        self,
        x: Array,
        gain: Array,
        shift: Array | None,
        epsilon: float,
        statistics: Array,
        out: Array,
    ) -> None:
        """Layer norm of each row, or with no shift RMS norm. `statistics` is [rows, 2]."""

    def normalise_back(
        self,
        x: Array,
        gain: Array,
        shift: Array | None,
        statistics: Array,
        gradient: Array,
        sums: Array,
    ) -> None:
        """The gradient becomes x's. The rows of `sums` add up to the gain's and the shift's."""

    def uniform(
        self, key: int, rows: Array, first_column: int, low: float, high: float, out: Array
    ) -> None:
        """A block of the random matrix that `key` names. Rows are int64."""

    def dropout(
        self, key: int, rows: Array, first_column: int, rate: float, x: Array, out: Array
    ) -> None:
        """Zero where that block, on [0, 1), is under `rate`, and x / (1 - rate) elsewhere."""

    def scale_pixels(self, x: Array, mean: Array, gain: Array, out: Array) -> None:
        """out = (x - mean) * gain, for a matrix of uint8 or float32, and a row of each."""

    def expand(self, x: Array, plain: int, sizes: Array, ramps: int, out: Array) -> None:
        """Widen the codes in x, as hpcnn.data.rows.Expansion describes. Sizes are int32."""

    def column_sums(self, x: Array, out: Array, accumulate: bool = False) -> None: ...

    def total(self, x: Array) -> float:
        """Added up in float64."""

    def sum_of_squares(self, x: Array) -> float: ...

    def encode_signs(self, x: Array, reference: Array, scales: Array, bits: Array) -> None:
        """For each row of x - reference, its mean magnitude, and its signs in whole uint16
        words.
        """

    def add_signs(self, scales: Array, bits: Array, factor: float, out: Array) -> None:
        """out += factor * scale * sign."""

    def channel_sums(
        self, z: Array, out: Array, gradient: Array | None = None, gate: Array | None = None
    ) -> Array:
        """For each image with a border, and each channel, the sums of z and z z within the border.

        Given a gradient, it zeroes that where the gate is not positive, and sums it and it times z.
        Returns the totals over the images, as [2, channels] in float64.
        """

    def channel_affine(
        self, z: Array, other: Array | None, factors: Array, rectify: bool, out: Array
    ) -> None:
        """out = a z + b other + c within the border, and 0 on it. a, b and c are rows of
        `factors`.
        """

    def sample(self, source: Array, windows: Array, out: Array, is_back: bool = False) -> None:
        """Fill images with a border from int64 windows. See hp_sampling in csrc/convolution."""

    def embed(
        self, table: Array, ids: Array, factors: int, joined: Array, sums: Array, pooled: Array
    ) -> None:
        """Fill the end of each row of `joined` with the first `factors` columns of each id's row.

        `sums` are over an example's ids. `pooled` is the same in the other columns, and in the
        first
        ones is the sum of the products of all pairs.
        """

    def embed_back(
        self,
        fields: int,
        factors: int,
        joined: Array,
        sums: Array,
        joined_gradient: Array,
        pooled_gradient: Array,
        out: Array,
    ) -> None:
        """The gradient of each id's row, in the order of the ids."""

    def embed_periodic(self, x: Array, weights: list[Array], out: Array) -> None:
        """As hpcnn.ops.periodic describes. The weights are frequencies, phases and mixes."""

    def embed_periodic_back(
        self, x: Array, weights: list[Array], dy: Array, gradients: list[Array]
    ) -> None: ...

    def sum_rows(self, rows: Array, values: Array) -> tuple[Array, Array]:
        """The different int64 rows, ascending, and the sum of the values that go with each."""

    def cell(
        self, gates: Array, recurrent: Array, h_before: Array, c_before: Array, h: Array, c: Array
    ) -> None:
        """One step of an LSTM, or of a GRU if there are three gates. See
        csrc/sequences/sequences.h.
        """

    def cell_back(
        self,
        gates: Array,
        recurrent: Array,
        h_before: Array,
        c_before: Array,
        dh: Array,
        c: Array,
        dh_before: Array,
        dc: Array,
    ) -> None: ...

    def attend(
        self,
        queries: Array,
        asking: tuple[Array, Array],
        keys: Array,
        values: Array,
        asked: tuple[Array, Array],
        weights: Array,
        out: Array,
    ) -> None:
        """Add to `out` what each query reads from its sentence. The pairs are
        ops.sequences.Groups.
        """

    def attend_back(
        self,
        queries: Array,
        asking: tuple[Array, Array],
        keys: Array,
        values: Array,
        asked: tuple[Array, Array],
        weights: Array,
        dy: Array,
        d_queries: Array,
        d_keys: Array,
        d_values: Array,
    ) -> None: ...

    def attend_heads(
        self,
        operands: list[Array],
        asking: tuple[Array, Array],
        asked: tuple[Array, Array],
        heads: int,
        is_causal: bool,
        turns: Array | None,
        out: Array,
        gradients: list[Array] | None = None,
    ) -> None:
        """Multi-head attention of queries, keys and values, whose rows may lie apart.

        Given their `gradients` to write, `out` is that of the result.
        """

    def gather_rows(self, source: Array, rows: Array, out: Array) -> None:
        """out = source[rows], for any type."""


class Cpu(Backend, Protocol):
    """The compiled module, which also has the kernels that run only on the host."""

    def paths(self) -> list[str]:
        """The instruction sets that this processor can run, slowest first."""

    def path(self) -> str: ...

    def use_path(self, name: str) -> None: ...

    def threads(self) -> int: ...

    def use_threads(self, count: int) -> None: ...

    def set_alone(self, is_alone: bool) -> None:
        """Whether the calling thread runs its kernels without the others."""

    def integer_gemm(self, a: Array, b: Array | Packed) -> Array:
        """uint8 by int8 to int32, or int16 by int16 to int64. hpcnn.products guards the range."""

    def derive_key(self, key: int, index: int) -> int:
        """The key of an independent stream of random numbers."""

    def standardise(self, x: Array, mean: Array, gain: Array, out: Array) -> bool:
        """out = (x - mean) * gain, with 0 for NaN. Says whether all of it is finite."""

    def encode_numbers(
        self,
        columns: list[Array],
        fits: Array,
        knots: Array,
        knot_starts: Array,
        slots: Array,
        out: Array,
    ) -> None:
        """Fill in some columns of `out` from float64 ones. See hp_numbers in csrc/elementwise."""

    def advance_beam(
        self, logits: Array, scores: Array, ended: Array, sentences: int, beam: int
    ) -> tuple[Array, Array, Array]:
        """The row, the column and the score of each sentence's best continuations, best first."""

    def multiplications(self) -> dict[str, float]:
        """This thread's so far, in products, by the precision that they really ran in."""

    def trace(self) -> Trace: ...

    def replay(self, traces: list[Trace]) -> float:
        """Run their calls again, and return the sum of the last float that each one's gave.

        Of several, each has a thread of its own, where its kernels run alone.
        """

    def poll_with(self, function: Callable[[], object] | None) -> None:
        """Have this thread's kernels and waits call it often. It must call no kernel itself."""

    def set_crowded(self, is_crowded: bool) -> None:
        """Whether ranks outnumber the cores, so that one which waits should not spin."""

    def arrive(self, counter: Array, target: int) -> None:
        """Raise a counter of two uint32 in shared memory, and at the target wake its waiters."""

    def await_count(self, counter: Array, target: int) -> bool:
        """False says that the counter has not reached the target yet, after a while."""

    def take_ticket(self, counter: Array, limit: int) -> int:
        """Read one int64, and raise it atomically unless it has reached the limit."""

    def shuffled(self, key: int, size: int, start: int, stop: int) -> Array:
        """Places start to stop of the permutation of range(size) that `key` names."""
