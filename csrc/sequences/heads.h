/* Multi-head attention, a block of queries at a time, on the tiles of the matrix product.
 *
 * Scores are kept transposed, as [keys][QUERIES]. A softmax then runs down whole vectors, and no
 * more than one block's scores are ever stored. Backward works them out again.
 */

enum { QUERIES = HP_QUERIES };

/* A tile reads its left side a value at a time, so that may lie either way round. */
typedef struct {
    const float *values;
    ptrdiff_t row_step, k_step;
} left_side;

/* Rows of b and c have whole vectors. */
static void small_product(ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, left_side a, const float *b,
                          ptrdiff_t b_stride, float *c, ptrdiff_t c_stride, bool accumulate) {
    hp_strip strip = {.columns = n, .depth = k, .a_row = a.row_step, .a_step = a.k_step};
    strip.b.lanes = (hp_lane *)b, strip.b_panel = NR, strip.b_step = b_stride;
    strip.c_stride = c_stride, strip.epilogue.accumulate = accumulate;
    for (ptrdiff_t row = 0; row < m; row += MR) {
        strip.rows = hp_min(MR, m - row), strip.c = c + row * c_stride;
        strip.a.lanes = (hp_lane *)(a.values + row * a.row_step);
        multiply_HP_FP32(&strip);
    }
}

/* One head of one sequence, and its copies, whose rows are `stride` apart. */
typedef struct {
    const hp_heads *all;
    const int64_t *query_rows, *key_rows;
    ptrdiff_t queries, keys, column, width, stride;
    float *k, *v, *dk, *dv, *q, *dy, *result, *turned, *scores, *slopes;
} head;

static bool open_head(head *h, const hp_heads *p, ptrdiff_t item) {
    const ptrdiff_t sequence = item / p->heads, width = p->width;
    const int64_t *asking = p->asking.starts + sequence, *asked = p->asked.starts + sequence;
    *h = (head){.all = p, .column = item % p->heads * width, .width = width};
    h->query_rows = p->asking.rows + asking[0], h->queries = asking[1] - asking[0];
    h->key_rows = p->asked.rows + asked[0], h->keys = asked[1] - asked[0];
    h->stride = hp_ceil_div(width, WIDTH) * WIDTH;
    const ptrdiff_t side = h->keys * h->stride, block = QUERIES * h->stride;
    h->k = hp_scratch(HP_OWN, (4 * side + 4 * block + 2 * h->keys * QUERIES) * sizeof(float));
    if (!h->k) return *p->has_failed = 1, false;
    h->v = h->k + side, h->dk = h->v + side, h->dv = h->dk + side;
    h->q = h->dv + side, h->dy = h->q + block, h->result = h->dy + block;
    h->turned = h->result + block, h->scores = h->turned + block;
    h->slopes = h->scores + h->keys * QUERIES;
    return true;
}

/* to = gain * from. With `turns`, value j and value j + width / 2 rotate by that place's angle,
 * forward or, with a sign of -1, back. */
INLINE void move_row(const float *from, float *to, ptrdiff_t width, float gain, const float *turns,
                     float sign) {
    const ptrdiff_t half = width / 2;
    for (ptrdiff_t j = 0; !turns && j < width; j += WIDTH)
        store_upto(to + j, load_upto(from + j, width - j) * gain, width - j);
    for (ptrdiff_t j = 0, left = half; turns && left > 0; j += WIDTH, left -= WIDTH) {
        const floats cosine = load_upto(turns + j, left) * gain;
        const floats sine = load_upto(turns + half + j, left) * (gain * sign);
        const floats x = load_upto(from + j, left), y = load_upto(from + half + j, left);
        store_upto(to + j, x * cosine - y * sine, left);
        store_upto(to + half + j, x * sine + y * cosine, left);
    }
}

enum { UNPLACED = -1 };

/* Between a matrix and a copy of some of its rows. Unless they are UNPLACED, these are at the
 * places from `place` on. */
static void move_rows(const head *h, bool is_out, hp_rows matrix, const int64_t *rows,
                      ptrdiff_t count, float *copy, float gain, ptrdiff_t place) {
    const float *turns = place == UNPLACED ? NULL : h->all->turns;
    for (ptrdiff_t i = 0; i < count; i++, copy += h->stride) {
        float *own = matrix.values + rows[i] * matrix.stride + h->column;
        const float *angles = turns ? turns + (place + i) * h->width : NULL;
        if (!is_out) store(copy + h->stride - WIDTH, splat(0));
        move_row(is_out ? copy : own, is_out ? own : copy, h->width, gain, angles, is_out ? -1 : 1);
    }
}

/* out[key][query] = the product of that row of `side` with that row of `block`. */
static void compare(const head *h, const float *side, ptrdiff_t keys, const float *block,
                    ptrdiff_t count, float *out) {
    for (ptrdiff_t first = 0; first < count; first += WIDTH) {
        hp_lane *panel = (hp_lane *)h->turned + first / NR * NR * h->width;
        transpose(block + first * h->stride, h->stride, count - first, h->width,
                  panel + first % NR);
    }
    for (ptrdiff_t first = 0; first < count; first += NR)
        small_product(keys, hp_ceil_div(hp_min(NR, count - first), WIDTH) * WIDTH, h->width,
                      (left_side){side, h->stride, 1}, h->turned + first * h->width, NR,
                      out + first, QUERIES, false);
}

