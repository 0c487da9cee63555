"""The C kernels' declarations, for Cython."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t, uint64_t


cdef extern from "paths.h" nogil:
    ctypedef void (*hp_task)(const void *, ptrdiff_t, ptrdiff_t) noexcept
    void hp_set_threads(int)
    void hp_set_alone(bint)
    int hp_threads()
    void hp_parallel(hp_task, const void *, ptrdiff_t count, ptrdiff_t grain)
    void hp_side_by_side(hp_task, const void *, ptrdiff_t count)
    void hp_set_poller(void (*)() noexcept nogil)
    void hp_set_crowded(bint)
    void hp_lock(void *)
    void hp_unlock(void *)
    ctypedef struct hp_counter:
        pass
    void hp_arrive(hp_counter *, uint32_t target)
    bint hp_await(hp_counter *, uint32_t target)
    ctypedef enum hp_use:
        HP_SUMS
    void *hp_scratch(hp_use, size_t bytes)

    ctypedef uint32_t hp_lane
    ctypedef enum hp_format:
        HP_FP32, HP_BF16, HP_INT16, HP_INT8
    ctypedef enum hp_type:
        HP_F32, HP_U8, HP_I8, HP_I16, HP_I32, HP_I64
    ctypedef struct hp_gemm_kernels:
        hp_format format
        int per_lane
    ctypedef struct hp_operand:
        const void *data
        ptrdiff_t line_stride, k_stride
        hp_type type
        uint64_t dither
        const int64_t *k_offsets
    ctypedef struct hp_offsets:
        const int64_t *lines
        const int64_t *ks
        const int64_t *c_rows
        ptrdiff_t images, image_size
    ctypedef struct hp_epilogue:
        bint accumulate, rectify
        const float *bias
        const float *gate
        ptrdiff_t gate_stride
        float slope
    ctypedef struct hp_product:
        const hp_gemm_kernels *kernels
        ptrdiff_t m, n, k, c_stride
        hp_operand a, b
        hp_lane *packed_b
        void *c
        hp_type c_type
        hp_epilogue epilogue
        hp_offsets at
        bint any_order
        hp_task finish
        const void *finish_args
    enum: HP_INT8_DEPTH
    double hp_multiplications[4]
    bint hp_multiply(const hp_product *)
    ptrdiff_t hp_packed_lanes(const hp_gemm_kernels *, ptrdiff_t k, ptrdiff_t n)
    void hp_pack(const hp_gemm_kernels *, hp_operand, ptrdiff_t k, ptrdiff_t n, hp_lane *)

    const float HP_NEAR, HP_FAR

    ctypedef struct hp_filter:
        const float *x
        const float *other
        const float *bias
        void *kernel
        float *out
        ptrdiff_t height, width, inputs, outputs, count, slices
        int *failed
        uint64_t dither

    ctypedef struct hp_standardising:
        const void *x
        const float *mean
        const float *gain
        ptrdiff_t columns
        float *out
        int *has_infinity
        int is_bytes

    ctypedef struct hp_terms:
        const void *values
        ptrdiff_t count, stride
        int is_narrow
    ctypedef struct hp_sum:
        hp_terms terms
        void *out
        int is_narrow, accumulate
    ctypedef struct hp_update:
        float *values
        float *first
        float *second
        hp_terms gradient
        float gradient_scale, weight_decay, rate, beta1, beta2, epsilon, shrink
        float first_correction, second_correction
        const int64_t *rows
        ptrdiff_t width
    ctypedef struct hp_loss:
        const float *outputs
        const float *weights
        const void *targets
        ptrdiff_t columns
        float gradient_scale
        float *gradient
        float *losses
    ctypedef enum hp_function:
        HP_RECTIFIER, HP_SIGMOID, HP_TANH, HP_GELU, HP_SILU, HP_SOFTPLUS
        HP_SIN, HP_COS, HP_EXP, HP_LOG, HP_SQRT, HP_ABS
    ctypedef struct hp_activation:
        hp_function function
        float slope
        const float *x
        const float *gradient
        float *out
        float *derivative
    ctypedef enum hp_operator:
        HP_ADD, HP_SUBTRACT, HP_MULTIPLY, HP_DIVIDE
    ctypedef struct hp_repeating:
        const float *values
        ptrdiff_t row_step, column_step
    ctypedef struct hp_arithmetic:
        hp_operator kind
        hp_repeating a, b
        ptrdiff_t columns
        int accumulate
        float *out
    enum:
        HP_REGISTERS
        HP_LINKS
    ctypedef struct hp_link:
        int kind, is_function, accumulate, a, b, out
        float slope
    ctypedef struct hp_chain:
        int array_count, constant_count, link_count
        float *arrays[HP_REGISTERS]
        float constants[HP_REGISTERS]
        hp_link links[HP_LINKS]
    enum: HP_WAVES, HP_MIXES
    ctypedef struct hp_periodic:
        const float *x
        const float *frequencies
        const float *phases
        const float *mixes
        ptrdiff_t rows, stride, count
        float *embedded
        float *d_frequencies
        float *d_phases
        float *d_mixes
    ctypedef struct hp_norm:
        const float *x
        const float *gain
        const float *shift
        float *statistics
        float *out
        float *sums
        ptrdiff_t rows, columns, band
        float epsilon
    ctypedef struct hp_random:
        uint64_t key
        const int64_t *rows
        ptrdiff_t first_column, columns
        float low, high, rate
        const float *x
        float *out
    enum: HP_PIECE
    ctypedef struct hp_reduction:
        const float *x
        ptrdiff_t rows, columns, band
        int accumulate
        float *out
    ctypedef struct hp_signs:
        float *x
        float *scales
        const float *reference
        uint16_t *bits
        ptrdiff_t columns
        float factor
    ctypedef struct hp_expansion:
        const float *x
        const int32_t *sizes
        ptrdiff_t plain, codes, ramps, width
        float *out
    ctypedef struct hp_number_fit:
        pass

    ctypedef struct hp_numbers:
        const double **columns
        const double *knots
        const hp_number_fit *fits
        const int64_t *knot_starts
        const int64_t *slots
        ptrdiff_t count, width
        float *out

    ctypedef struct hp_channels:
        const float *z
        const float *gate
        const float *factors
        float *other
        float *out
        ptrdiff_t height, width, channels
        int rectify
    ctypedef struct hp_window:
        pass
    ctypedef struct hp_sampling:
        float *source
        float *out
        const hp_window *windows
        size_t rows, columns
        ptrdiff_t taken, height, width, channels
        int is_back
    ctypedef struct hp_embedding:
        const float *table
        const float *gradient
        const int64_t *ids
        ptrdiff_t fields, factors, width, stride
        float *vectors
        float *sums
        float *pooled
        float *out
    ctypedef struct hp_row_sums:
        const float *values
        const int64_t *order
        const int64_t *starts
        ptrdiff_t width
        float *out
    ptrdiff_t hp_group_rows(const int64_t *, ptrdiff_t, int64_t *, int64_t *, int64_t *)
    int64_t hp_take_ticket(int64_t *counter, int64_t limit)
    ctypedef struct hp_gather:
        const char *source
        const int64_t *rows
        ptrdiff_t row_bytes
        char *out
    void hp_gather_rows(const void *, ptrdiff_t, ptrdiff_t) noexcept
    void hp_shuffle(uint64_t key, int64_t size, int64_t first, int64_t count, int64_t *out)
    uint64_t hp_mix(uint64_t)

    ctypedef struct hp_cell:
        int is_gru
        ptrdiff_t width
        float *gates
        float *recurrent
        float *h
        float *c
        const float *h_before
        const float *c_before
        float *dh_before
        float *dc
    ctypedef struct hp_groups:
        const int64_t *rows
        const int64_t *starts
    ctypedef struct hp_attention:
        hp_groups asking, asked
        ptrdiff_t key_width, value_width, most_keys
        const float *queries
        const float *keys
        const float *values
        float *weights
        float *out
        float *d_queries
        float *d_keys
        float *d_values
    ctypedef struct hp_rows:
        float *values
        ptrdiff_t stride
    ctypedef struct hp_heads:
        hp_groups asking, asked
        ptrdiff_t heads, width
        int is_causal
        int *has_failed
        const float *turns
        hp_rows queries, keys, values, out, d_queries, d_keys, d_values
    ctypedef struct hp_beam:
        ptrdiff_t rows, beam, words
        const float *logits
        const float *scores
        const int64_t *ended
        int64_t *parents
        int64_t *choices
        float *new_scores

    ctypedef struct hp_path:
        hp_gemm_kernels gemm[4]
        hp_task scale_pixels, add_up, sgd, adam, softmax_loss, squared_loss, activate, uniform, dropout, encode_numbers, expand
        hp_task winograd, winograd_kernel, slide, slide_kernel, softmax, standardise
        hp_task combine, chain, normalise, normalise_back, embed_periodic, embed_periodic_back
        hp_task column_sums, row_squares, encode_signs, add_signs
        hp_task channel_sums, channel_affine, sample, embed, embed_back, sum_rows
        hp_task cell, cell_back, attend, attend_back, attend_heads, advance_beam
    ctypedef struct hp_named_path:
        const char *name
        const hp_path *path
    enum: HP_MOST_PATHS
    int hp_usable_paths(hp_named_path *)
