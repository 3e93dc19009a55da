/* What legalisation makes of each thing that Core ML refuses or gets wrong, and that the answer stays. */
#include "support/graphs.h"

#include "passes/passes.h"

static void legalise(om_graph *g)
{
    om_legalise(g, &(om_target){.ios = 17});
    om_schedule schedule = om_schedule_create(g);
    int highest_rank = 0;
    om_dtypes dtypes = 0;
    for (int i = 0; i < schedule.count; i++) {
        highest_rank = OM_MAX(highest_rank, om_rank(schedule.at[i]));
        dtypes |= OM_ONLY(om_dtype_of(schedule.at[i]));
    }
    om_schedule_free(&schedule);
    assert_in_range(highest_rank, 0, OM_COREML_MAX_RANK);
    assert_int_equal(dtypes & OM_INTEGERS & ~OM_ONLY(OM_I32), 0);
}

static void legalises(om_graph *g, om_value result, const char *expected)
{
    assert_rewrites(g, result, legalise, expected, 1e-6);
}

static void constant_scalar_index_is_a_slice(om_graph *g)
{
    legalises(g, om_gather(g, FLOATS(g, 2, 3, 4), om_scalar(g, OM_I64, -1), 1), "slice_by_index reshape");
}

static void run_time_scalar_index_is_wrapped(om_graph *g)
{
    om_value x = FLOATS(g, 2, 3, 2, 2, 2);
    legalises(g, om_gather(g, x, add_input(g, OM_I64, (om_ints){0}), 1), "reshape less add select gather reshape");
}

static void bool_data_is_gathered_as_integers(om_graph *g)
{
    om_value indices = om_const_ints(g, OM_I64, OM_INTS(3, 2), (int64_t[]){1, -1, 0, 2, 2, 0});
    om_value x = om_unary(g, OM_LOGICAL_NOT, INPUT(g, OM_BOOL, 3, 3, 4));
    legalises(g, om_gather_nd(g, x, indices, 0), "cast logical_not cast gather_nd cast cast");
}

static void run_time_gather_nd_is_a_gather(om_graph *g)
{
    om_value x = FLOATS(g, 2, 3, 4);
    legalises(g, om_gather_nd(g, x, INPUT(g, OM_I64, 5, 2), 0),
              "reshape reshape less add select greater_equal less logical_and select mul reduce_sum gather reshape");
}

static void window_partition_needs_one_transpose(om_graph *g)
{
    om_value windows = om_reshape(g, FLOATS(g, 2, 4, 6, 3), OM_INTS(2, 2, 2, 3, 2, 3));
    legalises(g, om_reshape(g, om_swap_axes(g, windows, 2, 3), OM_INTS(12, 4, 3)), "reshape transpose reshape");
}

static void rank_eight(om_graph *g)
{
    om_value x = om_transpose(g, FLOATS(g, 2, 3, 2, 2, 3, 2, 2, 2), OM_INTS(7, 5, 3, 1, 6, 4, 2, 0));
    x = om_add(g, x, FLOATS(g, 2, 1, 2, 1, 2, 1, 2, 1));
    x = om_pad(g, om_flip(g, x, 3), OM_INTS(1, 0, 0, 0, 0, 0, 2, 1, 0, 0, 0, 0, 0, 1, 0, 0), OM_PAD_REFLECT, 0);
    x = om_matmul(g, om_softmax(g, x, 5), WEIGHT(g, 2, 1, 1, 1, 2, 4));
    legalises(g, om_reduce(g, OM_REDUCE_MAX, om_concat2(g, x, x, 2), OM_INTS(0, 2, 4, 6), false), NULL);
}

static void ties_round_to_even(om_graph *g)
{
    om_value halves =
        om_binary_scalar(g, OM_MUL, om_unary(g, OM_FLOOR, om_binary_scalar(g, OM_MUL, FLOATS(g, 64), 4)), 0.5);
    assert_rewrites(g, om_unary(g, OM_ROUND, halves), legalise, NULL, 0);
    assert_int_not_equal(g->outputs.at[0].value->kind, OM_ROUND);
}

static void argmax_takes_the_first_tie(om_graph *g)
{
    om_value position = om_arg_reduce(g, OM_REDUCE_ARGMAX, INPUT(g, OM_I32, 8, 9), 1, false);
    legalises(g, position, "reduce_max not_equal cast mul maximum reduce_min");
}

static void powers_of_two(om_graph *g)
{
    om_value y = FLOATS(g, 8);
    legalises(g, om_binary(g, OM_POW, om_like(g, y, 2), y), "mul exp");
}

static void narrow_integers_wrap(om_graph *g)
{
    om_value x = om_binary_scalar(g, OM_MUL, INPUT(g, OM_I8, 16), 100);
    legalises(g, om_cast(g, om_binary_scalar(g, OM_ADD, x, 90), OM_U8), NULL);
}

