/* Copies the right-hand side of a product into panels, from a matrix or straight from an image. */
#ifndef OM_KERNELS_DENSE_PACK_SIMD_H
#define OM_KERNELS_DENSE_PACK_SIMD_H

#include "kernels/dense/lanes_simd.h"

static void gather(float *to, int64_t to_row, om_matrix from, int64_t rows, int64_t columns)
{
    for (int64_t i = 0; i < rows; i++)
        copy_strided(to + i * to_row, from.data + i * from.row, from.column, columns);
}

static void widen(float *to, const void *halves, int64_t count)
{
    const char *from = halves;
    int64_t i = 0;
    for (; i + OM_LANES <= count; i += OM_LANES)
        om_vec_store(to + i, om_vec_load_half(from + 2 * i));
    if (i < count) {
        uint16_t last[OM_LANES] = {0};
        memcpy(last, from + 2 * i, (size_t)(count - i) * sizeof *last);
        om_vec_store_part(to + i, om_vec_load_half(last), (int)(count - i));
    }
}

/* Deals one row out to the panels. */
OM_INLINE void pack_row(float *to, int64_t panel_pitch, const float *row, int64_t columns)
{
    for (; columns >= PANEL; columns -= PANEL, row += PANEL, to += panel_pitch) {
#pragma GCC unroll 4
        for (int j = 0; j < PANEL; j += OM_LANES)
            om_vec_store(to + j, om_vec_load(row + j));
    }
    for (int j = 0; j < columns; j += OM_LANES)
        om_vec_store(to + j, load_up_to(row + j, columns - j));
}

/* Transposes up to a vector's worth of rows. Each result is a whole vector if `pads`, a constant where this is inlined.
 */
OM_INLINE void transpose_lanes(float *to, int64_t to_row, const float *data, int64_t from_row, int64_t rows,
                               int64_t columns, bool pads)
{
    const float *from[4][QUADS];
    for (int lane = 0; lane < OM_LANES; lane++)
        from[lane % 4][lane / 4] = data + OM_MIN(lane, rows - 1) * from_row;
    const om_ivec used = om_vec_iota() < (int32_t)OM_MIN(rows, OM_LANES);
    const int64_t width = pads ? OM_LANES : OM_MIN(rows, OM_LANES);
    int64_t k = 0;
    for (; k + 4 <= columns; k += 4) {
        om_vec v[4];
#pragma GCC unroll 4
        for (int j = 0; j < 4; j++)
            v[j] = load_quads(from[j], k);
        transpose_quads(v);
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++)
            store_up_to(to + (k + i) * to_row, pads ? (om_vec)((om_ivec)v[i] & used) : v[i], width);
    }
    for (; k < columns; k++) {
        for (int lane = 0; lane < width; lane++)
            to[k * to_row + lane] = lane < rows ? data[lane * from_row + k] : 0;
    }
}

static void transpose(float *to, int64_t to_row, const float *from, int64_t from_row, int64_t rows, int64_t columns)
{
    for (int64_t i = 0; i < rows; i += OM_LANES)
        transpose_lanes(to + i, to_row, from + i * from_row, from_row, rows - i, columns, false);
}

static void pack(float *to, int64_t panel_pitch, om_matrix b, int64_t depth, int64_t columns)
{
    enum { AHEAD = 4 };
    if (b.column != 1) {
        for (int64_t j = 0; j < columns; j += OM_LANES)
            transpose_lanes(to + j / PANEL * panel_pitch + j % PANEL, PANEL, b.data + j * b.column, b.column,
                            columns - j, depth, true);
        return;
    }
    for (int64_t k = 0; k < depth; k++) {
        /* The rows are too short and too far apart for the processor to foresee. */
        for (int64_t j = 0; j < columns; j += CACHE_LINE)
            prefetch_at(b.data, (k + AHEAD) * b.row + j);
        pack_row(to + k * PANEL, panel_pitch, b.data + k * b.row, columns);
    }
}

static void unfold(float *to, const om_window_geometry *w, const float *image, int64_t row, int64_t depth,
                   int64_t column, int64_t columns)
{
    om_pixel_run runs[OM_MAX_BLOCK_COLUMNS];
    float line[OM_MAX_BLOCK_COLUMNS];
    /* Tap by tap, since a tap reads the same runs of every channel, and leaves the same zeros between them. */
    for (int64_t first = 0; first < OM_MIN(w->taps, depth); first++) {
        int n_runs = om_window_runs(w, (row + first) % w->taps, column, columns, runs);
        memset(line, 0, (size_t)columns * sizeof *line);
        int64_t channel = (row + first) / w->taps;
        for (int64_t k = first; k < depth; k += w->taps, channel++) {
            for (int r = 0; r < n_runs; r++)
                copy_strided(line + runs[r].position, image + channel * w->in_count + runs[r].pixel, w->stride[2],
                             runs[r].count);
            pack_row(to + k * PANEL, depth * PANEL, line, columns);
        }
    }
}

#endif
