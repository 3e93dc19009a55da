/* The transforms of Winograd's F(4x4, 3x3), with a tile in each lane.
 *
 * The polynomials are evaluated at 0, +-NEAR, +-FAR and infinity. The textbook's 1 and 2 cost the same with fused
 * multiply-add, and lose more precision. Within a vector, lane 4q + j holds tile j * QUADS + q, which is the order that
 * transposing quads gives; the product does not mind, and the way back undoes it. */
#ifndef OM_KERNELS_DENSE_WINOGRAD_SIMD_H
#define OM_KERNELS_DENSE_WINOGRAD_SIMD_H

#include "kernels/dense/epilogue_simd.h"

#define NEAR 0.625F
#define FAR 1.5F
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)

OM_INLINE om_vec add_scaled(om_vec x, float scale, om_vec y)
{
    return om_vec_fma(om_vec_splat(scale), y, x);
}

OM_INLINE void transform_filter(om_vec out[6], om_vec g0, om_vec g1, om_vec g2)
{
    const float near_scale = 1 / (2 * NEAR2 * (NEAR2 - FAR2)), far_scale = 1 / (2 * FAR2 * (FAR2 - NEAR2));
    om_vec near = add_scaled(g0, NEAR2, g2), far = add_scaled(g0, FAR2, g2);
    out[0] = g0 * (1 / (NEAR2 * FAR2));
    out[1] = add_scaled(near, NEAR, g1) * near_scale;
    out[2] = add_scaled(near, -NEAR, g1) * near_scale;
    out[3] = add_scaled(far, FAR, g1) * far_scale;
    out[4] = add_scaled(far, -FAR, g1) * far_scale;
    out[5] = g2;
}

/* Stores the six results `pitch` apart. */
OM_INLINE void transform_input(float *to, int64_t pitch, const om_vec d[6])
{
    om_vec near_even = add_scaled(d[4], -FAR2, d[2]), near_odd = add_scaled(d[3], -FAR2, d[1]);
    om_vec far_even = add_scaled(d[4], -NEAR2, d[2]), far_odd = add_scaled(d[3], -NEAR2, d[1]);
    om_vec_store(to, add_scaled(add_scaled(d[4], -(NEAR2 + FAR2), d[2]), NEAR2 * FAR2, d[0]));
    om_vec_store(to + pitch, add_scaled(near_even, NEAR, near_odd));
    om_vec_store(to + 2 * pitch, add_scaled(near_even, -NEAR, near_odd));
    om_vec_store(to + 3 * pitch, add_scaled(far_even, FAR, far_odd));
    om_vec_store(to + 4 * pitch, add_scaled(far_even, -FAR, far_odd));
    om_vec_store(to + 5 * pitch, add_scaled(add_scaled(d[5], -(NEAR2 + FAR2), d[3]), NEAR2 * FAR2, d[1]));
}

OM_INLINE void transform_output(om_vec out[4], const om_vec m[6])
{
    om_vec near_even = m[1] + m[2], near_odd = m[1] - m[2], far_even = m[3] + m[4], far_odd = m[3] - m[4];
    out[0] = m[0] + near_even + far_even;
    out[1] = add_scaled(near_odd * NEAR, FAR, far_odd);
    out[2] = add_scaled(near_even * NEAR2, FAR2, far_even);
    out[3] = add_scaled(add_scaled(m[5], NEAR2 * NEAR, near_odd), FAR2 * FAR, far_odd);
}

static void filters_to_terms(float *terms, const float *taps, int64_t count)
{
    for (int64_t at = 0; at < count; at += OM_LANES) {
        om_vec columns[3][6], row[6];
        for (int x = 0; x < 3; x++) {
            const float *top = taps + x * count + at;
            transform_filter(columns[x], om_vec_load(top), om_vec_load(top + 3 * count), om_vec_load(top + 6 * count));
        }
        for (int y = 0; y < 6; y++) {
            transform_filter(row, columns[0][y], columns[1][y], columns[2][y]);
#pragma GCC unroll 6
            for (int x = 0; x < 6; x++)
                om_vec_store(terms + (6 * y + x) * count + at, row[x]);
        }
    }
}

