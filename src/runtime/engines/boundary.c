#include "runtime/engines/boundary.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "exec/workspace.h"
#include "ir/constant.h"
#include "ir/target.h"
#include "kernels/noise.h"

static bool is_converted(const om_crossing *c)
{
    return c->route == OM_ROUTE_PROGRAM && c->type.dtype != c->feature_type.dtype;
}

static om_status copy_constant(om_boundary *boundary, om_graph *g, om_value value, om_crossing *c, om_error *error)
{
    c->route = OM_ROUTE_CONSTANT;
    void *computed = om_evaluate(g, value);
    OM_TRY(om_graph_status(g, error));
    void *copy = om_arena_alloc(&boundary->arena, om_type_bytes(&c->type), 1);
    if (copy)
        om_convert_elements(c->type.dtype, copy, om_dtype_of(value), computed, (size_t)om_count(value));
    free(computed);
    c->constant = copy;
    return copy ? OM_OK : om_no_memory(error);
}

static om_status add_crossing(om_boundary *boundary, om_graph *g, const om_port *port, om_crossing *c, int *n_features,
                              om_error *error)
{
    *c = (om_crossing){
        .type = port->type, .route = port->route, .source = port->source, .role = port->role, .draw = port->draw};
    c->name = om_arena_string(&boundary->arena, port->name, strlen(port->name));
    if (!c->name)
        return om_no_memory(error);
    /* Core ML has crashed on programs without inputs, so no known value is left to it. */
    if (port->route == OM_ROUTE_CONSTANT || (port->route == OM_ROUTE_PROGRAM && port->value->known))
        return copy_constant(boundary, g, port->value, c, error);
    if (port->route != OM_ROUTE_PROGRAM)
        return OM_OK;
    c->feature = om_arena_string(&boundary->arena, port->feature, strlen(port->feature));
    c->feature_type = port->value->type;
    c->offset = boundary->frame_size;
    if (is_converted(c))
        boundary->frame_size += om_workspace_round(om_type_bytes(&c->feature_type));
    ++*n_features;
    return c->feature ? OM_OK : om_no_memory(error);
}

om_status om_boundary_watch_integers(om_boundary *boundary, om_graph *g, om_error *error)
{
    boundary->overflow = om_overflow_check_create(g, &boundary->arena, true);
    return om_graph_status(g, error);
}

om_status om_boundary_init(om_boundary *boundary, om_graph *g, om_error *error)
{
    for (int i = 0; i < g->outputs.count; i++)
        boundary->n_hidden_outputs += g->outputs.at[i].hidden;
    for (int i = 0; i < g->inputs.count; i++)
        boundary->n_noises += om_is_noise(g->inputs.at[i].role);
    OM_TRY(om_crops_of(g, &boundary->arena, &boundary->crops, error));
    boundary->n_inputs = g->inputs.count - boundary->n_noises;
    boundary->n_outputs = g->outputs.count - boundary->n_hidden_outputs;
    size_t ports = (size_t)g->inputs.count + (size_t)g->outputs.count;
    boundary->frame_size = om_workspace_round(ports * (sizeof(om_binding) + 2 * sizeof(void *)));
    boundary->inputs = OM_NEW(&boundary->arena, om_crossing, ports);
    if (!boundary->inputs)
        return om_no_memory(error);
    boundary->outputs = boundary->inputs + g->inputs.count;
    for (int i = 0; i < g->inputs.count; i++)
        OM_TRY(add_crossing(boundary, g, &g->inputs.at[i], &boundary->inputs[i], &boundary->n_input_features, error));
    for (om_crossing *c = boundary->inputs + boundary->n_inputs; c < boundary->outputs; c++) {
        c->own_offset = boundary->frame_size;
        boundary->frame_size += om_workspace_round(om_type_bytes(&c->type));
    }
    for (int i = 0; i < g->outputs.count; i++) {
        om_port *port = &g->outputs.at[i];
        OM_TRY(add_crossing(boundary, g, port, &boundary->outputs[i], &boundary->n_output_features, error));
        port->route = boundary->outputs[i].route;
        boundary->outputs[i].own_offset = boundary->frame_size;
        boundary->frame_size += port->hidden ? om_workspace_round(om_type_bytes(&port->type)) : 0;
    }
    return OM_OK;
}

void om_boundary_free(om_boundary *boundary)
{
    om_arena_free(&boundary->arena);
}

/* The first element that narrowing, or integer arithmetic done in float32, would change; else -1. */
static int64_t first_inexact(const om_tensor *tensor)
{
    enum { PIECE = 256 };
    om_dtype dtype = tensor->type.dtype;
    size_t size = om_dtype_size(dtype);
    if (size < 4 || dtype == OM_F32)
        return -1;
    double limit = dtype == OM_F64 ? FLT_MAX : OM_MAX_EXACT_INTEGER;
    int64_t count = om_type_count(&tensor->type);
    for (int64_t done = 0; done < count; done += PIECE) {
        double values[PIECE];
        size_t n = (size_t)OM_MIN(count - done, PIECE);
        om_convert_elements(OM_F64, values, dtype, (const char *)tensor->data + (size_t)done * size, n);
        for (size_t i = 0; i < n; i++)
            if (fabs(values[i]) > limit && isfinite(values[i]))
                return done + (int64_t)i;
    }
    return -1;
}

