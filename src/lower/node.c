/* A node's inputs, outputs and attributes, as lowerings read them. */
#include <inttypes.h>
#include <string.h>

#include "lower/scope.h"

int om_input_count(const om_node *n)
{
    return n->onnx->n_in;
}

bool om_has_input(const om_node *n, int index)
{
    return index >= 0 && index < n->onnx->n_in && n->onnx->in[index] != OM_ONNX_ABSENT;
}

static om_value missing_input(om_graph *g, int index)
{
    return om_fail(g, OM_INVALID, "input %d is missing", index);
}

om_item om_input_item(om_graph *g, const om_node *n, int index)
{
    return om_has_input(n, index) ? om_item_of(g, n->scope, n->onnx->in[index])
                                  : om_tensor_item(missing_input(g, index));
}

om_value om_input(om_graph *g, const om_node *n, int index)
{
    if (!om_has_input(n, index))
        return missing_input(g, index);
    om_value x = om_tensor_of(g, n->scope, n->onnx->in[index]);
    if (om_dtype_of(x) == OM_F64 && om_is_narrowed(&n->scope->facts, n->onnx))
        x = om_cast(g, x, OM_F32);
    /* An If often guards an index that would be out of range, and its branches may both run. */
    if (g->taken && om_marks(n->scope->row->indices, index) && !x->known)
        return om_zero_unless(g, g->taken, x);
    return x;
}

om_value om_optional_input(om_graph *g, const om_node *n, int index)
{
    return om_has_input(n, index) ? om_input(g, n, index) : NULL;
}

int om_input_elem_type(const om_node *n, int index)
{
    return om_has_input(n, index) ? n->elem_types[n->onnx->in[index]] : OM_ONNX_UNDEFINED;
}

const om_onnx_tensor *om_initializer_input(const om_node *n, int index)
{
    return om_has_input(n, index) ? n->model->values.at[n->onnx->in[index]].constant : NULL;
}

bool om_is_fixed_input(const om_node *n, int index)
{
    return om_has_input(n, index) && n->is_fixed[n->onnx->in[index]];
}

bool om_initializer_scalar(const om_node *n, int index, double *value)
{
    const om_onnx_tensor *tensor = om_initializer_input(n, index);
    if (!tensor || !tensor->weight.data || om_type_count(&tensor->weight.type) == 0)
        return false;
    uint64_t aligned = 0;
    memcpy(&aligned, tensor->weight.data, om_dtype_size(tensor->weight.type.dtype));
    om_convert_elements(OM_F64, value, tensor->weight.type.dtype, &aligned, 1);
    return true;
}

om_value om_known_input(om_graph *g, const om_node *n, int index)
{
    om_value x = om_freeze(g, om_input(g, n, index));
    if (om_failed(g) || x->known)
        return x;
    return om_fail(g, OM_UNSUPPORTED,
                   "input %d ('%s') must be known when the model is compiled, but depends on the values of the inputs; "
                   "export with it constant, or run the model through ONNX Runtime",
                   index, n->model->values.at[n->onnx->in[index]].name);
}

static om_ints list_of(om_graph *g, const int64_t *items, int64_t count, const char *name)
{
    om_ints list = {0};
    if (count > OM_MAX_INTS)
        om_fail(g, OM_UNSUPPORTED, "'%s' has %lld entries, too many for a tensor of rank %d or less", name,
                (long long)count, OM_MAX_RANK);
    for (int i = 0; i < count && !om_failed(g); i++)
        om_push(&list, items[i]);
    return list;
}

om_ints om_input_ints(om_graph *g, const om_node *n, int index)
{
    om_value x = om_known_input(g, n, index);
    const int64_t *items = om_failed(g) || om_count(x) == 0 ? NULL : om_force_ints(g, x);
    return items ? list_of(g, items, om_count(x), n->model->values.at[n->onnx->in[index]].name) : (om_ints){0};
}

om_sizes om_input_sizes(om_graph *g, const om_node *n, int index)
{
    om_sizes sizes;
    om_value x = om_input(g, n, index);
    if (om_is_data(x) && om_marks(n->scope->row->counted, index))
        return om_sizes_from_data(g, n, x);
    return x->from_sizes && om_holds_sizes(g, om_cast(g, x, OM_I64), &sizes)
               ? sizes
               : om_fixed_sizes(om_input_ints(g, n, index));
}

om_size om_input_size(om_graph *g, const om_node *n, int index, int64_t if_absent)
{
    om_value x = om_optional_input(g, n, index);
    return x && x->from_sizes && om_is_single(x) ? om_input_sizes(g, n, index).at[0]
                                                 : om_fixed(om_input_int(g, n, index, if_absent));
}

