/* The executor's use of memory: the plan, sharing between executables, threads, and allocation. */
#include <pthread.h>
#include <string.h>

#include "support/execution.h"

/* A small transformer-like block, in which most kinds of instruction appear. */
static om_value block(execution *x, om_value v, om_value weight, om_value table)
{
    om_graph *g = x->g;
    om_value order = om_argsort(g, v, 1, true);
    v = om_add(g, v, om_gather(g, table, om_narrow(g, om_reshape(g, order, OM_INTS(-1)), 0, 0, om_dim(v, 0)), 0));
    v = om_gelu(g, om_linear(g, om_layer_norm(g, v, NULL, NULL, 1, 1e-5), weight, NULL), OM_GELU_EXACT);
    v = om_binary_scalar(g, OM_MUL, v, 0.02);
    return om_matmul(g, om_softmax(g, om_matmul_t(g, v, v, false, true), 1), om_flip(g, v, 0));
}

static om_value sampled_block(execution *x, om_dtype dtype, int64_t length)
{
    om_value v = sampled_input(x, dtype, OM_INTS(length, 64));
    om_value weight = sampled_constant(x, dtype, OM_INTS(96, 64));
    return block(x, v, weight, sampled_constant(x, dtype, OM_INTS(64, 64)));
}

static void a_long_line_of_ops_needs_one_buffer(void **state)
{
    execution *x = execution_begin(*state);
    om_value v = sampled_input(x, OM_F32, OM_INTS(16, 1024));
    for (int i = 0; i < 20; i++)
        v = om_softmax(x->g, om_binary_scalar(x->g, OM_MUL, v, 100), i % 2);
    compile(x, om_flip(x->g, v, 0));
    size_t size = om_type_bytes(&v->type);
    assert_in_range(x->executable->workspace_size, size, size + 1024);
    assert_same_as_unfused(x, 0);
    execution_end(x);
}

/* As a decoder's cache is extended. The outer select takes one side alone in most blocks, and both in a few. */
static void a_cache_is_extended_in_its_output(void **state)
{
    for (int64_t past = 1; past < 200; past += 33) {
        execution *x = execution_begin(*state);
        om_graph *g = x->g;
        om_dtype dtype = past % 2 ? OM_F32 : OM_I64;
        om_value old = sampled_input(x, dtype, OM_INTS(3, past, 48)), news = sampled_input(x, dtype, OM_INTS(3, 1, 48));
        om_value places = om_along(g, om_iota(g, OM_I32, past + 60), 1, 3);
        om_value offsets =
            om_sub(g, om_binary_scalar(g, OM_ADD, places, (double)-past), sampled_input(x, OM_I32, OM_INTS(3, 1, 1)));
        om_value placed = om_select(g, om_binary_scalar(g, OM_LESS, offsets, 1), news, om_scalar(g, dtype, 0));
        compile(x, om_select(g, om_binary_scalar(g, OM_LESS, offsets, 0), om_pad_axis(g, old, 1, 0, 60, 0), placed));
        assert_true(x->executable->workspace_size < om_type_bytes(&x->outputs[0].type) / 4);
        assert_same_as_unfused(x, 0);
        execution_end(x);
    }
}

/* Checks that no two buffers alive at once overlap, and gives the most bytes that were alive at once. */
static size_t peak_without_overlap(const om_executable *e, const int *last_reader)
{
    size_t peak = 0;
    for (int now = 0; now < e->instructions.count; now++) {
        const om_buffer *born = &e->buffers.at[e->instructions.at[now].out];
        size_t alive = born->size;
        for (int earlier = 0; earlier < now; earlier++) {
            const om_buffer *other = &e->buffers.at[e->instructions.at[earlier].out];
            if (last_reader[e->instructions.at[earlier].out] < now)
                continue;
            alive += other->size;
            assert_true(other->at + other->size <= born->at || born->at + born->size <= other->at);
        }
        assert_true(born->at % 64 == 0 && born->at + born->size <= e->workspace_size);
        peak = OM_MAX(peak, alive);
    }
    return peak;
}

