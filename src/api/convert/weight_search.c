/* The errors of different layers are all but independent, so their squares add up. Each weight is tried alone with the
 * fewest bits, which ranks every step to more bits by the error that it removes for the room that it takes. Trials of
 * the whole model then find how many of those steps are needed. */
#include "api/convert/weight_search.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "api/format.h"
#include "api/verify/trace.h"
#include "ir/compressed.h"
#include "passes/passes.h"
#include "passes/precision/weights.h"

enum { RANKING_SAMPLES = 8, MOST_COUNTS = 3 };

typedef struct sample {
    om_fed_graph fed;
    om_port *outputs; /* of the graph, with float weights */
    om_tensor *expected;
} sample;

typedef struct step {
    int weight;
    om_weight_format format;
    double worth;
} step;

typedef struct search {
    om_tracer tracer;
    om_app *app;
    om_executable *latest; /* keeps the weights that it has prepared in the store for the next */
    int n_samples;
    sample *samples;
    om_weight_format fewest;
    om_compression compression; /* of the trial at hand */
    OM_LIST(om_weight_choice) choices;
    OM_LIST(int64_t) counts; /* the elements of each of those weights */
    OM_LIST(step) steps;
} search;

static void release_search(void *context)
{
    search *s = context;
    om_executable_destroy(s->latest);
}

static om_status list_weights(search *s, om_graph *g, om_error *error)
{
    om_arena *arena = &s->tracer.job->arena;
    om_layers layers = om_find_layers(g, false);
    for (int i = 0; i < layers.count; i++) {
        om_value weight = om_weight_of(layers.at[i]);
        om_weight_choice choice = {om_source_constant(weight)->digest};
        int k = 0;
        while (k < s->choices.count && !om_digest_equal(s->choices.at[k].weight, choice.weight))
            k++;
        if (k == s->choices.count &&
            !(OM_APPEND(arena, &s->choices, choice) && OM_APPEND(arena, &s->counts, om_count(weight))))
            return om_no_memory(error);
    }
    return om_graph_status(g, error);
}

static om_status prepare_sample(search *s, const om_tensor *inputs, const om_recipe *recipe, sample *out,
                                om_error *error)
{
    om_job *job = s->tracer.job;
    OM_TRY(om_trace_compile(&s->tracer, inputs, NULL, &out->fed, error));
    om_graph *g = out->fed.graph;
    OM_TRY(om_job_own_graph(job, g, error));
    if (s->app->task != OM_TASK_SEGMENT) /* whose classes differ somewhere, however small the error in the scores */
        om_app_finish_outputs(s->app, g);
    OM_TRY(om_graph_status(g, error));
    OM_TRY(om_job_tensors(job, g->outputs.count, &out->expected, error));
    OM_TRY(om_trace_run_after(&s->tracer, out->fed, &s->latest, out->expected, error));
    g->memo = recipe->memo;
    om_compile_precision(g, recipe);
    out->outputs = om_arena_copy(&job->arena, g->outputs.at, (size_t)g->outputs.count * sizeof *out->outputs);
    return out->outputs ? list_weights(s, g, error) : om_no_memory(error);
}

static double noise_of(const om_tensor *got, const om_tensor *want)
{
    om_difference difference = om_compare(got, want, OM_COMPARE_OUTPUTS);
    if (difference.largest == 0)
        return 0;
    return isfinite(difference.relative) ? pow(10, -difference.snr / 20) : INFINITY;
}

/* The noise of the worst output, with the present choices. */
static om_status try_sample(search *s, const sample *sample, double *noise, om_error *error)
{
    om_graph *g = sample->fed.graph;
    om_tensor *outputs = OM_GRAPH_NEW(g, om_tensor, g->outputs.count);
    om_compress_weights(g, &s->compression);
    OM_TRY(om_graph_status(g, error));
    om_status status = om_trace_run_after(&s->tracer, sample->fed, &s->latest, outputs, error);
    *noise = status == OM_OK ? 0 : INFINITY;
    for (int i = 0; i < g->outputs.count; i++) {
        if (status == OM_OK && sample->outputs[i].role == OM_HOLDS_DATA)
            *noise = fmax(*noise, noise_of(&outputs[i], &sample->expected[i]));
        om_tensor_free(&outputs[i]);
        g->outputs.at[i] = sample->outputs[i];
    }
    return status == OM_INVALID ? OM_OK : status; /* an index went out of range, which it did not with floats */
}

