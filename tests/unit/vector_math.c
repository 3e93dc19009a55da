/* The vector functions against libm, over the whole range of floats. */
#include <float.h>
#include <math.h>

#include "kernels/simd_math.h"
#include "support/trial.h"

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

/* Below `floor`, errors are measured against it rather than against the result. */
static void check(om_vec (*function)(om_vec), double (*reference)(double), double ulps, float floor)
{
    static const float edges[] = {0.0F, -0.0F, INFINITY, -INFINITY, NAN, FLT_MAX, -FLT_MAX, 88.72F, 88.73F, -103.9F};
    for (int64_t i = -OM_COUNT(edges); i <= UINT32_MAX; i += i < 0 ? 1 : 9973) {
        float x = i < 0 ? edges[-1 - i] : ((om_vec)((om_uvec){0} + (uint32_t)i))[0];
        double exact = reference(x);
        float found = function(om_vec_splat(x))[OM_LANES - 1], nearest = (float)exact,
              size = fmaxf(fabsf(nearest), floor);
        if (isnan(exact) ? isnan(found) : found == nearest && signbit(found) == signbit(nearest))
            continue;
        if (!(fabs(found - exact) <= ulps * (nextafterf(size, INFINITY) - size)))
            fail_msg("at %.9g: %.9g, not %.9g", x, found, exact);
    }
}

#define CHECK(name, ulps, floor)                 \
    static om_vec vector_##name(om_vec x)        \
    {                                            \
        return om_vec_##name(x);                 \
    }                                            \
    static void name##_is_accurate(void **state) \
    {                                            \
        (void)state;                             \
        check(vector_##name, name, ulps, floor); \
    }

CHECK(exp, 2, 0)
CHECK(erf, 8, 0)
CHECK(tanh, 8, 0)
CHECK(sigmoid, 4, 1e-31F)

static void halves_round_as_the_scalar_conversion_does(void **state)
{
    (void)state;
    for (uint32_t bits = 0; bits < 0x7C00; bits++) {
        float x = om_half_to_float((uint16_t)bits), tie = (x + om_half_to_float((uint16_t)(bits + 1))) / 2;
        om_vec v = {x, -x, tie, nextafterf(tie, INFINITY)};
        om_vec rounded = om_vec_round_half(v);
        for (int i = 0; i < 4; i++)
            assert_true(rounded[i] == om_half_to_float(om_float_to_half(v[i])));
    }
}

#if defined(__x86_64__) && defined(__linux__) && !defined(OM_ASSUME_ISA)
#define KNOWS_ISA
static void the_best_instruction_set_is_found(void **state)
{
    (void)state;
    om_isa wide = __builtin_cpu_supports("avx512bw") ? OM_ISA_AVX512 : OM_ISA_AVX2;
    wide = __builtin_cpu_supports("avx512vnni") ? OM_ISA_DOT : wide;
    assert_int_equal(om_isa_choose(OM_ISA_BEST), __builtin_cpu_supports("avx2") ? wide : OM_ISA_BASE);
    assert_int_equal(om_isa_choose(OM_ISA_BASE), OM_ISA_BASE);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exp_is_accurate),
        cmocka_unit_test(erf_is_accurate),
        cmocka_unit_test(tanh_is_accurate),
        cmocka_unit_test(sigmoid_is_accurate),
        cmocka_unit_test(halves_round_as_the_scalar_conversion_does),
#ifdef KNOWS_ISA
        cmocka_unit_test(the_best_instruction_set_is_found),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
