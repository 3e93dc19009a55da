#include "compile/family.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    om_arena *arena;
    const om_onnx_model *model;
    const om_dims *dims;
    const om_tensor *given;
} request;

static const om_onnx_value *declared_input(const request *r, int input)
{
    return &r->model->values.at[r->model->graph.inputs[input]];
}

static const char *axis_name(const request *r, int input, int axis)
{
    const om_onnx_value *declared = declared_input(r, input);
    const om_type *given = &r->given[input].type;
    return given->dtype && given->rank != declared->rank ? "" : declared->dim_name[axis];
}

/* The sizes of the axis itself, or of one in another input that has its name. */
static const om_dim_sizes *sizes_of_axis(const request *r, int input, int axis)
{
    const char *name = axis_name(r, input, axis);
    const om_dim_sizes *found = om_dims_find_axis(r->dims, declared_input(r, input)->name, axis, name);
    for (int i = 0; !found && *name && i < r->model->graph.n_inputs; i++)
        for (int k = 0; !found && i != input && k < declared_input(r, i)->rank; k++)
            if (strcmp(declared_input(r, i)->dim_name[k], name) == 0)
                found = om_dims_find_axis(r->dims, declared_input(r, i)->name, k, name);
    return found;
}

/* The size that a typed input gives to `name`, or -1. */
static int64_t shared_size(const request *r, const char *name)
{
    for (int i = 0; *name && i < r->model->graph.n_inputs; i++)
        for (int axis = 0; r->given[i].type.dtype && axis < r->given[i].type.rank; axis++)
            if (strcmp(axis_name(r, i, axis), name) == 0)
                return r->given[i].type.dim[axis];
    return -1;
}

static om_status find_dim(om_family *f, om_dim_sizes dim, int64_t *position, om_error *error)
{
    if (!dim.name)
        return om_no_memory(error);
    for (*position = 0; *position < f->n_dims; ++*position)
        if (strcmp(f->dims[*position].name, dim.name) == 0)
            return OM_OK;
    if (f->n_dims == OM_MAX_VARYING)
        return om_error_set(error, OM_UNSUPPORTED, "more than %d dimensions vary; give '%s' one size", OM_MAX_VARYING,
                            dim.name);
    f->dims[f->n_dims++] = dim;
    om_push(&f->usual, -1);
    return OM_OK;
}

static om_status add_axis(const request *r, om_family *f, int input, int axis, int64_t *size, int64_t *position,
                          om_error *error)
{
    const char *name = axis_name(r, input, axis);
    const om_dim_sizes *dim = sizes_of_axis(r, input, axis);
    if (*size < 0)
        *size = dim && dim->count == 1 ? om_smallest(dim) : shared_size(r, name);
    if (dim && dim->count > 1) {
        OM_TRY(find_dim(f, *dim, position, error));
        f->usual.at[*position] = f->usual.at[*position] < 0 ? *size : f->usual.at[*position];
    } else if (*size < 0) {
        name = *name ? name : om_arena_printf(r->arena, "%s.%d", declared_input(r, input)->name, axis);
        OM_TRY(find_dim(f, (om_dim_sizes){name}, position, error));
    }
    return OM_OK;
}

static om_status declared_type(const om_onnx_value *declared, om_type *out, om_error *error)
{
    om_dtype dtype = om_onnx_dtype(declared->elem_type);
    if (declared->form != OM_ONNX_TENSOR || !dtype || declared->rank < 0 || declared->rank > OM_MAX_RANK)
        return om_dims_bind(&(om_dims){0}, 0, declared, out, error);
    *out = (om_type){.dtype = dtype, .rank = declared->rank};
    for (int axis = 0; axis < declared->rank; axis++)
        out->dim[axis] = declared->dim[axis];
    return OM_OK;
}

