/* The matrix product's innermost loops. */
#ifndef OM_KERNELS_DENSE_MULTIPLY_SIMD_H
#define OM_KERNELS_DENSE_MULTIPLY_SIMD_H

#include "kernels/dense/lanes_simd.h"

/* The last three are constants wherever this is inlined, so the sums stay in registers. */
OM_INLINE void multiply_tile(const om_strip *s, uint64_t first, int64_t columns, int rows, int vectors, bool indirect)
{
    const float *a = s->a.data, *b = s->b + first / PANEL * s->b_panel + first % PANEL;
    float *c = s->c + first;
    const int64_t a_row = s->a.row, a_column = s->a.column, b_row = s->b_row, c_row = s->c_row, depth = s->depth;
    om_vec sum[OM_STRIP][PANEL_VECTORS];
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
#pragma GCC unroll 4
        for (int j = 0; j < vectors; j++)
            sum[i][j] = om_vec_splat(0);
        for (int j = 0; j < vectors * OM_LANES; j += CACHE_LINE) {
            __builtin_prefetch(c + i * c_row + j, 1);
            if (s->companion)
                __builtin_prefetch(s->companion + first + i * c_row + j);
        }
    }

    const uintptr_t step = s->ahead.step;
    uintptr_t ahead = s->ahead.address + first / PANEL * s->ahead.panel;
#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; k++, ahead += step) {
        __builtin_prefetch((const void *)ahead, 0, 2);
        const float *row = b + (indirect ? s->b_offsets[k] : k * b_row);
        om_vec right[PANEL_VECTORS];
#pragma GCC unroll 4
        for (int64_t j = 0; j < vectors; j++)
            right[j] = om_vec_load(row + j * OM_LANES);
#pragma GCC unroll 6
        for (int i = 0; i < rows; i++) {
            om_vec left = om_vec_splat(a[i * a_row + k * a_column]);
#pragma GCC unroll 4
            for (int j = 0; j < vectors; j++)
                sum[i][j] = om_vec_fma(left, right[j], sum[i][j]);
        }
    }

    const bool accumulate = s->accumulate;
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
#pragma GCC unroll 4
        for (int64_t j = 0; j < vectors; j++) {
            float *to = c + i * c_row + j * OM_LANES;
            int64_t count = j < vectors - 1 ? OM_LANES : columns - j * OM_LANES;
            store_up_to(to, accumulate ? sum[i][j] + load_up_to(to, count) : sum[i][j], count);
        }
    }
}

/* Narrow tiles are made of one vector or two, which keeps the copies of multiply_tile few. */
OM_INLINE void multiply_rows(const om_strip *s, int rows, bool indirect)
{
    for (int64_t done = 0, width; done < s->columns; done += width) {
        int64_t left = s->columns - done;
        if (left > PANEL - OM_LANES) {
            width = OM_MIN(left, PANEL);
            multiply_tile(s, done, width, rows, PANEL_VECTORS, indirect);
        } else if (PANEL_VECTORS > 2 && left > OM_LANES) {
            width = OM_MIN(left, (int64_t)2 * OM_LANES);
            multiply_tile(s, done, width, rows, 2, indirect);
        } else {
            width = left;
            multiply_tile(s, done, width, rows, 1, indirect);
        }
    }
}

OM_INLINE void multiply_strip(const om_strip *s, bool indirect)
{
    switch (s->rows) {
    case 1:
        multiply_rows(s, 1, indirect);
        break;
    case 2:
        multiply_rows(s, 2, indirect);
        break;
    case 3:
        multiply_rows(s, 3, indirect);
        break;
    case 4:
        multiply_rows(s, 4, indirect);
        break;
    case 5:
        multiply_rows(s, 5, indirect);
        break;
    default:
        multiply_rows(s, OM_STRIP, indirect);
    }
}

static void multiply(const om_strip *s)
{
    if (s->b_offsets)
        multiply_strip(s, true);
    else
        multiply_strip(s, false);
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
