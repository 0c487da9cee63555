/* Functions of one value, each with its derivative. A rectifier may also run in a tile. */

typedef struct {
    floats value, derivative;
} with_derivative;

INLINE floats sigmoid(floats x) {
    floats power = exp_of_negative(-magnitude(x));
    return choose(x > 0, splat(1), power) / (1 + power);
}

INLINE floats hyperbolic_tangent(floats x) { return 2 * sigmoid(2 * x) - 1; }

/* x times the normal distribution function, whose tail is within 1e-7 by formula 7.1.26 of
 * Abramowitz and Stegun. */
INLINE with_derivative gelu(floats x) {
    static const float terms[] = {-0.7265760135f, 0.7107068705f, -0.142248368f, 0.127414796f};
    const floats t = 1 / multiply_add(magnitude(x), splat(0.231641888f), splat(1));
    const floats bell = choose(magnitude(x) > 13, splat(0), exp_of_negative(x * x * -0.5f));
    floats series = splat(0.5307027145f);
    UNROLLED for (int term = 0; term < 4; term++) series =
        multiply_add(series, t, splat(terms[term]));
    const floats tail = series * t * bell, below = choose(x > 0, 1 - tail, tail);
    return (with_derivative){x * below, multiply_add(x * bell, splat(0.398942280f), below)};
}

/* ln(1 + e^-|x|) as 2 atanh(p / (2 + p)), which keeps its digits where that power is tiny. */
INLINE floats softplus(floats x) {
    const floats power = exp_of_negative(-magnitude(x)), s = power / (2 + power);
    floats series = splat(0);
    UNROLLED for (int term = 13; term > 0; term -= 2) series =
        multiply_add(series, s * s, splat(2.0f / term));
    return multiply_add(series, s, maximum(splat(0), x));
}

/* From x = n pi + r, with pi in three parts. Beyond 1e5 it loses digits, as x itself has. */
INLINE with_derivative sine(floats x) {
    const floats rounder = splat(0x1.8p23f);
    const floats shifted = multiply_add(x, splat(0.318309886f), rounder), n = shifted - rounder;
    floats r = multiply_add(n, splat(-3.140625f), x);
    r = multiply_add(n, splat(-1.509957990e-7f), multiply_add(n, splat(-9.675025940e-4f), r));
    r = choose(magnitude(r) > 2, splat(0), r);
    floats odd = splat(1), even = splat(1);
    UNROLLED for (int term = 12; term > 0; term -= 2) {
        odd = multiply_add(odd, r * r * (-1.0f / (term * (term + 1))), splat(1));
        even = multiply_add(even, r * r * (-1.0f / (term * (term - 1))), splat(1));
    }
    const words sign = (words)shifted << 31;
    return (with_derivative){(floats)((words)(odd * r) ^ sign), (floats)((words)even ^ sign)};
}

INLINE floats derivative_from_value(const hp_function function, float slope, floats y) {
    if (function == HP_SIGMOID) return y * (1 - y);
    if (function == HP_TANH) return 1 - y * y;
    return choose(y > 0, splat(1), splat(slope));
}

INLINE with_derivative function_at(const hp_function function, float slope, floats x) {
    floats y;
    switch (function) {
    case HP_GELU:
        return gelu(x);
    case HP_SILU:
        y = choose(x < -87, splat(0), sigmoid(x)); /* or a huge x would magnify its floor */
        return (with_derivative){x * y, y * multiply_add(x, 1 - y, splat(1))};
    case HP_SOFTPLUS:
        return (with_derivative){softplus(x), sigmoid(x)};
    case HP_SIN:
        return sine(x);
    case HP_COS:
        return (with_derivative){sine(x).derivative, -sine(x).value};
    case HP_EXP:
        y = exp_of_negative(magnitude(x) * -0.5f); /* whose square can reach 0 and infinity */
        y = choose(x > 0, 1 / y, y);
        return (with_derivative){y * y, y * y};
    case HP_LOG:
        y = choose(x == 0, splat(-INFINITY), choose(x == INFINITY, x, splat(NAN)));
        return (with_derivative){choose((x > 0) & (x < INFINITY), logarithm(x), y), 1 / x};
    case HP_SQRT:
        y = square_root(x);
        return (with_derivative){y, 0.5f / y};
    case HP_ABS:
        return (with_derivative){magnitude(x), to_floats((x < 0) - (x > 0))};
    case HP_SIGMOID:
        y = sigmoid(x);
        break;
    case HP_TANH:
        y = hyperbolic_tangent(x);
        break;
    default:
        y = maximum(x * slope, x);
    }
    return (with_derivative){y, derivative_from_value(function, slope, y)};
}

INLINE void activate_by(const hp_function function, const hp_activation a, ptrdiff_t begin,
                        ptrdiff_t end) {
    for (ptrdiff_t i = begin; i < end; i += WIDTH) {
        const with_derivative y = function_at(function, a.slope, load_upto(a.x + i, end - i));
        store_upto(a.out + i, y.value, end - i);
        if (a.derivative) store_upto(a.derivative + i, y.derivative, end - i);
    }
}

static void activate(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_activation a = *(const hp_activation *)args;
    if (a.gradient) {
        for (ptrdiff_t i = begin; i < end; i += WIDTH) {
            const floats y = load_upto(a.x + i, end - i), dy = load_upto(a.gradient + i, end - i);
            store_upto(a.out + i, dy * derivative_from_value(a.function, a.slope, y), end - i);
        }
        return;
    }
    /* A loop for each function, with no choice left inside it. */
    UNROLLED for (int function = 0; function < HP_FUNCTIONS; function++) {
        if (function == (int)a.function) activate_by(function, a, begin, end);
    }
}
