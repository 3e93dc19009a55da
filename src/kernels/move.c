/* Kernels that move elements without looking at them. Each describes its movement as a walk. */
#include "kernels/move.h"

#include <string.h>

#include "kernels/kernels.h"

static int64_t stride_of(const om_type *type, int axis)
{
    return om_span(type, axis + 1, type->rank);
}

void om_view_of(om_view *view, om_kind kind, const om_attrs *attr, const om_type *x, const om_type *out)
{
    view->first = 0;
    view->walk.depth = 0;
    for (int i = 0; i < out->rank; i++) {
        int64_t size = out->dim[i], to = stride_of(out, i), from = to;
        if (kind == OM_TRANSPOSE) {
            from = stride_of(x, (int)attr->perm.at[i]);
        } else if (kind == OM_SLICE) {
            view->first += attr->begin.at[i] * stride_of(x, i);
            /* A step that is never taken may be as large as it likes. */
            from = size > 1 ? attr->strides.at[i] * stride_of(x, i) : 0;
        } else if (kind == OM_TILE) {
            size = x->dim[i];
            from = stride_of(x, i);
            om_walk_add(&view->walk, attr->reps.at[i], 0, size * to);
        }
        om_walk_add(&view->walk, size, from, to);
    }
}

om_status om_run_view(const om_call *call)
{
    om_view view;
    om_view_of(&view, call->kind, call->attr, &call->in[0].type, &call->out.type);
    size_t width = om_dtype_size(call->out.type.dtype);
    om_copy_walk(call->out.data, (const char *)call->in[0].data + (size_t)view.first * width, &view.walk, width,
                 call->pool);
    return OM_OK;
}

om_status om_run_concat(const om_call *call)
{
    om_split out = om_split_at(&call->out.type, call->attr->axis);
    size_t width = om_dtype_size(call->out.type.dtype);
    char *to = call->out.data;
    for (int i = 0; i < call->n_in; i++) {
        int64_t run = call->in[i].type.dim[call->attr->axis] * out.inner;
        om_walk walk = {0};
        om_walk_add(&walk, out.outer, run, out.size * out.inner);
        om_walk_add(&walk, run, 1, 1);
        om_copy_walk(to, call->in[i].data, &walk, width, call->pool);
        to += (size_t)run * width;
    }
    return OM_OK;
}

/* The result may be x itself, which a failure leaves as it was. */
om_status om_run_slice_update(const om_call *call)
{
    const om_type *x = &call->in[0].type, *update = &call->in[1].type;
    const int32_t *begin = call->in[2].data, *end = call->in[3].data;
    om_walk block = {0};
    int64_t corner = 0;
    for (int i = 0; i < x->rank; i++) {
        if (begin[i] < 0 || end[i] > x->dim[i] || (int64_t)end[i] - begin[i] != update->dim[i])
            return om_error_set(call->error, OM_INVALID,
                                "an update of size %lld does not fit from %d to %d on axis %d, whose size is %lld; "
                                "check the inputs that the position comes from",
                                (long long)update->dim[i], (int)begin[i], (int)end[i], i, (long long)x->dim[i]);
        om_walk_add(&block, update->dim[i], stride_of(update, i), stride_of(x, i));
        corner += begin[i] * stride_of(x, i);
    }
    size_t width = om_dtype_size(x->dtype);
    if (call->out.data != call->in[0].data)
        memcpy(call->out.data, call->in[0].data, om_type_bytes(x));
    if (om_type_count(update) > 0)
        om_copy_walk((char *)call->out.data + (size_t)corner * width, call->in[1].data, &block, width, call->pool);
    return OM_OK;
}

/* Fills the border on one side of `axis`, for the interior of the axes before it and the whole of those after it.
 * `edge` is the interior's outermost slab on that side, and `outward` is -1 or 1. */
