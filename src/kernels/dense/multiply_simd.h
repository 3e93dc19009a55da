/* The matrix product's innermost loops. */
#ifndef OM_KERNELS_DENSE_MULTIPLY_SIMD_H
#define OM_KERNELS_DENSE_MULTIPLY_SIMD_H

#include "kernels/dense/lanes_simd.h"

/* What is known about a strip where its tiles are compiled. With constant strides, no address needs a register. */
enum { PLAIN, PACKED_A, INDIRECT_B, BOTH };

enum { MOST_OVERHANG = 4 };

typedef om_vec tile[OM_STRIP][PANEL_VECTORS];

OM_INLINE void add_products(om_vec (*sum)[PANEL_VECTORS], const float *a, int64_t a_row, const float *b, int rows,
                            int vectors)
{
    om_vec right[PANEL_VECTORS];
#pragma GCC unroll 4
    for (int64_t j = 0; j < vectors; j++)
        right[j] = om_vec_load(b + j * OM_LANES);
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
        om_vec left = om_vec_splat(a[i * a_row]);
#pragma GCC unroll 4
        for (int j = 0; j < vectors; j++)
            sum[i][j] = om_vec_fma(left, right[j], sum[i][j]);
    }
}

OM_INLINE const float *column_of_b(const om_strip *s, uint64_t column)
{
    return s->b + column / PANEL * s->b_panel + column % PANEL;
}

OM_INLINE void sum_tile(tile sum, const om_strip *s, uint64_t first, int rows, int vectors, unsigned form)
{
    const float *a = s->a.data, *b = column_of_b(s, first);
    const int64_t a_row = form & PACKED_A ? 1 : s->a.row, a_column = form & PACKED_A ? OM_STRIP : s->a.column;
    const int64_t b_row = s->b_row, depth = s->depth;
    const int32_t *offsets = s->b_offsets;
    const uintptr_t step = s->ahead.step;
    uintptr_t ahead = s->ahead.address + first / PANEL * s->ahead.panel;
    int64_t k = 0;
    /* A lone row would wait for each of its sums, so it has two sets, which take turns. */
    if (rows == 1 && form == PLAIN) {
        for (; k + 1 < depth; k += 2) {
#pragma GCC unroll 2
            for (int turn = 0; turn < 2; turn++, ahead += step) {
                __builtin_prefetch((const void *)ahead, 0, 2);
                add_products(sum + turn, a + (k + turn) * a_column, 0, b + (k + turn) * b_row, 1, vectors);
            }
        }
#pragma GCC unroll 4
        for (int j = 0; j < vectors; j++)
            sum[0][j] += sum[1][j];
    }
#pragma GCC unroll 2
    for (; k < depth; k++, ahead += step) {
        __builtin_prefetch((const void *)ahead, 0, 2);
        add_products(sum, a + k * a_column, a_row, b + (form & INDIRECT_B ? offsets[k] : k * b_row), rows, vectors);
    }
}

OM_INLINE void store_tile(tile sum, const om_strip *s, int64_t first, int64_t columns, int rows, int vectors)
{
    const bool accumulates = s->accumulate;
    const om_ending *ending = rows == OM_STRIP ? s->ending : NULL;
    const int64_t c_row = s->c_row, last = columns - (int64_t)(vectors - 1) * OM_LANES;
    float *c = s->c + first;
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
        float *to = c + i * c_row;
        const row_ending own = ending ? ending_of_row(ending, i, first) : (row_ending){0};
#pragma GCC unroll 4
        for (int64_t j = 0; j < vectors; j++) {
            const int64_t at = j * OM_LANES, count = j < vectors - 1 ? OM_LANES : last;
            const om_vec v = accumulates ? sum[i][j] + load_up_to(to + at, count) : sum[i][j];
            store_up_to(to + at, ending ? ended(own, v, at, count) : v, count);
        }
    }
}

OM_INLINE void prefetch_tile(const float *from, int64_t pitch, int rows, int floats)
{
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < floats; j += CACHE_LINE)
            prefetch_at(from, i * pitch + j);
}

OM_INLINE void prefetch_results(const om_strip *s, int64_t first, int rows, int vectors)
{
    prefetch_tile(s->c + first, s->c_row, rows, vectors * OM_LANES);
    if (s->companion)
        prefetch_tile(s->companion + first, s->c_row, rows, vectors * OM_LANES);
}

/* The last three are constants wherever this is inlined, so the sums stay in registers. */
OM_INLINE void multiply_tile(const om_strip *s, int64_t first, int64_t columns, int rows, int vectors, unsigned form)
{
    prefetch_results(s, first, rows, vectors);
    tile sum = {{{0}}};
    sum_tile(sum, s, (uint64_t)first, rows, vectors, form);
    __asm__ volatile("" : "+r"(s)); /* or the addresses of the stores are worked out first, and take the registers */
    store_tile(sum, s, first, columns, rows, vectors);
}

/* The last tile of a packed strip, with up to `overhang` columns more than its vectors hold. Planes of 7x7 and 14x14
 * leave one and four, which would waste most of a wide vector for each row. Instead each has one vector, whose lanes
 * are the rows. The sums are the same to the bit. */
