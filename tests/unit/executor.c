/* The executor's answers: fused against unfused on random graphs, what fuses, and what it refuses. */
#include <string.h>

#include "support/execution.h"

/* Random graphs. Nothing in them sums in an order that the executor may change, so answers must be identical. */

typedef struct growth {
    execution *x;
    sampler *s;
    om_graph *g;
    om_value values[48];
    int count;
} growth;

static om_value recent(growth *r)
{
    return r->values[sample_int(r->s, sample_int(r->s, 0, 3) ? OM_MAX(r->count - 2, 0) : 0, r->count - 1)];
}

/* Something of the dtype of `v` that broadcasts to it: an earlier value if one fits, else a new one. */
static om_value partner(growth *r, om_value v)
{
    om_value other = recent(r);
    if (om_count(other) == om_count(v))
        return om_reshape(r->g, om_cast(r->g, other, om_dtype_of(v)), om_shape(v));
    bool constant = sample_int(r->s, 0, 1);
    other = (constant ? sampled_constant : sampled_input)(r->x, om_dtype_of(v), sample_narrower(r->s, om_shape(v)));
    return sample_int(r->s, 0, 2) ? other : om_broadcast(r->g, other, om_shape(v));
}

static om_value grow_arithmetic(growth *r, om_value v)
{
    static const om_kind unary[] = {OM_ABS, OM_RELU, OM_SIGN, OM_TANH, OM_SIGMOID, OM_SIN, OM_FLOOR};
    static const om_kind binary[] = {OM_ADD, OM_SUB, OM_MUL, OM_MAXIMUM, OM_MINIMUM};
    int64_t choice = sample_int(r->s, 0, 9);
    if (choice == 0)
        return om_cast(r->g, v, sample_dtype(r->s, OM_FLOATS | OM_SIGNED));
    if (choice <= 3)
        return om_unary(r->g, unary[sample_int(r->s, 0, om_is_float(om_dtype_of(v)) ? OM_COUNT(unary) - 1 : 2)], v);
    om_value other = partner(r, v);
    if (choice == 4) {
        om_value cond = om_binary(r->g, OM_LESS, v, other);
        return om_select(r->g, cond, partner(r, v), v);
    }
    return om_binary(r->g, binary[sample_int(r->s, 0, OM_COUNT(binary) - 1)], choice % 2 ? v : other,
                     choice % 2 ? other : v);
}

static om_value grow_structure(growth *r, om_value v)
{
    om_graph *g = r->g;
    int axis = (int)sample_int(r->s, 0, om_rank(v) - 1);
    int64_t size = om_dim(v, axis), begin = sample_int(r->s, 0, size / 2);
    bool single = om_held_dtype(om_dtype_of(v)) == OM_F32;
    switch (sample_int(r->s, om_count(v) < 20000 ? 0 : 3, single ? 11 : 9)) {
    case 0:
        return om_concat2(g, v, om_flip(g, v, axis), axis);
    case 1:
        return om_tile(g, v, om_ints_join(om_ints_fill(om_rank(v) - 1, 1), OM_INTS(2)));
    case 2:
        return om_pad_axis(g, v, axis, 1, 0, 0.1);
    case 3:
        return om_transpose(g, v, sample_permutation(r->s, om_rank(v)));
    case 4:
        return om_fold_to_3d(g, v, axis, axis + 1);
    case 5:
        return om_narrow(g, v, axis, begin, OM_MAX(size - begin - 1, 1));
    case 6:
        return om_flip(g, v, axis);
    case 7:
        return om_sub(g, v, om_reduce(g, begin % 2 ? OM_REDUCE_MAX : OM_REDUCE_MEAN, v, OM_INTS(axis), true));
    case 8:
        return om_gather(g, v, om_const_list(g, OM_I32, OM_INTS(begin, 0, -1)), axis);
    case 9: {
        om_value updates = om_narrow(g, v, axis, size - 1, 1);
        return om_scatter(g, v, om_const_list(g, OM_I32, OM_INTS(begin)), updates, axis, OM_SCATTER_ADD);
    }
    case 10:
        return om_softmax(g, v, axis);
    default:
        return om_layer_norm(g, v, NULL, NULL, axis, 1e-5);
    }
}

