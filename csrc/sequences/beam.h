/* One step of beam search: normalise each row, and keep the best continuations in order. */

INLINE void offer(const hp_beam *p, ptrdiff_t first, float score, int64_t parent, int64_t word) {
    ptrdiff_t at = first + p->beam - 1;
    if (!(score > p->new_scores[at])) return;
    for (; at > first && score > p->new_scores[at - 1]; at--) {
        p->new_scores[at] = p->new_scores[at - 1];
        p->parents[at] = p->parents[at - 1], p->choices[at] = p->choices[at - 1];
    }
    p->new_scores[at] = score, p->parents[at] = parent, p->choices[at] = word;
}

static void advance_beam(const void *args, ptrdiff_t begin, ptrdiff_t end) {
    const hp_beam p = *(const hp_beam *)args;
    for (ptrdiff_t sentence = begin; sentence < end; sentence++) {
        const ptrdiff_t first = sentence * p.beam, last = first + p.beam - 1;
        /* A place that nothing fills holds an impossible hypothesis that has ended. */
        for (ptrdiff_t at = first; at <= last; at++)
            p.new_scores[at] = -INFINITY, p.parents[at] = sentence * p.rows, p.choices[at] = 0;
        for (ptrdiff_t row = sentence * p.rows; row < (sentence + 1) * p.rows; row++) {
            if (p.ended[row]) {
                offer(&p, first, p.scores[row], row, 0);
                continue;
            }
            const float *logits = p.logits + row * p.words, top = largest_of(logits, p.words);
            const float base =
                p.scores[row] - top - logf(sum_of_powers(logits, p.words, top, NULL));
            for (ptrdiff_t j = 0; j < p.words; j += WIDTH) {
                if (!sign_bits(
                        (floats)(load_upto(logits + j, p.words - j) + base > p.new_scores[last])))
                    continue;
                for (ptrdiff_t word = j; word < hp_min(j + WIDTH, p.words); word++)
                    offer(&p, first, logits[word] + base, row, word);
            }
        }
    }
}
