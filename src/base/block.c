/* Copying between tensors of different shapes. */
#include "base/tensor.h"

#include <string.h>

bool om_fits_within(const om_type *inner, const om_type *outer)
{
    bool fits = inner->rank == outer->rank;
    for (int axis = 0; fits && axis < inner->rank; axis++)
        fits = inner->dim[axis] <= outer->dim[axis];
    return fits;
}

typedef struct {
    om_ints extents;
    size_t to[OM_MAX_RANK], from[OM_MAX_RANK]; /* strides, in bytes */
    int whole;                                 /* from this axis on, the block is one run of bytes on both sides */
    size_t run;
} block;

static void copy_from_axis(const block *b, int axis, char *to, const char *from)
{
    if (axis == b->whole)
        memcpy(to, from, b->run);
    for (size_t i = 0; axis < b->whole && i < (size_t)b->extents.at[axis]; i++)
        copy_from_axis(b, axis + 1, to + i * b->to[axis], from + i * b->from[axis]);
}

void om_copy_block(const om_tensor *to, om_ints at, const om_tensor *from, om_ints extents)
{
    block b = {extents, .whole = extents.count, .run = om_dtype_size(to->type.dtype)};
    size_t to_stride = b.run, from_stride = b.run, offset = 0;
    for (int axis = extents.count - 1; axis >= 0; axis--) {
        b.to[axis] = to_stride;
        b.from[axis] = from_stride;
        if (b.whole == axis + 1 && to_stride == b.run && from_stride == b.run) {
            b.whole = axis;
            b.run *= (size_t)extents.at[axis];
        }
        offset += axis < at.count ? (size_t)at.at[axis] * to_stride : 0;
        to_stride *= (size_t)to->type.dim[axis];
        from_stride *= (size_t)from->type.dim[axis];
    }
    if (om_ints_product(extents))
        copy_from_axis(&b, 0, (char *)to->data + offset, from->data);
}

void om_pad_with_zeros(const om_tensor *to, const om_tensor *from)
{
    if (om_type_count(&to->type) > om_type_count(&from->type))
        memset(to->data, 0, om_type_bytes(&to->type));
    om_copy_block(to, (om_ints){0}, from, om_type_shape(&from->type));
}
