#include "api/job.h"

#include <stdlib.h>

#include "compile/compile.h"
#include "coreml/package.h"
#include "onnx/cut.h"

struct om_cleanup {
    void (*release)(void *thing);
    void *thing;
};

struct om_result {
    om_text text, json, html;
};

const char *om_result_text(const om_result *result)
{
    return result ? om_text_string(&result->text) : "";
}

const char *om_result_json(const om_result *result)
{
    return result ? om_text_string(&result->json) : "";
}

const char *om_result_html(const om_result *result)
{
    return result ? om_text_string(&result->html) : "";
}

void om_result_destroy(om_result *result)
{
    if (!result)
        return;
    om_text_free(&result->text);
    om_text_free(&result->json);
    om_text_free(&result->html);
    free(result);
}

om_status om_job_check_report(const om_job *job, om_error *error)
{
    return job->text.failed || job->json.failed || job->html.failed ? om_no_memory(error) : OM_OK;
}

/* Any other failure may have cut the report short. */
static bool ends_with_report(const om_job *job, om_status status)
{
    return status == OM_OK || status == OM_DIFFERENT || (status == OM_UNSUPPORTED && job->json.size);
}

void om_job_release(om_job *job)
{
    for (int i = job->cleanups.count - 1; i >= 0; i--)
        job->cleanups.at[i].release(job->cleanups.at[i].thing);
    om_arena_free(&job->arena);
}

om_status om_job_do(om_work *work, const char *path, const char *other, const om_config *config, om_result **out,
                    om_error *error)
{
    om_error unseen;
    om_config defaults;
    error = error ? error : &unseen;
    if (out)
        *out = NULL;
    if (!path)
        return om_error_set(error, OM_BAD_OPTION, "the first argument is NULL");
    om_job job = {.config = om_config_or_defaults(config, &defaults), .path = path, .other = other};
    OM_TRY(om_options_check(&job.config->options, error));
    om_result *result = malloc(sizeof *result); /* first, so that nothing can fail once output is in place */
    if (!result)
        return om_no_memory(error);

    om_status status = work(&job, error);
    om_job_release(&job);
    if (ends_with_report(&job, status) && om_job_check_report(&job, error) != OM_OK)
        status = OM_NO_MEMORY;
    *result = (om_result){job.text, job.json, job.html};
    if (out && ends_with_report(&job, status))
        *out = result;
    else
        om_result_destroy(result);
    return status;
}

om_status om_job_own(om_job *job, void (*release)(void *thing), void *thing, om_error *error)
{
    if (OM_APPEND(&job->arena, &job->cleanups, (struct om_cleanup){release, thing}))
        return OM_OK;
    release(thing);
    return om_no_memory(error);
}

static void release_graph(void *g)
{
    om_graph_destroy(g);
}

om_status om_job_own_graph(om_job *job, om_graph *g, om_error *error)
{
    return om_job_own(job, release_graph, g, error);
}

typedef struct tensor_list {
    int count;
    om_tensor at[];
} tensor_list;

static void release_tensors(void *thing)
{
    tensor_list *list = thing;
    for (int i = 0; i < list->count; i++)
        om_tensor_free(&list->at[i]);
}

om_status om_job_tensors(om_job *job, int count, om_tensor **out, om_error *error)
{
    tensor_list *list = om_arena_alloc(&job->arena, 1, sizeof *list + (size_t)count * sizeof(om_tensor));
    if (!list)
        return om_no_memory(error);
    list->count = count;
    *out = list->at;
    return om_job_own(job, release_tensors, list, error);
}

om_status om_job_progress(const om_job *job, const char *step, uint64_t done, uint64_t total, om_error *error)
{
    const om_config *config = job->config;
    if (!config->progress || config->progress(config->progress_context, step, done, total))
        return OM_OK;
    return om_error_set(error, OM_INTERRUPTED, "interrupted; nothing was written");
}

static void release_onnx(void *model)
{
    om_onnx_model_destroy(model);
}

typedef om_status onnx_reader(const char *path, om_onnx_model **out, om_error *error);

static om_status read_onnx(om_job *job, onnx_reader *reader, const om_onnx_model **out, om_error *error)
{
    if (om_is_coreml_path(job->path))
        return om_error_set(error, OM_INVALID, "'%s' is a Core ML model; name the ONNX model that it came from",
                            job->path);
    OM_TRY(om_job_progress(job, "reading", 0, 0, error));
    om_onnx_model *model;
    OM_TRY(reader(job->path, &model, error));
    OM_TRY(om_job_own(job, release_onnx, model, error));
    *out = model;

    const om_options *options = &job->config->options;
    for (int i = 0; i < options->keep_fp32.count; i++)
        if (!om_names_a_node(&model->graph, options->keep_fp32.at[i]))
            om_warn(&job->config->log, "--keep-fp32 names '%s', which is no node or operator type of this model",
                    options->keep_fp32.at[i]);
    for (int i = 0; i < options->scales.count; i++)
        if (!om_names_a_node(&model->graph, options->scales.at[i].node))
            om_warn(&job->config->log, "--scale-fp16 names '%s', which is no node of this model",
                    options->scales.at[i].node);
    model->bounds = job->config->bounds;
    for (const om_onnx_bound *bound = model->bounds.at; bound < OM_END(model->bounds); bound++)
        if (*bound->node && !om_names_a_node(&model->graph, bound->node))
            return om_error_set(error, OM_BAD_OPTION,
                                "--bound names '%s', which is no node or operator type of this model", bound->node);
    OM_TRY(om_dims_check(&options->dims, model, error));
    const om_names *outputs = &job->config->outputs;
    return outputs->count ? om_onnx_cut(model, outputs->at, outputs->count, error) : OM_OK;
}

om_status om_job_read_onnx(om_job *job, const om_onnx_model **out, om_error *error)
{
    return read_onnx(job, om_onnx_read, out, error);
}

om_status om_job_read_onnx_to_run(om_job *job, const om_onnx_model **out, om_error *error)
{
    return read_onnx(job, om_onnx_read_snapshot, out, error);
}

static void release_coreml(void *file)
{
    om_coreml_close(file);
}

om_status om_job_open_coreml(om_job *job, const char *path, om_coreml_file **out, om_error *error)
{
    OM_TRY(om_coreml_open(path, out, error));
    return om_job_own(job, release_coreml, *out, error);
}
