/* The runner under threads, short of memory, and in its steady state. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/compare.h"
#include "base/json.h"
#include "runtime/cache/disk.h"
#include "runtime/runner.h"
#include "support/samples.h"

enum { WORDS = 50, WIDTH = 8, LONGEST = 24, THREADS = 8 };

/* y = Relu(Gather(table, ids)), where ids is int64[n] and table[i][k] = i - k. */
typedef struct fixture {
    float table[WORDS][WIDTH];
    om_onnx_tensor weight;
    om_onnx_value values[4];
    om_onnx_model model;
    om_stage stage; /* for the cache and the report */
    om_options options;
    om_runtime *runtime;
    om_runner *runner;
    atomic_int warnings;
} fixture;

static void build_model(fixture *f)
{
    enum { IDS, TABLE, ROWS, Y };
    static const int64_t open[] = {-1};
    static const char *const open_names[] = {"n"};
    static const char *const no_names[] = {"", ""};
    static const int ports[] = {TABLE, IDS, ROWS, Y};
    static const om_onnx_node nodes[] = {
        {"look", "", "Gather", 17, .n_in = 2, .n_out = 1, .in = &ports[0], .out = &ports[2]},
        {"clip", "", "Relu", 17, .n_in = 1, .n_out = 1, .in = &ports[2], .out = &ports[3]}};
    for (int i = 0; i < WORDS * WIDTH; i++) {
        int difference = i / WIDTH - i % WIDTH;
        f->table[i / WIDTH][i % WIDTH] = (float)difference;
    }
    int real = om_onnx_elem_type(OM_F32);
    f->weight = (om_onnx_tensor){real, {.type = om_type_make(OM_F32, OM_INTS(WORDS, WIDTH)), .data = f->table}};
    f->values[IDS] = (om_onnx_value){"ids", OM_ONNX_TENSOR, om_onnx_elem_type(OM_I64), 1, open, .dim_name = open_names};
    f->values[TABLE] =
        (om_onnx_value){"table", OM_ONNX_TENSOR, real, 2, f->weight.weight.type.dim, no_names, .constant = &f->weight};
    f->values[ROWS] = (om_onnx_value){.name = "rows", .rank = -1};
    f->values[Y] = (om_onnx_value){.name = "y", .rank = -1};
    f->model.values.at = f->values;
    f->model.values.count = OM_COUNT(f->values);
    f->model.graph = (om_onnx_graph){OM_COUNT(nodes), 1, 1, nodes, &ports[1], &ports[3]};
}

static void set(fixture *f, const char *name, const char *value)
{
    assert_int_equal(om_options_set(&f->options, name, value, NULL), OM_OK);
}

static int set_up(void **state)
{
    fixture *f = *state = calloc(1, sizeof *f);
    assert_non_null(f);
    build_model(f);
    assert_int_equal(om_stage_temporary(&f->stage, "cache", NULL), OM_OK);
    om_options_init(&f->options);
    set(f, "ModelCacheDirectory", f->stage.path.text);
    set(f, "Engine", "simulator");
    return 0;
}

static void close_runner(fixture *f)
{
    om_runner_destroy(f->runner);
    om_runtime_destroy(f->runtime);
    f->runner = NULL;
    f->runtime = NULL;
}

static int tear_down(void **state)
{
    fixture *f = *state;
    close_runner(f);
    om_stage_discard(&f->stage);
    om_options_free(&f->options);
    free(f);
    return 0;
}

static void count_warning(void *context, const char *message)
{
    (void)message;
    ((fixture *)context)->warnings++;
}

static om_status start(fixture *f)
{
    om_error error;
    OM_TRY(om_runtime_create(&f->options, (om_log){count_warning, f}, &f->runtime, &error));
    return om_runner_create(f->runtime, &f->model, "test", &f->runner, &error);
}

