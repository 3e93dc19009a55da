#include "api/verify/finish.h"

#include "ir/constant.h"

static bool changes_outputs(const om_app *app)
{
    return app->task || app->image_outputs.count;
}

static om_status check_correspondence(const om_verification *verification, bool is_ours, om_error *error)
{
    const om_signature *ours = &verification->signature, *theirs = &verification->subject->signature;
    const om_app *app = &verification->app;
    if (ours->inputs.count != theirs->inputs.count ||
        ours->outputs.count + (app->task == OM_TASK_CLASSIFY) != theirs->outputs.count)
        return om_error_set(error, OM_INVALID,
                            "the ONNX model has %d inputs and %d outputs, but the converted one has %d and %d; "
                            "name a file that was converted from it, and repeat any --outputs",
                            ours->inputs.count, ours->outputs.count, theirs->inputs.count, theirs->outputs.count);
    for (const om_slot *slot = theirs->outputs.at; is_ours && slot < OM_END(theirs->outputs); slot++)
        if (om_slot_is_image(slot) && !om_find_image(app->image_outputs, slot->name))
            return om_error_set(error, OM_BAD_OPTION,
                                "'%s' is an image; repeat the --image-output option that convert had", slot->name);
    return OM_OK;
}

om_status om_find_app(om_verification *verification, const om_tensor *inputs, om_error *error)
{
    om_job *job = verification->job;
    om_app *app = &verification->app;
    const om_coreml_file *file = job->other ? om_file_runner_file(verification->subject->file) : NULL;
    if (job->config->detector || (file && om_coreml_detector_network(file)))
        return om_error_set(
            error, OM_BAD_OPTION,
            "which boxes a detector keeps can turn on the last bit of a score, so they are not compared; "
            "verify a package that is converted without --detector");
    OM_TRY(om_app_init(job, verification->onnx, &verification->signature, inputs, OM_ML_PROGRAM, app, error));
    if (!file && changes_outputs(app))
        return om_error_set(
            error, OM_BAD_OPTION,
            "--labels, --segmenter and --image-output describe a converted file; name it after the ONNX model");
    bool is_ours = file && om_coreml_is_ours(file);
    if (is_ours && om_coreml_interface(file)->n_labels) {
        app->task = OM_TASK_CLASSIFY;
        app->labels = (om_names){(const char **)om_coreml_interface(file)->labels, om_coreml_interface(file)->n_labels};
        app->labels_source = job->other;
    }
    OM_TRY(check_correspondence(verification, is_ours, error));
    if (app->task != OM_TASK_CLASSIFY)
        return OM_OK;
    /* Only the model's own graph tells whether it ends in a softmax. */
    om_fed_graph fed;
    OM_TRY(om_trace_compile(&(om_tracer){job, verification->onnx}, inputs, NULL, &fed, error));
    OM_TRY(om_job_own_graph(job, fed.graph, error));
    om_app_finish_outputs(app, fed.graph);
    return om_graph_status(fed.graph, error);
}

om_status om_finish_expected(om_verification *verification, om_attempt *attempt, om_error *error)
{
    om_slots outputs = verification->signature.outputs;
    attempt->finished = attempt->want;
    if (!changes_outputs(&verification->app))
        return OM_OK;
    om_graph *g;
    om_tensor *finished;
    OM_TRY(om_job_tensors(verification->job, outputs.count, &finished, error));
    OM_TRY(om_graph_create(&g, error));
    for (int i = 0; i < outputs.count; i++)
        om_add_output(g, outputs.at[i].name, om_const(g, &attempt->want[i]));
    if (!om_failed(g))
        om_app_finish_outputs(&verification->app, g);
    for (int i = 0; i < outputs.count && !om_failed(g); i++)
        finished[i] = (om_tensor){g->outputs.at[i].type, om_evaluate(g, g->outputs.at[i].value)};
    attempt->finished = finished;
    om_status status = om_graph_status(g, error);
    om_graph_destroy(g);
    return status;
}