/* NULL if the input is left out, or on failure. */
static om_value known_scalar(om_graph *g, const om_node *n, int index)
{
    if (!om_has_input(n, index))
        return NULL;
    om_value x = om_known_input(g, n, index);
    if (om_count(x) != 1)
        om_fail(g, OM_INVALID, "input %d must be one number, but is %s", index, om_value_spell(x).text);
    return om_failed(g) ? NULL : x;
}

int64_t om_input_int(om_graph *g, const om_node *n, int index, int64_t if_absent)
{
    om_value x = known_scalar(g, n, index);
    const int64_t *item = x ? om_force_ints(g, x) : NULL;
    return item ? *item : if_absent;
}

double om_input_real(om_graph *g, const om_node *n, int index, double if_absent)
{
    om_value x = known_scalar(g, n, index);
    const double *item = x ? om_force_reals(g, x) : NULL;
    return item ? *item : if_absent;
}

int om_output_count(const om_node *n)
{
    return n->onnx->n_out;
}

bool om_wants_output(const om_node *n, int index)
{
    return index >= 0 && index < n->onnx->n_out && n->onnx->out[index] != OM_ONNX_ABSENT;
}

void om_set_output_item(const om_node *n, int index, om_item item)
{
    if (om_wants_output(n, index))
        n->scope->items[n->onnx->out[index]] = item;
}

void om_set_output(om_graph *g, const om_node *n, int index, om_value value)
{
    if (!om_failed(g))
        om_set_output_item(n, index, om_tensor_item(value));
}

bool om_has_attr(const om_node *n, const char *name)
{
    return om_onnx_find_attr(n->onnx, name) != NULL;
}

const om_onnx_attr *om_attr(om_graph *g, const om_node *n, const char *name, om_onnx_attr_type type)
{
    static const char *const wanted[] = {
        [OM_ONNX_ATTR_OTHER] = "a type",
        [OM_ONNX_ATTR_FLOAT] = "a float",
        [OM_ONNX_ATTR_INT] = "an integer",
        [OM_ONNX_ATTR_STRING] = "a string",
        [OM_ONNX_ATTR_TENSOR] = "a tensor",
        [OM_ONNX_ATTR_GRAPH] = "a graph",
        [OM_ONNX_ATTR_FLOATS] = "a list of floats",
        [OM_ONNX_ATTR_INTS] = "a list of integers",
        [OM_ONNX_ATTR_STRINGS] = "a list of strings",
    };
    const om_onnx_attr *attr = om_onnx_find_attr(n->onnx, name);
    if (!attr || attr->type == type)
        return attr;
    if (g)
        om_fail(g, OM_INVALID, "attribute '%s' must be %s", name, wanted[type]);
    return NULL;
}

int64_t om_attr_int(om_graph *g, const om_node *n, const char *name, int64_t if_absent)
{
    const om_onnx_attr *attr = om_attr(g, n, name, OM_ONNX_ATTR_INT);
    return attr ? attr->ints[0] : if_absent;
}

double om_attr_real(om_graph *g, const om_node *n, const char *name, double if_absent)
{
    const om_onnx_attr *attr = om_attr(g, n, name, OM_ONNX_ATTR_FLOAT);
    return attr ? attr->floats[0] : if_absent;
}

const char *om_attr_string(om_graph *g, const om_node *n, const char *name, const char *if_absent)
{
    const om_onnx_attr *attr = om_attr(g, n, name, OM_ONNX_ATTR_STRING);
    return attr ? attr->strings[0] : if_absent;
}

om_ints om_attr_ints(om_graph *g, const om_node *n, const char *name, om_ints if_absent)
{
    const om_onnx_attr *attr = om_attr(g, n, name, OM_ONNX_ATTR_INTS);
    if (attr && g)
        return list_of(g, attr->ints, attr->count, name);
    om_ints list = {0};
    for (int i = 0; attr && i < OM_MIN(attr->count, OM_MAX_INTS); i++)
        om_push(&list, attr->ints[i]);
    return attr ? list : if_absent;
}

om_value om_attr_vector(om_graph *g, const om_node *n, const char *name)
{
    const om_onnx_attr *attr = om_attr(g, n, name, OM_ONNX_ATTR_FLOATS);
    return attr ? om_const(g, &(om_tensor){om_type_make(OM_F32, OM_INTS(attr->count)), (void *)attr->floats}) : NULL;
}

