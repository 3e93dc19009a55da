/* Which float64 values may be computed in float32.
 *
 * Exporters leave doubles where nobody meant them: a table, or one division. Others use them on purpose, for long sums
 * and for differences of near numbers. So a connected stretch of float64 is narrowed only if it begins and ends inside
 * the model, decides no shape, and has no step that could make much of a rounding error. */
#include <math.h>
#include <string.h>

#include "lower/claim/facts.h"
#include "lower/lower.h"

#define LARGEST_FACTOR 1e12 /* a few of which stay within float32's range */
#define LARGEST_TERM 256.0  /* beside which float32 keeps four decimals */

/* How far a value in float32 is from the true one. Each is worse than the one before. */
typedef enum { UNROUNDED, ROUNDED, SHIFTED, LOST } accuracy;

typedef struct {
    accuracy accuracy;
    double magnitude; /* of an initializer, or of a cast of one; else infinite */
    int stretch;      /* a union-find forest of values */
    bool stays_wide;  /* at a root */
} estimate;

static bool is_float64(const om_facts *facts, int value)
{
    return value != OM_ONNX_ABSENT && om_onnx_dtype(facts->elem_types[value]) == OM_F64;
}

static bool is_float64_data(const om_facts *facts, int value)
{
    return is_float64(facts, value) && !facts->is_fixed[value];
}

static estimate *stretch_of(estimate *values, int value)
{
    while (values[value].stretch != value)
        value = values[value].stretch = values[values[value].stretch].stretch;
    return &values[value];
}

static void measure(const om_weight *weight, estimate *out)
{
    size_t size = om_dtype_size(weight->type.dtype);
    out->magnitude = 0;
    for (int64_t i = 0, count = om_type_count(&weight->type); i < count; i++) {
        uint64_t aligned = 0;
        double element;
        memcpy(&aligned, (const char *)weight->data + (size_t)i * size, size);
        om_convert_elements(OM_F64, &element, weight->type.dtype, &aligned, 1);
        if (!isfinite(element))
            continue;
        out->magnitude = fmax(out->magnitude, fabs(element));
        out->accuracy = OM_MAX(out->accuracy, fabs(element) > LARGEST_FACTOR ? LOST
                                              : (float)element != element    ? ROUNDED
                                                                             : UNROUNDED);
    }
}

static accuracy accuracy_of_sum(const estimate *a, const estimate *b)
{
    accuracy worse = OM_MAX(a->accuracy, b->accuracy);
    bool by_small_constant = fmin(a->magnitude, b->magnitude) <= LARGEST_TERM;
    return worse == UNROUNDED || (worse == ROUNDED && by_small_constant) ? SHIFTED : LOST;
}

static accuracy accuracy_of(const om_facts *facts, const om_onnx_node *node, om_operator op, const estimate *values)
{
    accuracy worst = UNROUNDED;
    for (int k = 0; k < node->n_in; k++)
        worst = is_float64(facts, node->in[k]) ? OM_MAX(worst, values[node->in[k]].accuracy) : worst;
    if (!op.row || !node->n_out || node->out[0] == OM_ONNX_ABSENT || facts->forms[node->out[0]])
        return LOST;
    if (op.row->result == om_yields_cast_target && om_is_float(om_onnx_dtype(facts->elem_types[node->out[0]])))
        return worst;
    bool only_moves = op.role == OM_ROLE_MOVES && !om_onnx_find_attr(node, "reduction");
    switch (only_moves ? OM_PICKS : op.row->conditioning) {
    case OM_PICKS:
        return worst;
    case OM_SCALES:
        return OM_MAX(worst, ROUNDED);
    case OM_SATURATES:
        return worst <= ROUNDED ? SHIFTED : LOST;
    case OM_ADDS:
        return node->n_in == 2 && is_float64(facts, node->in[0]) && is_float64(facts, node->in[1])
                   ? accuracy_of_sum(&values[node->in[0]], &values[node->in[1]])
                   : LOST;
    case OM_NEEDS_UNROUNDED:
        return worst == UNROUNDED ? SHIFTED : LOST;
    default:
        return LOST;
    }
}

