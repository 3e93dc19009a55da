#include "compile/compile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/constant.h"
#include "lower/lower.h"
#include "passes/passes.h"

enum { DEFAULT_IOS = 17 };

om_recipe om_recipe_of(const om_options *options)
{
    return (om_recipe){.target = {options->format, options->ios ? options->ios : DEFAULT_IOS, false},
                       .half_precision = options->half_precision,
                       .keep_fp32 = options->keep_fp32};
}

bool om_names_a_node(const om_onnx_graph *graph, const char *name)
{
    for (int n = 0; n < graph->n_nodes; n++) {
        const om_onnx_node *node = &graph->nodes[n];
        if (strcmp(node->name, name) == 0 || strcmp(node->op_type, name) == 0)
            return true;
        for (int i = 0; i < node->n_attrs; i++)
            if (node->attrs[i].type == OM_ONNX_ATTR_GRAPH && om_names_a_node(node->attrs[i].graph, name))
                return true;
    }
    return false;
}

om_status om_compile_graph(const om_onnx_model *model, const om_tensor *inputs, om_graph **out, om_error *error)
{
    OM_TRY(om_graph_create(out, error));
    om_lower(*out, model, inputs, NULL);
    om_optimise(*out);
    om_status status = om_graph_status(*out, error);
    if (status != OM_OK) {
        om_graph_destroy(*out);
        *out = NULL;
    }
    return status;
}

om_status om_compile_legalise(om_graph *g, const om_recipe *recipe, om_error *error)
{
    g->memo = recipe->memo;
    if (recipe->target.flexible)
        om_keep_axes_apart(g);
    if (recipe->half_precision)
        om_use_half_precision(g, recipe->keep_fp32.at, recipe->keep_fp32.count);
    if (recipe->compress_weights)
        om_compress_weights(g);
    om_legalise(g, &recipe->target);
    return om_graph_status(g, error);
}

static double constant_bound(om_graph *g, om_value op)
{
    const int64_t *values = om_force_ints(g, op);
    double bound = 0;
    for (int64_t i = 0; values && i < om_count(op); i++)
        bound = fmax(bound, fabs((double)values[i]));
    return bound;
}

/* The greatest magnitude that an integer op can give. Operands of other dtypes have the bound 0. */
static double integer_bound(om_graph *g, om_value op, const double *bounds)
{
    if (om_is_leaf(op))
        return constant_bound(g, op);
    if (op->kind == OM_INPUT)
        return om_dtype_highest(g->inputs.at[op->attr->index].type.dtype) + 1;
    om_value x = op->in[0];
    double widest = 0;
    for (int i = 0; i < op->n_in; i++)
        widest = fmax(widest, bounds[op->in[i]->id]);
    switch (op->kind) {
    case OM_CAST:
        return om_is_float(om_dtype_of(x)) ? INFINITY : fmax(widest, 1);
    case OM_ARGSORT:
        return (double)om_dim(x, op->attr->axis);
    case OM_ADD:
    case OM_SUB:
        return bounds[x->id] + bounds[op->in[1]->id];
    case OM_MUL:
        return bounds[x->id] * bounds[op->in[1]->id];
    case OM_REDUCE_SUM:
        return widest * (double)om_count(x) / (double)om_count(op);
    case OM_CUMSUM:
        return widest * (double)om_dim(x, op->attr->axis);
    case OM_POW:
    case OM_REDUCE_PROD:
    case OM_MATMUL:
    case OM_SCATTER:
    case OM_SCATTER_ALONG_AXIS:
        return INFINITY;
    default:
        return widest;
    }
}

bool om_has_wide_integers(om_graph *g)
{
    om_schedule schedule = om_schedule_create(g);
    double *bounds = calloc((size_t)schedule.id_count + 1, sizeof *bounds);
    bool wide = !bounds;
    for (int i = 0; i < schedule.count && !wide; i++) {
        om_value op = schedule.at[i];
        if (om_dtype_of(op) == OM_I32)
            bounds[op->id] = integer_bound(g, op, bounds);
        wide = bounds[op->id] > OM_MAX_HALF_INTEGER;
    }
    free(bounds);
    om_schedule_free(&schedule);
    return wide;
}
