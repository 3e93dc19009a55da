/* Graphs with states: the ops that are written for them, what their packages compute, and updates in place. */
#include "support/graphs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "compile/compile.h"
#include "coreml/coreml.h"
#include "exec/executable.h"
#include "onemil.h"

enum { SLOTS = 8, WIDTH = 32 };

static const om_type cache_type = {OM_F16, 4, {2, 1, SLOTS, WIDTH}};

/* Writes `tokens` rows of x and of its double at `start`, and gives the maxima of the second plane as it was before. */
static void build_step(om_graph *g, int64_t tokens)
{
    om_value x = om_add_input(g, "x", &(om_type){OM_F32, 4, {1, 1, tokens, WIDTH}});
    om_value start = om_add_input(g, "start", &(om_type){OM_I32, 1, {1}});
    g->inputs.at[1].below = SLOTS - tokens + 1;
    om_value cache = om_add_state(g, "state", &cache_type);
    om_value rows = om_cast(g, om_concat2(g, x, om_add(g, x, x), 0), OM_F16);
    om_value past = om_cast(g, om_narrow(g, cache, 0, om_fixed(1), om_fixed(1)), OM_F32);
    om_add_output(g, "y", om_reduce(g, OM_REDUCE_MAX, past, OM_INTS(0, 1, 3), false));
    om_add_state_output(g, om_slice_update(g, cache, rows, start, 2));
}

static void legalise(om_graph *g, om_recipe recipe)
{
    recipe.target = (om_target){.format = OM_ML_PROGRAM, .ios = 18, .standalone = true};
    assert_int_equal(om_compile_optimise(g, NULL), OM_OK);
    assert_int_equal(om_compile_legalise(g, &recipe, NULL), OM_OK);
}

typedef struct package {
    om_path folder, path;
} package;

static package write_package(const om_named_graph *functions, int count)
{
    package p;
    om_error error = {0};
    const char *temporary = getenv("TMPDIR");
    om_path_format(&p.folder, NULL, "%s/onemil-states-XXXXXX", temporary ? temporary : "/tmp");
    assert_non_null(mkdtemp(p.folder.text));
    om_path_format(&p.path, NULL, "%s/model.mlpackage", p.folder.text);
    om_write_options options = {.target = {.format = OM_ML_PROGRAM, .ios = 18, .standalone = true}};
    (void)om_coreml_write_functions(functions, count, &options, p.path.text, &error);
    assert_string_equal(error.message, "");
    return p;
}

static void list_op(void *context, const char *type, bool half)
{
    (void)half;
    om_text_printf(context, "%s%s", ((om_text *)context)->size ? " " : "", type);
}

static void assert_written(om_graph *g, om_recipe recipe, const char *expected)
{
    legalise(g, recipe);
    package p = write_package(&(om_named_graph){"main", g}, 1);
    om_coreml_file *file;
    om_text ops = {0};
    assert_int_equal(om_coreml_open(p.path.text, &file, NULL), OM_OK);
    om_coreml_visit_ops(file, list_op, &ops);
    assert_string_equal(om_text_string(&ops), expected);
    om_text_free(&ops);
    om_coreml_close(file);
    assert_int_equal(om_remove_tree(p.folder.text, NULL), OM_OK);
}

static void a_state_is_read_first_and_written_last(om_graph *g)
{
    build_step(g, 1);
    assert_written(
        g, (om_recipe){0},
        "read_state slice_by_index cast reduce_max add concat cast concat add concat slice_update write_state");
}

static void half_precision_leaves_a_state_uncast(om_graph *g)
{
    build_step(g, 1);
    assert_written(
        g, (om_recipe){.half_precision = true},
        "read_state slice_by_index reduce_max cast cast add concat concat add concat slice_update write_state");
}

static void a_written_value_is_read_again(om_graph *g)
{
    om_value x = INPUT(g, OM_F16, WIDTH);
    om_value sum = om_add(g, om_add_state(g, "sum", &x->type), x);
    om_add_output(g, "y", om_unary(g, OM_RELU, sum));
    om_add_state_output(g, sum);
    assert_written(g, (om_recipe){0}, "read_state add write_state read_state relu");
}