int om_attr_axis(om_graph *g, const om_node *n, const char *name, int64_t if_absent, int rank)
{
    return om_axis(g, om_attr_int(g, n, name, if_absent), rank);
}

int om_attr_choice(om_graph *g, const om_node *n, const char *name, const char *const *choices)
{
    const char *given = om_attr_string(g, n, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (strcmp(given, choices[i]) == 0)
            return i;
    if (!g)
        return 0;
    const char *listed = choices[0];
    for (int i = 1; listed && choices[i]; i++)
        listed = om_arena_printf(&g->arena, "%s, %s", listed, choices[i]);
    om_fail(g, OM_INVALID, "attribute '%s' is '%s', but must be one of: %s", name, given, listed ? listed : "...");
    return 0;
}

int om_attr_elem_type(om_graph *g, const om_node *n, const char *name, int if_absent)
{
    int64_t given = om_attr_int(g, n, name, if_absent);
    return given > 0 && given <= INT16_MAX ? (int)given : OM_ONNX_UNDEFINED;
}

om_ints om_list_operand(om_graph *g, const om_node *n, const char *name, int index, int moved_in)
{
    if (n->opset < moved_in)
        return om_attr_ints(g, n, name, (om_ints){0});
    return om_has_input(n, index) ? om_input_ints(g, n, index) : (om_ints){0};
}

om_sizes om_sizes_operand(om_graph *g, const om_node *n, const char *name, int index, int moved_in)
{
    if (n->opset >= moved_in && om_has_input(n, index))
        return om_input_sizes(g, n, index);
    return om_fixed_sizes(om_list_operand(g, n, name, index, moved_in));
}

om_ints om_distinct_axes(om_graph *g, om_ints axes, int rank)
{
    om_ints distinct = {0};
    for (int i = 0; i < axes.count; i++) {
        int axis = om_axis(g, axes.at[i], rank);
        if (om_ints_find(distinct, axis) >= 0)
            om_fail(g, OM_INVALID, "axes %s name axis %d twice", om_ints_spell(axes).text, axis);
        om_push(&distinct, axis);
    }
    return om_failed(g) ? (om_ints){0} : distinct;
}

om_value om_ranked_input(om_graph *g, const om_node *n, int index, int lowest, int highest)
{
    om_value x = om_input(g, n, index);
    if (om_rank(x) >= lowest && om_rank(x) <= highest)
        return x;
    const char *bound = lowest == highest ? "" : om_rank(x) < lowest ? "at least " : "at most ";
    return om_fail(g, OM_INVALID, "input %d is %s, but its rank must be %s%d", index, om_value_spell(x).text, bound,
                   om_rank(x) < lowest ? lowest : highest);
}

om_value(om_shaped_input)(om_graph *g, const om_node *n, int index, om_sizes shape)
{
    om_value x = om_optional_input(g, n, index);
    if (!x || om_require_all_eq(om_sizes_of(x), shape))
        return x;
    return om_fail(g, OM_INVALID, "input %d is %s, but its shape must be %s", index, om_value_spell(x).text,
                   om_sizes_spell(shape).text);
}

om_value(om_required_input)(om_graph *g, const om_node *n, int index, om_sizes shape)
{
    return om_has_input(n, index) ? om_shaped_input(g, n, index, shape) : om_input(g, n, index);
}

int64_t om_checked_size(om_graph *g, const char *name, int64_t size)
{
    if (size >= 1 && size <= OM_MAX_ELEMENTS)
        return size;
    om_fail(g, OM_INVALID, "'%s' is %" PRId64 ", but must be from 1 to %" PRId64, name, size, OM_MAX_ELEMENTS);
    return 1;
}

om_size om_positive_size(om_graph *g, const char *name, om_size size)
{
    if (!om_varies(size))
        return om_fixed(om_checked_size(g, name, om_pin(size)));
    if (om_require_le(1, size) && om_require_le(size, OM_MAX_ELEMENTS))
        return size;
    om_fail(g, OM_INVALID, "'%s' is %s, but must be from 1 to %" PRId64, name, om_size_spell(size).text,
            OM_MAX_ELEMENTS);
    return om_fixed(1);
}

int64_t om_attr_size(om_graph *g, const om_node *n, const char *name, int64_t if_absent)
{
    if (if_absent == 0 && !om_has_attr(n, name))
        om_fail(g, OM_INVALID, "the attribute '%s' is missing", name);
    return om_checked_size(g, name, om_attr_int(g, n, name, if_absent));
}

bool om_attr_flag(om_graph *g, const om_node *n, const char *name)
{
    return om_attr_int(g, n, name, 0) != 0;
}
