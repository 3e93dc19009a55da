/* Products, convolutions and lookups with a packed quantised weight, against the same op on its floats. */
#include <math.h>
#include <string.h>

#include "kernels/quantised.h"
#include "support/samples.h"

static int64_t random_size(sampler *s)
{
    static const int64_t limits[] = {7, 20, 70, 70, 300};
    return sample_int(s, 1, limits[sample_int(s, 0, OM_COUNT(limits) - 1)]);
}

static om_tensor random_codes(sampler *s, om_dtype dtype, int bits, om_ints shape)
{
    om_tensor codes = blank_tensor(s, dtype, shape);
    const int lowest = dtype == OM_I8 ? -(1 << (bits - 1)) : 0;
    for (int64_t i = 0; i < count_of(codes); i++)
        ((uint8_t *)codes.data)[i] = (uint8_t)(lowest + sample_int(s, 0, (1 << bits) - 1));
    return codes;
}

/* Scales are powers of two, so that sums of whole numbers are exact either way. */
static om_quantised_weight random_weight(sampler *s, om_ints shape, int output_axis, int64_t blocks)
{
    const om_dtype dtype = sample_int(s, 0, 1) ? OM_I8 : OM_U8;
    om_ints parts[2] = {shape, shape};
    for (int k = 0; k < 2; k++)
        for (int axis = 0; axis < shape.count; axis++)
            parts[k].at[axis] = !sample_int(s, 0, 2) || axis > 1 ? 1 : axis == output_axis ? shape.at[axis] : blocks;
    om_quantised_weight w = {.bits = sample_int(s, 0, 1) ? 4 : 8, .scale = blank_tensor(s, OM_F32, parts[0])};
    w.codes = random_codes(s, dtype, w.bits, shape);
    w.offset = random_codes(s, dtype, w.bits, parts[1]);
    for (int64_t i = 0; i < count_of(w.scale); i++)
        ((float *)w.scale.data)[i] = ldexpf(1, (int)sample_int(s, -3, 0));
    return w;
}

static om_tensor floats_of(sampler *s, const om_quantised_weight *w)
{
    om_tensor floats = blank_tensor(s, OM_F32, om_type_shape(&w->codes.type));
    run_sampled(s, om_run_dequantize, OM_DEQUANTIZE, &(om_attrs){0}, (om_tensor[]){w->codes, w->scale, w->offset}, 3,
                floats);
    return floats;
}

static om_tensor random_steps(sampler *s, om_ints shape, float step)
{
    om_tensor x = blank_tensor(s, OM_F32, shape);
    const int64_t zero = sample_int(s, 0, 255);
    for (int64_t i = 0; i < count_of(x); i++)
        ((float *)x.data)[i] = (float)(sample_int(s, 0, 255) - zero) * step;
    return x;
}

static om_status run_packed(const om_call *call, const om_epilogue *epilogue)
{
    return call->kind == OM_GATHER ? om_run_lookup(call) : om_run_dense(call, call->packed, epilogue);
}

/* `call` has the weight as floats. Every instruction set must be within `tolerance` of the largest result. */
static void check(sampler *s, om_call call, const om_quantised_weight *w, double tolerance)
{
    const om_ints shape = om_type_shape(&call.out.type);
    const om_tensor addend = random_steps(s, shape, 1), want = blank_tensor(s, OM_F32, shape), got = call.out;
    om_epilogue epilogue = {0};
    assert_true(om_epilogue_append(&epilogue, &call, OM_ADD, NULL, &addend.type));
    epilogue.step[0].operand = addend.data;
    call.scratch = &s->scratch;
    call.error = &s->error;
    call.out = want;
    assert_int_equal(call.kind == OM_GATHER ? om_run_gather(&call) : om_run_dense(&call, NULL, &epilogue), OM_OK);
    double largest = 0;
    for (int64_t i = 0; i < count_of(want); i++)
        largest = isfinite(om_element_double(&want, i)) ? fmax(largest, fabs(om_element_double(&want, i))) : largest;

    call.out = got;
    for (call.isa = OM_ISA_BASE; call.isa <= om_isa_choose(OM_ISA_BEST); call.isa++) {
        om_weight_layout layout;
        om_packed *packed = NULL;
        call.pool = sample_int(s, 0, 1) ? s->pool : NULL;
        assert_true(om_quantised_layout(&call, w, &layout));
        assert_int_equal(om_pack_quantised(&layout, w, call.pool, &packed, NULL), OM_OK);
        call.packed = packed;
        memset(got.data, 0x7F, om_type_bytes(&got.type));
        assert_int_equal(run_packed(&call, &epilogue), OM_OK);
        om_packed_destroy(packed);
        for (int64_t i = 0; i < count_of(want); i++) {
            const float a = ((const float *)got.data)[i], b = ((const float *)want.data)[i];
            if (a != b && !(isnan(a) && isnan(b)) && !(fabsf(a - b) <= tolerance * largest))
                fail_msg("isa %d, %d bits, %s by %s: element %lld is %.9g, not %.9g", call.isa, w->bits,
                         om_type_spell(&call.in[0].type).text, om_type_spell(&w->codes.type).text, (long long)i, a, b);
        }
    }
}

static void check_product(sampler *s, om_tensor x, int64_t blocks, om_call call, double tolerance)
{
    const int64_t depth = x.type.dim[2], columns = random_size(s) + 3 + (call.sgemm ? 600 : 0);
    const om_attrs attr = {.transpose_y = sample_int(s, 0, 1)};
    const om_quantised_weight w = random_weight(s, attr.transpose_y ? OM_INTS(columns, depth) : OM_INTS(depth, columns),
                                                !attr.transpose_y, blocks);
    const om_tensor in[] = {x, floats_of(s, &w)};
    call.kind = OM_MATMUL;
    call.attr = &attr;
    call.in = in;
    call.n_in = OM_COUNT(in);
    call.out = blank_tensor(s, OM_F32, OM_INTS(x.type.dim[0], x.type.dim[1], columns));
    check(s, call, &w, tolerance);
}

