#include "api/model.h"

#include <stdlib.h>

#include "api/fallbacks.h"
#include "api/file_call.h"
#include "api/format.h"
#include "coreml/captions.h"
#include "onnx/cut.h"

static const om_interface no_states = {.function = "main"};

static om_status start_runtime(om_model *model, const om_config *config, bool strict, om_error *error)
{
    if (config->auto_precision || config->weights.bits)
        return om_error_set(error, OM_BAD_OPTION, "only convert takes %s; convert first, and use the converted model",
                            config->auto_precision ? "--precision auto" : "--weights");
    om_options options;
    om_options_init(&options);
    om_status status = om_options_merge(&options, &config->options, error);
    if (status == OM_OK && strict)
        status = om_options_set(&options, "Strict", "1", error);
    if (status == OM_OK && strict)
        status = om_options_set(&options, "Overflow", "leave", error);
    if (status == OM_OK)
        status = om_runtime_create(&options, config->log, &model->runtime, error);
    if (status == OM_OK)
        model->engine = om_runtime_engine(model->runtime);
    om_options_free(&options);
    return status;
}

static om_status load_file(om_model *model, const char *path, const om_config *config, om_error *error)
{
    OM_TRY(om_file_runner_open(model->runtime, path, &model->file, error));
    if (config->function)
        OM_TRY(om_file_runner_choose_function(model->file, config->function, error));
    return om_signature_of_file(&model->arena, om_file_runner_file(model->file), &model->signature, error);
}

/* The error if ONNX Runtime is not at hand names what makes the model split. */
static om_status load_split(om_model *model, om_job *job, const om_onnx_model *onnx, const om_config *config,
                            om_error *error)
{
    om_status status = job ? om_reference_load(job, onnx, true, &model->split, error) : OM_UNSUPPORTED;
    if (status != OM_UNSUPPORTED)
        return status == OM_OK ? om_reference_open(model->split, true, NULL, 0, error) : status;
    if (job)
        om_warn(&config->log, "a model that splits runs only in ONNX Runtime, but %s", error->message);
    om_coverage coverage; /* without the fragments that only follow the true obstacles to the CPU */
    OM_TRY(om_find_coverage(&model->arena, onnx, &config->options, (om_claim_options){.standalone = true}, &coverage,
                            error));
    OM_TRY(om_require_whole(onnx, &coverage, error));
    return om_error_set(error, OM_UNSUPPORTED, "the model splits; `onemil explain` tells why");
}

static om_status load_onnx(om_model *model, om_job *job, const char *path, const om_onnx_model *onnx,
                           const om_config *config, om_error *error)
{
    if (config->function)
        return om_error_set(error, OM_BAD_OPTION, "--function is for a multifunction package, not an ONNX model");
    om_coverage coverage;
    OM_TRY(om_signature_of_onnx(&model->arena, onnx, &model->signature, error));
    OM_TRY(om_find_coverage(&model->arena, onnx, &config->options, (om_claim_options){0}, &coverage, error));
    if (om_is_whole(&coverage))
        return om_runner_create(model->runtime, onnx, om_path_name(path), &model->runner, error);
    om_runtime_destroy(model->runtime);
    model->runtime = NULL;
    OM_TRY(load_split(model, job, onnx, config, error));
    om_warn(&config->log, "the model splits, so it runs in ONNX Runtime, with %d of its %s on the CPU provider",
            coverage.cpu_nodes, om_spell_count(onnx->graph.n_nodes, "node").text);
    return OM_OK;
}

static om_status describe(om_model *model, om_error *error)
{
    om_text *json = &model->json;
    om_emit_open(json, NULL, '{');
    om_emit_string(json, "engine", om_engine_name(model->engine));
    om_emit_signature(json, &model->signature);
    if (model->file)
        om_coreml_emit_captions(om_file_runner_file(model->file), json);
    const om_interface *interface = model->file ? om_coreml_interface(om_file_runner_file(model->file)) : NULL;
    if (interface && interface->n_labels) {
        om_emit_bool(json, "string_labels", interface->string_labels);
        om_emit_open(json, "labels", '[');
        for (int i = 0; i < interface->n_labels; i++)
            om_emit_string(json, NULL, interface->labels[i]);
        om_emit_close(json, ']');
    }
    om_emit_close(json, '}');
    return json->failed ? om_no_memory(error) : OM_OK;
}

static om_status load_path(om_model *model, const char *path, const om_config *config, om_error *error)
{
    OM_TRY(start_runtime(model, config, false, error));
    if (om_is_coreml_path(path)) {
        OM_TRY(load_file(model, path, config, error));
    } else {
        OM_TRY(om_onnx_read_snapshot(path, &model->own_onnx, error));
        OM_TRY(om_dims_check(&config->options.dims, model->own_onnx, error));
        if (config->outputs.count)
            OM_TRY(om_onnx_cut(model->own_onnx, config->outputs.at, config->outputs.count, error));
        OM_TRY(load_onnx(model, NULL, path, model->own_onnx, config, error));
    }
    return describe(model, error);
}

om_status om_model_open(const char *path, const om_config *config, om_model **out, om_error *error)
{
    *out = NULL;
    if (!path)
        return om_error_set(error, OM_BAD_OPTION, "the model's path is NULL");
    om_model *model = calloc(1, sizeof *model);
    if (!model)
        return om_no_memory(error);
    om_config defaults;
    om_error unseen;
    om_status status = load_path(model, path, om_config_or_defaults(config, &defaults), error ? error : &unseen);
    if (status == OM_OK)
        *out = model;
    else
        om_model_close(model);
    return status;
}