/* Tiles that lie side by side in the image. */
typedef struct tile_run {
    int64_t y, x; /* of the first one's first result */
    int64_t first, count;
} tile_run;

static int find_tile_runs(const om_tiles *tiles, tile_run runs[OM_MAX_TILES])
{
    int64_t across = om_divide_up(tiles->window->out[2], 4);
    int n_runs = 0;
    for (int64_t done = 0; done < tiles->count; done += runs[n_runs++].count) {
        int64_t y = (tiles->first + done) / across, x = (tiles->first + done) % across;
        runs[n_runs] = (tile_run){4 * y, 4 * x, done, OM_MIN(across - x, tiles->count - done)};
    }
    return n_runs;
}

/* The six lines of a channel after the vertical transform. Run r starts at 4 * first + 2 * r, as it reads two columns
 * more than it yields. */
enum { STAGE_PITCH = 6 * OM_MAX_TILES + 2 * OM_MAX_LANES };

OM_INLINE void stage_vector(float *to, const float *const line[6], int64_t x, int64_t count, int64_t ahead)
{
    om_vec d[6];
#pragma GCC unroll 6
    for (int i = 0; i < 6; i++) {
        d[i] = load_up_to(line[i] + x, count);
        prefetch_at(line[i] + x, ahead);
    }
    transform_input(to + x, STAGE_PITCH, d);
}

/* May write zeros after the run's last pixel, so runs must be staged from left to right. */
OM_INLINE void stage_run(float *to, const om_window_geometry *w, const tile_run *run, const float *plane)
{
    static const float zeros[STAGE_PITCH];
    int64_t left = run->x - w->pad[2], begin = OM_MAX(left, 0);
    int64_t width = OM_MIN(left + 4 * run->count + 2, w->in[2]) - begin;
    if (width <= 0)
        return;
    const float *line[6];
#pragma GCC unroll 6
    for (int i = 0; i < 6; i++) {
        int64_t y = run->y - w->pad[1] + i;
        line[i] = y >= 0 && y < w->in[1] ? plane + y * w->in[2] + begin : zeros;
    }
    const int64_t ahead = w->in_count; /* the next channel */
    to += begin - left;
    if (width < OM_LANES) {
        stage_vector(to, line, 0, width, ahead);
        return;
    }
    for (int64_t x = 0; x < width; x += OM_LANES)
        stage_vector(to, line, OM_MIN(x, width - OM_LANES), OM_LANES, ahead);
}

/* The horizontal transform of one vector of staged tiles. If they are of one run, plain loads fetch them. */
OM_INLINE void transform_tiles(float *to, int64_t pitch, const float *from[4][QUADS], bool one_run)
{
    const float *first = from[0][0];
    for (int64_t y = 0; y < 6; y++) {
        om_vec d[6], right[4];
#pragma GCC unroll 4
        for (int64_t j = 0; j < 4; j++) {
            int64_t at = y * STAGE_PITCH;
            d[j] = one_run ? om_vec_load(first + at + j * OM_LANES) : load_quads(from[j], at);
            right[j] = one_run ? om_vec_load(first + at + j * OM_LANES + 2) : load_quads(from[j], at + 2);
        }
        transpose_quads(d);
        transpose_quads(right);
        d[4] = right[2];
        d[5] = right[3];
        transform_input(to + 6 * y * pitch, pitch, d);
    }
}

