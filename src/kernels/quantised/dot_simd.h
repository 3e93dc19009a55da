/* Dot products of bytes, which are exact on every instruction set. */
#ifndef OM_KERNELS_QUANTISED_DOT_SIMD_H
#define OM_KERNELS_QUANTISED_DOT_SIMD_H

#include "kernels/dense/lanes_simd.h"
#include "kernels/quantised/codes.h"

OM_INLINE om_uvec load_words(const void *from)
{
    om_uvec v;
    memcpy(&v, from, sizeof v);
    return v;
}

OM_INLINE om_uvec splat_word(const void *from)
{
    uint32_t word;
    memcpy(&word, from, sizeof word);
    return (om_uvec){0} + word;
}

OM_INLINE om_vec as_floats(om_uvec v)
{
    return __builtin_convertvector((om_ivec)v, om_vec);
}

/* Byte `index` of each word. */
OM_INLINE om_uvec byte_of(om_uvec words, int index, bool is_signed)
{
    return is_signed ? (om_uvec)((om_ivec)(words << (24 - 8 * index)) >> 24) : words >> 8 * index & 0xFF;
}

#ifdef OM_X86
typedef long long x86_ints __attribute__((vector_size(4 * OM_LANES)));
#endif

/* Adds the four products of each word of codes and its word of signed bytes. */
OM_INLINE om_uvec add_dots(om_uvec sum, om_uvec codes, om_uvec bytes)
{
#if defined(OM_X86) && OM_LANES == 16 && defined(__AVX512VNNI__)
    /* With the intrinsic, gcc 12 copies each sum to another register and back. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(bytes));
    return sum;
#elif defined(OM_X86)
    /* In 16 bits, since the instruction for bytes saturates. */
    const x86_ints left = (x86_ints)codes, right = (x86_ints)bytes;
    x86_ints even =
        OM_X86(madd_epi16)((x86_ints)(codes & 0x00FF00FF), OM_X86(srai_epi16)(OM_X86(slli_epi16)(right, 8), 8));
    x86_ints odd = OM_X86(madd_epi16)(OM_X86(srli_epi16)(left, 8), OM_X86(srai_epi16)(right, 8));
    return sum + ((om_uvec)even + (om_uvec)odd);
#elif defined(OM_NEON) && defined(__ARM_FEATURE_DOTPROD)
    return (om_uvec)vdotq_s32((int32x4_t)sum, (int8x16_t)codes, (int8x16_t)bytes);
#elif defined(OM_NEON)
    const int8x16_t left = (int8x16_t)codes, right = (int8x16_t)bytes;
    int16x8_t low = vmull_s8(vget_low_s8(left), vget_low_s8(right)), high = vmull_high_s8(left, right);
    return sum + (om_uvec)vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high));
#else
    for (int i = 0; i < 4; i++)
        sum += byte_of(codes, i, OM_LOWEST_BYTE_CODE < 0) * byte_of(bytes, i, true);
    return sum;
#endif
}

/* The same for a word of eight four-bit codes, and two words of bytes. */
OM_INLINE om_uvec add_nibble_dots(om_uvec sum, om_uvec codes, om_uvec first, om_uvec second)
{
    const om_uvec low = codes & 0x0F0F0F0F, high = codes >> 4 & 0x0F0F0F0F;
#if defined(OM_X86) && OM_LANES > 4 && !defined(__AVX512VNNI__)
    x86_ints pairs = OM_X86(add_epi16)(OM_X86(maddubs_epi16)((x86_ints)low, (x86_ints)first),
                                       OM_X86(maddubs_epi16)((x86_ints)high, (x86_ints)second));
    return sum + (om_uvec)OM_X86(madd_epi16)(pairs, OM_X86(set1_epi16)(1));
#else
    return add_dots(add_dots(sum, low, first), high, second);
#endif
}

#endif
