/* Matmul, linear and attention on random shapes, against their definitions. */
#include <math.h>

#include "support/trial.h"

/* Sizes on both sides of a strip, a vector, a panel and a block. */
static int64_t random_size(trial *t)
{
    static const int64_t limits[] = {1, 7, 7, 20, 70, 70, 300, 1100};
    return trial_pick(t, 1, limits[trial_pick(t, 0, OM_COUNT(limits) - 1)]);
}

static om_ints with_matrix(om_ints batch, int64_t rows, int64_t columns, bool transposed)
{
    return om_ints_join(batch, transposed ? OM_INTS(columns, rows) : OM_INTS(rows, columns));
}

static om_ints random_batch(trial *t, om_ints whole)
{
    om_ints batch = om_ints_part(whole, (int)trial_pick(t, 0, whole.count), whole.count);
    for (int i = 0; i < batch.count; i++)
        batch.at[i] = trial_pick(t, 0, 2) ? batch.at[i] : 1;
    return batch;
}

static void check_product(trial *t, om_kind kind, om_ints x_batch, om_ints y_batch, int64_t m, int64_t n, int64_t k)
{
    t->kind = kind;
    const bool tx = t->attr.transpose_x = kind == OM_MATMUL && trial_pick(t, 0, 1);
    t->attr.transpose_y = kind == OM_MATMUL && trial_pick(t, 0, 1);
    const bool ty = t->attr.transpose_y || kind == OM_LINEAR;
    const float *x = trial_operand(t, with_matrix(x_batch, m, k, tx));
    const float *y = trial_operand(t, with_matrix(y_batch, k, n, ty));
    const float *bias = kind == OM_LINEAR && trial_pick(t, 0, 1) ? trial_operand(t, OM_INTS(n)) : NULL;
    om_ints batch;
    assert_true(om_broadcast_shapes(x_batch, y_batch, &batch));
    double *out = trial_result(t, with_matrix(batch, m, n, false));
    const om_type xs = om_type_make(OM_F32, x_batch), ys = om_type_make(OM_F32, y_batch),
                  all = om_type_make(OM_F32, batch);
    for (int64_t b = 0; b < om_type_count(&all); b++) {
        int64_t x0 = trial_broadcast(&xs, &all, b) * m * k, y0 = trial_broadcast(&ys, &all, b) * k * n;
        for (int64_t i = 0; i < m; i++) {
            for (int64_t j = 0; j < n; j++) {
                double sum = bias ? bias[j] : 0;
                for (int64_t l = 0; l < k; l++)
                    sum += (double)x[x0 + (tx ? l * m + i : i * k + l)] * y[y0 + (ty ? j * k + l : l * n + j)];
                *out++ = sum;
            }
        }
    }
    trial_check(t, kind == OM_LINEAR ? om_run_linear : om_run_matmul, 2e-6);
}

static void products_match_their_definition(void **state)
{
    (void)state;
    trial t = {0};
    for (int i = 0; i < 400; i++) {
        int64_t m = random_size(&t), n = random_size(&t), k = i % 40 < 2 ? 0 : random_size(&t);
        om_ints whole = m * n * (k + 20) < 100000 ? OM_INTS(2, 3) : (om_ints){0};
        om_ints x_batch = random_batch(&t, whole), y_batch = i % 2 ? random_batch(&t, whole) : (om_ints){0};
        if (m * n * (k + 100) < 8000000)
            check_product(&t, i % 2 ? OM_MATMUL : OM_LINEAR, x_batch, y_batch, m, n, k);
    }
    trial_free(&t);
}

static int sgemm_calls;
static om_sgemm *library_sgemm;