om_status om_family_create(om_arena *arena, const om_onnx_model *model, const om_dims *dims, const om_tensor *inputs,
                           om_family *out, om_error *error)
{
    request r = {arena, model, dims, inputs};
    om_tensor *own = OM_NEW(arena, om_tensor, model->graph.n_inputs);
    om_ints *axes = OM_NEW(arena, om_ints, model->graph.n_inputs);
    if (!own || !axes)
        return om_no_memory(error);
    *out = (om_family){.model = model, .inputs = own, .axes = axes};
    for (int i = 0; i < model->graph.n_inputs; i++) {
        own[i] = inputs[i];
        if (!own[i].type.dtype)
            OM_TRY(declared_type(declared_input(&r, i), &own[i].type, error));
        axes[i] = om_ints_fill(own[i].type.rank, -1);
        for (int axis = 0; axis < axes[i].count && !own[i].data; axis++)
            OM_TRY(add_axis(&r, out, i, axis, &own[i].type.dim[axis], &axes[i].at[axis], error));
    }
    for (int k = 0; k < out->n_dims; k++)
        if (out->usual.at[k] < 0 && !om_is_open(&out->dims[k]))
            out->usual.at[k] = om_smallest(&out->dims[k]);
    return OM_OK;
}

bool om_family_has_range(const om_family *f)
{
    return om_any_range(f->dims, f->n_dims);
}

bool om_family_has_open_dim(const om_family *f)
{
    for (int k = 0; k < f->n_dims; k++)
        if (om_is_open(&f->dims[k]))
            return true;
    return false;
}

om_sizes om_family_shape(const om_family *f, om_sizes sizes, int input)
{
    om_sizes shape = om_fixed_sizes(om_type_shape(&f->inputs[input].type));
    for (int axis = 0; axis < shape.count; axis++)
        if (f->axes[input].at[axis] >= 0)
            shape.at[axis] = sizes.at[f->axes[input].at[axis]];
    return shape;
}

om_spelling om_family_spell(const om_family *f, om_ints sizes)
{
    om_spelling out = {0};
    for (int k = 0; k < f->n_dims; k++) {
        size_t used = strlen(out.text);
        if (!om_is_open(&f->dims[k]))
            (void)snprintf(out.text + used, sizeof out.text - used, "%s%s=%" PRId64, used ? ", " : "", f->dims[k].name,
                           sizes.at[k]);
    }
    return out;
}

void om_family_describe(const om_family *f, om_text *out)
{
    enum { MOST_SHOWN = 8 };
    int shown = 0;
    for (const om_dim_sizes *dim = f->dims; dim < f->dims + f->n_dims; dim++) {
        if (om_is_open(dim))
            continue;
        om_text_printf(out, "%s%s=%" PRId64, shown++ ? " and " : "", dim->name, om_smallest(dim));
        for (int i = 1; !dim->range && i < OM_MIN(dim->count, MOST_SHOWN) - 1; i++)
            om_text_printf(out, ",%" PRId64, dim->sizes[i]);
        if (dim->count > 1)
            om_text_printf(out, "%s%" PRId64,
                           dim->range                ? ":"
                           : dim->count > MOST_SHOWN ? ",...,"
                                                     : ",",
                           om_largest(dim));
    }
}

static om_status type_inputs(const om_family *f, om_ints sizes, om_tensor *inputs, om_error *error)
{
    for (int i = 0; i < f->model->graph.n_inputs; i++) {
        om_ints shape = om_pin_all(om_family_shape(f, om_fixed_sizes(sizes), i));
        inputs[i] = (om_tensor){om_type_make(f->inputs[i].type.dtype, shape), f->inputs[i].data};
        OM_TRY(om_type_check(&inputs[i].type, error));
    }
    return OM_OK;
}

om_status om_family_lower(const om_family *f, om_ints sizes, om_graph **out, om_error *error)
{
    *out = NULL;
    om_tensor *inputs = calloc((size_t)f->model->graph.n_inputs + 1, sizeof *inputs);
    om_status status = inputs ? type_inputs(f, sizes, inputs, error) : om_no_memory(error);
    if (status == OM_OK)
        status = om_compile_graph(f->model, inputs, out, error);
    free(inputs);
    if (*om_family_spell(f, sizes).text && (status == OM_INVALID || status == OM_UNSUPPORTED))
        om_error_prefix(error, "at %s", om_family_spell(f, sizes).text);
    return status;
}

om_status om_family_legalise(const om_family *f, om_graph *g, om_error *error)
{
    if (f->prepare)
        OM_TRY(f->prepare(f->context, g, error));
    return om_compile_legalise(g, &f->recipe, error);
}
