#include "api/verify/tolerance.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "api/model.h"
#include "ir/compressed.h"
#include "passes/pass.h"
#include "passes/precision/compress_weights.h"

/* Another engine or converter makes errors of the measured size, but not the same ones. Which roundings tip is the
 * more a matter of chance. */
static const double compression_margin = 2, rounding_margin = 3;
/* A result that is further off is wrong, whatever lost it. */
static const double most_relative = 1, most_noise = 0.15;

bool om_is_allowed(const om_allowance *allowance, const om_difference *difference)
{
    return difference->relative <= allowance->plain ||
           (difference->relative <= allowance->relative && pow(10, -difference->snr / 20) <= allowance->noise);
}

/* QuantizeLinear, DynamicQuantizeLinear, QLinearConv, QAttention and their kin. */
static bool quantises(const char *op_type)
{
    return strstr(op_type, "DynamicQuantize") || strcmp(op_type, "QuantizeLinear") == 0 ||
           (op_type[0] == 'Q' && isupper((unsigned char)op_type[1]));
}

static bool quantises_activations(const om_onnx_model *model, const om_onnx_graph *graph)
{
    for (int n = 0; n < graph->n_nodes; n++) {
        const om_onnx_node *node = &graph->nodes[n];
        if (quantises(node->op_type) && node->n_in && node->in[0] != OM_ONNX_ABSENT &&
            !model->values.at[node->in[0]].constant)
            return true;
        for (int i = 0; i < node->n_attrs; i++)
            if (node->attrs[i].type == OM_ONNX_ATTR_GRAPH && quantises_activations(model, node->attrs[i].graph))
                return true;
    }
    return false;
}

/* Weights count even if they are widened at once, as a NeuralNetwork's are. */
static bool has_halves(const om_graph *g)
{
    for (int id = 0; id < om_op_count(g); id++)
        if (om_dtype_of(om_op_by_id(g, id)) == OM_F16)
            return true;
    return false;
}

bool om_has_narrow_numbers(om_graph *g)
{
    return has_halves(g) || om_find_layers(g, true).count;
}

static void stop_measuring(om_job *job, om_losses *losses, const char *why)
{
    om_warn(&job->config->log, "what quantisation loses cannot be measured, so only --tolerance allows for it: %s",
            why);
    losses->quantised_activations = false;
    losses->compressed.count = 0;
}

/* Off the CPU, Core ML computes a NeuralNetwork in float16, whatever its types. */
static bool runs_in_half(const om_job *job, const om_model *subject)
{
    const om_options *options = subject->runtime ? om_runtime_options(subject->runtime) : &job->config->options;
    bool network = job->other ? om_path_has_suffix(job->other, ".mlmodel") : options->format == OM_NEURAL_NETWORK;
    return network && subject->engine == OM_ENGINE_COREML && options->compute_units != OM_UNITS_CPU_ONLY;
}

om_status om_losses_init(om_job *job, const om_onnx_model *model, om_graph *converted, const om_model *subject,
                         om_losses *out, om_error *error)
{
    const om_config *config = job->config;
    *out = (om_losses){0};
    if (config->tolerance > 0)
        return om_tracer_init(job, model, config->tolerance, &out->tracer, error);
    out->half_precision =
        (converted && has_halves(converted)) || config->options.half_precision || runs_in_half(job, subject);
    for (int i = 0; i < model->values.count; i++)
        out->half_precision |= om_onnx_dtype(model->values.at[i].elem_type) == OM_F16;
    out->quantised_activations = quantises_activations(model, &model->graph);
    out->compressed = converted ? om_find_layers(converted, true) : (om_layers){0};
    if (subject->split && out->quantised_activations)
        stop_measuring(job, out, "the model splits");
    if (converted)
        OM_TRY(om_graph_status(converted, error));
    return om_tracer_init(job, model, out->half_precision ? OM_FP16_TOLERANCE : OM_FP32_TOLERANCE, &out->tracer, error);
}

/* The model in float32, with its results, and what has been measured against them. */
typedef struct experiment {
    const om_losses *losses;
    om_fed_graph fed;
    om_tensor *exact;
    om_allowance *allowances;
} experiment;

/* Runs the graph as a pass has left it, and puts the outputs of the graph back to `original`. */
static om_status measure(const experiment *e, const om_port *original, double margin, om_error *error)
{
    om_graph *g = e->fed.graph;
    om_tensor *outputs = OM_GRAPH_NEW(g, om_tensor, g->outputs.count);
    if (!outputs)
        return om_graph_status(g, error);
    om_status status = om_trace_run(&e->losses->tracer, e->fed, outputs, error);
    for (int i = 0; i < g->outputs.count; i++) {
        if (status == OM_OK && om_is_float(outputs[i].type.dtype)) {
            om_difference lost = om_compare(&outputs[i], &e->exact[i], OM_COMPARE_OUTPUTS);
            om_allowance *a = &e->allowances[i];
            a->relative = fmax(a->relative, fmin(a->plain + margin * lost.relative, most_relative));
            a->noise = fmax(a->noise, fmin(a->plain + margin * pow(10, -lost.snr / 20), most_noise));
        }
        om_tensor_free(&outputs[i]);
        g->outputs.at[i] = original[i];
    }
    return status;
}

