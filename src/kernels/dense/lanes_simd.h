/* What the dense templates share: the width of a panel, and ways to move lanes about. A quad is four lanes. */
#ifndef OM_KERNELS_DENSE_LANES_SIMD_H
#define OM_KERNELS_DENSE_LANES_SIMD_H

#include "kernels/dense/inner.h"
#include "kernels/simd.h"

/* A tile's sums take three quarters of the vector registers, of which there are 32 or 16. */
#if OM_LANES == 16 || defined(OM_NEON)
#define PANEL_VECTORS 4
#else
#define PANEL_VECTORS 2
#endif

enum { PANEL = PANEL_VECTORS * OM_LANES, QUADS = OM_LANES / 4, CACHE_LINE = 16 /* floats */ };

/* Within each quad, takes runs of `run` lanes from x and y in turn: from their low halves, or their high ones. */
#define LOW_LANE(lane, run) \
    ((lane) / 4 * 4 + (lane) % 4 / (run) % 2 * OM_LANES + ((run) == 1 ? (lane) % 4 / 2 : (lane) % 2))
#define HIGH_LANE(lane, run) (LOW_LANE(lane, run) + 2)
#define INTERLEAVE(x, y, half, run) OM_SHUFFLE(x, y, OM_EACH_LANE(half, run))

/* Every other float of x and y, where y starts `overlap` floats before x ends. */
#define EVEN_LANE(lane, overlap) (2 * (lane) + (2 * (lane) >= OM_LANES) * (overlap))

/* Transposes the 4x4 matrix that each quad of the four vectors makes. */
OM_INLINE void transpose_quads(om_vec v[4])
{
    om_vec low01 = INTERLEAVE(v[0], v[1], LOW_LANE, 1), high01 = INTERLEAVE(v[0], v[1], HIGH_LANE, 1);
    om_vec low23 = INTERLEAVE(v[2], v[3], LOW_LANE, 1), high23 = INTERLEAVE(v[2], v[3], HIGH_LANE, 1);
    v[0] = INTERLEAVE(low01, low23, LOW_LANE, 2);
    v[1] = INTERLEAVE(low01, low23, HIGH_LANE, 2);
    v[2] = INTERLEAVE(high01, high23, LOW_LANE, 2);
    v[3] = INTERLEAVE(high01, high23, HIGH_LANE, 2);
}

/* Quad q comes from from[q] + offset. */
OM_INLINE om_vec load_quads(const float *const from[QUADS], int64_t offset)
{
#if defined(OM_X86) && OM_LANES == 8
    return _mm256_set_m128(_mm_loadu_ps(from[1] + offset), _mm_loadu_ps(from[0] + offset));
#elif defined(OM_X86) && OM_LANES == 16
    om_vec v = _mm512_castps128_ps512(_mm_loadu_ps(from[0] + offset));
    v = _mm512_insertf32x4(v, _mm_loadu_ps(from[1] + offset), 1);
    v = _mm512_insertf32x4(v, _mm_loadu_ps(from[2] + offset), 2);
    return _mm512_insertf32x4(v, _mm_loadu_ps(from[3] + offset), 3);
#else
    float lanes[QUADS][4];
    for (int q = 0; q < QUADS; q++)
        memcpy(lanes[q], from[q] + offset, sizeof lanes[q]);
    return om_vec_load(lanes[0]);
#endif
}

/* A hint, so it may point anywhere. */
OM_INLINE void prefetch_at(const float *near, int64_t offset)
{
    __builtin_prefetch((const void *)((uintptr_t)near + (uintptr_t)offset * sizeof *near));
}

/* The first `count` lanes, where `count` may be any positive number. */
OM_INLINE om_vec load_up_to(const float *from, int64_t count)
{
    return count >= OM_LANES ? om_vec_load(from) : om_vec_load_part(from, (int)count);
}

OM_INLINE void store_up_to(float *to, om_vec v, int64_t count)
{
    if (count >= OM_LANES)
        om_vec_store(to, v);
    else
        om_vec_store_part(to, v, (int)count);
}

typedef struct row_ending {
    const float *addend;
    float bias, low, high;
} row_ending;

OM_INLINE row_ending ending_of_row(const om_ending *ending, int64_t row, int64_t column)
{
    return (row_ending){ending->addend ? ending->addend + row * ending->addend_row + column : NULL,
                        ending->bias[row * ending->bias_row], ending->low, ending->high};
}

/* Applies it to `count` sums, from element `at` on. */
OM_INLINE om_vec ended(row_ending ending, om_vec sums, int64_t at, int64_t count)
{
    sums += ending.bias;
    if (ending.addend)
        sums += load_up_to(ending.addend + at, count);
    return om_vec_clamp(sums, ending.low, ending.high);
}

/* to[i] = from[i * stride]. A last, partial vector overlaps the one before it. */
OM_INLINE void copy_strided(float *to, const float *from, int64_t stride, int64_t count)
{
    if (count >= OM_LANES && stride <= 2) {
        for (int64_t next = 0; next < count; next += OM_LANES) {
            int64_t i = OM_MIN(next, count - OM_LANES);
            om_vec v = om_vec_load(from + i * stride);
            if (stride == 2) /* with no load beyond the last float taken */
                v = OM_SHUFFLE(v, om_vec_load(from + 2 * i + OM_LANES - 1), OM_EACH_LANE(EVEN_LANE, 1));
            om_vec_store(to + i, v);
        }
    } else if (stride == 1) {
        om_vec_store_part(to, om_vec_load_part(from, (int)count), (int)count);
    } else if (stride == 2 && count > 2) {
        const int64_t span = 2 * count - 1;
        om_vec rest = span > OM_LANES ? om_vec_load_part(from + OM_LANES, (int)span - OM_LANES) : om_vec_splat(0);
        om_vec_store_part(to, OM_SHUFFLE(load_up_to(from, span), rest, OM_EACH_LANE(EVEN_LANE, 0)), (int)count);
    } else {
        for (int64_t i = 0; i < count; i++)
            to[i] = from[i * stride];
    }
}

#endif
