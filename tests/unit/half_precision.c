/* Which ops the half precision pass narrows, and that hazards survive it. */
#include "support/graphs.h"

#include <float.h>

#include "passes/passes.h"

static void halve(om_graph *g)
{
    om_use_half_precision(g, (const char *[]){"kept", "Kept"}, 2);
}

/* The dtype in which the last op of this kind computes. */
static om_dtype dtype_of_last(om_graph *g, om_kind kind)
{
    om_dtype dtype = OM_NO_DTYPE;
    om_schedule schedule = om_schedule_create(g);
    for (int i = 0; i < schedule.count; i++)
        dtype = schedule.at[i]->kind == kind ? schedule.at[i]->type.dtype : dtype;
    om_schedule_free(&schedule);
    return dtype;
}

static om_value dense(om_graph *g, om_value x)
{
    return om_linear(g, x, WEIGHT(g, 8, om_dim(x, -1)), NULL);
}

static void layers_narrow_with_a_cast_at_each_end(om_graph *g)
{
    om_value y = dense(g, om_unary(g, OM_RELU, dense(g, FLOATS(g, 2, 8))));
    assert_rewrites(g, y, halve, "cast linear relu linear cast", 0.01);
    assert_int_equal(dtype_of_last(g, OM_LINEAR), OM_F16);
    assert_int_equal(om_dtype_of(g->outputs.at[0].value), OM_F32);
}

static void named_nodes_and_types_are_kept(om_graph *g)
{
    om_value x = FLOATS(g, 2, 8);
    om_set_origin(g, "Gemm", "kept", 0);
    x = dense(g, x);
    om_set_origin(g, "Kept", "other", 1);
    x = om_unary(g, OM_TANH, x);
    om_set_origin(g, "Relu", "last", 2);
    assert_rewrites(g, om_unary(g, OM_RELU, x), halve, "linear tanh cast relu cast", 0.01);
}

/* A detector finds its peaks by comparing scores with their pooled selves. */
static void sensitivity_reaches_back_through_pools_and_upsampling(om_graph *g)
{
    om_value x = FLOATS(g, 1, 1, 4, 4);
    om_value pooled = om_pooling(g, OM_MAX_POOL, x, OM_INTS(2, 2), &(om_window){.strides = OM_INTS(2, 2)}, false);
    om_value peaks = om_binary(g, OM_EQUAL, x, om_upsample(g, OM_UPSAMPLE_NEAREST, pooled, 2, 2, false));
    assert_rewrites(g, peaks, halve, "max_pool upsample_nearest_neighbor equal", 0);
}

static void squares_of_large_activations_stay_wide(om_graph *g)
{
    om_value x = om_binary_scalar(g, OM_MUL, FLOATS(g, 2, 8), 1000);
    om_value mean = om_reduce(g, OM_REDUCE_MEAN, om_mul(g, x, x), OM_INTS(-1), true);
    om_value normal = om_mul(g, x, om_unary(g, OM_RSQRT, om_binary_scalar(g, OM_ADD, mean, 1e-6)));
    assert_rewrites(g, dense(g, normal), halve, NULL, 0.01);
    assert_int_equal(dtype_of_last(g, OM_RSQRT), OM_F32);
    assert_int_equal(dtype_of_last(g, OM_LINEAR), OM_F16);
}

static void an_epsilon_still_guards_its_division(om_graph *g)
{
    om_value x = om_unary(g, OM_RELU, FLOATS(g, 16));
    assert_rewrites(g, om_div(g, x, om_binary_scalar(g, OM_ADD, x, 1e-12)), halve, NULL, 0.01);
}

static void arguments_of_sin_stay_wide(om_graph *g)
{
    om_value angle = om_binary_scalar(g, OM_MUL, FLOATS(g, 1, 8), 999.7);
    assert_rewrites(g, dense(g, om_unary(g, OM_SIN, angle)), halve, "mul sin cast linear cast", 0.01);
}

static void the_fraction_of_a_large_coordinate_keeps_its_digits(om_graph *g)
{
    om_value x = om_binary_scalar(g, OM_MUL, FLOATS(g, 16), 3000);
    assert_rewrites(g, om_sub(g, x, om_unary(g, OM_FLOOR, x)), halve, "mul floor sub", 0);
}

static void both_sides_of_an_equality_round_alike(om_graph *g)
{
    om_value x = FLOATS(g, 16);
    assert_rewrites(g, om_binary(g, OM_EQUAL, om_clip(g, x, -1, 1), x), halve, "clip equal", 0);
}

static void a_finite_mask_stays_finite(om_graph *g)
{
    om_value open = om_binary(g, OM_LOGICAL_AND, INPUT(g, OM_BOOL, 2, 8),
                              om_const_ints(g, OM_BOOL, OM_INTS(2, 1), (int64_t[]){0, 1}));
    om_value mask = om_select(g, open, om_scalar(g, OM_F32, 0), om_scalar(g, OM_F32, -FLT_MAX));
    assert_rewrites(g, om_softmax(g, om_add(g, dense(g, FLOATS(g, 2, 8)), mask), -1), halve, NULL, 0.01);
    assert_int_equal(dtype_of_last(g, OM_SOFTMAX), OM_F16);
}

static void a_huge_constant_that_reaches_the_output_is_exact(om_graph *g)
{
    om_value y = om_select(g, INPUT(g, OM_BOOL, 2, 8), dense(g, FLOATS(g, 2, 8)), om_scalar(g, OM_F32, -1e9));
    assert_rewrites(g, om_binary_scalar(g, OM_MUL, y, 2), halve, "cast linear cast select mul", 1e-9);
}

static void products_of_whole_numbers_stay_wide(om_graph *g)
{
    om_value steps = om_unary(g, OM_ROUND, om_binary_scalar(g, OM_MUL, om_unary(g, OM_ABS, FLOATS(g, 2, 64)), 100));
    om_value sums = om_matmul(g, steps, om_fill(g, OM_F32, OM_INTS(64, 4), 100));
    assert_rewrites(g, om_binary_scalar(g, OM_MUL, sums, 1e-3), halve, "abs mul round matmul mul", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GRAPH_TEST(layers_narrow_with_a_cast_at_each_end),
        GRAPH_TEST(named_nodes_and_types_are_kept),
        GRAPH_TEST(sensitivity_reaches_back_through_pools_and_upsampling),
        GRAPH_TEST(squares_of_large_activations_stay_wide),
        GRAPH_TEST(an_epsilon_still_guards_its_division),
        GRAPH_TEST(arguments_of_sin_stay_wide),
        GRAPH_TEST(the_fraction_of_a_large_coordinate_keeps_its_digits),
        GRAPH_TEST(both_sides_of_an_equality_round_alike),
        GRAPH_TEST(a_finite_mask_stays_finite),
        GRAPH_TEST(a_huge_constant_that_reaches_the_output_is_exact),
        GRAPH_TEST(products_of_whole_numbers_stay_wide),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