static void products_of_bytes_are_exact(void **state)
{
    sampler *s = *state;
    for (int i = 0; i < 100; i++) {
        const float step = i % 2 ? 1 : 0.25F;
        const om_ints shape = OM_INTS(sample_int(s, 1, 3), random_size(s), OM_MIN(random_size(s), 250));
        check_product(s, random_steps(s, shape, step), 1, (om_call){.input_step = step}, 0);
    }
}

static void products_of_floats_lose_no_more_than_float32(void **state)
{
    sampler *s = *state;
    static const int64_t block_sizes[] = {8, 16, 24, 32, 128, 256};
    static const float odd_ones[] = {INFINITY, NAN, 1e30F, 0x1.FFFFFEp3F, -0x1.FCp3F};
    for (int i = 0; i < 200; i++) {
        const int64_t blocks = sample_int(s, 1, 4), rows = i % 3 ? sample_int(s, 1, 4) : sample_int(s, 5, 30);
        const int64_t depth = blocks == 1 ? random_size(s) : blocks * block_sizes[i % OM_COUNT(block_sizes)];
        om_tensor x = sample_tensor(s, OM_F32, OM_INTS(sample_int(s, 1, 2), rows, depth), -3, 3);
        if (i % 7 == 0)
            ((float *)x.data)[sample_int(s, 0, count_of(x) - 1)] = odd_ones[i % OM_COUNT(odd_ones)];
        check_product(s, x, blocks, (om_call){0}, 2e-6);
    }
}

static int sgemm_calls;

static void plain_sgemm(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha, const float *a,
                        int lda, const float *b, int ldb, float beta, float *c, int ldc)
{
    assert_true(order == OM_CBLAS_ROW_MAJOR && transpose_a == OM_CBLAS_AS_IT_IS && alpha == 1 && beta == 0);
    const int b_row = transpose_b == OM_CBLAS_AS_IT_IS ? ldb : 1, b_column = transpose_b == OM_CBLAS_AS_IT_IS ? 1 : ldb;
    sgemm_calls++;
    for (int i = 0; i < m * n; i++) {
        double sum = 0;
        for (int l = 0; l < k; l++)
            sum += (double)a[i / n * lda + l] * b[l * b_row + i % n * b_column];
        c[i / n * ldc + i % n] = (float)sum;
    }
}

static void a_large_product_is_expanded_for_the_system_library(void **state)
{
    sampler *s = *state;
    check_product(s, sample_tensor(s, OM_F32, OM_INTS(1, 20, 96), -1, 1), 3, (om_call){.sgemm = plain_sgemm}, 2e-6);
    assert_true(sgemm_calls >= 3);
}

static void convolutions_of_bytes_are_exact(void **state)
{
    sampler *s = *state;
    for (int i = 0; i < 100; i++) {
        const int axes = 1 + i % 3;
        om_attrs attr = {.groups = 1};
        om_ints image = OM_INTS(sample_int(s, 1, 2), sample_int(s, 1, 9)),
                filter = OM_INTS(random_size(s) + 3, image.at[1]);
        om_ints result = OM_INTS(image.at[0], filter.at[0]);
        for (int axis = 0; axis < axes; axis++) {
            const int64_t taps = sample_int(s, 1, 3), stride = sample_int(s, 1, 2), dilation = sample_int(s, 1, 2);
            const int64_t before = sample_int(s, 0, 2), after = sample_int(s, 0, 1), reach = (taps - 1) * dilation + 1;
            const int64_t size = reach + sample_int(s, 0, axes == 1 ? 500 : axes == 2 ? 20 : 3);
            om_push(&attr.strides, stride);
            om_push(&attr.dilations, dilation);
            attr.pad = om_ints_join(attr.pad, OM_INTS(before, after));
            om_push(&image, size);
            om_push(&filter, taps);
            om_push(&result, (size + before + after - reach) / stride + 1);
        }
        const om_quantised_weight w = random_weight(s, filter, 0, 1);
        const om_tensor in[] = {random_steps(s, image, 1), floats_of(s, &w), random_steps(s, OM_INTS(filter.at[0]), 1)};
        check(s, (om_call){OM_CONV, &attr, in, 3, blank_tensor(s, OM_F32, result), .input_step = 1}, &w, 0);
    }
}

static void rows_are_looked_up(void **state)
{
    sampler *s = *state;
    for (int i = 0; i < 40; i++) {
        const int64_t blocks = sample_int(s, 1, 3), rows = random_size(s) + 3,
                      width = blocks > 1 ? 16 * blocks : random_size(s);
        const om_quantised_weight w = random_weight(s, OM_INTS(rows, width), 0, blocks);
        const om_tensor in[] = {floats_of(s, &w),
                                sample_tensor(s, OM_I64, OM_INTS(9), (double)-rows, (double)rows - 1)};
        check(s, (om_call){OM_GATHER, &(om_attrs){0}, in, 2, blank_tensor(s, OM_F32, OM_INTS(9, width))}, &w, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SAMPLER_TEST(products_of_bytes_are_exact),
        SAMPLER_TEST(products_of_floats_lose_no_more_than_float32),
        SAMPLER_TEST(a_large_product_is_expanded_for_the_system_library),
        SAMPLER_TEST(convolutions_of_bytes_are_exact),
        SAMPLER_TEST(rows_are_looked_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
