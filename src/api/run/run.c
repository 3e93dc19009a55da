/* om_run: tensors from files, through a model, into files. */
#include <stdio.h>

#include "api/format.h"
#include "api/model.h"
#include "api/run/predictions.h"
#include "api/run/sample.h"
#include "base/npy.h"
#include "base/stage.h"

static om_status output_path(const char *folder, int index, om_path *out, om_error *error)
{
    return om_path_format(out, error, "%s/output_%d.npy", folder, index);
}

/* Refuses, before any work is done, a destination that could not be written without loss. */
static om_status check_destination(const om_job *job, int count, om_error *error)
{
    if (om_exists(job->other) && !om_is_folder(job->other))
        return om_error_set(error, OM_IO_ERROR, "'%s' exists and is not a folder; choose another for -o", job->other);
    om_path path;
    for (int i = 0; i < count; i++) {
        OM_TRY(output_path(job->other, i, &path, error));
        if (om_is_folder(path.text))
            return om_error_set(error, OM_IO_ERROR, "'%s' is a folder; choose another place for -o", path.text);
        if (om_exists(path.text) && !job->config->force)
            return om_error_set(error, OM_IO_ERROR, "'%s' already exists; replace it with --force", path.text);
    }
    return OM_OK;
}

static om_status write_outputs(const om_job *job, const char *folder, const om_tensor *outputs, int count,
                               om_error *error)
{
    om_path path;
    OM_TRY(om_make_folders(folder, error));
    for (int i = 0; i < count; i++) {
        OM_TRY(output_path(folder, i, &path, error));
        OM_TRY(om_npy_write(path.text, &outputs[i], error));
        OM_TRY(om_job_progress(job, "writing", (uint64_t)i + 1, (uint64_t)count, error));
    }
    return OM_OK;
}

/* Into a folder that exists, whose other files stay. What an earlier run wrote beyond `count` would mislead. */
static om_status move_outputs(const om_job *job, const char *staged, int count, om_error *error)
{
    om_path from;
    om_path to;
    for (int i = 0;; i++) {
        OM_TRY(output_path(staged, i, &from, error));
        OM_TRY(output_path(job->other, i, &to, error));
        if (i >= count && (!job->config->force || !om_exists(to.text) || om_is_folder(to.text)))
            return OM_OK;
        if ((i < count ? rename(from.text, to.text) : remove(to.text)) != 0)
            return om_error_errno(error, "replace", to.text);
    }
}

static om_status publish_outputs(const om_job *job, const om_tensor *outputs, int count, om_error *error)
{
    bool exists = om_is_folder(job->other);
    om_path place;
    om_stage stage;
    OM_TRY(om_job_progress(job, "writing", 0, (uint64_t)count, error));
    OM_TRY(om_path_parent(job->other, &place, error));
    OM_TRY(exists ? output_path(job->other, 0, &place, error) : om_make_folders(place.text, error));
    OM_TRY(om_stage_begin(&stage, exists ? place.text : job->other, error));
    om_status status = write_outputs(job, stage.path.text, outputs, count, error);
    if (status == OM_OK)
        status = exists ? move_outputs(job, stage.path.text, count, error) : om_stage_publish(&stage, false, error);
    om_stage_discard(&stage);
    return status;
}

static om_status report(om_job *job, om_model *model, const om_tensor *outputs, om_error *error)
{
    om_emit_open(&job->json, NULL, '{');
    om_emit_string(&job->json, "engine", om_engine_name(om_model_engine(model)));
    om_emit_open(&job->json, "outputs", '[');
    for (int i = 0; i < om_model_output_count(model); i++) {
        om_path path;
        OM_TRY(output_path(job->other, i, &path, error));
        om_say(&job->text, "", path.text, ": ");
        om_say(&job->text, "", om_model_output_name(model, i), " ");
        om_text_printf(&job->text, "%s\n", om_type_spell(&outputs[i].type).text);
        om_emit_open(&job->json, NULL, '{');
        om_emit_string(&job->json, "name", om_model_output_name(model, i));
        om_emit_type(&job->json, &outputs[i].type);
        om_emit_string(&job->json, "file", path.text);
        om_emit_close(&job->json, '}');
    }
    om_emit_close(&job->json, ']');
    om_report_predictions(job, model, outputs);
    om_emit_close(&job->json, '}');
    return om_job_check_report(job, error);
}

static om_status run(om_job *job, om_error *error)
{
    if (!job->other || !*job->other)
        return om_error_set(error, OM_BAD_OPTION, "run needs a folder for its outputs");
    const om_onnx_model *onnx = NULL;
    om_model *model;
    if (om_is_coreml_path(job->path) && job->config->outputs.count)
        return om_error_set(error, OM_BAD_OPTION,
                            "--outputs cuts an ONNX model; give it to convert, and run the result");
    if (!om_is_coreml_path(job->path))
        OM_TRY(om_job_read_onnx_to_run(job, &onnx, error));
    OM_TRY(om_job_open_model(job, job->path, onnx, false, &model, error));
    OM_TRY(check_destination(job, om_model_output_count(model), error));

    om_samples samples;
    OM_TRY(om_read_samples(job, &model->signature, false, &samples, error));
    const om_sample *sample = &samples.at[0];
    if (samples.count > 1)
        om_warn(&job->config->log, "running only '%s'; name another with --data", sample->folder);
    OM_TRY(om_require_inputs(model->signature.inputs, sample, error));
    OM_TRY(om_size_inputs(job, model->signature.inputs, (om_sizing){0}, sample->inputs, error));

    om_tensor *outputs;
    OM_TRY(om_job_run_model(job, model, sample->inputs, &outputs, error));
    OM_TRY(report(job, model, outputs, error));
    return publish_outputs(job, outputs, om_model_output_count(model), error);
}

om_status om_run(const char *model, const char *folder, const om_config *config, om_result **out, om_error *error)
{
    return om_job_do(run, model, folder, config, out, error);
}
