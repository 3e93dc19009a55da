#include "api/explain/survey.h"

#include "api/run/dimensions.h"
#include "api/run/open_inputs.h"
#include "api/run/sample.h"
#include "passes/passes.h"

enum { NO_PART = -1 };
enum { MAX_COMPILED_PARTS = 256 }; /* each costs time in proportion to the whole model */

typedef struct surveyor {
    om_job *job;
    om_survey *survey;
    int *owners;  /* by value: the part that computes it */
    int *readers; /* by value: the latest part that listed it as an input */
    bool *leaves; /* by value: something outside its part reads it */
    void **data;  /* by value: that of a model's input, if a file gave it */
    om_value *lowered;
} surveyor;

int64_t om_known_bytes(const om_type *type)
{
    return om_type_check(type, NULL) == OM_OK ? (int64_t)om_type_bytes(type) : -1;
}

static int operand(const om_onnx_node *node, int index)
{
    return index < node->n_in ? node->in[index] : node->captured[index - node->n_in];
}

static bool assign_nodes(surveyor *s)
{
    const om_onnx_graph *graph = &s->survey->model->graph;
    for (int i = 0; i < s->survey->model->values.count; i++)
        s->owners[i] = s->readers[i] = NO_PART;
    for (int i = 0; i < graph->n_nodes; i++) {
        const om_onnx_node *node = &graph->nodes[i];
        int part = s->survey->coverage.partitioning.nodes[i].partition;
        for (int k = 0; k < node->n_in + node->n_captured; k++)
            if (operand(node, k) != OM_ONNX_ABSENT && s->owners[operand(node, k)] != part)
                s->leaves[operand(node, k)] = true;
        for (int k = 0; k < node->n_out; k++)
            if (node->out[k] != OM_ONNX_ABSENT)
                s->owners[node->out[k]] = part;
        if (part >= 0 && !OM_APPEND(&s->job->arena, &s->survey->parts[part].nodes, i))
            return false;
    }
    for (int i = 0; i < graph->n_outputs; i++)
        s->leaves[graph->outputs[i]] = true;
    return true;
}

static bool find_boundary(surveyor *s, int index)
{
    const om_onnx_model *model = s->survey->model;
    om_part *part = &s->survey->parts[index];
    for (int i = 0; i < part->nodes.count; i++) {
        const om_onnx_node *node = &model->graph.nodes[part->nodes.at[i]];
        for (int k = 0; k < node->n_in + node->n_captured; k++) {
            int value = operand(node, k);
            if (value == OM_ONNX_ABSENT || model->values.at[value].constant || s->owners[value] == index ||
                s->readers[value] == index)
                continue;
            s->readers[value] = index;
            if (!OM_APPEND(&s->job->arena, &part->inputs, value))
                return false;
        }
        for (int k = 0; k < node->n_out; k++)
            if (node->out[k] != OM_ONNX_ABSENT && s->leaves[node->out[k]] &&
                !OM_APPEND(&s->job->arena, &part->outputs, node->out[k]))
                return false;
    }
    return true;
}

/* Lowering replaces these with the truth wherever it can run. */
static void take_declared_types(surveyor *s)
{
    const om_onnx_model *model = s->survey->model;
    for (int i = 0; i < model->values.count; i++) {
        om_slot slot = om_slot_of_value(&model->values.at[i]);
        if (!slot.type.dtype && model->values.at[i].form == OM_ONNX_TENSOR)
            slot.type.dtype = om_onnx_dtype(s->survey->coverage.partitioning.elem_types[i]);
        for (int axis = 0; axis < slot.type.rank; axis++) {
            const om_dim_sizes *given = om_dims_find(&s->job->config->options.dims, slot.dim_names[axis]);
            if (slot.type.dim[axis] < 0 && given)
                slot.type.dim[axis] = given->sizes[0];
        }
        s->survey->types[i] = slot.type;
    }
}

static om_status keep_given_inputs(surveyor *s, om_slots slots, const om_tensor *inputs, om_error *error)
{
    bool *needed;
    s->survey->slots = slots;
    return om_lowering_inputs(s->job, s->survey->model, inputs, &s->survey->given, &needed, error);
}

static om_status take_input_types(surveyor *s, om_error *error)
{
    om_job *job = s->job;
    const om_onnx_model *model = s->survey->model;
    om_signature signature;
    om_samples samples;
    OM_TRY(om_signature_of_onnx(&job->arena, model, &signature, error));
    OM_TRY(om_read_samples(job, &signature, false, &samples, error));
    om_tensor *inputs = samples.at[0].inputs;
    OM_TRY(om_size_inputs(job, signature.inputs, (om_sizing){0}, inputs, error));
    OM_TRY(keep_given_inputs(s, signature.inputs, inputs, error));
    OM_TRY(om_settle_inputs(job, model, signature.inputs, inputs, error));
    for (int i = 0; i < signature.inputs.count; i++) {
        s->data[model->graph.inputs[i]] = inputs[i].data;
        if (inputs[i].type.dtype)
            s->survey->types[model->graph.inputs[i]] = inputs[i].type;
    }
    return om_explain_open_inputs(job, model, signature.inputs, inputs, &s->survey->open_inputs, error);
}