static void plans_are_sound_and_tight(void **state)
{
    enum { STEPS = 400 };
    sampler *s = *state;
    for (int trial = 0; trial < 30; trial++) {
        om_buffer buffers[STEPS + 1] = {0};
        om_instruction instructions[STEPS];
        int in[STEPS][2], last_reader[STEPS + 1] = {0};
        for (int i = 0; i < STEPS; i++) {
            buffers[i + 1] = (om_buffer){.place = OM_PLACE_WORKSPACE, .size = (size_t)sample_int(s, 1, 100000)};
            for (int k = 0; k < 2; k++) {
                in[i][k] = (int)sample_int(s, OM_MAX(i - 3 * trial * k, 0), i);
                last_reader[in[i][k]] = i;
            }
            instructions[i] = (om_instruction){.n_in = 2, .in = in[i], .out = i + 1};
        }
        om_executable e = {.instructions = {instructions, STEPS, STEPS}, .buffers = {buffers, STEPS + 1, STEPS + 1}};
        assert_int_equal(om_exec_plan_memory(&e, NULL), OM_OK);
        assert_true(e.workspace_size <= 2 * peak_without_overlap(&e, last_reader));
    }
}

static void huge_graphs_need_no_deep_stack(void **state)
{
    enum { WIDTH = 20000 };
    execution *x = execution_begin(*state);
    om_value *values = OM_NEW(&x->s->arena, om_value, WIDTH), v = sampled_input(x, OM_F32, OM_INTS(2, 3));
    assert_non_null(values);
    for (int i = 0; i < WIDTH; i++)
        values[i] = v = om_flip(x->g, om_swap_axes(x->g, v, 0, 1), 0);
    for (int i = 0; i < WIDTH; i++)
        values[i] = om_reshape(x->g, values[i], OM_INTS(6));
    compile(x, om_concat(x->g, values, WIDTH, 0));
    assert_same_as_unfused(x, 0);
    execution_end(x);
}

static const om_packed *packed_weight(const om_executable *e)
{
    for (int i = 0; i < e->instructions.count; i++)
        if (e->instructions.at[i].call && e->instructions.at[i].call->packed)
            return e->instructions.at[i].call->packed;
    return NULL;
}

static void constants_are_shared_and_outlive_their_first_user(void **state)
{
    execution *x[] = {execution_begin(*state), execution_begin(*state)};
    om_tensor weight = sample_tensor(x[0]->s, OM_F32, OM_INTS(96, 64), -1, 1);
    om_tensor table = sample_tensor(x[0]->s, OM_F32, OM_INTS(64, 64), -1, 1);
    om_exec_store *own = x[0]->options.store;
    x[0]->options.store = x[1]->options.store;
    for (int i = 0; i < 2; i++) {
        om_value v = sampled_input(x[i], OM_F32, OM_INTS(20 + 7 * i, 64)), w = om_const(x[i]->g, &weight);
        compile(x[i], block(x[i], v, w, om_const(x[i]->g, &table)));
    }
    assert_non_null(packed_weight(x[0]->executable));
    assert_ptr_equal(packed_weight(x[0]->executable), packed_weight(x[1]->executable));
    x[0]->options.store = own;
    execution_end(x[0]);
    assert_same_as_unfused(x[1], 1e-5);
    execution_end(x[1]);
}

static void borrowed_weights_are_used_in_place_if_aligned(void **state)
{
    for (int skew = 0; skew < 2; skew++) {
        execution *x = execution_begin(*state);
        om_tensor bytes = sample_tensor(x->s, OM_U8, OM_INTS(404), 0, 60);
        om_weight weight = {om_type_make(OM_F32, OM_INTS(100)), (char *)bytes.data + skew, .mapped = false};
        om_value v = sampled_input(x, OM_F32, OM_INTS(100));
        compile(x, om_mul(x->g, v, om_const_view(x->g, &weight)));
        assert_int_equal(x->executable->shared.count, skew);
        assert_same_as_unfused(x, 0);
        execution_end(x);
    }
}