void om_model_close(om_model *model)
{
    if (!model)
        return;
    om_state_destroy(model->state);
    om_runner_destroy(model->runner);
    om_file_runner_close(model->file);
    om_runtime_destroy(model->runtime);
    om_onnx_model_destroy(model->own_onnx);
    om_text_free(&model->json);
    om_arena_free(&model->arena);
    free(model);
}

static void release_model(void *model)
{
    om_model_close(model);
}

om_status om_job_open_model(om_job *job, const char *path, const om_onnx_model *onnx, bool strict, om_model **out,
                            om_error *error)
{
    OM_TRY(om_job_progress(job, "compiling", 0, 0, error));
    *out = calloc(1, sizeof **out);
    if (!*out)
        return om_no_memory(error);
    OM_TRY(om_job_own(job, release_model, *out, error));
    OM_TRY(start_runtime(*out, job->config, strict, error));
    if (onnx)
        return load_onnx(*out, job, path, onnx, job->config, error);
    OM_TRY(load_file(*out, path, job->config, error));
    return om_model_state_count(*out) ? om_model_make_state(*out, &(*out)->state, error) : OM_OK;
}

om_engine om_model_engine(om_model *model)
{
    return model->runner ? om_runner_last_engine(model->runner) : model->engine;
}

static om_slot slot_at(om_slots slots, int index)
{
    return index >= 0 && index < slots.count ? slots.at[index] : (om_slot){0};
}

int om_model_input_count(const om_model *model)
{
    return model->signature.inputs.count;
}

const char *om_model_input_name(const om_model *model, int index)
{
    return slot_at(model->signature.inputs, index).name;
}

om_type om_model_input_type(const om_model *model, int index)
{
    return slot_at(model->signature.inputs, index).type;
}

int om_model_output_count(const om_model *model)
{
    return model->signature.outputs.count;
}

const char *om_model_output_name(const om_model *model, int index)
{
    return slot_at(model->signature.outputs, index).name;
}

om_type om_model_output_type(const om_model *model, int index)
{
    return slot_at(model->signature.outputs, index).type;
}

int om_model_state_count(const om_model *model)
{
    return model->signature.states.count;
}

const char *om_model_state_name(const om_model *model, int index)
{
    return slot_at(model->signature.states, index).name;
}

om_type om_model_state_type(const om_model *model, int index)
{
    return slot_at(model->signature.states, index).type;
}

om_status om_model_make_state(om_model *model, om_state **out, om_error *error)
{
    om_error unseen;
    return model->file ? om_file_runner_make_state(model->file, out, error ? error : &unseen)
                       : om_state_create(&no_states, NULL, out, error);
}

const char *om_model_json(const om_model *model)
{
    return om_text_string(&model->json);
}

static om_status run_fitted(om_model *model, om_state *state, const om_tensor *inputs, om_tensor *fitted,
                            om_tensor *outputs, om_error *error)
{
    om_slots slots = model->signature.inputs;
    for (int i = 0; i < slots.count; i++)
        OM_TRY(om_fit_input(&slots.at[i], &inputs[i], &fitted[i], error));
    if (model->file)
        return om_run_file(model->file, state, fitted, outputs, error);
    OM_TRY(om_state_check(state, &no_states, false, error));
    return model->split ? om_reference_run(model->split, fitted, outputs, error)
                        : om_runner_run(model->runner, fitted, om_outputs_into(outputs), error);
}

/* Leaves `results` empty if it fails. */
static om_status run_into(om_model *model, om_state *state, const om_tensor *inputs, om_tensor *fitted,
                          om_tensor *results, om_error *error)
{
    om_status status = run_fitted(model, state, inputs, fitted, results, error);
    for (int i = 0; i < om_model_input_count(model); i++)
        if (fitted[i].data != inputs[i].data)
            free(fitted[i].data);
    for (int i = 0; status != OM_OK && i < om_model_output_count(model); i++)
        om_tensor_free(&results[i]);
    return status;
}

/* `outputs` is written last, since it may be the array that holds the inputs. */
om_status om_model_run_with_state(om_model *model, om_state *state, const om_tensor *inputs, int input_count,
                                  om_tensor *outputs, int output_count, om_error *error)
{
    om_error unseen;
    om_status status = OM_OK;
    om_tensor *results = NULL; /* then the fitted inputs */
    if (input_count != om_model_input_count(model) || output_count != om_model_output_count(model))
        status = om_error_set(error, OM_BAD_OPTION, "the model has %d inputs and %d outputs, but was given %d and %d",
                              om_model_input_count(model), om_model_output_count(model), input_count, output_count);
    else
        results = calloc((size_t)output_count + (size_t)input_count + 1, sizeof *results);
    if (results)
        status = run_into(model, state, inputs, results + output_count, results, error ? error : &unseen);
    else if (status == OM_OK)
        status = om_no_memory(error);
    for (int i = 0; i < output_count; i++)
        outputs[i] = results ? results[i] : (om_tensor){0};
    free(results);
    return status;
}

om_status om_model_run(om_model *model, const om_tensor *inputs, int input_count, om_tensor *outputs, int output_count,
                       om_error *error)
{
    return om_model_run_with_state(model, model->state, inputs, input_count, outputs, output_count, error);
}

om_status om_job_run_model(om_job *job, om_model *model, const om_tensor *inputs, om_tensor **outputs, om_error *error)
{
    int count = om_model_output_count(model);
    OM_TRY(om_job_tensors(job, count, outputs, error));
    if (model->runner)
        OM_TRY(om_runner_prepare(model->runner, inputs, error));
    OM_TRY(om_job_progress(job, "running", 0, 0, error));
    return om_model_run(model, inputs, om_model_input_count(model), *outputs, count, error);
}
