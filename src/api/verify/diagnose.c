/* Our own fp32 program on the executor stands between the subject and the reference. If it agrees with the reference,
 * the fault came in after it, with precision, conversion or the device; if not, it lies in the lowering.
 * A model that splits has no such program, and is compared with the reference directly. */
#include "api/verify/diagnose.h"

#include <math.h>

#include "api/file_call.h"
#include "api/format.h"

typedef struct finding {
    om_divergence divergence;
    const char *advice;
} finding;

om_status om_raise_converted(om_job *job, const om_tensor *subject_inputs, om_graph **out, const om_tensor **features,
                             om_error *error)
{
    om_coreml_file *file;
    OM_TRY(om_job_open_coreml(job, job->other, &file, error));
    if (job->config->function)
        OM_TRY(om_coreml_choose_function(file, job->config->function, error));
    const om_interface *interface;
    OM_TRY(om_coreml_function_for(file, subject_inputs, &interface, error));
    om_tensor *fed = OM_NEW(&job->arena, om_tensor, 2 * interface->n_inputs);
    if (!fed)
        return om_no_memory(error);
    om_tensor *typed = fed + interface->n_inputs;
    OM_TRY(om_file_features(interface, subject_inputs, &job->arena, fed, error));
    for (int at = 0; at < interface->n_inputs; at++) {
        if (fed[at].type.rank != interface->inputs[at].type.rank)
            fed[at].type = om_type_make(fed[at].type.dtype, om_type_shape(&interface->inputs[at].type));
        typed[at].type = fed[at].type;
    }
    OM_TRY(om_graph_create(out, error));
    OM_TRY(om_job_own_graph(job, *out, error));
    if (om_coreml_raise(*out, file, interface, typed) != OM_RAISED)
        *out = NULL;
    *features = fed;
    return OM_OK;
}

static om_status agrees(const om_tracer *tracer, om_fed_graph fed, const om_attempt *attempt, int output, bool *out,
                        om_error *error)
{
    om_tensor *outputs;
    OM_TRY(om_job_tensors(tracer->job, fed.graph->outputs.count, &outputs, error));
    OM_TRY(om_trace_run(tracer, fed, outputs, error));
    om_difference difference = om_compare(&outputs[output], &attempt->want[output], OM_COMPARE_OUTPUTS);
    *out = om_same_shape(&outputs[output].type, &attempt->want[output].type) &&
           om_is_allowed(&attempt->allowances[output], &difference);
    return OM_OK;
}

static om_status examine_against_reference(om_verification *verification, const om_tracer *tracer,
                                           const om_attempt *attempt, int output, finding *out, om_error *error)
{
    if (!verification->reference &&
        om_reference_load(verification->job, verification->onnx, false, &verification->reference, NULL) != OM_OK) {
        out->advice = "check that the stored outputs belong to these inputs; with ONNX Runtime installed, or --ort, "
                      "verify also names the node";
        return OM_OK;
    }
    OM_TRY(om_trace_values(tracer, verification->subject->split, verification->reference, attempt->inputs, output,
                           &out->divergence, error));
    out->advice = out->divergence.node
                      ? "onemil and ONNX Runtime compute this node differently, in full precision. Unless it only "
                        "magnifies rounding, so that --tolerance should be raised, please report it as a bug"
                      : "node by node, onemil agrees with ONNX Runtime. Check that any stored outputs belong to this "
                        "model and these inputs";
    return OM_OK;
}

static const char *advise(const om_verification *verification, const om_divergence *divergence, bool half)
{
    if (!divergence->node && om_model_engine(verification->subject) == OM_ENGINE_COREML)
        return "no node differs in simulation, so suspect the device: compare --engine simulator and "
               "--compute-units CPUOnly";
    if (!half)
        return verification->job->other
                   ? "check that the converted file was made from this model, or convert it again"
                   : "the fault came in with Core ML's limits; use --engine host, and please report it";
    if (divergence->node && !isfinite(divergence->difference.got))
        return "the node overflows fp16. Keep it and the nodes that read it in fp32 with --keep-fp32, or let "
               "`onemil convert --precision auto --data DIR` mend it";
    if (verification->losses.compressed.count)
        return "reduced precision loses too much here. Give --weights more bits or leave it out, or keep nodes in "
               "fp32 with --keep-fp32";
    return "reduced precision loses too much here. Keep nodes in fp32 with --keep-fp32, or let "
           "`onemil convert --precision auto --data DIR` choose them";
}

static om_status examine(om_verification *verification, const om_attempt *attempt, int output, finding *out,
                         om_error *error)
{
    om_job *job = verification->job;
    om_tracer tracer = verification->losses.tracer;
    tracer.tolerance = attempt->allowances[output].relative;
    tracer.scales = job->config->options.scales;
    om_fed_graph exact;
    bool right;
    if (verification->subject->split) {
        OM_TRY(examine_against_reference(verification, &tracer, attempt, output, out, error));
        if (out->divergence.node && job->config->options.half_precision)
            out->advice = "keep this node, and any that read an infinite result of it, in fp32 with --keep-fp32";
        return OM_OK;
    }
    OM_TRY(om_trace_compile(&tracer, attempt->inputs, NULL, &exact, error));
    OM_TRY(om_job_own_graph(job, exact.graph, error));
    OM_TRY(agrees(&tracer, exact, attempt, output, &right, error));
    if (!right)
        return examine_against_reference(verification, &tracer, attempt, output, out, error);

    const om_options *options = &job->config->options;
    om_fed_graph suspect = {0};
    if (job->other) {
        OM_TRY(om_raise_converted(job, attempt->subject_inputs, &suspect.graph, &suspect.inputs, error));
        if (suspect.graph)
            om_trace_imitate(&tracer, suspect.graph);
    } else if (options->half_precision) {
        om_status status = om_trace_compile_as_emitted(&tracer, attempt->inputs, &options->keep_fp32, &suspect, error);
        OM_TRY(om_job_own_graph(job, suspect.graph, error));
        OM_TRY(status);
    }
    if (suspect.graph)
        OM_TRY(om_trace_graphs(&tracer, suspect, exact, output, &out->divergence, error));
    out->advice = advise(verification, &out->divergence, suspect.graph && om_has_narrow_numbers(suspect.graph));
    return OM_OK;
}

om_status om_diagnose(om_verification *verification, const om_attempt *attempt, int output, om_error *error)
{
    om_job *job = verification->job;
    finding found = {0};
    om_status status = examine(verification, attempt, output, &found, error);
    if (status == OM_INTERRUPTED || status == OM_NO_MEMORY)
        return status;
    if (status != OM_OK) {
        om_warn(&job->config->log, "cannot look for the first node that diverges: %s", error->message);
        return OM_OK;
    }
    const om_onnx_node *node = found.divergence.node;
    const om_difference *difference = &found.divergence.difference;
    om_emit_open(&job->json, "divergence", '{');
    om_emit_string(&job->json, "node", node ? node->name : NULL);
    om_emit_string(&job->json, "op_type", node ? node->op_type : NULL);
    om_emit_string(&job->json, "advice", found.advice);
    om_emit_close(&job->json, '}');
    if (node) {
        om_say(&job->text, "First node that diverges: ", node->op_type, " ");
        om_say(&job->text, "'", node->name, "'");
        om_text_printf(&job->text, ", with %.6g for %.6g\n", difference->got, difference->want);
    }
    om_text_printf(&job->text, "What to try: %s.\n", found.advice);
    return OM_OK;
}