/* A model of the part's nodes alone, which shares the values of the whole. */
static om_status cut_out(surveyor *s, const om_part *part, om_onnx_model *out, om_error *error)
{
    om_onnx_node *nodes = OM_NEW(&s->job->arena, om_onnx_node, part->nodes.count);
    if (!nodes)
        return om_no_memory(error);
    *out = *s->survey->model;
    for (int i = 0; i < part->nodes.count; i++)
        nodes[i] = out->graph.nodes[part->nodes.at[i]];
    out->graph = (om_onnx_graph){.n_nodes = part->nodes.count,
                                 .n_inputs = part->inputs.count,
                                 .n_outputs = part->outputs.count,
                                 .nodes = nodes,
                                 .inputs = part->inputs.at,
                                 .outputs = part->outputs.at};
    return OM_OK;
}

static om_status choose_inputs(surveyor *s, const om_onnx_model *piece, om_tensor **out, om_error *error)
{
    const om_onnx_graph *graph = &piece->graph;
    om_tensor *given = OM_NEW(&s->job->arena, om_tensor, graph->n_inputs);
    bool *needed;
    if (!given)
        return om_no_memory(error);
    for (int i = 0; i < graph->n_inputs; i++)
        given[i] = (om_tensor){s->survey->types[graph->inputs[i]], s->data[graph->inputs[i]]};
    OM_TRY(om_lowering_inputs(s->job, piece, given, out, &needed, error));
    for (int i = 0; i < graph->n_inputs; i++)
        if (om_known_bytes(&given[i].type) < 0 || (needed[i] && !given[i].data))
            return om_error_set(error, OM_UNSUPPORTED, "it is compiled when the %s of '%s' arrives",
                                needed[i] ? "value" : "shape", piece->values.at[graph->inputs[i]].name);
    return OM_OK;
}

static om_status compile_part(surveyor *s, om_part *part, om_graph *g, om_error *error)
{
    om_onnx_model piece;
    om_tensor *inputs;
    OM_TRY(cut_out(s, part, &piece, error));
    OM_TRY(choose_inputs(s, &piece, &inputs, error));
    om_lower(g, &piece, inputs, s->lowered);
    OM_TRY(om_graph_status(g, error));
    for (const om_onnx_node *node = piece.graph.nodes; node < piece.graph.nodes + piece.graph.n_nodes; node++)
        for (int k = 0; k < node->n_out; k++)
            if (node->out[k] != OM_ONNX_ABSENT && s->lowered[node->out[k]] && !s->lowered[node->out[k]]->expressions)
                s->survey->types[node->out[k]] = s->lowered[node->out[k]]->type;
    om_optimise(g);
    OM_TRY(om_compile_counts(g, error));
    OM_TRY(om_compile_legalise(g, &s->survey->recipe, error));
    OM_TRY(om_find_hindrances(&s->job->arena, s->survey, part, g, error));
    return om_ask_for_plan(s->job, s->survey, part, g, error);
}

static om_status survey_part(surveyor *s, om_part *part, om_error *error)
{
    om_graph *g;
    part->ops = -1;
    part->weight_bytes = -1;
    part->segments = -1;
    if (part - s->survey->parts >= MAX_COMPILED_PARTS) {
        part->problem = "the model has too many partitions to compile them all here";
        return OM_OK;
    }
    OM_TRY(om_graph_create(&g, error));
    om_status status = compile_part(s, part, g, error);
    om_graph_destroy(g);
    /* Behind a node on the CPU, shapes come from hints, and a wrong hint does not make the model broken. */
    if (status != OM_UNSUPPORTED && !(status == OM_INVALID && s->survey->coverage.cpu_nodes))
        return status;
    part->problem = om_arena_printf(&s->job->arena, "%s", error->message);
    return part->problem ? OM_OK : om_no_memory(error);
}

om_status om_survey_model(om_job *job, om_survey *out, om_error *error)
{
    om_arena *arena = &job->arena;
    *out = (om_survey){.recipe = om_recipe_of(&job->config->options)};
    OM_TRY(om_apply_weights_option(job->config, &out->recipe, error));
    OM_TRY(om_job_read_onnx(job, &out->model, error));
    OM_TRY(om_find_coverage(arena, out->model, &job->config->options, (om_claim_options){0}, &out->coverage, error));

    int n_values = out->model->values.count, n_parts = out->coverage.partitioning.count;
    surveyor s = {.job = job, .survey = out};
    s.owners = OM_NEW(arena, int, n_values);
    s.readers = OM_NEW(arena, int, n_values);
    s.leaves = OM_NEW(arena, bool, n_values);
    s.data = OM_NEW(arena, void *, n_values);
    s.lowered = OM_NEW(arena, om_value, n_values);
    out->types = OM_NEW(arena, om_type, n_values);
    out->parts = OM_NEW(arena, om_part, n_parts);
    if (!s.owners || !s.readers || !s.leaves || !s.data || !s.lowered || !out->types || !out->parts ||
        !assign_nodes(&s))
        return om_no_memory(error);
    take_declared_types(&s);
    OM_TRY(take_input_types(&s, error));
    for (int i = 0; i < n_parts; i++) {
        OM_TRY(om_job_progress(job, "compiling", (uint64_t)i, (uint64_t)n_parts, error));
        if (!find_boundary(&s, i))
            return om_no_memory(error);
        OM_TRY(survey_part(&s, &out->parts[i], error));
    }
    return OM_OK;
}
