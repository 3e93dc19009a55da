/* Vectors of floats, for templates: headers that are compiled once for each instruction set.
 *
 * A template "x_simd.h" is included by x_base.c, x_avx2.c and x_avx512.c, which get their flags from the build. Each
 * first defines OM_PER_ISA(name) to add its suffix; the last two also define OM_LANES, and are empty off x86-64.
 * Arithmetic and comparisons are C's operators, and a comparison gives an om_ivec of 0 or -1. */
#ifndef OM_KERNELS_SIMD_H
#define OM_KERNELS_SIMD_H

#include <stdint.h>
#include <string.h>

#include "base/tensor.h"

#ifndef OM_LANES
#define OM_LANES 4
#endif

/* OM_X86(name) is the intrinsic of this width. Without it or OM_NEON, any width still works, in plain C. */
#if OM_LANES == 16 && defined(__AVX512F__)
#include <immintrin.h>
#define OM_X86(name) _mm512_##name
#elif OM_LANES == 8 && defined(__AVX2__)
#include <immintrin.h>
#define OM_X86(name) _mm256_##name
#elif OM_LANES == 4 && defined(__SSE2__)
#include <emmintrin.h>
#define OM_X86(name) _mm_##name
#elif OM_LANES == 4 && defined(__aarch64__)
#include <arm_neon.h>
#define OM_NEON
#endif

#define OM_INLINE static inline __attribute__((always_inline))

typedef float om_vec __attribute__((vector_size(4 * OM_LANES)));
typedef int32_t om_ivec __attribute__((vector_size(4 * OM_LANES)));
typedef uint32_t om_uvec __attribute__((vector_size(4 * OM_LANES)));
typedef uint16_t om_hvec __attribute__((vector_size(2 * OM_LANES))); /* the bits of float16 values */

OM_INLINE om_vec om_vec_splat(float x)
{
    return x - (om_vec){0}; /* x + 0 would lose the sign of -0 */
}

/* Loads and stores need no alignment. */
OM_INLINE om_vec om_vec_load(const float *from)
{
    om_vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

OM_INLINE void om_vec_store(float *to, om_vec v)
{
    memcpy(to, &v, sizeof v);
}

/* 0, 1, 2, ... */
OM_INLINE om_ivec om_vec_iota(void)
{
    static const int32_t lanes[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    om_ivec v;
    memcpy(&v, lanes, sizeof v);
    return v;
}

/* The first `count` lanes, from 0 to OM_LANES; the others load as 0 and their memory is not touched. */
OM_INLINE om_vec om_vec_load_part(const float *from, int count)
{
#if defined(OM_X86) && OM_LANES == 16
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif defined(OM_X86) && OM_LANES == 8
    return _mm256_maskload_ps(from, (__m256i)(om_vec_iota() < count));
#else
    om_vec v = {0};
    for (int i = 0; i < OM_LANES; i++)
        v[i] = i < count ? from[i] : 0;
    return v;
#endif
}

OM_INLINE void om_vec_store_part(float *to, om_vec v, int count)
{
#if defined(OM_X86) && OM_LANES == 16
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), v);
#else
    /* AVX2's masked store is slower than this on AMD processors. */
    const float *lanes = (const float *)&v;
#pragma GCC unroll 5
    for (int run = OM_LANES; run > 0; run /= 2) {
        if (count & run) {
            memcpy(to, lanes, (size_t)run * sizeof *to);
            to += run;
            lanes += run;
        }
    }
#endif
}

