#include "compile/dims.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"

#define GRAMMAR "write NAME=N, NAME=A,B,C or NAME=MIN:MAX, with ';' between names"

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (size_t n = strlen(text); n && isspace((unsigned char)text[n - 1]); n--)
        text[n - 1] = '\0';
    return text;
}

static int compare_sizes(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a;
    int64_t y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static om_status parse_sizes(om_arena *arena, char *text, om_dim_sizes *dim, om_error *error)
{
    int64_t *sizes = OM_NEW(arena, int64_t, strlen(text) + 1);
    if (!sizes)
        return om_no_memory(error);
    dim->range = strchr(text, ':') != NULL;
    int count = 0;
    while (text) {
        char *item = trim(strsep(&text, dim->range ? ":" : ","));
        char *end = item;
        sizes[count] = isdigit((unsigned char)*item) ? strtoll(item, &end, 10) : -1;
        if (*end || sizes[count] < 0 || sizes[count] > OM_MAX_ELEMENTS)
            return om_error_set(error, OM_BAD_OPTION, "'%s' is not a size for '%s'; " GRAMMAR, item, dim->name);
        count++;
    }
    if (dim->range && (count != 2 || sizes[0] > sizes[1]))
        return om_error_set(error, OM_BAD_OPTION, "the range of '%s' must be MIN:MAX, with the smaller size first",
                            dim->name);
    qsort(sizes, (size_t)count, sizeof *sizes, compare_sizes);
    for (int i = 0; i < count; i++)
        if (i == 0 || sizes[i] != sizes[dim->count - 1])
            sizes[dim->count++] = sizes[i];
    dim->range &= dim->count == 2;
    dim->sizes = sizes;
    return OM_OK;
}

static om_status parse_item(om_arena *arena, char *item, om_dims *dims, om_error *error)
{
    char *equals = strrchr(item, '=');
    if (!equals || equals == item)
        return om_error_set(error, OM_BAD_OPTION, "'%s' does not give a dimension its sizes; " GRAMMAR, item);
    *equals = '\0';
    om_dim_sizes dim = {.name = trim(item)};
    if (om_dims_find(dims, dim.name))
        return om_error_set(error, OM_BAD_OPTION, "'%s' is given twice; list its sizes together, as %s=A,B", dim.name,
                            dim.name);
    OM_TRY(parse_sizes(arena, equals + 1, &dim, error));
    if (dim.count > OM_MAX_COMBINATIONS / om_dims_combinations(dims))
        return om_error_set(error, OM_BAD_OPTION, "with '%s' the sizes combine into more than %d shapes; list fewer",
                            dim.name, OM_MAX_COMBINATIONS);
    return OM_APPEND(arena, dims, dim) ? OM_OK : om_no_memory(error);
}

om_status om_dims_parse(om_arena *arena, const char *text, om_dims *dims, om_error *error)
{
    char *rest = om_arena_string(arena, text, strlen(text));
    if (!rest)
        return om_no_memory(error);
    while (rest) {
        char *item = trim(strsep(&rest, ";"));
        if (*item)
            OM_TRY(parse_item(arena, item, dims, error));
    }
    return OM_OK;
}

const om_dim_sizes *om_dims_find(const om_dims *dims, const char *name)
{
    for (int i = 0; i < dims->count; i++)
        if (strcmp(dims->at[i].name, name) == 0)
            return &dims->at[i];
    return NULL;
}

static bool names_axis(const char *name, const char *input, int axis)
{
    size_t length = strlen(input);
    return strncmp(name, input, length) == 0 && name[length] == '.' && name[length + 1] == '0' + axis &&
           !name[length + 2];
}

const om_dim_sizes *om_dims_find_axis(const om_dims *dims, const char *input, int axis, const char *name)
{
    for (int i = 0; i < dims->count; i++)
        if (names_axis(dims->at[i].name, input, axis))
            return &dims->at[i];
    return om_dims_find(dims, name);
}

bool om_dim_has(const om_dim_sizes *dim, int64_t size)
{
    for (int i = 0; i < dim->count; i++)
        if (dim->sizes[i] == size)
            return true;
    return dim->range && size > om_smallest(dim) && size < om_largest(dim);
}

bool om_any_range(const om_dim_sizes *dims, int count)
{
    for (int i = 0; i < count; i++)
        if (dims[i].range)
            return true;
    return false;
}

static bool collect_names(const om_onnx_model *model, om_arena *arena, om_map *names, om_text *list)
{
    for (int i = 0; i < model->graph.n_inputs; i++) {
        const om_onnx_value *input = &model->values.at[model->graph.inputs[i]];
        for (int axis = 0; axis < input->rank; axis++) {
            const char *name = input->dim_name[axis];
            if (!*name || om_map_get_name(names, name) >= 0)
                continue;
            om_text_printf(list, "%s'%s'", list->size ? ", " : "", name);
            if (!om_map_put_name(arena, names, name, 0))
                return false;
        }
    }
    return !list->failed;
}

static bool names_open_axis(const om_onnx_model *model, const char *name)
{
    for (int i = 0; i < model->graph.n_inputs; i++) {
        const om_onnx_value *input = &model->values.at[model->graph.inputs[i]];
        for (int axis = 0; axis < input->rank; axis++)
            if (input->dim[axis] < 0 && names_axis(name, input->name, axis))
                return true;
    }
    return false;
}

om_status om_dims_check(const om_dims *dims, const om_onnx_model *model, om_error *error)
{
    om_arena arena = {0};
    om_map names = {0};
    om_text list = {0};
    om_status status = collect_names(model, &arena, &names, &list) ? OM_OK : om_no_memory(error);
    for (int i = 0; i < dims->count && status == OM_OK; i++)
        if (om_map_get_name(&names, dims->at[i].name) < 0 && !names_open_axis(model, dims->at[i].name))
            status = om_error_set(error, OM_BAD_OPTION, "no input has a dimension named '%s'; the model names %s",
                                  dims->at[i].name, list.size ? list.data : "none, so leave it out");
    om_text_free(&list);
    om_arena_free(&arena);
    return status;
}

int om_dims_combinations(const om_dims *dims)
{
    int count = 1;
    for (int i = 0; i < dims->count; i++)
        count *= dims->at[i].count;
    return count;
}

/* -1 if `dim` is NULL. */
static int64_t pick_size(const om_dims *dims, int combination, const om_dim_sizes *dim)
{
    for (const om_dim_sizes *earlier = dims->at; dim && earlier < dim; earlier++)
        combination /= earlier->count;
    return dim ? dim->sizes[combination % dim->count] : -1;
}

om_status om_dims_bind(const om_dims *dims, int combination, const om_onnx_value *input, om_type *out, om_error *error)
{
    *out = (om_type){.dtype = om_onnx_dtype(input->elem_type)};
    if (input->form != OM_ONNX_TENSOR || out->dtype == OM_NO_DTYPE)
        return om_error_set(error, OM_UNSUPPORTED, "input '%s' is not a tensor of numbers; Core ML cannot take it",
                            input->name);
    if (input->rank < 0 || input->rank > OM_MAX_RANK)
        return om_error_set(error, OM_UNSUPPORTED, "input '%s' declares no rank of at most %d; give its shape",
                            input->name, OM_MAX_RANK);
    out->rank = input->rank;
    for (int axis = 0; axis < input->rank; axis++) {
        const char *name = input->dim_name[axis];
        out->dim[axis] = input->dim[axis] >= 0
                             ? input->dim[axis]
                             : pick_size(dims, combination, om_dims_find_axis(dims, input->name, axis, name));
        if (out->dim[axis] < 0 && *name)
            return om_error_set(error, OM_UNSUPPORTED, "dimension '%s' of input '%s' has no size; give one, as %s=1",
                                name, input->name, name);
        if (out->dim[axis] < 0)
            return om_error_set(error, OM_UNSUPPORTED, "axis %d of input '%s' has no size or name; give its shape",
                                axis, input->name);
    }
    om_status status = om_type_check(out, error);
    if (status != OM_OK)
        om_error_prefix(error, "input '%s'", input->name);
    return status;
}