/* Joins those of the values that are float64 data to the stretch `*joined`, which starts as NULL. */
static void join(const om_facts *facts, estimate *values, const int *list, int count, estimate **joined)
{
    for (int k = 0; k < count; k++) {
        if (!is_float64_data(facts, list[k]))
            continue;
        estimate *own = stretch_of(values, list[k]);
        *joined = *joined ? *joined : own;
        (*joined)->stays_wide |= own->stays_wide || facts->needed[list[k]];
        own->stretch = (*joined)->stretch;
    }
}

static void keep_wide(const om_facts *facts, estimate *values, const int *list, int count)
{
    for (int k = 0; k < count; k++)
        if (is_float64_data(facts, list[k]))
            stretch_of(values, list[k])->stays_wide = true;
}

static void follow_node(const om_facts *facts, const om_onnx_node *node, estimate *values)
{
    om_operator op = om_find_operator(&facts->operators, node);
    accuracy result = accuracy_of(facts, node, op, values);
    const om_onnx_tensor *source =
        node->n_in && node->in[0] != OM_ONNX_ABSENT ? facts->model->values.at[node->in[0]].constant : NULL;
    for (int k = 0; k < node->n_out; k++) {
        if (!is_float64(facts, node->out[k]))
            continue;
        /* What is fixed is computed in float64, and rounded once. */
        values[node->out[k]].accuracy = facts->is_fixed[node->out[k]] ? OM_MIN(result, ROUNDED) : result;
        if (source && source->weight.data && op.row && op.row->result == om_yields_cast_target)
            measure(&source->weight, &values[node->out[k]]);
    }
    estimate *joined = NULL;
    join(facts, values, node->in, node->n_in, &joined);
    join(facts, values, node->out, node->n_out, &joined);
    if (joined)
        joined->stays_wide |= result == LOST;
    keep_wide(facts, values, node->captured, node->n_captured);
}

om_status om_find_narrowed(om_facts *facts, om_arena *arena, om_error *error)
{
    const om_onnx_model *model = facts->model;
    const om_onnx_graph *graph = &model->graph;
    bool any = false;
    for (int i = 0; i < model->values.count; i++)
        any |= is_float64_data(facts, i);
    if (!any)
        return OM_OK;
    OM_TRY(om_find_needs(facts, arena, false, error));
    estimate *values = OM_NEW(arena, estimate, model->values.count);
    facts->narrowed = OM_NEW(arena, bool, model->values.count);
    if (!values || !facts->narrowed)
        return om_no_memory(error);

    for (int i = 0; i < model->values.count; i++) {
        const om_onnx_tensor *constant = model->values.at[i].constant;
        values[i] = (estimate){UNROUNDED, INFINITY, i};
        if (constant && constant->weight.data && is_float64(facts, i))
            measure(&constant->weight, &values[i]);
    }
    for (const om_onnx_node *node = graph->nodes; node < graph->nodes + graph->n_nodes; node++)
        follow_node(facts, node, values);
    keep_wide(facts, values, graph->inputs, graph->n_inputs);
    keep_wide(facts, values, graph->outputs, graph->n_outputs);
    for (const om_onnx_node *node = graph->nodes; node < graph->nodes + graph->n_nodes; node++)
        for (int k = 0; k < node->n_out; k++)
            if (is_float64_data(facts, node->out[k]))
                facts->narrowed[node->out[k]] = !stretch_of(values, node->out[k])->stays_wide;
    return OM_OK;
}

static bool any_narrowed(const om_facts *facts, const int *values, int count)
{
    for (int k = 0; facts->narrowed && k < count; k++)
        if (values[k] != OM_ONNX_ABSENT && facts->narrowed[values[k]])
            return true;
    return false;
}

bool om_is_narrowed(const om_facts *facts, const om_onnx_node *node)
{
    return any_narrowed(facts, node->in, node->n_in) || any_narrowed(facts, node->out, node->n_out);
}

bool om_describe_narrowing(const om_onnx_model *model, const om_partitioning *partitioning, om_error *out)
{
    const om_onnx_node *first = NULL;
    int count = 0;
    for (int i = model->graph.n_nodes - 1; i >= 0; i--) {
        first = partitioning->nodes[i].is_narrowed ? &model->graph.nodes[i] : first;
        count += partitioning->nodes[i].is_narrowed;
    }
    if (first)
        om_error_format(out, OM_UNSUPPORTED,
                        "float64 is narrowed to float32 in %d nodes, from %s '%.200s' on, since Core ML has no float64",
                        count, first->op_type, first->name);
    return first != NULL;
}
