/* The builder: sharing, folding, laziness, errors, and the order of a schedule. */
#include "support/graphs.h"

#include <math.h>
#include <string.h>

#include "base/memo.h"
#include "ir/range.h"
#include "ir/table.h"

static void every_kind_has_a_row(om_graph *g)
{
    (void)g;
    for (int kind = 0; kind < OM_KIND_COUNT; kind++) {
        assert_non_null(om_op_defs[kind].name);
        assert_non_null(om_op_defs[kind].type);
        bool is_never_run = kind == OM_LSTM || kind == OM_MOVE_BLOCKS || kind == OM_REQUANTIZE;
        assert_true(om_op_defs[kind].kernel || om_op_defs[kind].access == OM_ACCESS_NONE || is_never_run);
    }
}

static void equal_ops_are_one_value(om_graph *g)
{
    om_value x = FLOATS(g, 2, 3);
    assert_ptr_equal(om_softmax(g, x, -1), om_softmax(g, x, 1));
    assert_ptr_not_equal(om_softmax(g, x, 0), om_softmax(g, x, 1));
    assert_ptr_equal(om_const_list(g, OM_I32, OM_INTS(0, 1)), om_iota(g, OM_I32, 2));
    assert_ptr_not_equal(om_scalar(g, OM_I32, 0), om_scalar(g, OM_F32, 0));
}

static void small_constants_fold_and_broadcasts_sink(om_graph *g)
{
    om_value three = om_add(g, om_scalar(g, OM_F32, 1), om_scalar(g, OM_F32, 2));
    om_value wide = om_broadcast(g, FLOATS(g, 1, 3), OM_INTS(4, 3));
    om_add_output(g, "y", om_mul(g, three, wide));
    assert_printed(g, "%0: float32[1,3] = input \"x0\"\n"
                      "%1: float32[1,3] = mul(%0, 3)\n"
                      "%2: float32[4,3] = tile(%1, reps=[4,1])\n"
                      "output \"y\" = %2\n");
}

static void integer_division_truncates(om_graph *g)
{
    om_value x = om_const_list(g, OM_I8, OM_INTS(7, -7, 7, -7, -128, 6));
    om_value y = om_const_list(g, OM_I8, OM_INTS(2, 2, -2, -2, 3, -3));
    assert_ptr_equal(om_div(g, x, y), om_const_list(g, OM_I8, OM_INTS(3, -3, -3, 3, -42, -2)));
}

static bool collect(void *context, const void *data, size_t size)
{
    char **end = context;
    memcpy(*end, data, size);
    *end += size;
    return true;
}

static void a_large_constant_is_lazy_and_streams(om_graph *g)
{
    enum { ROWS = 700, COLUMNS = 500 };
    char *unaligned = om_graph_alloc(g, ROWS * COLUMNS + 1, sizeof(int32_t));
    assert_non_null(unaligned++);
    for (int32_t i = 0; i < ROWS * COLUMNS; i++)
        memcpy(unaligned + (size_t)i * sizeof i, &i, sizeof i);
    om_weight weight = {.type = om_type_make(OM_I32, OM_INTS(ROWS, COLUMNS)), .data = unaligned};
    om_value turned = om_cast(g, om_swap_axes(g, om_const_view(g, &weight), 0, 1), OM_F32);
    assert_true(turned->kind == OM_CAST && om_is_leaf(turned));

    float *streamed = OM_GRAPH_NEW(g, float, om_count(turned));
    char *end = (char *)streamed;
    assert_true(om_stream(g, turned, collect, &end));
    assert_ptr_equal(end, streamed + om_count(turned));
    assert_true(streamed[3 * ROWS + 2] == 2 * COLUMNS + 3);
    assert_memory_equal(streamed, om_force(g, turned), om_type_bytes(&turned->type));
}

static void a_scaled_weight_streams_as_it_is_computed_whole(om_graph *g)
{
    om_value turned = om_swap_axes(g, om_mul(g, WEIGHT(g, 1, 700, 450), WEIGHT(g, 700, 1)), 1, 2);
    om_value weights[] = {
        om_mul(g, turned, WEIGHT(g, 450, 1)),
        om_add(g, om_reshape(g, turned, OM_INTS(450, 7, 100)), WEIGHT(g, 100)),
        om_sub(g, om_reshape(g, turned, OM_INTS(700, 450)), WEIGHT(g, 700, 450)),
        om_reduce(g, OM_REDUCE_SUM, om_reshape(g, om_mul(g, turned, turned), OM_INTS(450, 100, 7)), OM_INTS(2), false),
        om_mul(g, om_reduce(g, OM_REDUCE_MAX, turned, OM_INTS(2), true), WEIGHT(g, 450, 3)),
        om_binary_scalar(g, OM_MUL, om_reduce(g, OM_REDUCE_MAX, turned, OM_INTS(0, 1, 2), false), 3),
        om_reduce(g, OM_REDUCE_MAX, turned, OM_INTS(1), true)};
    om_memo memo = {PTHREAD_MUTEX_INITIALIZER};
    g->memo = &memo;
    for (int i = 0; i < OM_COUNT(weights); i++) {
        const size_t size = om_type_bytes(&weights[i]->type);
        char *streamed = om_graph_alloc(g, 2 * om_count(weights[i]), sizeof(float)), *end = streamed;
        /* The second time, reductions come from the memo. */
        assert_true(om_stream(g, weights[i], collect, &end) && om_stream(g, weights[i], collect, &end));
        assert_int_equal(end - streamed, 2 * size);
        assert_memory_equal(streamed, om_force(g, weights[i]), size);
        assert_memory_equal(streamed + size, streamed, size);
    }
    assert_true(memo.bytes > 0);
    g->memo = NULL;
    om_memo_free(&memo);
}

