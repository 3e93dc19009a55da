/* om_bench: the latency of a model on onemil, and on ONNX Runtime's CPU provider beside it. */
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "api/format.h"
#include "api/model.h"
#include "api/reference.h"
#include "api/run/sample.h"
#include "base/pool.h"

/* Unless Runs says otherwise: at least the first number of calls, then more for a while. */
enum { FEWEST_RUNS = 10, MOST_RUNS = 1000, TIME_ALLOWED_MS = 3000 };

typedef struct contestant {
    const char *name;
    om_model *model; /* one of these two */
    om_reference *reference;
    double first_call; /* with loading and compiling */
    double *times;     /* ascending, in milliseconds */
    int runs;
} contestant;

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static om_status call(const contestant *c, const om_tensor *inputs, om_tensor *outputs, om_error *error)
{
    if (c->reference)
        return om_reference_run(c->reference, inputs, NULL, error);
    int count = om_model_output_count(c->model);
    OM_TRY(om_model_run(c->model, inputs, om_model_input_count(c->model), outputs, count, error));
    for (int i = 0; i < count; i++)
        om_tensor_free(&outputs[i]);
    return OM_OK;
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static om_status measure(om_job *job, contestant *c, const om_tensor *inputs, om_error *error)
{
    int asked = job->config->runs, most = asked ? asked : MOST_RUNS;
    om_tensor *outputs = OM_NEW(&job->arena, om_tensor, c->model ? om_model_output_count(c->model) : 0);
    c->times = OM_NEW(&job->arena, double, most);
    if (!outputs || !c->times)
        return om_no_memory(error);
    for (double spent = 0; c->runs < most && (asked || c->runs < FEWEST_RUNS || spent < TIME_ALLOWED_MS);) {
        uint64_t expected = asked || !c->runs ? most : fmin(fmax(c->runs * TIME_ALLOWED_MS / spent, FEWEST_RUNS), most);
        OM_TRY(om_job_progress(job, "timing", (uint64_t)c->runs, expected, error));
        double start = now_ms();
        OM_TRY(call(c, inputs, outputs, error));
        spent += c->times[c->runs++] = now_ms() - start;
    }
    qsort(c->times, (size_t)c->runs, sizeof *c->times, ascending);
    return OM_OK;
}

/* By nearest rank. */
static double percentile(const contestant *c, int percent)
{
    return c->times[((int64_t)c->runs * percent + 99) / 100 - 1];
}

static void report_contestant(om_job *job, const contestant *c, const char *key)
{
    double mean = 0, squares = 0;
    for (int i = 0; i < c->runs; i++)
        mean += c->times[i] / c->runs;
    for (int i = 0; i < c->runs; i++)
        squares += (c->times[i] - mean) * (c->times[i] - mean);
    const struct {
        const char *key;
        double value;
    } figures[] = {{"first_call_ms", c->first_call},
                   {"mean_ms", mean},
                   {"std_ms", sqrt(squares / OM_MAX(c->runs - 1, 1))},
                   {"p50_ms", percentile(c, 50)},
                   {"p95_ms", percentile(c, 95)},
                   {"p99_ms", percentile(c, 99)},
                   {"max_ms", percentile(c, 100)}};
    om_text_printf(&job->text, "%-26s %6d", c->name, c->runs);
    om_emit_open(&job->json, key, '{');
    om_emit_string(&job->json, "name", c->name);
    om_emit_count(&job->json, "runs", c->runs);
    for (int i = 0; i < OM_COUNT(figures); i++) {
        om_text_printf(&job->text, " %10.3f", figures[i].value);
        om_emit_real(&job->json, figures[i].key, figures[i].value);
    }
    om_text_puts(&job->text, "\n");
    om_emit_close(&job->json, '}');
}

static void report(om_job *job, const contestant *ours, const contestant *theirs, const om_tensor *inputs)
{
    om_engine engine = om_model_engine(ours->model);
    int threads = job->config->options.threads ? job->config->options.threads : om_core_count();
    om_emit_open(&job->json, NULL, '{');
    om_emit_string(&job->json, "engine", om_engine_name(engine));
    om_emit_count(&job->json, "threads", threads);
    om_say(&job->text, "", job->path, "");
    om_report_inputs(job, ours->model->signature.inputs, inputs);
    om_text_printf(&job->text, ", %s\n\n%-26s %6s %10s %10s %10s %10s %10s %10s %10s\n",
                   om_spell_count(threads, "thread").text, "milliseconds", "runs", "first call", "mean", "std", "P50",
                   "P95", "P99", "max");
    report_contestant(job, ours, "onemil");
    if (theirs->runs) {
        report_contestant(job, theirs, "cpu_provider");
        om_text_printf(&job->text, "\nonemil takes %.2f times the CPU provider's median.",
                       percentile(ours, 50) / percentile(theirs, 50));
    } else {
        om_emit_string(&job->json, "cpu_provider", NULL);
    }
    om_emit_close(&job->json, '}');
    om_text_puts(&job->text, "\nThe first call includes loading and compiling.\n");
    if (engine != OM_ENGINE_COREML)
        om_text_puts(&job->text, "These are times of onemil's own executor. They say nothing about Core ML's speed.\n");
}

static om_status time_reference(om_job *job, const om_onnx_model *onnx, const om_tensor *inputs, contestant *c,
                                om_error *error)
{
    OM_TRY(om_reference_load(job, onnx, false, &c->reference, error));
    c->name = om_arena_printf(&job->arena, "%s CPU", om_reference_name(c->reference));
    if (!c->name)
        return om_no_memory(error);
    double start = now_ms();
    OM_TRY(om_reference_open(c->reference, true, NULL, 0, error));
    OM_TRY(call(c, inputs, NULL, error));
    c->first_call = now_ms() - start;
    return measure(job, c, inputs, error);
}

static om_status bench(om_job *job, om_error *error)
{
    const om_onnx_model *onnx = NULL;
    contestant ours = {0}, theirs = {0};
    double start = now_ms();
    if (!om_is_coreml_path(job->path))
        OM_TRY(om_job_read_onnx_to_run(job, &onnx, error));
    OM_TRY(om_job_open_model(job, job->path, onnx, false, &ours.model, error));
    ours.first_call = now_ms() - start;

    om_samples samples;
    om_slots slots = ours.model->signature.inputs;
    OM_TRY(om_read_samples(job, &ours.model->signature, false, &samples, error));
    om_tensor *inputs = samples.at[0].inputs, *outputs;
    OM_TRY(om_generate_inputs(job, onnx, slots, (om_sizing){.defaults = onnx ? (om_slots){0} : slots}, inputs, error));
    start = now_ms();
    OM_TRY(om_job_run_model(job, ours.model, inputs, &outputs, error));
    ours.first_call += now_ms() - start;
    OM_TRY(measure(job, &ours, inputs, error));
    ours.name = om_arena_printf(&job->arena, "onemil, %s%s", om_engine_name(om_model_engine(ours.model)),
                                ours.model->split ? " and CPU" : "");
    if (!ours.name)
        return om_no_memory(error);

    om_status status = onnx ? time_reference(job, onnx, inputs, &theirs, error) : OM_OK;
    if (status == OM_UNSUPPORTED || status == OM_INVALID) {
        om_warn(&job->config->log, "no times for the CPU provider: %s", error->message);
        theirs.runs = 0;
    } else {
        OM_TRY(status);
    }
    report(job, &ours, &theirs, inputs);
    return OM_OK;
}

om_status om_bench(const char *model, const om_config *config, om_result **out, om_error *error)
{
    return om_job_do(bench, model, NULL, config, out, error);
}