static void image_to_terms(const om_tiles *tiles, const float *image)
{
    const om_window_geometry *w = tiles->window;
    const int64_t pitch = tiles->term_pitch, vectors = om_divide_up(tiles->count, OM_LANES);
    tile_run runs[OM_MAX_TILES];
    const int n_runs = find_tile_runs(tiles, runs);

    _Alignas(64) float stage[6 * STAGE_PITCH] = {0}; /* the padding stays 0 from channel to channel */
    const float *staged[OM_MAX_TILES / OM_LANES][4][QUADS];
    for (int64_t t = 0, r = 0; t < vectors * OM_LANES; t++) {
        r += r + 1 < n_runs && t == runs[r + 1].first;
        staged[t / OM_LANES][t % OM_LANES / QUADS][t % QUADS] = stage + 4 * t + 2 * r;
    }

    for (int64_t c = 0; c < tiles->channels; c++) {
        for (int64_t r = 0; r < n_runs; r++)
            stage_run(stage + 4 * runs[r].first + 2 * r, w, &runs[r], image + c * w->in_count);
        for (int64_t v = 0; v < vectors; v++) {
            float *to = tiles->terms + (v / PANEL_VECTORS * tiles->channels + c) * PANEL + v % PANEL_VECTORS * OM_LANES;
            if (staged[v][3][QUADS - 1] == staged[v][0][0] + 4 * (OM_LANES - 1))
                transform_tiles(to, pitch, staged[v], true);
            else
                transform_tiles(to, pitch, staged[v], false);
        }
    }
}

enum { RESULT_PITCH = 4 * OM_MAX_TILES + CACHE_LINE };

/* Turns one vector of tiles into four lines of results. */
OM_INLINE void untransform_tiles(float *to, const float *terms, int64_t pitch)
{
    om_vec columns[6][4], m[6], line[4];
#pragma GCC unroll 6
    for (int x = 0; x < 6; x++) {
#pragma GCC unroll 6
        for (int y = 0; y < 6; y++)
            m[y] = om_vec_load(terms + (6 * y + x) * pitch);
        transform_output(columns[x], m);
    }
#pragma GCC unroll 4
    for (int64_t y = 0; y < 4; y++) {
#pragma GCC unroll 6
        for (int x = 0; x < 6; x++)
            m[x] = columns[x][y];
        transform_output(line, m);
        transpose_quads(line);
#pragma GCC unroll 4
        for (int64_t j = 0; j < 4; j++)
            om_vec_store(to + y * RESULT_PITCH + j * OM_LANES, line[j]);
    }
}

static void terms_to_image(const om_tiles *tiles, float *image, const om_epilogue *epilogue, int64_t batch,
                           int64_t channel)
{
    const om_window_geometry *w = tiles->window;
    const int64_t row = om_round_up(tiles->count, PANEL);
    tile_run runs[OM_MAX_TILES];
    const int n_runs = find_tile_runs(tiles, runs);
    _Alignas(64) float results[4 * RESULT_PITCH];

    for (int64_t c = 0; c < tiles->channels; c++) {
        for (int64_t t = 0; t < tiles->count; t += OM_LANES)
            untransform_tiles(results + 4 * t, tiles->terms + c * row + t, tiles->term_pitch);
        const om_ending ending = om_ending_at(epilogue, batch, channel + c, 0);
        const row_ending own = ending_of_row(&ending, 0, 0);
        for (const tile_run *run = runs; run < runs + n_runs; run++) {
            int64_t pixel = run->y * w->out[2] + run->x;
            om_patch patch = {.data = image + (channel + c) * w->out_count + pixel,
                              .lines = OM_MIN(4, w->out[1] - run->y),
                              .width = OM_MIN(4 * run->count, w->out[2] - run->x),
                              .pitch = w->out[2],
                              .at = {batch, channel + c, pixel},
                              .within_row = true,
                              .done = ending.steps};
            for (int64_t y = 0; y < patch.lines; y++) {
                float *line = patch.data + y * patch.pitch;
                for (int64_t x = 0; x < patch.width; x += OM_LANES) {
                    const int64_t left = patch.width - x;
                    if (x % CACHE_LINE == 0)
                        prefetch_at(line + x, w->out_count);
                    om_vec sums = load_up_to(results + y * RESULT_PITCH + 4 * run->first + x, left);
                    store_up_to(line + x, ended(own, sums, pixel + y * patch.pitch + x, left), left);
                }
            }
            if (epilogue->count > ending.steps)
                finish(epilogue, &patch);
        }
    }
}

#endif