static void a_scaled_weight_has_the_range_of_its_elements(om_graph *g)
{
    enum { COUNT = 5000 };
    static const float odd_ones[] = {0.25F, 3e38F, -INFINITY, NAN}, factors[] = {0.3F, -0.7F, 4, -1e-44F, 1e30F};
    for (int i = 0; i < OM_COUNT(odd_ones) * OM_COUNT(factors); i++) {
        float elements[COUNT];
        for (int k = 0; k < COUNT; k++)
            elements[k] = k == 1234 ? odd_ones[i / OM_COUNT(factors)] : (float)(k % 37 - 11) / 4;
        om_value weight = om_const(g, &(om_tensor){om_type_make(OM_F32, OM_INTS(50, 100)), elements});
        om_value scaled = om_binary_scalar(g, OM_MUL, om_swap_axes(g, weight, 0, 1), factors[i % OM_COUNT(factors)]);
        assert_int_equal(scaled->kind, OM_MUL);
        const om_range found = om_range_of(g, scaled);
        om_value stored = om_materialise(g, scaled);
        const om_range expected = om_range_of(g, stored);
        assert_true(found.low == expected.low && found.high == expected.high && found.integral == expected.integral);
        assert_true(om_largest_finite(g, scaled) == om_largest_finite(g, stored));
    }
}

static void a_compressed_weight_stays_so_when_it_moves(om_graph *g)
{
    om_value data = om_cast(g, om_binary_scalar(g, OM_MUL, WEIGHT(g, 6, 32), 50), OM_I8);
    om_value weight = om_dequantize(g, data, WEIGHT(g, 6, 4), NULL, 8);
    om_value plain = om_materialise(g, weight);
    om_value moved[2] = {weight, plain};
    for (int i = 0; i < 2; i++)
        moved[i] = om_narrow(g, om_swap_axes(g, om_reshape(g, moved[i], OM_INTS(3, 2, 2, 16)), 0, 3), 3, 1, 2);
    assert_true(moved[0]->kind == OM_DEQUANTIZE && !om_is_leaf(moved[0]));
    assert_ptr_equal(om_materialise(g, moved[0]), om_materialise(g, moved[1]));
}

static void the_first_error_is_kept_and_names_its_node(om_graph *g)
{
    om_value x = FLOATS(g, 2, 3);
    om_set_origin(g, "MatMul", "project", 0);
    om_value product = om_matmul(g, x, x);
    om_squeeze(g, om_reshape(g, product, OM_INTS(5, -1)), 7);
    assert_fails(g, OM_INVALID, "MatMul 'project': matmul(float32[2,3], float32[2,3]): the inner dimensions differ");
}

static void a_known_index_is_checked_at_once(om_graph *g)
{
    om_gather(g, FLOATS(g, 4), om_const_list(g, OM_I64, OM_INTS(0, 77)), 0);
    assert_fails(g, OM_INVALID, "index 77 is out of range for an axis of size 4");
}

static void a_vast_fill_costs_nothing_until_it_is_forced(om_graph *g)
{
    om_value fill = om_binary_scalar(g, OM_ADD, om_fill(g, OM_F32, OM_INTS(1 << 15, 1 << 15), 2), 1);
    assert_true(om_is_all(g, fill, 3) && !om_is_leaf(fill));
    assert_null(om_force(g, fill));
    assert_fails(g, OM_UNSUPPORTED, "too large to compute");
}

static void a_long_chain_needs_no_deep_stack(om_graph *g)
{
    enum { LENGTH = 100000 };
    om_value x = FLOATS(g, 1);
    for (int i = 0; i < LENGTH; i++)
        x = om_unary(g, OM_SIN, x);
    om_add_output(g, "y", x);
    om_schedule schedule = om_schedule_create(g);
    int count = schedule.count;
    om_schedule_free(&schedule);
    assert_int_equal(count, LENGTH + 1);
}

static void the_order_of_building_does_not_show(om_graph *g)
{
    om_value x = FLOATS(g, 1);
    om_value second = om_unary(g, OM_COS, x);
    om_unary(g, OM_EXP, x);
    om_add_output(g, "y", om_sub(g, om_unary(g, OM_SIN, x), second));
    assert_ops(g, "sin cos sub");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GRAPH_TEST(every_kind_has_a_row),
        GRAPH_TEST(equal_ops_are_one_value),
        GRAPH_TEST(small_constants_fold_and_broadcasts_sink),
        GRAPH_TEST(integer_division_truncates),
        GRAPH_TEST(a_large_constant_is_lazy_and_streams),
        GRAPH_TEST(a_scaled_weight_streams_as_it_is_computed_whole),
        GRAPH_TEST(a_scaled_weight_has_the_range_of_its_elements),
        GRAPH_TEST(a_compressed_weight_stays_so_when_it_moves),
        GRAPH_TEST(the_first_error_is_kept_and_names_its_node),
        GRAPH_TEST(a_known_index_is_checked_at_once),
        GRAPH_TEST(a_vast_fill_costs_nothing_until_it_is_forced),
        GRAPH_TEST(a_long_chain_needs_no_deep_stack),
        GRAPH_TEST(the_order_of_building_does_not_show),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