static void a_write_waits_for_readers_of_the_old_contents(om_graph *g)
{
    om_value x = INPUT(g, OM_F16, WIDTH);
    om_value old = om_add_state(g, "sum", &x->type), sum = om_add(g, old, x);
    om_add_output(g, "y", om_unary(g, OM_RELU, sum));
    om_add_output(g, "z", om_unary(g, OM_TANH, old));
    om_add_state_output(g, sum);
    assert_written(g, (om_recipe){0}, "read_state add relu tanh write_state");
}

static om_status step(om_model *model, om_state *state, int64_t tokens, int32_t start, float value, float *maxima)
{
    float x[SLOTS * WIDTH];
    for (int i = 0; i < OM_COUNT(x); i++)
        x[i] = value;
    om_tensor inputs[] = {{{OM_F32, 4, {1, 1, tokens, WIDTH}}, x}, {{OM_I32, 1, {1}}, &start}}, y;
    OM_TRY(om_model_run_with_state(model, state, inputs, OM_COUNT(inputs), &y, 1, NULL));
    memcpy(maxima, y.data, SLOTS * sizeof(float));
    om_tensor_free(&y);
    return OM_OK;
}

static void functions_share_a_state_within_their_limits(om_graph *g)
{
    om_graph *prefill;
    assert_int_equal(om_graph_create(&prefill, NULL), OM_OK);
    build_step(g, 1);
    build_step(prefill, 3);
    legalise(g, (om_recipe){0});
    legalise(prefill, (om_recipe){0});
    package p = write_package((om_named_graph[]){{"decode", g}, {"prefill", prefill}}, 2);
    om_graph_destroy(prefill);

    om_model *model;
    om_state *state;
    float y[SLOTS];
    assert_int_equal(om_model_open(p.path.text, NULL, &model, NULL), OM_OK);
    assert_int_equal(om_model_state_count(model), 1);
    assert_string_equal(om_model_state_name(model, 0), "state_1");
    assert_int_equal(om_model_make_state(model, &state, NULL), OM_OK);
    assert_int_equal(step(model, state, 3, 1, 1, y), OM_OK);
    assert_int_equal(step(model, state, 1, SLOTS - 1, 2, y), OM_OK);
    assert_int_equal(step(model, state, 3, SLOTS - 2, 9, y), OM_INVALID);
    assert_int_equal(step(model, state, 1, SLOTS, 9, y), OM_INVALID);
    assert_int_equal(step(model, state, 1, -2, 9, y), OM_INVALID);
    assert_int_equal(step(model, NULL, 1, 0, 9, y), OM_BAD_OPTION);
    assert_int_equal(step(model, state, 1, 0, 3, y), OM_OK);
    assert_memory_equal(y, ((float[]){0, 2, 2, 2, 0, 0, 0, 4}), sizeof y);
    om_model_close(model);

    om_tensor contents;
    assert_int_equal(om_state_read(state, "state_1", &contents, NULL), OM_OK);
    assert_true(om_type_equal(&contents.type, &cache_type) && om_element_double(&contents, 0) == 3);
    om_tensor_free(&contents);
    om_state_destroy(state);
    assert_int_equal(om_remove_tree(p.folder.text, NULL), OM_OK);
}

/* The state is read between its two updates. */
static void an_update_needs_no_copy_of_the_state(om_graph *g)
{
    const om_type large = {OM_F16, 2, {1 << 16, WIDTH}};
    om_value row = INPUT(g, OM_F16, 1, WIDTH), start = INPUT(g, OM_I32, 1);
    om_value cache = om_slice_update(g, om_add_state(g, "cache", &large), row, start, 0);
    om_add_output(g, "y", om_narrow(g, cache, 0, om_fixed(5), om_fixed(1)));
    om_add_state_output(g, om_slice_update(g, cache, row, om_add(g, start, start), 0));

    om_exec_options options = {0};
    om_executable *executable;
    assert_int_equal(om_exec_store_create(&options.store, NULL), OM_OK);
    assert_int_equal(om_executable_create(g, &options, &executable, NULL), OM_OK);
    assert_true(executable->workspace_size < om_type_bytes(&large) / 100);
    om_executable_destroy(executable);
    om_exec_store_destroy(options.store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GRAPH_TEST(a_state_is_read_first_and_written_last),
        GRAPH_TEST(half_precision_leaves_a_state_uncast),
        GRAPH_TEST(a_written_value_is_read_again),
        GRAPH_TEST(a_write_waits_for_readers_of_the_old_contents),
        GRAPH_TEST(functions_share_a_state_within_their_limits),
        GRAPH_TEST(an_update_needs_no_copy_of_the_state),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
