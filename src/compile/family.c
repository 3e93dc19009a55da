#include "compile/family.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *axis_name(const om_family *f, int input, int axis)
{
    const om_onnx_value *declared = &f->model->values.at[f->model->graph.inputs[input]];
    const om_tensor *given = &f->inputs[input];
    return given->data || given->type.rank != declared->rank ? "" : declared->dim_name[axis];
}

static bool input_has(const om_family *f, int input, const char *name)
{
    for (int axis = 0; axis < f->inputs[input].type.rank; axis++)
        if (strcmp(axis_name(f, input, axis), name) == 0)
            return true;
    return false;
}

om_family om_family_of(const om_onnx_model *model, const om_dims *dims, const om_tensor *inputs, om_recipe recipe)
{
    om_family f = {.model = model, .recipe = recipe, .inputs = inputs};
    for (int k = 0; k < dims->count && f.n_dims < OM_MAX_VARYING; k++) {
        bool used = false;
        for (int i = 0; i < model->graph.n_inputs; i++)
            used |= input_has(&f, i, dims->at[k].name);
        if (used && dims->at[k].count > 1)
            f.dims[f.n_dims++] = dims->at[k];
    }
    return f;
}

int om_family_dim_at(const om_family *f, int input, int axis)
{
    for (int k = 0; k < f->n_dims; k++)
        if (strcmp(axis_name(f, input, axis), f->dims[k].name) == 0)
            return k;
    return -1;
}

om_ints om_family_shape(const om_family *f, om_ints sizes, int input)
{
    om_ints shape = om_type_shape(&f->inputs[input].type);
    for (int axis = 0; axis < shape.count; axis++) {
        int k = om_family_dim_at(f, input, axis);
        shape.at[axis] = k < 0 ? shape.at[axis] : sizes.at[k];
    }
    return shape;
}

static bool dim_has(const om_dim_sizes *dim, int64_t size)
{
    for (int i = 0; i < dim->count; i++)
        if (dim->sizes[i] == size)
            return true;
    return dim->range && size > om_smallest(dim) && size < om_largest(dim);
}

bool om_family_has(const om_family *f, const om_tensor *inputs)
{
    om_ints sizes = om_ints_fill(f->n_dims, -1);
    for (int i = 0; i < f->model->graph.n_inputs; i++) {
        const om_type *type = &inputs[i].type;
        if (type->rank != f->inputs[i].type.rank)
            return false;
        for (int axis = 0; axis < type->rank; axis++) {
            int k = om_family_dim_at(f, i, axis);
            if (k >= 0 && sizes.at[k] < 0 && dim_has(&f->dims[k], type->dim[axis]))
                sizes.at[k] = type->dim[axis];
        }
        if (!om_ints_equal(om_type_shape(type), om_family_shape(f, sizes, i)))
            return false;
    }
    return true;
}

bool om_family_has_range(const om_family *f)
{
    return om_any_range(f->dims, f->n_dims);
}

int64_t om_dim_length(const om_dim_sizes *dim)
{
    return dim->range ? om_largest(dim) - om_smallest(dim) + 1 : dim->count;
}

int64_t om_dim_size(const om_dim_sizes *dim, int64_t index)
{
    return dim->range ? om_smallest(dim) + index : dim->sizes[index];
}

int64_t om_family_count(const om_family *f)
{
    om_ints lengths = {0};
    for (int k = 0; k < f->n_dims; k++)
        om_push(&lengths, om_dim_length(&f->dims[k]));
    return om_ints_product(lengths);
}

om_ints om_family_member(const om_family *f, int64_t index)
{
    om_ints sizes = {0};
    for (int k = 0; k < f->n_dims; k++) {
        om_push(&sizes, om_dim_size(&f->dims[k], index % om_dim_length(&f->dims[k])));
        index /= om_dim_length(&f->dims[k]);
    }
    return sizes;
}

om_spelling om_family_spell(const om_family *f, om_ints sizes)
{
    om_spelling out = {0};
    for (int k = 0; k < f->n_dims; k++) {
        size_t used = strlen(out.text);
        (void)snprintf(out.text + used, sizeof out.text - used, "%s%s=%" PRId64, k ? ", " : "", f->dims[k].name,
                       sizes.at[k]);
    }
    return out;
}