static om_status check_input(const om_crossing *c, const void *data, om_error *error)
{
    om_tensor tensor = {c->type, (void *)data};
    int64_t at = c->route == OM_ROUTE_PROGRAM ? first_inexact(&tensor) : -1;
    if (at < 0)
        return OM_OK;
    return om_error_set(
        error, OM_UNSUPPORTED, "input '%s' holds %.17g, and Core ML %s", c->name, om_element_double(&tensor, at),
        c->type.dtype == OM_F64 ? "has only the range of float32" : "is exact only for integers up to 16777216");
}

om_status om_boundary_check(const om_boundary *boundary, const om_tensor *inputs, om_error *error)
{
    for (int i = 0; i < boundary->n_inputs; i++)
        OM_TRY(check_input(&boundary->inputs[i], inputs[i].data, error));
    return boundary->overflow ? om_overflow_check_call(boundary->overflow, inputs, NULL, error) : OM_OK;
}

static om_binding bind(const om_crossing *c, void *data, char *memory)
{
    return (om_binding){c->feature, {c->feature_type, is_converted(c) ? memory + c->offset : data}};
}

om_frame om_boundary_enter(const om_boundary *boundary, const om_tensor *inputs, void *const *outputs, void *memory)
{
    om_frame frame = {.inputs = memory};
    frame.outputs = frame.inputs + boundary->n_input_features;
    frame.input_data = (void **)(frame.outputs + boundary->n_output_features);
    frame.output_data = frame.input_data + boundary->n_input_features;
    for (int i = 0; i < boundary->n_inputs; i++) {
        const om_crossing *c = &boundary->inputs[i];
        if (c->route != OM_ROUTE_PROGRAM)
            continue;
        frame.inputs[frame.n_inputs] = bind(c, inputs[i].data, memory);
        void *data = frame.input_data[frame.n_inputs] = frame.inputs[frame.n_inputs].tensor.data;
        frame.n_inputs++;
        if (is_converted(c))
            om_convert_elements(c->feature_type.dtype, data, c->type.dtype, inputs[i].data,
                                (size_t)om_type_count(&c->type));
    }
    for (const om_crossing *c = boundary->inputs + boundary->n_inputs; c < boundary->outputs; c++) {
        if (c->route != OM_ROUTE_PROGRAM)
            continue;
        om_tensor noise = {c->type, (char *)memory + c->own_offset};
        om_fill_with_noise(om_distribution_of(c->role), c->draw, &noise);
        frame.input_data[frame.n_inputs] = noise.data;
        frame.inputs[frame.n_inputs++] = bind(c, noise.data, memory);
    }
    frame.results = frame.output_data + boundary->n_output_features;
    for (int i = 0; i < boundary->n_outputs + boundary->n_hidden_outputs; i++) {
        frame.results[i] = i < boundary->n_outputs ? outputs[i] : (char *)memory + boundary->outputs[i].own_offset;
        if (boundary->outputs[i].route != OM_ROUTE_PROGRAM)
            continue;
        frame.outputs[frame.n_outputs] = bind(&boundary->outputs[i], frame.results[i], memory);
        frame.output_data[frame.n_outputs] = frame.outputs[frame.n_outputs].tensor.data;
        frame.n_outputs++;
    }
    return frame;
}

om_status om_boundary_leave(const om_boundary *boundary, const om_frame *frame, const om_tensor *inputs,
                            om_error *error)
{
    void *const *outputs = frame->results;
    int feature = 0;
    for (int i = 0; i < boundary->n_outputs + boundary->n_hidden_outputs; i++) {
        const om_crossing *c = &boundary->outputs[i];
        om_dtype dtype = c->type.dtype;
        const void *data = c->constant;
        if (c->route == OM_ROUTE_PROGRAM) {
            dtype = c->feature_type.dtype;
            data = frame->output_data[feature++];
        } else if (c->route == OM_ROUTE_INPUT) {
            const om_crossing *source = &boundary->inputs[c->source];
            dtype = source->type.dtype;
            data = om_is_noise(source->role) ? NULL : inputs[c->source].data;
            if (om_is_noise(source->role))
                om_fill_with_noise(om_distribution_of(source->role), source->draw, &(om_tensor){c->type, outputs[i]});
        } else if (c->route == OM_ROUTE_OUTPUT) {
            dtype = boundary->outputs[c->source].type.dtype;
            data = outputs[c->source];
        }
        if (data && data != outputs[i])
            om_convert_elements(c->type.dtype, outputs[i], dtype, data, (size_t)om_type_count(&c->type));
    }
    if (!boundary->n_hidden_outputs)
        return OM_OK;
    return om_overflow_check_call(boundary->overflow, inputs, outputs[boundary->n_outputs], error);
}
