#include "cli/selftest/trial.h"

#include "api/decode/side_by_side.h"
#include "api/explain/survey.h"
#include "api/model.h"
#include "base/compare.h"
#include "cli/selftest/notation.h"

#define SOURCE "probe.onnx"

/* Those of `verify`. */
static const om_tolerance single_tolerance = {.relative = 0.001}, half_tolerance = {.relative = 0.05};

typedef struct trial {
    om_job job;
    const om_probe *probe;
    const om_setup *setup;
    om_config *config;
    FILE *record;
    om_model *host, *converted;
    om_survey survey;
} trial;

static void note(const trial *t, const char *kind, const char *text)
{
    om_text line = {0};
    om_text_printable(&line, text);
    fprintf(t->record, "%s %s\n", kind, om_text_string(&line));
    (void)fflush(t->record);
    om_text_free(&line);
}

static void note_op(void *context, const char *type, bool half)
{
    (void)half;
    note(context, "op", type);
}

static om_status write_source(const trial *t, om_error *error)
{
    om_text bytes = {0};
    om_status status = om_model_from_notation(t->probe->model, &bytes, error);
    if (status == OM_OK)
        status = om_write_file(SOURCE, bytes.data, bytes.size, error);
    om_text_free(&bytes);
    return status;
}

static om_status write_labels(om_error *error)
{
    om_text lines = {0};
    for (int i = 0; i < OM_PROBE_LABEL_COUNT; i++)
        om_text_printf(&lines, "class %d\n", i);
    om_status status =
        lines.failed ? om_no_memory(error) : om_write_file(OM_PROBE_LABELS, lines.data, lines.size, error);
    om_text_free(&lines);
    return status;
}

static om_status set_conversion_options(trial *t, om_error *error)
{
    OM_TRY(om_config_set(t->config, "Precision", t->setup->kind == OM_FP16_PROGRAM ? "fp16" : "fp32", error));
    OM_TRY(om_config_set(t->config, "ModelFormat",
                         om_format_name(t->setup->kind == OM_NETWORK ? OM_NEURAL_NETWORK : OM_ML_PROGRAM), error));
    char key[32], value[96];
    int length = 0;
    for (const char *rest = t->probe->options; rest && sscanf(rest, " %31[^=]=%95s%n", key, value, &length) == 2;
         rest += length)
        OM_TRY(om_config_set(t->config, key, value, error));
    return OM_OK;
}

static om_status open_model(const trial *t, const char *path, om_engine engine, om_model **out, om_error *error)
{
    om_config *config = NULL;
    OM_TRY(om_config_create(&config, error));
    const char *settings[][2] = {{"Engine", om_engine_name(engine)},
                                 {"MLComputeUnits", om_compute_units_name(t->setup->units)},
                                 {"ModelCacheDirectory", "cache"},
                                 {"Threads", "1"}};
    om_status status = OM_OK;
    for (int i = 0; i < OM_COUNT(settings) && status == OM_OK; i++)
        status = om_config_set(config, settings[i][0], settings[i][1], error);
    if (status == OM_OK)
        status = om_model_open(path, config, out, error);
    om_config_destroy(config);
    return status;
}

/* Floats from -1 to 1 that float16 holds, pixels for an input named p, or integers below 8. */
static om_status make_input(const om_model *model, int index, int size, uint64_t *random, om_tensor *out,
                            om_error *error)
{
    om_type type = om_model_input_type(model, index);
    bool pixels = strcmp(om_model_input_name(model, index), "p") == 0;
    for (int axis = 0; axis < type.rank; axis++)
        type.dim[axis] = type.dim[axis] < 0 ? size : type.dim[axis];
    OM_TRY(om_tensor_alloc(&type, out, error));
    for (int64_t i = 0, count = om_type_count(&type); i < count; i++) {
        if (type.dtype == OM_I64)
            ((int64_t *)out->data)[i] = om_next_random(random, 8);
        else if (pixels)
            ((float *)out->data)[i] = (float)om_next_random(random, 256);
        else
            ((float *)out->data)[i] = (float)(om_next_random(random, 2049) - 1024) / 1024;
    }
    return OM_OK;
}

static om_status compare_call(trial *t, int size, uint64_t seed, om_error *error)
{
    int n_inputs = om_model_input_count(t->host), n_outputs = om_model_output_count(t->converted);
    om_tensor *inputs = NULL;
    OM_TRY(om_job_tensors(&t->job, n_inputs + 1 + n_outputs, &inputs, error));
    om_tensor *want = &inputs[n_inputs], *got = want + 1;
    for (int i = 0; i < n_inputs; i++)
        OM_TRY(make_input(t->host, i, size, &seed, &inputs[i], error));
    OM_TRY(om_model_run(t->host, inputs, n_inputs, want, 1, error));
    OM_TRY(om_model_run(t->converted, inputs, n_inputs, got, n_outputs, error));
    if (n_outputs > 1) { /* A classifier gives a label too, and its scores have no shape. */
        got += got->type.dtype != want->type.dtype;
        if (om_type_count(&got->type) == om_type_count(&want->type))
            want->type = om_type_make(want->type.dtype, om_type_shape(&got->type));
    }
    if (!om_type_equal(&got->type, &want->type))
        return om_error_set(error, OM_DIFFERENT, "the result is %s instead of %s", om_type_spell(&got->type).text,
                            om_type_spell(&want->type).text);
    bool half =
        t->setup->kind == OM_FP16_PROGRAM || (t->setup->kind == OM_NETWORK && t->setup->units != OM_UNITS_CPU_ONLY);
    return om_compare_result(om_type_spell(&got->type).text, got, want, half ? half_tolerance : single_tolerance,
                             error);
}