/* Down each column. Under a causal mask, the first query is at `place`, and sees keys up to that.
 */
static void softmax_down(float *scores, ptrdiff_t keys, ptrdiff_t count, bool is_causal,
                         ptrdiff_t place) {
    for (ptrdiff_t first = 0; first < count; first += WIDTH, scores += WIDTH) {
        const ptrdiff_t seen = is_causal ? hp_min(place + first + WIDTH, keys) : keys;
        const ints last = lane_numbers() + (int32_t)(is_causal ? place + first : keys);
        floats top = splat(-INFINITY), total = splat(0);
        for (int32_t k = 0; k < seen; k++)
            top = choose(last >= k, maximum(load(scores + k * QUERIES), top), top);
        for (int32_t k = 0; k < seen; k++) {
            const floats power = exp_of_negative(load(scores + k * QUERIES) - top);
            const floats term = choose(last >= k, power, splat(0));
            store(scores + k * QUERIES, term), total += term;
        }
        const floats share = 1 / total;
        for (ptrdiff_t k = 0; k < keys; k++)
            store(scores + k * QUERIES, k < seen ? load(scores + k * QUERIES) * share : splat(0));
    }
}

/* From the gradient of those probabilities to that of the scores. */
static void softmax_down_back(const float *scores, float *slopes, ptrdiff_t keys, ptrdiff_t count) {
    for (ptrdiff_t first = 0; first < count; first += WIDTH) {
        floats mean = splat(0);
        for (ptrdiff_t at = first; at < keys * QUERIES; at += QUERIES)
            mean = multiply_add(load(scores + at), load(slopes + at), mean);
        for (ptrdiff_t at = first; at < keys * QUERIES; at += QUERIES)
            store(slopes + at, load(scores + at) * (load(slopes + at) - mean));
    }
}

/* h->result[query] = the sum over the keys of weights[key][query] * side[key]. */
static void mix_keys(const head *h, const float *weights, const float *side, ptrdiff_t keys,
                     ptrdiff_t count) {
    small_product(count, h->stride, keys, (left_side){weights, 1, QUERIES}, side, h->stride,
                  h->result, h->stride, false);
}

/* sums[key] += the sum over the queries of weights[key][query] * block[query]. */
static void mix_queries(const head *h, const float *weights, const float *block, ptrdiff_t keys,
                        ptrdiff_t count, float *sums) {
    small_product(keys, h->stride, count, (left_side){weights, QUERIES, 1}, block, h->stride, sums,
                  h->stride, true);
}

static void attend_block(const head *h, ptrdiff_t first, ptrdiff_t count) {
    const hp_heads *p = h->all;
    const int64_t *rows = h->query_rows + first;
    const ptrdiff_t place = hp_max(h->keys - h->queries, 0) + first;
    const ptrdiff_t keys = p->is_causal ? hp_min(place + count, h->keys) : h->keys;
    const float gain = 1 / sqrtf(h->width);
    move_rows(h, false, p->queries, rows, count, h->q, gain, place);
    compare(h, h->k, keys, h->q, count, h->scores);
    softmax_down(h->scores, keys, count, p->is_causal, place);
    if (!p->d_queries.values) {
        mix_keys(h, h->scores, h->v, keys, count);
        move_rows(h, true, p->out, rows, count, h->result, 1, UNPLACED);
        return;
    }
    move_rows(h, false, p->out, rows, count, h->dy, 1, UNPLACED);
    mix_queries(h, h->scores, h->dy, keys, count, h->dv);
    compare(h, h->v, keys, h->dy, count, h->slopes);
    softmax_down_back(h->scores, h->slopes, keys, count);
    mix_queries(h, h->slopes, h->q, keys, count, h->dk);
    mix_keys(h, h->slopes, h->k, keys, count);
    move_rows(h, true, p->d_queries, rows, count, h->result, gain, place);
}

static void attend_heads(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_heads *p = args;
    const bool is_back = p->d_queries.values;
    head h;
    for (ptrdiff_t item = begin; item < end && open_head(&h, p, item); item++) {
        move_rows(&h, false, p->keys, h.key_rows, h.keys, h.k, 1, 0);
        move_rows(&h, false, p->values, h.key_rows, h.keys, h.v, 1, UNPLACED);
        if (is_back) memset(h.dk, 0, 2 * h.keys * h.stride * sizeof(float));
        for (ptrdiff_t first = 0; first < h.queries; first += QUERIES)
            attend_block(&h, first, hp_min(QUERIES, h.queries - first));
        if (is_back) move_rows(&h, true, p->d_keys, h.key_rows, h.keys, h.dk, 1, 0);
        if (is_back) move_rows(&h, true, p->d_values, h.key_rows, h.keys, h.dv, 1, UNPLACED);
        hp_poll();
    }
}
