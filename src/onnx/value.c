/* Names, the values that they stand for, and what the file declares about those. */
#include "onnx/reader.h"

enum { INFO_TYPE = 2, TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_OPTIONAL = 9, CONTAINER_ELEMENT = 1 };
enum { TENSOR_ELEM_TYPE = 1, TENSOR_SHAPE = 2, SHAPE_DIM = 1, DIM_VALUE = 1, DIM_NAME = 2 };

bool om_find_own_value(const om_name_scope *names, om_bytes name, int *value)
{
    int found = om_map_get(&names->values, om_reader_chars(name), name.size);
    *value = found < 0 ? OM_ONNX_ABSENT : found - 1;
    return found >= 0;
}

bool om_find_value(const om_name_scope *names, om_bytes name, int *value)
{
    *value = OM_ONNX_ABSENT;
    for (; names; names = names->outer)
        if (om_find_own_value(names, name, value))
            return true;
    return false;
}

void om_bind_name(om_reader *r, om_name_scope *names, om_bytes name, int value)
{
    int earlier;
    /* The key is a copy, since looking one up in the file would make the weights around it resident. */
    const void *key = om_arena_copy(&r->scratch, name.data, name.size);
    if (!name.size)
        om_reader_fail(r, OM_INVALID, "an input or initializer has no name; export the model again");
    else if (om_find_own_value(names, name, &earlier))
        om_reader_fail(r, OM_INVALID, "the value '%.*s' is defined twice; give each value a name of its own",
                       OM_NAME(name));
    else
        om_reader_got(r, key && om_map_put(&r->scratch, &names->values, key, name.size, value + 1));
}

int om_define_value(om_reader *r, om_name_scope *names, om_bytes name)
{
    om_onnx_model *model = r->model;
    if (model->values.count == OM_ONNX_MAX_VALUES)
        om_reader_fail(r, OM_UNSUPPORTED, "the model has more values than the limit of %d", OM_ONNX_MAX_VALUES);
    om_bind_name(r, names, name, model->values.count);
    om_onnx_value value = {.name = om_reader_string(r, names->call ? names->call->prefix : NULL, name), .rank = -1};
    value.inlined = names->call != NULL;
    return om_reader_got(r, OM_APPEND(&model->arena, &model->values, value)) ? model->values.count - 1 : OM_ONNX_ABSENT;
}

void om_set_constant(om_reader *r, int value, const om_onnx_tensor *tensor)
{
    static const char *const no_names[OM_MAX_RANK] = {"", "", "", "", "", "", "", ""};
    if (!tensor || value == OM_ONNX_ABSENT || !om_reader_ok(r))
        return;
    om_onnx_value *v = &r->model->values.at[value];
    *v = (om_onnx_value){.name = v->name,
                         .elem_type = tensor->elem_type,
                         .rank = tensor->weight.type.rank,
                         .dim = tensor->weight.type.dim,
                         .dim_name = no_names,
                         .constant = tensor};
}

static void read_shape(om_reader *r, om_bytes shape, om_onnx_value *value)
{
    int rank = om_reader_count(r, shape, SHAPE_DIM), axis = 0;
    int64_t *dims = OM_READER_NEW(r, int64_t, rank);
    const char **names = OM_READER_NEW(r, const char *, rank);
    if (!dims || !names)
        return;
    for (om_wire w = om_reader_open(r, shape); om_reader_seek(r, &w, SHAPE_DIM); axis++) {
        dims[axis] = -1;
        for (om_wire dim = om_wire_enter(&w); om_reader_seek(r, &dim, DIM_VALUE);)
            dims[axis] = OM_MAX(om_wire_int(&dim), -1);
        names[axis] = om_reader_string(r, NULL, om_reader_field(r, om_wire_bytes(&w), DIM_NAME));
    }
    value->rank = rank;
    value->dim = dims;
    value->dim_name = names;
}

void om_declare_value(om_reader *r, int value, om_bytes info)
{
    om_bytes type = om_reader_field(r, info, INFO_TYPE);
    if (value == OM_ONNX_ABSENT || !type.size || !om_reader_ok(r))
        return;
    om_onnx_value *v = &r->model->values.at[value];
    if (v->elem_type != OM_ONNX_UNDEFINED)
        return; /* an initializer's data, or an input's type, outranks what is said of it later */

    om_bytes optional = om_reader_field(r, type, TYPE_OPTIONAL);
    if (optional.data)
        type = om_reader_field(r, optional, CONTAINER_ELEMENT);
    om_bytes sequence = om_reader_field(r, type, TYPE_SEQUENCE);
    if (sequence.data)
        type = om_reader_field(r, sequence, CONTAINER_ELEMENT);
    om_bytes tensor = om_reader_field(r, type, TYPE_TENSOR);
    if (!tensor.data)
        v->form = OM_ONNX_OTHER;
    else if (optional.data)
        v->form = sequence.data ? OM_ONNX_OPTIONAL_SEQUENCE : OM_ONNX_OPTIONAL;
    else
        v->form = sequence.data ? OM_ONNX_SEQUENCE : OM_ONNX_TENSOR;
    for (om_wire w = om_reader_open(r, tensor); om_wire_next(&w);) {
        if (w.field == TENSOR_ELEM_TYPE)
            v->elem_type = (int)om_wire_int(&w);
        else if (w.field == TENSOR_SHAPE && v->form == OM_ONNX_TENSOR)
            read_shape(r, om_wire_bytes(&w), v);
    }
}