static om_weight_format next_format(om_weight_format format)
{
    return format.bits == 8 ? (om_weight_format){0}
                            : (om_weight_format){format.palette ? format.bits + 2 : 8, format.palette};
}

static int bits_of(om_weight_format format)
{
    return format.bits ? format.bits : 16;
}

/* A bit more halves the error. Each step is worth less than the one before it, so sorting keeps them in order. */
static om_status list_steps(search *s, int weight, double squared_noise, om_error *error)
{
    for (om_weight_format from = s->fewest; from.bits; from = next_format(from)) {
        om_weight_format to = next_format(from);
        int more_bits = bits_of(to) - from.bits;
        double removed = squared_noise * (1 - ldexp(1, -2 * more_bits));
        step step = {weight, to, removed / (double)(more_bits * s->counts.at[weight])};
        squared_noise -= removed;
        if (!OM_APPEND(&s->tracer.job->arena, &s->steps, step))
            return om_no_memory(error);
    }
    return OM_OK;
}

static int by_worth(const void *left, const void *right)
{
    const step *a = left, *b = right;
    if (a->worth != b->worth)
        return a->worth > b->worth ? -1 : 1;
    return a->weight - b->weight;
}

static om_status rank_steps(search *s, om_error *error)
{
    int count = OM_MIN(s->n_samples, RANKING_SAMPLES);
    for (int weight = 0; weight < s->choices.count; weight++) {
        OM_TRY(om_job_progress(s->tracer.job, "searching", (uint64_t)weight, (uint64_t)s->choices.count, error));
        double sum = 0x1p-100, noise; /* the steps of a weight that nothing depends on stay in order too */
        s->choices.at[weight].format = s->fewest;
        for (int i = 0; i < count; i++) {
            OM_TRY(try_sample(s, &s->samples[(int64_t)i * s->n_samples / count], &noise, error));
            sum += fmin(noise * noise, 1);
        }
        s->choices.at[weight].format = (om_weight_format){0};
        OM_TRY(list_steps(s, weight, sum, error));
    }
    if (s->steps.count)
        qsort(s->steps.at, (size_t)s->steps.count, sizeof *s->steps.at, by_worth);
    return OM_OK;
}

static void take_steps(search *s, int count)
{
    for (int i = 0; i < s->choices.count; i++)
        s->choices.at[i].format = s->fewest;
    for (const step *step = s->steps.at; step < s->steps.at + count; step++) {
        om_weight_format *format = &s->choices.at[step->weight].format;
        *format = bits_of(step->format) > bits_of(*format) ? step->format : *format;
    }
}

/* It stops at the first sample that is out of tolerance. */
static om_status try_all_samples(search *s, double *worst, om_error *error)
{
    *worst = 0;
    for (int i = 0; i < s->n_samples && *worst <= s->tracer.tolerance; i++) {
        double noise;
        OM_TRY(om_job_progress(s->tracer.job, "searching", (uint64_t)i, 0, error));
        OM_TRY(try_sample(s, &s->samples[i], &noise, error));
        *worst = fmax(*worst, noise);
    }
    return OM_OK;
}

/* `*enough` steps are within the tolerance, with that `*noise`, and `too_few` are not. */
static om_status bisect(search *s, int too_few, int *enough, double *noise, om_error *error)
{
    while (too_few + 1 < *enough) {
        int middle = (too_few + *enough) / 2;
        double found;
        take_steps(s, middle);
        OM_TRY(try_all_samples(s, &found, error));
        if (found > s->tracer.tolerance) {
            too_few = middle;
        } else {
            *enough = middle;
            *noise = found;
        }
    }
    return OM_OK;
}