/* Moves each quantised activation by a share of a step, so that those near a tie round the other way. */
static om_value nudge(om_pass *p, om_value op)
{
    if (!om_is(op, OM_ROUND) || !op->origin || !quantises(op->origin->op_type))
        return NULL;
    return om_with_operand(p->g, op, 0, om_binary_scalar(p->g, OM_ADD, op->in[0], *(const double *)p->context));
}

/* Another converter's file names no source nodes, and then the size of the weight decides. */
static bool corresponds(om_value converted, om_value layer)
{
    int node = converted->origin ? converted->origin->index : -1;
    return om_count(om_weight_of(converted)) == om_count(om_weight_of(layer)) &&
           (node < 0 || (layer->origin && layer->origin->index == node));
}

/* Compresses the weights of `g` as those of the `converted` layers are. Returns whether there were any. */
static bool compress_alike(om_graph *g, om_layers converted)
{
    om_layers layers = converted.count ? om_find_layers(g, false) : (om_layers){0};
    om_weight_choice *choices = OM_GRAPH_NEW(g, om_weight_choice, layers.count);
    om_compression compression = {.choices = choices, .one_palette = true};
    for (int i = 0; choices && i < layers.count; i++) {
        int k = 0;
        while (k < converted.count && !corresponds(converted.at[k], layers.at[i]))
            k++;
        if (k == converted.count)
            continue;
        om_value stored = om_weight_of(converted.at[k]);
        om_weight_format format = {stored->attr->bits, stored->kind == OM_LUT_TO_DENSE};
        choices[compression.n_choices++] =
            (om_weight_choice){om_source_constant(om_weight_of(layers.at[i]))->digest, format};
        compression.one_palette &= !format.palette || om_dim(stored->in[1], 0) == 1;
    }
    om_compress_weights(g, &compression);
    return compression.n_choices > 0;
}

static om_status measure_losses(experiment *e, om_error *error)
{
    static const om_named_rule rules[] = {{"nudge_roundings", nudge}, {0}};
    static const double nudges[] = {1, -1, 2, -2};
    const om_losses *losses = e->losses;
    om_graph *g = e->fed.graph;
    om_port *original = OM_GRAPH_NEW(g, om_port, g->outputs.count);
    if (!original)
        return om_graph_status(g, error);
    for (int i = 0; i < g->outputs.count; i++)
        original[i] = g->outputs.at[i];
    OM_TRY(om_job_tensors(losses->tracer.job, g->outputs.count, &e->exact, error));
    OM_TRY(om_trace_run(&losses->tracer, e->fed, e->exact, error));

    for (size_t i = 0; losses->quantised_activations && i < sizeof nudges / sizeof *nudges; i++) {
        double share = nudges[i] * (losses->half_precision ? 0x1p-4 : 0x1p-11); /* of a step, among 256 */
        om_rewrite(g, rules, &share);
        OM_TRY(measure(e, original, rounding_margin, error));
    }
    return compress_alike(g, losses->compressed) ? measure(e, original, compression_margin, error)
                                                 : om_graph_status(g, error);
}

om_status om_allowances_for(om_losses *losses, om_app *app, const om_tensor *inputs, om_allowance **out,
                            om_error *error)
{
    om_job *job = losses->tracer.job;
    int count = losses->tracer.model->graph.n_outputs;
    double plain = losses->tracer.tolerance;
    experiment e = {.losses = losses, .allowances = OM_NEW(&job->arena, om_allowance, count)};
    if (!e.allowances)
        return om_no_memory(error);
    *out = e.allowances;
    for (int i = 0; i < count; i++)
        e.allowances[i] = (om_allowance){plain, plain, plain};
    if (!losses->quantised_activations && !losses->compressed.count)
        return OM_OK;

    om_status status = om_trace_compile(&losses->tracer, inputs, NULL, &e.fed, error);
    if (status == OM_OK) {
        om_app_finish_outputs(app, e.fed.graph);
        status = measure_losses(&e, error);
    }
    om_graph_destroy(e.fed.graph);
    if (status != OM_UNSUPPORTED && status != OM_INVALID)
        return status;
    stop_measuring(job, losses, error->message);
    return OM_OK;
}