static void conv_transpose_is_cropped_not_padded(om_graph *g)
{
    om_window window = {.strides = OM_INTS(2, 2), .pad = OM_SIZES(1, 0, 0, 2)};
    om_value y = om_conv(g, OM_CONV_TRANSPOSE, FLOATS(g, 1, 2, 3, 3), WEIGHT(g, 2, 3, 3, 3), WEIGHT(g, 3), &window, 1);
    legalises(g, y, "conv_transpose slice_by_index");
}

static void computed_weights_are_neither_dilated_nor_transposed(om_graph *g)
{
    om_window window = {OM_INTS(2, 3), OM_INTS(2, 1), OM_SIZES(1, 0, 0, 2)};
    om_value x = FLOATS(g, 1, 4, 3, 3);
    legalises(g, om_conv(g, OM_CONV_TRANSPOSE, x, FLOATS(g, 4, 3, 3, 2), NULL, &window, 2), NULL);
    om_value conv = g->outputs.at[0].value->in[0];
    assert_int_equal(conv->kind, OM_CONV);
    assert_int_equal(om_ints_product(conv->attr->dilations), 1);
}

static void a_large_integer_is_refused(om_graph *g)
{
    om_set_origin(g, "Add", "offset", 0);
    om_add_output(g, "y", om_binary_scalar(g, OM_ADD, INPUT(g, OM_I64, 2), 0x1p24 + 1));
    om_legalise(g, &(om_target){.ios = 17});
    assert_fails(g, OM_UNSUPPORTED, "Add 'offset': the integer 16777217 is beyond");
}

static void a_large_bound_is_not(om_graph *g)
{
    legalises(g, om_binary_scalar(g, OM_MINIMUM, INPUT(g, OM_I64, 8), 0x1p62), "minimum");
}

static void add_awkward_ports(om_graph *g)
{
    om_type type = om_type_make(OM_F32, OM_INTS(2));
    om_value x = om_add_input(g, "a.1", &type);
    om_value other = om_add_input(g, "a_1", &type);
    om_add_input(g, "unread", &type);
    om_add_output(g, "state", om_add(g, x, other));
    om_add_output(g, "7", om_add(g, x, other));
    om_add_output(g, "a/1", x);
    om_add_output(g, "empty", om_narrow(g, x, 0, 0, 0));
    om_add_output(g, "constant", om_like(g, x, 3));
}

static void the_host_serves_outputs_that_are_not_computed(om_graph *g)
{
    add_awkward_ports(g);
    om_legalise(g, &(om_target){.ios = 17});
    assert_printed(g, "%0: float32[2] = input \"a.1\"\n"
                      "%1: float32[2] = input \"a_1\"\n"
                      "%2: float32[2] = add(%0, %1)\n"
                      "output \"state\" = %2\n"
                      "output \"7\" = output 0\n"
                      "output \"a/1\" = input 0\n"
                      "output \"empty\" = nothing\n"
                      "output \"constant\" = 3\n");
    assert_int_equal(g->inputs.at[2].route, OM_ROUTE_NONE);
}

static void a_standalone_file_copies_them_under_legal_names(om_graph *g)
{
    add_awkward_ports(g);
    om_legalise(g, &(om_target){.ios = 17, .standalone = true});
    assert_ops(g, "add copy copy copy");
    assert_string_equal(g->inputs.at[0].feature, "a_1_1");
    assert_string_equal(g->inputs.at[1].feature, "a_1");
    assert_string_equal(g->outputs.at[0].feature, "state_1");
    assert_string_equal(g->outputs.at[1].feature, "var_7");
    assert_string_equal(g->outputs.at[2].feature, "a_1_2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GRAPH_TEST(constant_scalar_index_is_a_slice),
        GRAPH_TEST(run_time_scalar_index_is_wrapped),
        GRAPH_TEST(bool_data_is_gathered_as_integers),
        GRAPH_TEST(run_time_gather_nd_is_a_gather),
        GRAPH_TEST(window_partition_needs_one_transpose),
        GRAPH_TEST(rank_eight),
        GRAPH_TEST(ties_round_to_even),
        GRAPH_TEST(argmax_takes_the_first_tie),
        GRAPH_TEST(powers_of_two),
        GRAPH_TEST(narrow_integers_wrap),
        GRAPH_TEST(conv_transpose_is_cropped_not_padded),
        GRAPH_TEST(computed_weights_are_neither_dilated_nor_transposed),
        GRAPH_TEST(a_large_integer_is_refused),
        GRAPH_TEST(a_large_bound_is_not),
        GRAPH_TEST(the_host_serves_outputs_that_are_not_computed),
        GRAPH_TEST(a_standalone_file_copies_them_under_legal_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
