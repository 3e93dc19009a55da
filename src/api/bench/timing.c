#include "api/bench/timing.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "api/format.h"
#include "base/pool.h"

enum { MOST_RUNS = 1000, TIME_ALLOWED_MS = 3000 };

double om_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

om_status om_add_time(om_job *job, om_timing *timing, double start, om_error *error)
{
    double time = om_now_ms() - start;
    return OM_APPEND(&job->arena, &timing->times, time) ? OM_OK : om_no_memory(error);
}

om_status om_repeat(om_job *job, int fewest, om_status (*run)(void *context, om_error *error), void *context,
                    om_error *error)
{
    int asked = job->config->runs, most = asked ? asked : MOST_RUNS;
    double spent = 0;
    for (int runs = 0; runs < most && (asked || runs < fewest || spent < TIME_ALLOWED_MS); runs++) {
        uint64_t expected = asked || !runs ? most : fmin(fmax(runs * TIME_ALLOWED_MS / spent, fewest), most);
        OM_TRY(om_job_progress(job, "timing", (uint64_t)runs, expected, error));
        double start = om_now_ms();
        OM_TRY(run(context, error));
        spent += om_now_ms() - start;
    }
    return OM_OK;
}

void om_report_timing_head(om_job *job, om_model *model)
{
    int threads = job->config->options.threads ? job->config->options.threads : om_core_count();
    om_emit_string(&job->json, "engine", om_engine_name(om_model_engine(model)));
    om_emit_count(&job->json, "threads", threads);
    om_text_printf(&job->text, ", %s\n\n%-26s %6s %10s %10s %10s %10s %10s %10s %10s\n",
                   om_spell_count(threads, "thread").text, "milliseconds", "runs", "first call", "mean", "std", "P50",
                   "P95", "P99", "max");
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* By nearest rank. */
static double percentile(const om_timing *timing, int percent)
{
    return timing->times.at[((int64_t)timing->times.count * percent + 99) / 100 - 1];
}

double om_report_timing(om_job *job, om_timing *timing, const char *key)
{
    double *times = timing->times.at, mean = 0, squares = 0;
    int runs = timing->times.count;
    qsort(times, (size_t)runs, sizeof *times, ascending);
    for (int i = 0; i < runs; i++)
        mean += times[i] / runs;
    for (int i = 0; i < runs; i++)
        squares += (times[i] - mean) * (times[i] - mean);
    const struct {
        const char *key;
        double value;
    } figures[] = {{"first_call_ms", timing->first_call},
                   {"mean_ms", mean},
                   {"std_ms", sqrt(squares / OM_MAX(runs - 1, 1))},
                   {"p50_ms", percentile(timing, 50)},
                   {"p95_ms", percentile(timing, 95)},
                   {"p99_ms", percentile(timing, 99)},
                   {"max_ms", percentile(timing, 100)}};
    om_text_printf(&job->text, "%-26s %6d", timing->name, runs);
    om_emit_open(&job->json, key, '{');
    om_emit_string(&job->json, "name", timing->name);
    om_emit_count(&job->json, "runs", runs);
    for (int i = 0; i < OM_COUNT(figures); i++) {
        om_text_printf(&job->text, " %10.3f", figures[i].value);
        om_emit_real(&job->json, figures[i].key, figures[i].value);
    }
    om_text_puts(&job->text, "\n");
    om_emit_close(&job->json, '}');
    return percentile(timing, 50);
}

void om_report_timing_foot(om_job *job, om_model *model)
{
    om_text_puts(&job->text, "\nThe first call includes loading and compiling.\n");
    if (om_model_engine(model) != OM_ENGINE_COREML)
        om_text_puts(&job->text, "These are times of onemil's own executor. They say nothing about Core ML's speed.\n");
}
