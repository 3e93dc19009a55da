/* Convolution. In general it is a product of the weight and the image, which is unfolded a block at a time. */
#include "kernels/dense/methods.h"

static om_window_geometry window_of(const om_call *call)
{
    return om_window_make(call->attr, &call->in[0].type, &call->out.type, &call->in[1].type);
}

bool om_conv_layout(const om_call *call, om_weight_layout *out)
{
    const om_type *weight = &call->in[1].type;
    const om_window_geometry window = window_of(call);
    out->form = om_suits_winograd(call, &window) ? OM_WINOGRAD : OM_STRIPS;
    out->groups = call->attr->groups;
    out->outputs = (int32_t)(weight->dim[0] / out->groups);
    out->inputs = (int32_t)(weight->dim[1] * window.taps);
    if (om_suits_small_conv(call, &window)) {
        out->form = OM_PANELS_TRANSPOSED;
        return true;
    }
    if (om_window_is_pointwise(&window) &&
        (window.out_count == 1 || om_suits_sgemm(call, out->outputs, window.out_count, out->inputs)))
        return false;
    return out->outputs >= OM_STRIP && !om_suits_depthwise(call, &window);
}

typedef struct convolution {
    int64_t groups;
    int64_t weight_pitch, image_pitch; /* from one group to the next */
} convolution;

static void locate(const void *context, int64_t index, om_product *p)
{
    const convolution *conv = context;
    p->a.data += index % conv->groups * conv->weight_pitch;
    p->b.data += index * conv->image_pitch;
    p->c += index * p->rows * p->columns;
    p->batch = index / conv->groups;
    p->first_row = index % conv->groups * p->rows;
}

om_status om_dense_conv(const om_call *call, const om_packed *packed, const om_epilogue *epilogue)
{
    const om_type *weight = &call->in[1].type;
    const om_window_geometry window = window_of(call);
    if (packed && packed->layout.bits)
        return om_dense_bytes(call, &window, packed, epilogue);
    if (packed && packed->layout.form == OM_PANELS_TRANSPOSED)
        return om_dense_small_conv(call, &window, packed, epilogue);
    if (packed && packed->layout.form == OM_WINOGRAD)
        return om_dense_winograd(call, &window, packed, epilogue);
    if (!packed && om_suits_depthwise(call, &window))
        return om_dense_depthwise(call, &window, epilogue);

    const int64_t groups = call->attr->groups, depth = weight->dim[1] * window.taps;
    om_product p = {.inner = om_inner_for(call->isa),
                    .rows = weight->dim[0] / groups,
                    .columns = window.out_count,
                    .depth = depth,
                    .a = {packed ? packed->data : om_floats_of(&call->in[1]), depth, 1},
                    .b = {om_floats_of(&call->in[0]), window.in_count, 1},
                    .a_packed = packed != NULL,
                    .window = om_window_is_pointwise(&window) ? NULL : &window,
                    .c = call->out.data,
                    .c_row = window.out_count,
                    .epilogue = epilogue};
    convolution conv = {groups, packed ? packed->pitch : p.rows * depth, weight->dim[1] * window.in_count};
    return om_multiply_batch(call, &p, call->out.type.dim[0] * groups, locate, &conv);
}