static om_status use_buffer(void *context, int index, const om_type *type, void **data, om_error *error)
{
    (void)index, (void)type, (void)error;
    *data = context;
    return OM_OK;
}

/* OM_INTERNAL if the answer is wrong. */
static om_status call(fixture *f, int length, int first)
{
    int64_t ids[LONGEST];
    float y[LONGEST][WIDTH];
    for (int i = 0; i < length; i++)
        ids[i] = 1 + (first + i) % (WORDS - 1);
    om_error error;
    om_tensor input = {om_type_make(OM_I64, OM_INTS(length)), ids};
    OM_TRY(om_runner_run(f->runner, &input, (om_outputs){use_buffer, y}, &error));
    for (int i = 0; i < length; i++)
        for (int k = 0; k < WIDTH; k++)
            if (y[i][k] != (float)OM_MAX(ids[i] - k, 0))
                return OM_INTERNAL;
    return OM_OK;
}

static double reported(fixture *f, const char *key)
{
    om_text text = {0};
    om_arena arena = {0};
    const om_json *report = NULL;
    om_runtime_report(f->runtime, &text);
    assert_int_equal(om_json_parse(&arena, text.data, text.size, &report, NULL), OM_OK);
    double number = om_json_get(om_json_get(report, "partitions", OM_JSON_ARRAY)->first, key, OM_JSON_NUMBER)->number;
    om_arena_free(&arena);
    om_text_free(&text);
    return number;
}

enum { CALLS = 120 };

typedef struct caller {
    fixture *f;
    pthread_t thread;
    int number, failures;
} caller;

/* A few lengths are in demand at a time, and they drift, so variants are loaded and unloaded while others run. */
static void *make_calls(void *context)
{
    caller *c = context;
    for (int i = 0; i < CALLS; i++)
        c->failures += call(c->f, 1 + (i / 6 + i * c->number % 3) % LONGEST, i) != OM_OK;
    return NULL;
}

static void run_threads(fixture *f)
{
    assert_int_equal(start(f), OM_OK);
    caller callers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        callers[i] = (caller){.f = f, .number = i};
        assert_int_equal(pthread_create(&callers[i].thread, NULL, make_calls, &callers[i]), 0);
    }
    int failures = 0;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(callers[i].thread, NULL);
        failures += callers[i].failures;
    }
    assert_int_equal(failures, 0);
    assert_int_equal(reported(f, "calls"), THREADS * CALLS);
    assert_int_equal(f->warnings, 0);
}

static void threads_share_a_runner(void **state)
{
    run_threads(*state);
    assert_true(reported(*state, "host_calls") < THREADS * CALLS);
}

static void threads_wait_for_each_others_compiles_under_strict(void **state)
{
    set(*state, "Strict", "1");
    run_threads(*state);
    assert_int_equal(reported(*state, "host_calls"), 0);
}

static void threads_go_on_while_the_worker_compiles_and_reports(void **state)
{
    fixture *f = *state;
    om_path report;
    assert_int_equal(om_path_format(&report, NULL, "%s/report.json", f->stage.folder.text), OM_OK);
    set(f, "ReportFile", report.text);
    set(f, "Warmup", "background");
    set(f, "Dims", "n=1,2,3");
    run_threads(f);
}

static void threads_share_padded_programs(void **state)
{
    set(*state, "Dims", "n=8,16,24");
    set(*state, "PadDims", "n");
    run_threads(*state);
    assert_int_equal(reported(*state, "host_calls"), 0);
    assert_int_equal(reported(*state, "compiles"), 3);
}

static void threads_share_the_program_for_a_range(void **state)
{
    set(*state, "Dims", "n=1:24");
    run_threads(*state);
    assert_int_equal(reported(*state, "host_calls"), 0);
    assert_int_equal(reported(*state, "compiles"), 1);
}