static void random_graphs_give_the_unfused_answers(void **state)
{
    sampler *s = *state;
    for (int trial = 0; trial < 300; trial++) {
        execution *x = execution_begin(s);
        growth r = {x, s, x->g, {0}, 1};
        om_ints shape = sample_shape(s, 1, 4);
        r.values[0] =
            sampled_input(x, trial % 2 ? OM_F32 : OM_F16, om_ints_product(shape) < 9999 ? shape : OM_INTS(3, 700));
        for (int64_t left = sample_int(s, 1, 30); left > 0; left--) {
            om_value v = recent(&r);
            v = sample_int(s, 0, 2) ? grow_arithmetic(&r, v) : grow_structure(&r, v);
            r.values[r.count++] = v;
            if (sample_int(s, 0, 7) == 0)
                om_add_output(x->g, "also", recent(&r));
        }
        compile(x, r.values[r.count - 1]);
        assert_same_as_unfused(x, 0);
        execution_end(x);
    }
}

/* What fuses. Each case gives its result and the number of instructions that it should take. */

typedef om_value example(execution *x, om_dtype dtype, int *instructions);

static om_value spelled_out_gelu(execution *x, om_dtype dtype, int *instructions)
{
    om_graph *g = x->g;
    om_value v = sampled_input(x, dtype, OM_INTS(70, 1001));
    om_value gate = om_unary(g, OM_ERF, om_binary_scalar(g, OM_MUL, v, 0.7071));
    gate = om_reshape(g, om_binary_scalar(g, OM_ADD, gate, 1), OM_INTS(1001, 70));
    *instructions = 1;
    return om_binary_scalar(g, OM_MUL, om_mul(g, gate, om_reshape(g, v, OM_INTS(1001, 70))), 0.5);
}

static om_value select_of_tiles_and_slices(execution *x, om_dtype dtype, int *instructions)
{
    om_graph *g = x->g;
    om_ints shape = OM_INTS(4, 50, 60);
    om_value cond = om_broadcast(g, sampled_input(x, OM_BOOL, OM_INTS(50, 60)), shape);
    om_value low = om_fill(g, dtype, shape, -100);
    om_value part = om_narrow(g, sampled_input(x, dtype, OM_INTS(4, 50, 180)), 2, 60, 60);
    *instructions = 1;
    return om_select(g, cond, part, low);
}

/* Multiples of 1/8, whose products sum exactly in any order. */
static om_value coarse(om_graph *g, om_value v)
{
    return om_binary_scalar(g, OM_MUL, om_unary(g, OM_ROUND, om_binary_scalar(g, OM_MUL, v, 8)), 0.125);
}

static om_value linear_with_residual(execution *x, om_dtype dtype, int *instructions)
{
    om_graph *g = x->g;
    om_value v = coarse(g, sampled_input(x, dtype, OM_INTS(18, 100)));
    om_value weight = coarse(g, sampled_constant(x, dtype, OM_INTS(35, 100)));
    v = om_reshape(g, om_linear(g, v, weight, NULL), OM_INTS(2, 9, 35));
    v = om_unary(g, OM_RELU, om_add(g, v, sampled_constant(x, dtype, OM_INTS(35))));
    v = om_add(g, sampled_input(x, dtype, OM_INTS(2, 9, 35)), v);
    *instructions = dtype == OM_F16 ? 4 : 2; /* float16 ports are converted */
    return om_binary_scalar(g, OM_MUL, v, 0.3);
}