static void the_graph_may_go_first(void **state)
{
    execution *x = execution_begin(*state);
    compile(x, sampled_block(x, OM_F16, 9));
    assert_int_equal(execute(x), OM_OK);
    om_tensor first = tensor_of(x->s, OM_F16, om_type_shape(&x->outputs[0].type), x->outputs[0].data);
    om_graph_destroy(x->g);
    x->g = NULL;
    memset(x->outputs[0].data, 0, om_type_bytes(&first.type));
    assert_int_equal(execute(x), OM_OK);
    assert_memory_equal(x->outputs[0].data, first.data, om_type_bytes(&first.type));
    execution_end(x);
}

typedef struct caller {
    const execution *x;
    om_tensor input, want, got;
    int wrong;
} caller;

static void *call_repeatedly(void *argument)
{
    caller *c = argument;
    for (int i = 0; i < 20; i++) {
        om_status status = om_executable_run(c->x->executable, (const void *[]){c->input.data}, &c->got.data, NULL);
        for (int64_t k = 0; k < count_of(c->got); k++) {
            float difference = ((float *)c->got.data)[k] - ((float *)c->want.data)[k];
            c->wrong += status != OM_OK || !(difference * difference < 1e-10F);
        }
    }
    return NULL;
}

static void threads_may_run_it_at_once(void **state)
{
    execution *x = execution_begin(*state);
    compile(x, sampled_block(x, OM_F32, 150));
    om_ints shape = om_type_shape(&x->outputs[0].type);
    caller callers[3];
    pthread_t threads[OM_COUNT(callers)];
    for (int i = 0; i < OM_COUNT(callers); i++) {
        om_tensor input = sample_tensor(x->s, OM_F32, OM_INTS(150, 64), -1, 1);
        x->input_data[0] = input.data;
        assert_int_equal(execute(x), OM_OK);
        callers[i] =
            (caller){x, input, tensor_of(x->s, OM_F32, shape, x->output_data[0]), blank_tensor(x->s, OM_F32, shape), 0};
    }
    for (int i = 0; i < OM_COUNT(callers); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, call_repeatedly, &callers[i]), 0);
    for (int i = 0; i < OM_COUNT(callers); i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    for (int i = 0; i < OM_COUNT(callers); i++)
        assert_int_equal(callers[i].wrong, 0);
    execution_end(x);
}

#ifdef WRAPS_ALLOCATION

#include "support/allocations.h"

static void a_repeated_run_allocates_nothing(void **state)
{
    for (om_dtype dtype = OM_F16; dtype <= OM_F32; dtype++) {
        execution *x = execution_begin(*state);
        compile(x, sampled_block(x, dtype, 150));
        allocations = 0;
        assert_int_equal(execute(x), OM_OK);
        assert_true(allocations > 0);
        allocations = 0;
        assert_int_equal(execute(x), OM_OK);
        assert_int_equal(allocations, 0);
        execution_end(x);
    }
}

static void any_allocation_may_fail(void **state)
{
    for (int victim = 1;; victim++) {
        execution *x = execution_begin(*state);
        om_add_output(x->g, "y", sampled_block(x, OM_F16, 9));
        x->output_data[0] = blank_tensor(x->s, OM_F16, OM_INTS(9, 96)).data;
        allocations = 0;
        doomed = victim;
        om_status status = om_executable_create(x->g, &x->options, &x->executable, &x->s->error);
        status = status == OM_OK ? execute(x) : status;
        bool reached = allocations >= victim;
        doomed = 0;
        execution_end(x);
        assert_true(status == OM_OK || (reached && status == OM_NO_MEMORY));
        if (!reached)
            break;
    }
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        SAMPLER_TEST(a_long_line_of_ops_needs_one_buffer),
        SAMPLER_TEST(a_cache_is_extended_in_its_output),
        SAMPLER_TEST(plans_are_sound_and_tight),
        SAMPLER_TEST(huge_graphs_need_no_deep_stack),
        SAMPLER_TEST(constants_are_shared_and_outlive_their_first_user),
        SAMPLER_TEST(borrowed_weights_are_used_in_place_if_aligned),
        SAMPLER_TEST(the_graph_may_go_first),
        SAMPLER_TEST(threads_may_run_it_at_once),
#ifdef WRAPS_ALLOCATION
        SAMPLER_TEST(a_repeated_run_allocates_nothing),
        SAMPLER_TEST(any_allocation_may_fail),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