static void a_runner_may_end_before_its_background_work(void **state)
{
    fixture *f = *state;
    set(f, "Warmup", "background");
    set(f, "Dims", "n=1,2,3,4,5,6,7,8,9,10,11,12");
    for (int i = 0; i < 10; i++) {
        assert_int_equal(start(f), OM_OK);
        assert_int_equal(call(f, 1 + i, 0), OM_OK);
        close_runner(f);
    }
}

static om_status compare(float got, float want, int count, om_tolerance tolerance)
{
    float wanted[100];
    float gotten[100];
    for (int i = 0; i < count; i++)
        wanted[i] = gotten[i] = 1;
    wanted[0] = want;
    gotten[0] = got;
    om_type type = om_type_make(OM_F32, OM_INTS(count));
    return om_compare_result("y", &(om_tensor){type, gotten}, &(om_tensor){type, wanted}, tolerance, NULL);
}

static void results_may_differ_by_rounding_only(void **state)
{
    (void)state;
    om_tolerance tolerance = {.relative = 0.01, .outliers = 0.02};
    assert_int_equal(compare(1.01F, 1, 10, tolerance), OM_OK);
    assert_int_equal(compare(1.1F, 1, 10, tolerance), OM_DEVICE_ERROR);
    assert_int_equal(compare(1.1F, 1, 100, tolerance), OM_OK);
    assert_int_equal(compare(__builtin_nanf(""), 1, 100, tolerance), OM_DEVICE_ERROR);
    assert_int_equal(compare(-65504, -3e38F, 10, tolerance), OM_OK);
    assert_int_equal(compare(0, -3e38F, 10, tolerance), OM_DEVICE_ERROR);
}

#ifdef WRAPS_ALLOCATION
#include "support/allocations.h"

static void assert_steady(fixture *f, om_engine engine)
{
    assert_int_equal(start(f), OM_OK);
    for (int i = 0; i < 200; i++) /* until its programs have been chosen */
        assert_int_equal(call(f, 5 + i % 2, 0), OM_OK);
    allocations = 0;
    for (int i = 0; i < 100; i++)
        assert_int_equal(call(f, 5 + i % 2, i), OM_OK);
    assert_int_equal(allocations, 0);
    assert_int_equal(om_runner_last_engine(f->runner), engine);
    close_runner(f);
}

static void a_repeated_call_allocates_nothing(void **state)
{
    assert_steady(*state, OM_ENGINE_SIMULATOR);
    set(*state, "Dims", "n=8");
    set(*state, "PadDims", "n");
    assert_steady(*state, OM_ENGINE_SIMULATOR);
    set(*state, "Engine", "host");
    assert_steady(*state, OM_ENGINE_HOST);
}

static void any_allocation_may_fail(void **state)
{
    fixture *f = *state;
    set(f, "Dims", "n=8");
    set(f, "PadDims", "n");
    bool reached = true;
    for (int victim = 1; reached; victim += 1 + victim / 200) {
        assert_int_equal(om_remove_tree(f->stage.path.text, NULL), OM_OK);
        allocations = 0;
        doomed = victim;
        om_status status = start(f);
        status = status == OM_OK ? call(f, 5, 0) : status;
        close_runner(f);
        reached = allocations >= victim;
        doomed = 0;
        assert_true(status == OM_OK || (reached && status == OM_NO_MEMORY));
    }
}
#endif

#define RUNNER_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUNNER_TEST(threads_share_a_runner),
        RUNNER_TEST(threads_wait_for_each_others_compiles_under_strict),
        RUNNER_TEST(threads_go_on_while_the_worker_compiles_and_reports),
        RUNNER_TEST(threads_share_padded_programs),
        RUNNER_TEST(threads_share_the_program_for_a_range),
        RUNNER_TEST(a_runner_may_end_before_its_background_work),
        cmocka_unit_test(results_may_differ_by_rounding_only),
#ifdef WRAPS_ALLOCATION
        RUNNER_TEST(a_repeated_call_allocates_nothing),
        RUNNER_TEST(any_allocation_may_fail),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