static om_value two_convolutions_added(execution *x, om_dtype dtype, int *instructions)
{
    om_graph *g = x->g;
    om_value v = coarse(g, sampled_input(x, dtype, OM_INTS(2, 5, 9, 11))), branch[2];
    for (int i = 0; i < 2; i++) {
        om_value weight = coarse(g, sampled_constant(x, dtype, OM_INTS(7, 5, 1, 2)));
        branch[i] = om_conv(g, OM_CONV, v, weight, NULL, &(om_window){0}, 1);
    }
    v = om_mul(g, om_add(g, branch[0], branch[1]), sampled_constant(x, dtype, OM_INTS(7, 1, 1)));
    *instructions = dtype == OM_F16 ? 4 : 3;
    return om_leaky_relu(g, v, 0.2);
}

static om_value product_on_the_right_of_a_difference(execution *x, om_dtype dtype, int *instructions)
{
    om_value v = coarse(x->g, sampled_input(x, dtype, OM_INTS(3, 8, 8)));
    *instructions = 3;
    return om_sub(x->g, v, om_matmul(x->g, v, v));
}

static void fuses_and_rounds_as_if_it_did_not(void **state)
{
    example *const examples[] = {spelled_out_gelu, select_of_tiles_and_slices, linear_with_residual,
                                 two_convolutions_added, product_on_the_right_of_a_difference};
    for (int i = 0; i < 2 * OM_COUNT(examples); i++) {
        execution *x = execution_begin(*state);
        int instructions = 0;
        compile(x, examples[i / 2](x, i % 2 ? OM_F16 : OM_F32, &instructions));
        assert_int_equal(x->executable->instructions.count, instructions);
        assert_same_as_unfused(x, i % 2 ? 0 : 1e-6);
        execution_end(x);
    }
}

static om_value spelled_out_attention(execution *x, int variant)
{
    om_graph *g = x->g;
    bool transposed = variant & 1;
    om_value query = sampled_input(x, OM_F32, OM_INTS(6, 9, 5));
    om_value key = sampled_input(x, OM_F32, transposed ? OM_INTS(6, 11, 5) : OM_INTS(6, 5, 11));
    om_value scores = om_matmul_t(g, query, key, false, transposed);
    if (variant & 2)
        scores = om_binary_scalar(g, transposed ? OM_MUL : OM_REAL_DIV, scores, -0.3);
    scores = om_reshape(g, scores, OM_INTS(2, 3, 9, 11));
    if (variant & 4)
        scores = om_add(g, sampled_input(x, OM_F32, sample_narrower(x->s, om_shape(scores))), scores);
    om_value weights = om_reshape(g, om_softmax(g, scores, variant & 8 ? -2 : -1), OM_INTS(3, 2, 9, 11));
    return om_matmul(g, weights, sampled_input(x, OM_F32, OM_INTS(3, 2, 11, 7)));
}

static void attention_is_one_instruction(void **state)
{
    for (int variant = 0; variant < 64; variant++) {
        execution *x = execution_begin(*state);
        compile(x, spelled_out_attention(x, variant));
        assert_int_equal(x->executable->instructions.count == 1, !(variant & 8));
        assert_same_as_unfused(x, 1e-5);
        execution_end(x);
    }
}

static void the_first_indices_of_a_sort_are_one_instruction(void **state)
{
    static const om_dtype dtypes[] = {OM_F32, OM_F64, OM_I32};
    static const int64_t kept[] = {1, 7, 300, 1499};
    for (int variant = 0; variant < 48; variant++) {
        execution *x = execution_begin(*state);
        int axis = variant & 1, skipped = variant % 5 == 0;
        om_value v = sampled_input(x, dtypes[variant % 3], axis ? OM_INTS(3, 1500) : OM_INTS(1500, 3));
        compile(x, om_narrow(x->g, om_argsort(x->g, v, axis, variant & 2), axis, skipped, kept[variant / 12]));
        assert_int_equal(x->executable->instructions.count, 1 + skipped);
        assert_same_as_unfused(x, 0);
        execution_end(x);
    }
}