static om_status find_fewest_steps(search *s, double *noise, om_error *error)
{
    take_steps(s, 0);
    OM_TRY(try_all_samples(s, noise, error));
    if (*noise <= s->tracer.tolerance)
        return OM_OK;
    for (int i = 0; i < s->choices.count; i++)
        s->choices.at[i].format = (om_weight_format){0};
    OM_TRY(try_all_samples(s, noise, error));
    if (*noise > s->tracer.tolerance)
        return om_error_set(
            error, OM_BAD_OPTION,
            "fp16 has an error of %.3g before any weight is compressed, which is above the tolerance of "
            "%g; raise --tolerance, or use --precision auto or fp32",
            *noise, s->tracer.tolerance);
    OM_TRY(rank_steps(s, error));
    /* The step that makes the difference may be so large that many before it are needless. So it goes first, and the
     * others are counted again. */
    int enough = s->steps.count;
    for (int sure = 0; sure < MOST_COUNTS && sure < enough; sure++) {
        OM_TRY(bisect(s, sure ? sure - 1 : 0, &enough, noise, error));
        if (enough <= sure)
            break;
        step last = s->steps.at[enough - 1];
        memmove(&s->steps.at[sure + 1], &s->steps.at[sure], (size_t)(enough - 1 - sure) * sizeof last);
        s->steps.at[sure] = last;
    }
    take_steps(s, enough);
    return OM_OK;
}

om_status om_search_weights(om_job *job, om_app *app, const om_onnx_model *model, om_slots inputs,
                            const om_samples *samples, om_recipe *recipe, double *noise, om_error *error)
{
    if (!job->config->data && !job->config->input_files.count) {
        om_warn(&job->config->log, "--tolerance chooses each layer's bits only by real inputs; %s",
                om_how_to_give_samples(job->config));
        return OM_OK;
    }
    search *s = OM_NEW(&job->arena, search, 1);
    sample *prepared = OM_NEW(&job->arena, sample, samples->count);
    if (!s || !prepared)
        return om_no_memory(error);
    *s = (search){.app = app, .n_samples = samples->count, .samples = prepared, .fewest = recipe->compression.format};
    OM_TRY(om_tracer_init(job, model, job->config->tolerance, &s->tracer, error));
    OM_TRY(om_job_own(job, release_search, s, error));
    for (int i = 0; i < samples->count; i++) {
        OM_TRY(om_require_inputs(inputs, &samples->at[i], error));
        OM_TRY(prepare_sample(s, samples->at[i].inputs, recipe, &prepared[i], error));
    }
    /* A weight that no sample reaches stays as it is, and so do the palettes if the target rises later. */
    s->compression = (om_compression){
        .choices = s->choices.at, .n_choices = s->choices.count, .one_palette = !om_has_blocks(&recipe->target)};
    OM_TRY(find_fewest_steps(s, noise, error));
    recipe->compression = s->compression;
    return OM_OK;
}

void om_report_weights(om_job *job, const om_compression *compression, uint64_t bytes, double noise)
{
    om_text *text = &job->text, *json = &job->json;
    om_emit_open(json, "compression", '{');
    om_emit_count(json, "bytes", (int64_t)bytes);
    om_emit_real(json, "error", noise);
    om_text_printf(text, "The weights take %s", om_spell_bytes(bytes).text);
    om_emit_open(json, "layers", '{');
    int listed = 0;
    for (om_weight_format format = job->config->weights;; format = next_format(format)) {
        int count = 0;
        for (int i = 0; i < compression->n_choices; i++)
            count += compression->choices[i].format.bits == format.bits;
        if (count) {
            om_emit_count(json, om_weight_format_name(format), count);
            om_text_printf(text, "%s%s as %s", listed++ ? ", " : ": ", om_spell_count(count, "layer").text,
                           om_weight_format_name(format));
        }
        if (!format.bits)
            break;
    }
    om_emit_close(json, '}');
    om_emit_close(json, '}');
    om_text_puts(text, ".\n");
    if (!isnan(noise))
        om_text_printf(text, "On the worst sample, the error is %.3g of the output (root mean square).\n", noise);
}