OM_INLINE void multiply_overhung_tile(const om_strip *s, int64_t first, int vectors, int overhang)
{
    const int64_t end = first + (int64_t)vectors * OM_LANES, b_row = s->b_row, depth = s->depth;
    prefetch_results(s, first, OM_STRIP, vectors + 1);
    const float *a = s->a.data, *b = column_of_b(s, (uint64_t)first), *beyond = column_of_b(s, (uint64_t)end);
    const uintptr_t step = s->ahead.step;
    uintptr_t ahead = s->ahead.address + (uint64_t)end / PANEL * s->ahead.panel;
    tile sum = {{{0}}};
    om_vec turned[MOST_OVERHANG] = {{0}};
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; k++, ahead += step) {
        __builtin_prefetch((const void *)ahead, 0, 2);
        add_products(sum, a + k * OM_STRIP, 1, b + k * b_row, OM_STRIP, vectors);
        const om_vec left = load_up_to(a + k * OM_STRIP, OM_STRIP);
#pragma GCC unroll 4
        for (int j = 0; j < overhang; j++)
            turned[j] = om_vec_fma(left, om_vec_splat(beyond[k * b_row + j]), turned[j]);
    }
#pragma GCC unroll 6
    for (int i = 0; i < OM_STRIP; i++) {
#pragma GCC unroll 4
        for (int j = 0; j < overhang; j++)
            sum[i][vectors][j] = turned[j][i];
    }
    __asm__ volatile("" : "+r"(s));
    store_tile(sum, s, first, s->columns - first, OM_STRIP, vectors + 1);
}

/* Narrow tiles are made of one vector or two, which keeps the copies of multiply_tile few. */
OM_INLINE void multiply_rows(const om_strip *s, int rows, unsigned form)
{
    for (int64_t done = 0, width; done < s->columns; done += width) {
        int64_t left = s->columns - done;
        const bool may_overhang = OM_LANES == OM_MAX_LANES && form == PACKED_A;
        if (may_overhang && left == PANEL - OM_LANES + 1) {
            width = left;
            multiply_overhung_tile(s, done, PANEL_VECTORS - 1, 1);
        } else if (may_overhang && left > PANEL && left <= PANEL + MOST_OVERHANG) {
            width = left; /* in halves, for want of registers */
            multiply_tile(s, done, PANEL / 2, rows, PANEL_VECTORS / 2, form);
            multiply_overhung_tile(s, done + PANEL / 2, PANEL_VECTORS / 2, MOST_OVERHANG);
        } else if (left > PANEL - OM_LANES) {
            width = OM_MIN(left, PANEL);
            multiply_tile(s, done, width, rows, PANEL_VECTORS, form);
        } else if (PANEL_VECTORS > 2 && left > OM_LANES) {
            width = OM_MIN(left, (int64_t)2 * OM_LANES);
            multiply_tile(s, done, width, rows, 2, form);
        } else {
            width = left;
            multiply_tile(s, done, width, rows, 1, form);
        }
    }
}

/* In one function, these would take several times as long to compile. */
#define EACH_HEIGHT(X, form) X(1, form) X(2, form) X(3, form) X(4, form) X(5, form)
#define EACH_COPY(X) EACH_HEIGHT(X, PLAIN) EACH_HEIGHT(X, INDIRECT_B) X(6, PLAIN) X(6, PACKED_A) X(6, BOTH)
#define DEFINE(rows, form)                                  \
    static void multiply_##rows##_##form(const om_strip *s) \
    {                                                       \
        multiply_rows(s, rows, form);                       \
    }
EACH_COPY(DEFINE)
#undef DEFINE

static void multiply(const om_strip *s)
{
#define LIST(rows, form) [rows][form] = multiply_##rows##_##form,
    static void (*const copies[OM_STRIP + 1][BOTH + 1])(const om_strip *) = {EACH_COPY(LIST)};
#undef LIST
    const bool packed = s->rows == OM_STRIP && s->a.row == 1 && s->a.column == OM_STRIP;
    copies[s->rows][(packed ? PACKED_A : 0) | (s->b_offsets ? INDIRECT_B : 0)](s);
}

enum { DOTS = 4 };

OM_INLINE void add_to_dots(om_vec sum[DOTS], const float *a, const float *const b[DOTS], int64_t k, int64_t count)
{
    om_vec left = load_up_to(a + k, count);
#pragma GCC unroll 4
    for (int j = 0; j < DOTS; j++)
        sum[j] = om_vec_fma(left, load_up_to(b[j] + k, count), sum[j]);
}

static void multiply_by_dots(const om_strip *s)
{
    for (int64_t first = 0; first < s->columns; first += DOTS) {
        int64_t count = OM_MIN(DOTS, s->columns - first);
        const float *b[DOTS];
        for (int j = 0; j < DOTS; j++)
            b[j] = s->b + (first + OM_MIN(j, count - 1)) * s->b_panel;
        for (int64_t i = 0; i < s->rows; i++) {
            const float *a = s->a.data + i * s->a.row;
            om_vec sum[DOTS] = {{0}};
            int64_t k = 0;
            for (; k + OM_LANES <= s->depth; k += OM_LANES)
                add_to_dots(sum, a, b, k, OM_LANES);
            if (k < s->depth)
                add_to_dots(sum, a, b, k, s->depth - k);
            transpose_quads(sum);
            om_vec total = (sum[0] + sum[1]) + (sum[2] + sum[3]);
            for (int j = 0; j < count; j++) {
                float dot = total[j];
                for (int q = 1; q < QUADS; q++)
                    dot += total[4 * q + j];
                s->c[i * s->c_row + first + j] = dot;
            }
        }
    }
}

#endif
