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
