#include "runtime/variants/declared.h"

#include <string.h>

/* The ends of the range that a program for this size has; or 0 and 0. */
static void find_range(const om_options *options, const om_dim_sizes *dim, int64_t size, int64_t ends[2])
{
    bool padded = false;
    for (int i = 0; i < options->pad_dims.count; i++)
        padded |= strcmp(options->pad_dims.at[i], dim->name) == 0;
    ends[0] = padded ? 1 : OM_MAX(om_smallest(dim), 1);
    ends[1] = dim->range ? om_largest(dim) : 0;
    for (int i = dim->count - 1; padded && i >= 0 && dim->sizes[i] >= size; i--)
        ends[1] = dim->sizes[i];
    if (size < ends[0] || size > ends[1] || ends[0] == ends[1])
        ends[0] = ends[1] = 0;
}

void om_declared_extent(const om_variant *variant, om_extent *out)
{
    const om_unit *unit = variant->unit;
    const om_dim_sizes *dims[OM_MAX_VARYING];
    om_ints sizes = {0};
    out->lower = out->upper = sizes;
    for (int i = 0; i < unit->n_inputs; i++) {
        const om_onnx_value *declared = om_unit_input(unit, i);
        const om_type *type = &variant->inputs[i].type;
        out->axes[i] = om_ints_fill(type->rank, -1);
        for (int axis = 0; axis < type->rank && type->rank == declared->rank && !unit->known[i]; axis++) {
            const om_dim_sizes *dim =
                om_dims_find_axis(&unit->options->dims, declared->name, axis, declared->dim_name[axis]);
            int64_t ends[2] = {0};
            int k = 0;
            if (dim)
                find_range(unit->options, dim, type->dim[axis], ends);
            while (k < sizes.count && (dims[k] != dim || sizes.at[k] != type->dim[axis]))
                k++;
            if (!ends[1] || k == OM_MAX_VARYING)
                continue;
            out->axes[i].at[axis] = k;
            if (k < sizes.count)
                continue;
            dims[k] = dim;
            om_push(&sizes, type->dim[axis]);
            om_push(&out->lower, ends[0]);
            om_push(&out->upper, ends[1]);
        }
    }
}