/* Stores the low byte of each of the first `count` lanes. Left to itself, gcc would convert lane by lane. */
OM_INLINE void om_vec_store_bytes(void *to, om_uvec v, int count)
{
#if defined(OM_X86) && OM_LANES == 16
    __m128i bytes = _mm512_cvtepi32_epi8((__m512i)v);
#elif defined(OM_X86) && OM_LANES == 8
    __m256i low = (__m256i)(v & 0xFF);
    __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    __m128i bytes = _mm_packus_epi16(shorts, shorts);
#elif defined(OM_X86)
    __m128i shorts = _mm_packs_epi32((__m128i)(v & 0xFF), (__m128i)(v & 0xFF)),
            bytes = _mm_packus_epi16(shorts, shorts);
#elif defined(OM_NEON)
    uint8x8_t bytes = vmovn_u16(vcombine_u16(vmovn_u32(v), vmovn_u32(v)));
#else
    uint8_t bytes[OM_LANES];
    for (int i = 0; i < OM_LANES; i++)
        bytes[i] = (uint8_t)v[i];
#endif
    memcpy(to, &bytes, (size_t)count);
}

/* The reverse, for unsigned bytes. The other lanes are 0. */
OM_INLINE om_uvec om_vec_load_bytes(const void *from, int count)
{
    union {
        uint8_t bytes[16];
        int64_t words[2];
    } own = {{0}};
    memcpy(&own, from, (size_t)count);
#if defined(OM_X86) && OM_LANES == 16
    return (om_uvec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)&own));
#elif defined(OM_X86) && OM_LANES == 8
    return (om_uvec)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(own.words[0]));
#elif defined(OM_NEON)
    return vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8((uint64_t)own.words[0]))));
#else
    om_uvec v;
    for (int i = 0; i < OM_LANES; i++)
        v[i] = own.bytes[i];
    return v;
#endif
}

OM_INLINE om_vec om_vec_select(om_ivec mask, om_vec yes, om_vec no)
{
    return (om_vec)((mask & (om_ivec)yes) | (~mask & (om_ivec)no));
}

