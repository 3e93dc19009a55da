#include "lower/size_inputs.h"

#include <math.h>
#include <string.h>

#include "ir/constant.h"

/* The shape is [the value if it is positive, its magnitude if it is negative, 0]. */
enum { STAND_IN_RANK = 3 };

static bool declares_one_integer(const om_onnx_value *declared)
{
    return declared->form == OM_ONNX_TENSOR && om_dtype_in(om_onnx_dtype(declared->elem_type), OM_SIGNED) &&
           (declared->rank == 0 || (declared->rank == 1 && declared->dim[0] == 1));
}

bool om_is_size_input(const om_onnx_model *model, int value)
{
    const om_onnx_graph *graph = &model->graph;
    for (const om_onnx_node *node = graph->nodes; node < graph->nodes + graph->n_nodes; node++) {
        int length = strcmp(node->op_type, "ConstantOfShape") == 0 ? 0 : strcmp(node->op_type, "Range") == 0 ? 1 : -1;
        if (length >= 0 && length < node->n_in && node->in[length] == value && !node->domain[0])
            return declares_one_integer(&model->values.at[value]);
    }
    return false;
}

om_status om_size_as_shape(const om_tensor *input, om_tensor *out, om_error *error)
{
    if (om_type_count(&input->type) != 1)
        return om_error_set(error, OM_INVALID, "it is %s, but must be one number", om_type_spell(&input->type).text);
    double size = om_element_double(input, 0);
    if (fabs(size) > (double)OM_MAX_ELEMENTS)
        return om_error_set(error, OM_UNSUPPORTED, "it holds %.0f, which is beyond any size", size);
    *out = (om_tensor){om_type_make(input->type.dtype, OM_INTS((int64_t)fmax(size, 0), (int64_t)fmax(-size, 0), 0))};
    return OM_OK;
}

int64_t om_size_in_shape(const om_type *type)
{
    return type->dim[0] - type->dim[1];
}

om_value om_read_size_input(om_graph *g, const om_onnx_model *model, int value, om_value input)
{
    if (om_rank(input) != STAND_IN_RANK || !om_same(om_size_of(input, 2), 0) || !om_is_size_input(model, value))
        return input;
    om_sizes size = OM_SIZES(om_size_sub(om_size_of(input, 0), om_size_of(input, 1)));
    return om_size_tensor(g, om_dtype_of(input), om_ints_fill(model->values.at[value].rank, 1), size);
}
