/* The functions that exported models call. Each stands between blank lines, after any that it
 * calls, and a model gets only those that it needs. They are plain C99, written so that -O2 turns
 * their loops into vector instructions: fixed lengths, no branches and no calls. */

/* y = x W + bias. W is padded with zeros, and lies in tiles of 8 inputs by 16 outputs, in the order
 * of their use. y must have room for whole tiles. */
static void dense(const float *restrict x, int inputs, const float *restrict w,
                  const float *restrict bias, int outputs, float *restrict y) {
    for (int first = 0; first < outputs; first += 16)
        for (int j = 0; j < 16; j++) y[first + j] = 0;
    if (bias) memcpy(y, bias, (size_t)outputs * sizeof *y);
    for (int top = 0; top < inputs; top += 8) {
        float last[8] = {0};
        const float *a = x + top;
        if (inputs - top < 8) a = memcpy(last, a, (size_t)(inputs - top) * sizeof *a);
        const float a0 = a[0], a1 = a[1], a2 = a[2], a3 = a[3];
        const float a4 = a[4], a5 = a[5], a6 = a[6], a7 = a[7];
        for (float *out = y; out < y + outputs; out += 16, w += 128)
            for (int j = 0; j < 16; j++)
                out[j] += (a0 * w[j] + a1 * w[16 + j] + a2 * w[32 + j] + a3 * w[48 + j]) +
                          (a4 * w[64 + j] + a5 * w[80 + j] + a6 * w[96 + j] + a7 * w[112 + j]);
    }
}

/* e to the x, with x held within 60 of 0, which keeps later products out of the slow subnormals. */
static inline float bounded_exp(float x) {
    int32_t bits;
    float size = fabsf(x), scale;
    memcpy(&bits, &size, sizeof bits);
    bits = bits < 0x42700000 ? bits : 0x42700000; /* positive floats have the order of their bits */
    memcpy(&size, &bits, sizeof size);
    x = copysignf(size, x);
    const int32_t exponent = (int32_t)(x * 1.44269504f + 127.5f);
    const float n = (float)(exponent - 127), r = x - n * 0.693359375f + n * 2.12194440e-4f;
    const float r2 = r * r,
                high = (1.0f / 24 + r * (1.0f / 120)) + r2 * (1.0f / 720 + r * (1.0f / 5040));
    bits = exponent << 23;
    memcpy(&scale, &bits, sizeof scale);
    return scale * (1 + (r + r2 * ((0.5f + r * (1.0f / 6)) + r2 * high)));
}

static inline float sigmoid(float x) { return 1 / (1 + bounded_exp(-x)); }

static inline float sigmoid_slope(float x) { return sigmoid(x) * sigmoid(-x); }

/* The normal distribution function, within 1e-7 by formula 7.1.26 of Abramowitz and Stegun. */
static inline float normal_below(float x) {
    const float t = 1 / (1 + 0.231641888f * fabsf(x));
    const float high = 0.7107068705f + t * (-0.7265760135f + t * 0.5307027145f);
    const float tail =
        t * (0.127414796f + t * (-0.142248368f + t * high)) * bounded_exp(-0.5f * x * x);
    const float half = copysignf(0.5f, x);
    return (0.5f + half) - 2 * half * tail;
}

/* Of a row of values. Without a shift it is an RMS norm. */
static void normalise(const float *x, int width, const float *gain, const float *shift,
                      float epsilon, float *y) {
    double mean = 0, square = 0;
    for (int i = 0; shift && i < width; i++) mean += x[i];
    mean /= width;
    for (int i = 0; i < width; i++) square += (x[i] - mean) * (x[i] - mean);
    const double scale = 1 / sqrt(square / width + epsilon);
    for (int i = 0; i < width; i++)
        y[i] = (float)((x[i] - mean) * scale) * gain[i] + (shift ? shift[i] : 0);
}

static void softmax(const float *x, int width, float gain, int is_log, float *y) {
    float largest = x[0];
    double sum = 0;
    for (int i = 1; i < width; i++) largest = x[i] > largest ? x[i] : largest;
    for (int i = 0; i < width; i++) sum += y[i] = expf(gain * (x[i] - largest));
    const float total = (float)(is_log ? log(sum) : sum);
    for (int i = 0; i < width; i++) y[i] = is_log ? gain * (x[i] - largest) - total : y[i] / total;
}

/* Only so many of the largest weights stay. Of equal ones, the first do. */
static void keep_largest(float *weights, int width, int kept) {
    for (int n = 0; n < kept; n++) { /* those that stay are marked by their sign */
        int best = 0;
        for (int i = 1; i < width; i++) best = weights[i] > weights[best] ? i : best;
        weights[best] = -weights[best];
    }
    for (int i = 0; i < width; i++) weights[i] = weights[i] < 0 ? -weights[i] : 0;
}

/* A row of a table, or NaN if there is none of this number. */
static void look_up(const float *table, int count, int width, float id, float *y) {
    const int is_known = id >= 0 && id < (float)count && id == floorf(id);
    for (int i = 0; i < width; i++) y[i] = is_known ? table[(int)id * width + i] : NAN;
}

static int is_gap(double x, const double *marks, int count) {
    for (int i = 0; i < count; i++)
        if (x == marks[i]) return 1;
    return !isfinite(x);
}

/* A standardised asinh of x, within limits, and its slope by x. */
static float tame(double x, double mean, double scale, double low, double high, float *slope) {
    x = x < -1e30 ? -1e30 : x > 1e30 ? 1e30 : x;
    const double root = sqrt(1 + x * x), z = (copysign(log(fabs(x) + root), x) - mean) / scale;
    *slope = (float)(low < z && z < high ? 1 / (scale * root) : 0);
    return (float)(z < low ? low : z > high ? high : z);
}

/* The sine and cosine of an angle, and their slopes if it turns at this rate. */
static void wave(double angle, double rate, float *z, float *slopes) {
    z[0] = (float)sin(angle), z[1] = (float)cos(angle);
    slopes[0] = (float)(rate * z[1]), slopes[1] = (float)(-rate * z[0]);
}

/* Each rises from -1/2 to 1/2 between two knots. */
static void ramps(double x, const double *knots, int count, double unit, float *z, float *slopes) {
    int own = 0;
    for (int i = 1; i < count; i++) own += knots[i] <= x;
    const double gap = knots[own + 1] - knots[own], share = (x - knots[own]) / gap;
    for (int i = 0; i < count; i++) z[i] = i < own ? 0.5f : -0.5f, slopes[i] = 0;
    const float place = (float)(own + (share < 0 ? 0 : share > 1 ? 1 : share)); /* as in training */
    z[own] = place - (float)own - 0.5f;
    if (place > 0 && place < (float)count)
        slopes[(int)place] = (float)(unit / (knots[(int)place + 1] - knots[(int)place]));
}

static int count_below(double x, const double *edges, int count) {
    int below = 0;
    for (int i = 0; i < count; i++) below += edges[i] < x;
    return below;
}