/* The cache is float16 in any program. */
static om_status compare_steps(trial *t, om_error *error)
{
    const om_onnx_model *onnx;
    om_decoder_package package;
    om_decoder_source source;
    om_step_differences found;
    OM_TRY(om_job_read_onnx(&t->job, &onnx, error));
    OM_TRY(om_model_make_state(t->converted, &t->converted->state, error));
    OM_TRY(om_decoder_package_open(&t->job, t->converted, &package, error));
    OM_TRY(om_decoder_source_open(&package, onnx, &source, error));
    source.model = t->host;
    OM_TRY(om_run_side_by_side(&package, &source, &found, error));
    for (const om_step_difference *step = found.steps.at; step < OM_END(found.steps); step++)
        if (step->difference.relative > half_tolerance.relative)
            return om_error_set(error, OM_DIFFERENT, "%s differs with %d tokens in the cache: %g for %g",
                                step->call.function->name, (int)step->call.start, step->difference.got,
                                step->difference.want);
    return OM_OK;
}

static om_status compare(trial *t, om_error *error)
{
    if (om_is_decoder_package(t->converted))
        return compare_steps(t, error);
    for (int i = 0; i < OM_COUNT(t->probe->sizes) && (i == 0 || t->probe->sizes[i]); i++)
        OM_TRY(compare_call(t, t->probe->sizes[i], (uint64_t)i, error));
    return OM_OK;
}

static bool is_hindered(const om_survey *survey, int node)
{
    for (int i = 0; i < OM_HINDRANCE_COUNT; i++)
        for (int k = 0; k < survey->hindrances[i].nodes.count; k++)
            if (survey->hindrances[i].nodes.at[k] == node)
                return true;
    return false;
}

static void note_placement(void *context, const om_planned_op *op)
{
    const trial *t = context;
    int node = om_coreml_source_node(om_file_runner_file(t->converted->file), op->output);
    const char *expected = t->setup->units == OM_UNITS_CPU_AND_NEURAL_ENGINE ? "CPU" : "GPU";
    if (om_setup_has_neural_engine(t->setup) && !is_hindered(&t->survey, node))
        expected = "NeuralEngine";
    fprintf(t->record, "place %s %s %s\n", op->op, op->device, expected);
}

/* A system that has no plan to tell is not at fault. */
static om_status read_plan(trial *t, om_error *error)
{
    OM_TRY(om_config_set(t->config, "Engine", "host", error)); /* so that the survey only predicts */
    OM_TRY(om_survey_model(&t->job, &t->survey, error));
    om_status status = om_file_runner_plan(t->converted->file, note_placement, t, error);
    return status == OM_UNSUPPORTED ? OM_OK : status;
}

static om_status run(trial *t, om_error *error)
{
    const char *path = t->setup->kind == OM_NETWORK ? "probe.mlmodel" : "probe.mlpackage";
    om_engine engine = t->config->options.engine;
    om_coreml_file *file = NULL;
    note(t, "step", "convert");
    OM_TRY(write_source(t, error));
    OM_TRY(write_labels(error));
    OM_TRY(open_model(t, SOURCE, OM_ENGINE_HOST, &t->host, error));
    OM_TRY(set_conversion_options(t, error));
    OM_TRY(om_convert(SOURCE, path, t->config, NULL, error));
    OM_TRY(om_job_open_coreml(&t->job, path, &file, error));
    om_coreml_visit_ops(file, note_op, t);

    note(t, "step", "compile");
    OM_TRY(open_model(t, path, engine, &t->converted, error));
    note(t, "step", "run");
    OM_TRY(compare(t, error));
    if (engine != OM_ENGINE_COREML || t->setup->units == OM_UNITS_CPU_ONLY)
        return OM_OK;
    note(t, "step", "plan");
    return read_plan(t, error);
}

void om_trial_run(const om_probe *probe, const om_setup *setup, om_config *config, FILE *record)
{
    trial t = {{.config = config, .path = SOURCE}, probe, setup, config, record};
    om_error error;
    if (run(&t, &error) != OM_OK)
        note(&t, "fail", error.message);
    om_model_close(t.converted);
    om_model_close(t.host);
    om_job_release(&t.job);
    note(&t, "end", "");
}