static void pad_side(const om_call *call, int axis, char *edge, int64_t outward, const void *constant)
{
    const om_type *x = &call->in[0].type, *out = &call->out.type;
    int64_t width = (int64_t)om_dtype_size(out->dtype), slab = stride_of(out, axis);
    int64_t count = call->attr->pad.at[2 * axis + (outward > 0)];
    if (count == 0)
        return;
    int64_t reads = call->attr->mode != OM_PAD_CONSTANT;
    int64_t inward = call->attr->mode == OM_PAD_REFLECT ? -outward * slab : 0;
    om_walk walk = {0};
    for (int i = 0; i < axis; i++)
        om_walk_add(&walk, x->dim[i], reads * stride_of(out, i), stride_of(out, i));
    om_walk_add(&walk, count, inward, outward * slab);
    om_walk_add(&walk, slab, reads, 1);
    om_copy_walk(edge + outward * slab * width, reads ? edge + inward * width : constant, &walk, (size_t)width,
                 call->pool);
}

/* Like a cast, except that an integer saturates: the highest int64 is not a double, and arrives as one more. */
static void pad_constant(om_dtype dtype, double value, void *element)
{
    if (om_is_integer(dtype) && value >= om_dtype_highest(dtype)) {
        uint64_t highest = UINT64_MAX >> (64 - 8 * om_dtype_size(dtype) + om_dtype_in(dtype, OM_SIGNED));
        om_convert_elements(dtype, element, OM_U64, &highest, 1);
        return;
    }
    if (om_is_integer(dtype) && value < om_dtype_lowest(dtype))
        value = om_dtype_lowest(dtype);
    om_convert_elements(dtype, element, OM_F64, &value, 1);
}

om_status om_run_pad(const om_call *call)
{
    const om_type *x = &call->in[0].type, *out = &call->out.type;
    const int64_t *pad = call->attr->pad.at;
    int64_t width = (int64_t)om_dtype_size(out->dtype);
    _Alignas(int64_t) char constant[sizeof(int64_t)];
    pad_constant(out->dtype, call->attr->alpha, constant);
    if (om_type_count(x) == 0) {
        om_copy_loop(call->out.data, constant, (om_loop){om_type_count(out), 0, 1}, (size_t)width);
        return OM_OK;
    }

    om_walk interior = {0};
    char *corner = call->out.data;
    for (int64_t i = 0; i < out->rank; i++) {
        om_walk_add(&interior, x->dim[i], stride_of(x, (int)i), stride_of(out, (int)i));
        corner += pad[2 * i] * stride_of(out, (int)i) * width;
    }
    om_copy_walk(corner, call->in[0].data, &interior, (size_t)width, call->pool);
    for (int64_t i = out->rank - 1; i >= 0; i--) {
        int64_t slab = stride_of(out, (int)i) * width;
        pad_side(call, (int)i, corner, -1, constant);
        pad_side(call, (int)i, corner + (x->dim[i] - 1) * slab, 1, constant);
        corner -= pad[2 * i] * slab;
    }
    return OM_OK;
}

om_status om_run_sizes(const om_call *call)
{
    om_convert_elements(call->out.type.dtype, call->out.data, OM_I64, call->attr->size.at,
                        (size_t)call->attr->size.count);
    return OM_OK;
}

om_status om_run_non_zero(const om_call *call)
{
    const uint8_t *mask = call->in[0].data;
    int32_t *positions = call->out.data;
    int64_t found = 0, room = call->out.type.dim[0];
    for (int64_t i = 0; i < call->in[0].type.dim[0] && found < room; i++)
        if (mask[i])
            positions[found++] = (int32_t)i;
    while (found < room)
        positions[found++] = 0;
    return OM_OK;
}

om_status om_run_iota(const om_call *call)
{
    for (int64_t i = 0; i < call->out.type.dim[0]; i++)
        ((int32_t *)call->out.data)[i] = (int32_t)i;
    return OM_OK;
}
