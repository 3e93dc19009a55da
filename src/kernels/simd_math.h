/* Transcendental functions on vectors. The coefficients are minimax fits of relative error.
 * exp is within 2 ulp, sigmoid within 4, erf and tanh within 8; all take infinities and NaN as libm does. */
#ifndef OM_KERNELS_SIMD_MATH_H
#define OM_KERNELS_SIMD_MATH_H

#include "kernels/ops.h"
#include "kernels/simd.h"

/* The highest power comes first. */
OM_INLINE om_vec om_vec_polynomial(om_vec x, const float *coefficients, int count)
{
    om_vec sum = om_vec_splat(coefficients[0]);
#pragma GCC unroll 8
    for (int i = 1; i < count; i++)
        sum = om_vec_fma(sum, x, om_vec_splat(coefficients[i]));
    return sum;
}

/* exp(x) = 2^n exp(r), with |r| <= ln(2) / 2. */
OM_INLINE om_vec om_vec_exp(om_vec x)
{
    static const float series[] = {0.00139517046F, 0.00836959109F, 0.0416661873F, 0.166665137F, 0.5F, 1, 1};
    const om_vec rounder = om_vec_splat(0x1.8p23F); /* adding it leaves a rounded integer in the low bits */

    /* Masked attention scores are far below the range, and arithmetic that underflows is slow: go round it. */
    om_ivec vanishes = x < -104.0F;
    x = om_vec_at_most((om_vec)((om_ivec)x & ~vanishes), om_vec_splat(89));
    om_vec shifted = om_vec_fma(x, om_vec_splat(1.44269504F), rounder);
    om_vec n = shifted - rounder;
    om_vec r = om_vec_fma(n, om_vec_splat(2.12194440e-4F), om_vec_fma(n, om_vec_splat(-0.693359375F), x));

    om_vec y = om_vec_polynomial(r, series, OM_COUNT(series));
#if defined(OM_X86) && OM_LANES == 16
    y = _mm512_scalef_ps(y, n);
#else
    /* 2^n comes in two factors, since at either end of the range it is not itself a normal float. */
    om_uvec exponent = (om_uvec)shifted - (om_uvec)rounder + 2 * 127;
    om_uvec half = exponent >> 1;
    y = y * (om_vec)(half << 23) * (om_vec)((exponent - half) << 23);
#endif
    return (om_vec)((om_ivec)y & ~vanishes);
}

/* x P(x^2) / Q(x^2), an odd function that rounds to 1 from `limit` on. */
OM_INLINE om_vec om_vec_saturating(om_vec x, float limit, const float *p, const float *q, int count)
{
    om_vec size = om_vec_abs(x), square = x * x, one = om_vec_splat(1);
    om_vec y = size * om_vec_polynomial(square, p, count) / om_vec_polynomial(square, q, count);
    return om_vec_copy_sign(om_vec_select(size > limit, one, om_vec_at_most(y, one)), x);
}

OM_INLINE om_vec om_vec_erf(om_vec x)
{
    static const float p[] = {2.05008587e-06F, 0.000284883427F, 0.00376564008F,
                              0.0527487956F,   0.190406978F,    1.12837911F};
    static const float q[] = {3.80917372e-05F, 0.00116254145F, 0.0149692623F, 0.11410933F, 0.502076507F, 1};
    return om_vec_saturating(x, 3.92F, p, q, OM_COUNT(p));
}

OM_INLINE om_vec om_vec_tanh(om_vec x)
{
    static const float p[] = {1.33191058e-08F, 2.05835076e-05F, 0.00349403638F, 0.133797199F, 1};
    static const float q[] = {7.76203422e-07F, 0.000328309572F, 0.0258710794F, 0.467130333F, 1};
    return om_vec_saturating(x, 9.02F, p, q, OM_COUNT(p));
}

OM_INLINE om_vec om_vec_sigmoid(om_vec x)
{
    return 1.0F / (1.0F + om_vec_exp(-x));
}

OM_INLINE om_vec om_vec_silu(om_vec x)
{
    return x / (1.0F + om_vec_exp(-x));
}

/* The defining formulas, so the error is a few ulp of x, and -inf gives NaN. */
OM_INLINE om_vec om_vec_gelu(om_vec x, om_gelu_mode mode)
{
    if (mode == OM_GELU_SIGMOID)
        return x / (1.0F + om_vec_exp(-1.702F * x));
    om_vec half = 0.5F * x;
    if (mode == OM_GELU_EXACT)
        return om_vec_fma(half, om_vec_erf(0.707106781F * x), half);
    om_vec inner = x * om_vec_fma(x * x, om_vec_splat(0.044715F * 0.797884561F), om_vec_splat(0.797884561F));
    return om_vec_fma(half, om_vec_tanh(inner), half);
}

/* One of OM_EACH_ACTIVATION. `kind` is a constant wherever this is inlined. */
OM_INLINE om_vec om_vec_activation(om_kind kind, om_vec x, float alpha, float beta, om_gelu_mode mode)
{
    switch (kind) {
    case OM_RELU:
        return om_vec_at_least(x, om_vec_splat(0));
    case OM_LEAKY_RELU:
        return om_vec_select(x < 0, alpha * x, x);
    case OM_CLIP:
        return om_vec_clamp(x, alpha, beta);
    case OM_SIGMOID:
        return om_vec_sigmoid(x);
    case OM_SIGMOID_HARD:
        return om_vec_clamp(alpha * x + beta, 0, 1);
    case OM_SILU:
        return om_vec_silu(x);
    case OM_TANH:
        return om_vec_tanh(x);
    default:
        return om_vec_gelu(x, mode);
    }
}

#endif