static void a_hard_swish_joins_the_epilogue_unless_its_gate_is_needed(void **state)
{
    for (int variant = 0; variant < 4; variant++) {
        execution *x = execution_begin(*state);
        om_value left = sampled_input(x, OM_F32, OM_INTS(5, 9));
        om_value y = om_matmul(x->g, left, sampled_input(x, OM_F32, OM_INTS(9, 11)));
        om_value gate = om_sigmoid_hard(x->g, y, 0.25, 0.5);
        if (variant & 2)
            compile(x, gate);
        compile(x, variant & 1 ? om_mul(x->g, gate, y) : om_mul(x->g, y, gate));
        assert_int_equal(x->executable->instructions.count, variant & 2 ? 3 : 1);
        assert_same_as_unfused(x, 1e-6);
        execution_end(x);
    }
}

static void float16_rounds_inside_a_chain(void **state)
{
    execution *x = execution_begin(*state);
    om_value one = feed(x, sample_tensor(x->s, OM_F16, OM_INTS(3), 1, 1));
    om_value large = feed(x, sample_tensor(x->s, OM_F16, OM_INTS(3), 2048, 2048));
    compile(x, om_sub(x->g, om_add(x->g, large, one), large));
    assert_int_equal(execute(x), OM_OK);
    assert_near(om_element_double(&x->outputs[0], 2), 0, 0);
    execution_end(x);
}

static void outputs_may_be_inputs_constants_twins_or_empty(void **state)
{
    for (om_dtype dtype = OM_I64; dtype <= OM_F64; dtype++) {
        execution *x = execution_begin(*state);
        om_value v = sampled_input(x, dtype, OM_INTS(2, 3)), nothing = sampled_input(x, dtype, OM_INTS(0, 3));
        om_value sum = om_add(x->g, v, om_reduce(x->g, OM_REDUCE_SUM, nothing, OM_INTS(0), false));
        om_value outputs[] = {v, sum, om_reshape(x->g, sum, OM_INTS(6)), nothing,
                              om_fill(x->g, dtype, OM_INTS(90, 90), 3)};
        for (int i = 0; i < OM_COUNT(outputs); i++)
            om_add_output(x->g, "also", outputs[i]);
        compile(x, sum);
        assert_same_as_unfused(x, 0);
        execution_end(x);
    }
}

static void assert_refused(execution *x, om_status status, const char *message)
{
    assert_int_equal(execute(x), status);
    if (!strstr(x->s->error.message, message))
        fail_msg("the message was: %s", x->s->error.message);
}

static void errors_name_the_node(void **state)
{
    for (int refuse = 0; refuse < 2; refuse++) {
        execution *x = execution_begin(*state);
        x->options.refuse_device_faults = refuse;
        om_value table = sampled_constant(x, OM_F32, OM_INTS(5, 4));
        om_value ids = feed(x, tensor_of(x->s, OM_I32, OM_INTS(2), (int32_t[]){0, 5}));
        om_set_origin(x->g, "Gather", "/embed", 0);
        compile(x, om_gather(x->g, table, ids, 0));
        assert_refused(x, OM_INVALID, "Gather '/embed': index 5 is out of range for an axis of size 5");
        ((int32_t *)x->inputs[0].data)[1] = -1;
        if (refuse)
            assert_refused(x, OM_DEVICE_ERROR, "Gather '/embed': index -1 is negative");
        else
            assert_same_as_unfused(x, 0);
        execution_end(x);
    }
}

static void large_integers_are_refused_even_inside_a_chain(void **state)
{
    for (int refuse = 0; refuse < 2; refuse++) {
        execution *x = execution_begin(*state);
        x->options.refuse_device_faults = refuse;
        om_value v = feed(x, tensor_of(x->s, OM_I32, OM_INTS(1), &(int32_t){4096}));
        om_set_origin(x->g, "Mul", "square", 0);
        compile(x, om_unary(x->g, OM_SIGN, om_mul(x->g, v, v)));
        assert_same_as_unfused(x, 0);
        *(int32_t *)x->inputs[0].data = 4097;
        if (refuse)
            assert_refused(x, OM_DEVICE_ERROR, "Mul 'square': the int32 result 16785409 is beyond");
        else
            assert_same_as_unfused(x, 0);
        execution_end(x);
    }
}