void om_family_describe(const om_family *f, om_text *out)
{
    enum { MOST_SHOWN = 8 };
    for (int k = 0; k < f->n_dims; k++) {
        const om_dim_sizes *dim = &f->dims[k];
        om_text_printf(out, "%s%s=%" PRId64, k ? " and " : "", dim->name, om_smallest(dim));
        for (int i = 1; !dim->range && i < OM_MIN(dim->count, MOST_SHOWN) - 1; i++)
            om_text_printf(out, ",%" PRId64, dim->sizes[i]);
        om_text_printf(out, "%s%" PRId64, dim->range ? ":" : dim->count > MOST_SHOWN ? ",...," : ",", om_largest(dim));
    }
}

static om_status type_inputs(const om_family *f, om_ints sizes, om_tensor *inputs, om_error *error)
{
    for (int i = 0; i < f->model->graph.n_inputs; i++) {
        inputs[i] = (om_tensor){om_type_make(f->inputs[i].type.dtype, om_family_shape(f, sizes, i)), f->inputs[i].data};
        OM_TRY(om_type_check(&inputs[i].type, error));
    }
    return OM_OK;
}

om_status om_family_compile(const om_family *f, om_ints sizes, om_graph **out, om_error *error)
{
    *out = NULL;
    om_tensor *inputs = calloc((size_t)f->model->graph.n_inputs + 1, sizeof *inputs);
    om_status status = inputs ? type_inputs(f, sizes, inputs, error) : om_no_memory(error);
    if (status == OM_OK)
        status = om_compile_graph(f->model, inputs, out, error);
    free(inputs);
    if (status == OM_OK && f->prepare)
        status = f->prepare(f->context, *out, error);
    if (status == OM_OK)
        status = om_compile_legalise(*out, &f->recipe, error);
    if (status == OM_OK)
        return OM_OK;
    if (f->n_dims && (status == OM_INVALID || status == OM_UNSUPPORTED))
        om_error_prefix(error, "at %s", om_family_spell(f, sizes).text);
    om_graph_destroy(*out);
    *out = NULL;
    return status;
}

static bool is_listed(const om_family *f, int dim, int64_t size)
{
    for (int i = 0; i < f->listed.count; i++)
        if (f->listed.at[i].at[dim] == size)
            return true;
    return false;
}

static om_status try_member(const om_family *f, om_ints sizes, om_error *error)
{
    om_graph *g;
    om_status status = om_family_compile(f, sizes, &g, error);
    om_graph_destroy(g);
    return status;
}

om_status om_family_list(om_family *f, om_arena *arena, om_error *error)
{
    int64_t count = om_family_count(f);
    for (int64_t i = 0; i < count; i++) {
        om_ints sizes = om_family_member(f, i);
        om_status status = try_member(f, sizes, error);
        if (status != OM_OK && status != OM_INVALID)
            return status;
        if (status == OM_OK && !OM_APPEND(arena, &f->listed, sizes))
            return om_no_memory(error);
    }
    for (int64_t i = 0; i < count; i++) {
        om_ints sizes = om_family_member(f, i);
        for (int k = 0; k < f->n_dims; k++)
            if (!is_listed(f, k, sizes.at[k]))
                return try_member(f, sizes, error);
    }
    return OM_OK;
}

/* From iOS 18 several inputs may list shapes, which are matched by position. No list of ours repeats a shape. */
int om_family_ios_to_enumerate(const om_family *f)
{
    int varying = 0;
    bool repeats = false;
    for (int i = 0; i < f->model->graph.n_inputs; i++) {
        int own = 0;
        for (int k = 0; k < f->n_dims; k++)
            own += input_has(f, i, f->dims[k].name);
        varying += own > 0;
        repeats |= own > 0 && own < f->n_dims;
    }
    return repeats || om_family_has_range(f) ? OM_NEWEST_IOS + 1 : varying > 1 ? 18 : OM_OLDEST_IOS;
}