static void counting_sgemm(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                           const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc)
{
    sgemm_calls++;
    library_sgemm(order, transpose_a, transpose_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

/* Any CBLAS stands in for Accelerate. */
static void large_products_go_to_the_system_library(void **state)
{
    (void)state;
    assert_null(om_sgemm_in("no such library"));
    library_sgemm = om_system_sgemm();
    static const char *const libraries[] = {"libopenblas.so.0", "libblas.so.3"};
    for (int i = 0; i < OM_COUNT(libraries) && !library_sgemm; i++)
        library_sgemm = om_sgemm_in(libraries[i]);
    if (!library_sgemm)
        skip();
    trial t = {.sgemm = counting_sgemm};
    check_product(&t, OM_LINEAR, (om_ints){0}, (om_ints){0}, 3, 500, 800);
    assert_int_equal(sgemm_calls, 0);
    for (int i = 0; i < 12; i++) {
        sgemm_calls = 0;
        check_product(&t, i % 4 ? OM_MATMUL : OM_LINEAR, OM_INTS(2), i % 2 ? OM_INTS(2) : (om_ints){0}, 90 + i, 110,
                      130);
        assert_true(sgemm_calls > 0);
    }
    trial_free(&t);
}

static void integer_products_wrap(void **state)
{
    (void)state;
    int8_t x[] = {100, -3, 2, 127}, y[] = {2, 1, -128, 5, 0, 1, 1, 0}, out[8];
    om_tensor in[] = {{om_type_make(OM_I8, OM_INTS(2, 2)), x}, {om_type_make(OM_I8, OM_INTS(2, 2, 2)), y}};
    om_scratch scratch = {0};
    om_attrs attr = {.transpose_y = true};
    om_call call = {OM_MATMUL, &attr, in, 2, {in[1].type, out}, .scratch = &scratch};
    assert_int_equal(om_run_matmul(&call), OM_OK);
    assert_memory_equal(out, ((int8_t[]){-59, -15, -125, 123, -3, 100, 127, 2}), sizeof out);

    int64_t large[] = {(1LL << 40) + 1, 3}, small[] = {-(1LL << 20), 7}, sum;
    in[0] = (om_tensor){om_type_make(OM_I64, OM_INTS(1, 2)), large};
    in[1] = (om_tensor){in[0].type, small};
    call.out = (om_tensor){om_type_make(OM_I64, OM_INTS(1, 1)), &sum};
    assert_int_equal(om_run_matmul(&call), OM_OK);
    assert_true(sum == -(1LL << 60) - (1LL << 20) + 21);
    om_scratch_free(&scratch);
}

static void an_epilogue_can_round_to_half(void **state)
{
    (void)state;
    float x[] = {1}, y[] = {2049, 2051, 70000, 1e-8F, -0.1F}, out[5];
    om_tensor in[] = {{om_type_make(OM_F32, OM_INTS(1, 1)), x}, {om_type_make(OM_F32, OM_INTS(1, 5)), y}};
    om_scratch scratch = {0};
    om_call call = {OM_MATMUL, &(om_attrs){0}, in, 2, {in[1].type, out}, .scratch = &scratch};
    om_epilogue epilogue = {0};
    assert_false(om_epilogue_append(&epilogue, &call, OM_SIN, NULL, NULL));
    while (epilogue.count < OM_MAX_EPILOGUE_STEPS)
        assert_true(om_epilogue_append(&epilogue, &call, OM_CAST, NULL, NULL));
    assert_false(om_epilogue_append(&epilogue, &call, OM_CAST, NULL, NULL));
    assert_int_equal(om_run_dense(&call, NULL, &epilogue), OM_OK);
    assert_memory_equal(out, ((float[]){2048, 2052, INFINITY, 0, -0.0999755859375F}), sizeof out);
    om_scratch_free(&scratch);
}

enum { MOST_KEYS = 300 };

static void check_attention(trial *t, om_ints batch, int64_t queries, int64_t keys, int64_t features, int64_t values)
{
    t->kind = OM_ATTENTION;
    const float *q = trial_operand(t, with_matrix(batch, queries, features, false));
    const float *k = trial_operand(t, with_matrix(batch, keys, features, false));
    const float *v = trial_operand(t, with_matrix(batch, keys, values, false));
    const om_type scores = om_type_make(OM_F32, with_matrix(batch, queries, keys, false));
    float *mask = keys && trial_pick(t, 0, 2) ? trial_operand(t, random_batch(t, om_type_shape(&scores))) : NULL;
    for (int64_t i = 1; mask && i < om_type_count(&t->in[3].type); i += 3)
        mask[i] = -INFINITY;
    double *out = trial_result(t, with_matrix(batch, queries, values, false));
    for (int64_t row = 0; row < om_ints_product(batch) * queries; row++) {
        double weights[MOST_KEYS], total = 0;
        int64_t first = row / queries * keys;
        for (int64_t s = 0; s < keys; s++) {
            double score = 0;
            for (int64_t e = 0; e < features; e++)
                score += (double)q[row * features + e] * k[(first + s) * features + e] / sqrt((double)features);
            total += weights[s] =
                exp(score + (mask ? mask[trial_broadcast(&t->in[3].type, &scores, row * keys + s)] : 0));
        }
        for (int64_t s = 0; s < keys; s++) {
            for (int64_t j = 0; j < values; j++)
                out[row * values + j] += weights[s] / total * v[(first + s) * values + j];
        }
    }
    trial_check(t, om_run_attention, 1e-6);
}

static void attention_matches_its_definition(void **state)
{
    (void)state;
    trial t = {0};
    for (int i = 0; i < 80; i++) {
        int64_t queries = i % 10 ? trial_pick(&t, 1, i % 2 ? 5 : 40) : 230;
        int64_t keys = trial_pick(&t, 0, i % 3 ? 20 : MOST_KEYS), features = trial_pick(&t, 0, 40);
        int64_t values = trial_pick(&t, 1, 70);
        check_attention(&t, random_batch(&t, OM_INTS(2, 3)), queries, keys, features, values);
    }
    trial_free(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_match_their_definition),
        cmocka_unit_test(large_products_go_to_the_system_library),
        cmocka_unit_test(integer_products_wrap),
        cmocka_unit_test(an_epilogue_can_round_to_half),
        cmocka_unit_test(attention_matches_its_definition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