static void an_op_without_a_kernel_is_an_error(void **state)
{
    execution *x = execution_begin(*state);
    om_value v = sampled_input(x, OM_F16, OM_INTS(4));
    om_add_output(x->g, "y", om_build(x->g, OM_REQUANTIZE, &v, 1, &(om_attrs){.alpha = 1}));
    assert_int_equal(om_executable_create(x->g, &x->options, &x->executable, &x->s->error), OM_INTERNAL);
    assert_non_null(strstr(x->s->error.message, "requantize is only for writing"));
    execution_end(x);
}

static const om_kernel_call *last_call(const execution *x)
{
    return x->executable->instructions.at[x->executable->instructions.count - 1].call;
}

static om_value whole_numbers(execution *x, om_ints shape, double highest)
{
    om_value rounded = om_unary(x->g, OM_ROUND, om_binary_scalar(x->g, OM_MUL, sampled_input(x, OM_F32, shape), 200));
    return om_clip(x->g, rounded, 0, highest);
}

static void only_what_fits_a_byte_is_multiplied_in_bytes(void **state)
{
    static const struct {
        double highest, step;
        int64_t zeros;
        float expected;
    } cases[] = {{255, 1, 1, 1}, {255, 0.03125, 1, 0.03125F}, {256, 1, 1, 0}, {255, 1, 40, 0}, {255, -1, 1, 0}};
    for (int i = 0; i < OM_COUNT(cases); i++) {
        execution *x = execution_begin(*state);
        om_tensor codes = sample_tensor(x->s, OM_I8, OM_INTS(20, 40), -128, 127);
        om_value weight = om_dequantize(x->g, om_const(x->g, &codes), om_scalar(x->g, OM_F32, 0.5), NULL, 8);
        om_value data = whole_numbers(x, OM_INTS(7, 40), cases[i].highest);
        om_value centred = om_sub(x->g, data, whole_numbers(x, OM_INTS(cases[i].zeros), 255));
        compile(x, om_linear(x->g, om_binary_scalar(x->g, OM_MUL, centred, cases[i].step), weight, NULL));
        assert_true(last_call(x)->input_step == cases[i].expected);
        assert_same_as_unfused(x, 0);
        execution_end(x);
    }
}

static void a_lookup_and_a_product_share_one_packed_weight(void **state)
{
    execution *x = execution_begin(*state);
    om_tensor codes = sample_tensor(x->s, OM_U8, OM_INTS(50, 64), 0, 15);
    om_value table = om_dequantize(x->g, om_const(x->g, &codes), sampled_constant(x, OM_F32, OM_INTS(50, 2)), NULL, 4);
    om_value rows = om_gather(x->g, table, feed(x, sample_tensor(x->s, OM_I64, OM_INTS(9), 0, 49)), 0);
    compile(x, om_linear(x->g, rows, table, NULL));
    assert_non_null(last_call(x)->packed);
    assert_ptr_equal(x->executable->instructions.at[0].call->packed, last_call(x)->packed);
    assert_int_equal(x->executable->shared.count, 2);
    assert_same_as_unfused(x, 1e-4);
    execution_end(x);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SAMPLER_TEST(random_graphs_give_the_unfused_answers),
        SAMPLER_TEST(fuses_and_rounds_as_if_it_did_not),
        SAMPLER_TEST(attention_is_one_instruction),
        SAMPLER_TEST(the_first_indices_of_a_sort_are_one_instruction),
        SAMPLER_TEST(a_hard_swish_joins_the_epilogue_unless_its_gate_is_needed),
        SAMPLER_TEST(float16_rounds_inside_a_chain),
        SAMPLER_TEST(outputs_may_be_inputs_constants_twins_or_empty),
        SAMPLER_TEST(errors_name_the_node),
        SAMPLER_TEST(large_integers_are_refused_even_inside_a_chain),
        SAMPLER_TEST(an_op_without_a_kernel_is_an_error),
        SAMPLER_TEST(only_what_fits_a_byte_is_multiplied_in_bytes),
        SAMPLER_TEST(a_lookup_and_a_product_share_one_packed_weight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