/* a * b + c, rounded once where the processor can. */
OM_INLINE om_vec om_vec_fma(om_vec a, om_vec b, om_vec c)
{
#if defined(OM_X86) && OM_LANES > 4
    return OM_X86(fmadd_ps)(a, b, c);
#elif defined(OM_NEON)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

/* max(x, bound) and min(x, bound). A NaN in x comes through; a NaN in `bound` may or may not. */
OM_INLINE om_vec om_vec_at_least(om_vec x, om_vec bound)
{
#if defined(OM_X86)
    return OM_X86(max_ps)(bound, x);
#elif defined(OM_NEON)
    return vmaxq_f32(bound, x);
#else
    return om_vec_select(bound > x, bound, x);
#endif
}

OM_INLINE om_vec om_vec_at_most(om_vec x, om_vec bound)
{
#if defined(OM_X86)
    return OM_X86(min_ps)(bound, x);
#elif defined(OM_NEON)
    return vminq_f32(bound, x);
#else
    return om_vec_select(bound < x, bound, x);
#endif
}

OM_INLINE om_vec om_vec_clamp(om_vec x, float low, float high)
{
    return om_vec_at_most(om_vec_at_least(x, om_vec_splat(low)), om_vec_splat(high));
}

OM_INLINE om_ivec om_vec_is_nan(om_vec x)
{
    return ((om_ivec)x & INT32_MAX) > 0x7F800000;
}

/* A NaN on either side wins. */
OM_INLINE om_vec om_vec_max(om_vec a, om_vec b)
{
    return om_vec_select(om_vec_is_nan(b), b, om_vec_at_least(a, b));
}

OM_INLINE om_vec om_vec_min(om_vec a, om_vec b)
{
    return om_vec_select(om_vec_is_nan(b), b, om_vec_at_most(a, b));
}

OM_INLINE om_vec om_vec_abs(om_vec x)
{
    return (om_vec)((om_ivec)x & INT32_MAX);
}

OM_INLINE om_vec om_vec_copy_sign(om_vec magnitude, om_vec sign)
{
    return (om_vec)(((om_ivec)magnitude & INT32_MAX) | ((om_ivec)sign & INT32_MIN));
}

OM_INLINE om_vec om_vec_sqrt(om_vec x)
{
#if defined(OM_X86)
    return OM_X86(sqrt_ps)(x);
#elif defined(OM_NEON)
    return vsqrtq_f32(x);
#else
    for (int i = 0; i < OM_LANES; i++)
        x[i] = __builtin_sqrtf(x[i]);
    return x;
#endif
}

/* The lanes of x and then y, numbered from 0, in the order of a constant list. */
#ifdef __clang__
#define OM_SHUFFLE(x, y, ...) __builtin_shufflevector(x, y, __VA_ARGS__)
#else
#define OM_SHUFFLE(x, y, ...) __builtin_shuffle(x, y, (om_ivec){__VA_ARGS__})
#endif

/* The list f(0, arg), f(1, arg), ..., with an item for each lane. */
#define OM_FOUR_LANES(f, arg, at) f(at, arg), f((at) + 1, arg), f((at) + 2, arg), f((at) + 3, arg)
#if OM_LANES == 4
#define OM_EACH_LANE(f, arg) OM_FOUR_LANES(f, arg, 0)
#elif OM_LANES == 8
#define OM_EACH_LANE(f, arg) OM_FOUR_LANES(f, arg, 0), OM_FOUR_LANES(f, arg, 4)
#else
#define OM_EACH_LANE(f, arg) \
    OM_FOUR_LANES(f, arg, 0), OM_FOUR_LANES(f, arg, 4), OM_FOUR_LANES(f, arg, 8), OM_FOUR_LANES(f, arg, 12)
#endif

/* Swaps the lanes that are `distance` apart. */
#define OM_PARTNER(lane, distance) (((lane) ^ (distance)) % OM_LANES)
#define OM_SWAPPED(v, distance) OM_SHUFFLE(v, v, OM_EACH_LANE(OM_PARTNER, distance))

/* The sum of the lanes. */
OM_INLINE float om_vec_sum(om_vec v)
{
    v = OM_LANES > 8 ? v + OM_SWAPPED(v, 8) : v;
    v = OM_LANES > 4 ? v + OM_SWAPPED(v, 4) : v;
    v += OM_SWAPPED(v, 2);
    return v[0] + v[1];
}

/* The largest lane. NaN lanes may be passed over. */
OM_INLINE float om_vec_largest(om_vec v)
{
    v = OM_LANES > 8 ? om_vec_at_least(v, OM_SWAPPED(v, 8)) : v;
    v = OM_LANES > 4 ? om_vec_at_least(v, OM_SWAPPED(v, 4)) : v;
    v = om_vec_at_least(v, OM_SWAPPED(v, 2));
    return om_vec_at_least(v, OM_SWAPPED(v, 1))[0];
}

OM_INLINE om_vec om_vec_from_half(om_hvec h)
{
#if defined(OM_X86) && OM_LANES == 16
    return _mm512_cvtph_ps((__m256i)h);
#elif defined(OM_X86) && OM_LANES == 8
    return _mm256_cvtph_ps((__m128i)h);
#elif defined(OM_NEON)
    return vcvt_f32_f16((float16x4_t)h);
#else
    om_vec v = {0};
    for (int i = 0; i < OM_LANES; i++)
        v[i] = om_half_to_float(h[i]);
    return v;
#endif
}

/* Rounds to nearest even; overflows to infinity. */
OM_INLINE om_hvec om_vec_to_half(om_vec v)
{
#if defined(OM_X86) && OM_LANES > 4
    return (om_hvec)OM_X86(cvtps_ph)(v, _MM_FROUND_TO_NEAREST_INT);
#elif defined(OM_NEON)
    return (om_hvec)vcvt_f16_f32(v);
#else
    om_hvec h = {0};
    for (int i = 0; i < OM_LANES; i++)
        h[i] = om_float_to_half(v[i]);
    return h;
#endif
}

OM_INLINE om_vec om_vec_load_half(const void *from)
{
    om_hvec h;
    memcpy(&h, from, sizeof h);
    return om_vec_from_half(h);
}

/* The nearest value that float16 can hold. */
OM_INLINE om_vec om_vec_round_half(om_vec v)
{
    return om_vec_from_half(om_vec_to_half(v));
}

#endif
