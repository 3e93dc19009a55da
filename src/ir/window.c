#include "ir/window.h"

bool om_has_window(om_value op)
{
    return op->kind == OM_CONV || op->kind == OM_MAX_POOL || op->kind == OM_AVG_POOL;
}

int64_t om_window_extent(om_value op, int axis)
{
    if (op->kind != OM_CONV)
        return op->attr->kernel_sizes.at[axis];
    return (om_dim(op->in[1], axis + 2) - 1) * op->attr->dilations.at[axis] + 1;
}

om_size om_same_padding(om_size size, int64_t extent, int64_t stride)
{
    return om_size_max(om_size_sub(extent - 1, om_size_mod(om_size_sub(size, 1), stride)), 0);
}

bool om_is_padded_same(om_value op)
{
    om_sizes pad = OM_ATTR_SIZES(op->attr, pad);
    for (int i = 0; i < op->attr->strides.count; i++) {
        om_size total = om_same_padding(om_size_of(op->in[0], 2 + i), om_window_extent(op, i), op->attr->strides.at[i]);
        om_size before = om_size_div(total, 2);
        if (!om_same(pad.at[2 * i], before) || !om_same(pad.at[2 * i + 1], om_size_sub(total, before)))
            return false;
    }
    return true;
}
