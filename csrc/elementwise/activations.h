/* Activations that stand alone. A dense layer's rectifier runs in its product's epilogue. */

INLINE floats sigmoid(floats x) {
    floats power = exp_of_negative(-magnitude(x));
    return choose(x > 0, splat(1), power) / (1 + power);
}

INLINE floats hyperbolic_tangent(floats x) { return 2 * sigmoid(2 * x) - 1; }

INLINE floats function_value(const hp_activation *a, floats x) {
    if (a->function == HP_SIGMOID) return sigmoid(x);
    if (a->function == HP_TANH) return hyperbolic_tangent(x);
    return maximum(x * a->slope, x);
}

INLINE floats derivative_from_value(const hp_activation *a, floats y) {
    if (a->function == HP_SIGMOID) return y * (1 - y);
    if (a->function == HP_TANH) return 1 - y * y;
    return choose(y > 0, splat(1), splat(a->slope));
}

static void activate(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_activation a = *(const hp_activation *)args;
    for (ptrdiff_t i = begin; i < end; i += WIDTH) {
        floats x = load_upto(a.x + i, end - i);
        floats result = a.gradient
                            ? load_upto(a.gradient + i, end - i) * derivative_from_value(&a, x)
                            : function_value(&a, x);
        store_upto(a.out + i, result, end - i);
    }
}
