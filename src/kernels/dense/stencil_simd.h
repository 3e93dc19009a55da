/* Slides a window over padded planes: depthwise convolution and pooling. */
#ifndef OM_KERNELS_DENSE_STENCIL_SIMD_H
#define OM_KERNELS_DENSE_STENCIL_SIMD_H

#include <math.h>

#include "kernels/dense/lanes_simd.h"

/* One plane's operands. */
typedef struct stencil_plane {
    const float *padded, *weights;
    float *out;
    row_ending ending;
} stencil_plane;

OM_INLINE void slide(om_stencil_kind kind, const om_stencil *s, const stencil_plane *p)
{
    enum { TOGETHER = 8 }; /* independent sums, to hide the latency of each */
    for (int64_t first = 0; first < s->n_spots; first += TOGETHER) {
        om_spot spot[TOGETHER];
        om_vec sum[TOGETHER];
#pragma GCC unroll 8
        for (int i = 0; i < TOGETHER; i++) {
            spot[i] = s->spots[OM_MIN(first + i, s->n_spots - 1)];
            sum[i] = om_vec_splat(kind == OM_STENCIL_MAX ? -INFINITY : 0);
        }
        for (int64_t t = 0; t < s->window->taps; t++) {
            const float *tap = p->padded + s->taps[t];
#pragma GCC unroll 8
            for (int i = 0; i < TOGETHER; i++) {
                om_vec x = om_vec_load(tap + spot[i].from);
                if (kind == OM_STENCIL_WEIGHTED)
                    sum[i] = om_vec_fma(x, om_vec_splat(p->weights[t]), sum[i]);
                else
                    sum[i] = kind == OM_STENCIL_SUM ? sum[i] + x : om_vec_max(sum[i], x);
            }
        }
#pragma GCC unroll 8
        for (int i = 0; i < TOGETHER; i++) {
            if (kind == OM_STENCIL_WEIGHTED)
                sum[i] = ended(p->ending, sum[i], spot[i].to, spot[i].count);
            store_up_to(p->out + spot[i].to, sum[i], spot[i].count);
        }
    }
}

/* The window's `height` and vertical `stride` are constants wherever this is inlined. */
OM_INLINE void slide_bands(const om_stencil *s, const stencil_plane *p, int height, int stride)
{
    const int64_t width = s->window->size[2], line = s->line, out_line = s->window->out[2];
    for (const om_spot *next = s->spots, *end = next + s->n_spots; next < end; next++) {
        const om_spot spot = *next;
        om_vec sum[OM_BAND] = {{0}};
        for (int64_t x = 0; x < width; x++) {
            const float *column = p->padded + spot.from + s->taps[x];
            om_vec weight[7];
#pragma GCC unroll 7
            for (int y = 0; y < height; y++)
                weight[y] = om_vec_splat(p->weights[y * width + x]);
#pragma GCC unroll 19
            for (int y = 0; y < (OM_BAND - 1) * stride + height; y++, column += line) {
                const om_vec pixels = om_vec_load(column);
#pragma GCC unroll 7
                for (int i = 0; i < OM_BAND; i++)
                    if (y >= i * stride && y < i * stride + height)
                        sum[i] = om_vec_fma(pixels, weight[y - i * stride], sum[i]);
            }
        }
#pragma GCC unroll 7
        for (int i = 0; i < OM_BAND; i++) {
            const int64_t to = spot.to + i * out_line;
            store_up_to(p->out + to, ended(p->ending, sum[i], to, spot.count), spot.count);
        }
    }
}

#define EACH_BAND(X) X(3, 1) X(3, 2) X(5, 1) X(5, 2) X(7, 1) X(7, 2)
#define DEFINE(height, stride)                                                         \
    static void slide_##height##_##stride(const om_stencil *s, const stencil_plane *p) \
    {                                                                                  \
        const stencil_plane own = *p; /* which the stores cannot alias */              \
        slide_bands(s, &own, height, stride);                                          \
    }
EACH_BAND(DEFINE)
#undef DEFINE

static void apply_stencil(const om_stencil *s, int64_t planes, const float *padded, const float *weights, float *out,
                          const om_ending *ending)
{
#define LIST(height, stride) [height][stride] = slide_##height##_##stride,
    static void (*const by_bands[][3])(const om_stencil *, const stencil_plane *) = {EACH_BAND(LIST)};
#undef LIST
    const om_window_geometry *w = s->window;
    for (int64_t i = 0; i < planes; i++) {
        stencil_plane p = {padded + i * s->plane, weights ? weights + i * w->taps : NULL, NULL,
                           ending_of_row(ending, i, 0)};
        p.out = out + i * w->out_count;
        if (!weights && s->kind == OM_STENCIL_SUM)
            slide(OM_STENCIL_SUM, s, &p);
        else if (!weights)
            slide(OM_STENCIL_MAX, s, &p);
        else if (!s->in_bands)
            slide(OM_STENCIL_WEIGHTED, s, &p);
        else
            by_bands[w->size[1]][w->stride[1]](s, &p);
    }
}

#endif
