/* What making a template, judging it and writing it have in common. */
#include "passes/template.h"

#include "ir/window.h"
#include "passes/pass.h"

/* A slice that runs to the end says so. Backwards nothing else can reach element 0, and forwards it keeps the op the
 * same for every size. */
om_bounds om_bounds_of(om_value slice)
{
    om_bounds b = {.begin = slice->attr->begin};
    for (int i = 0; i < om_rank(slice); i++) {
        int64_t size = slice->attr->size.at[i];
        int64_t stride = size == 1 ? 1 : slice->attr->strides.at[i];
        int64_t last = b.begin.at[i] + (size - 1) * stride;
        bool reaches_end = last + stride < 0 || last + stride >= om_dim(slice->in[0], i);
        om_push(&b.strides, stride);
        om_push(&b.to_end, reaches_end);
        om_push(&b.end, reaches_end ? 0 : last + (stride > 0 ? 1 : -1));
    }
    return b;
}

om_ints om_same_padding(om_value op, om_value x)
{
    om_ints pad = {0};
    for (int i = 0; i < op->attr->strides.count; i++) {
        int64_t size = om_dim(x, i + 2);
        int64_t stride = op->attr->strides.at[i];
        int64_t total = OM_MAX((size - 1) / stride * stride + om_window_extent(op, i) - size, 0);
        om_push(&pad, total / 2);
        om_push(&pad, total - total / 2);
    }
    return pad;
}

static om_digest add_value(om_digest digest, om_value value)
{
    return value ? om_digest_add(digest, &value->digest, sizeof value->digest) : digest;
}

static om_digest add_form(om_digest digest, const om_form *form)
{
    digest = add_value(om_digest_add_ints(digest, OM_INTS(form->kind, form->varying, form->pinned)), form->source);
    switch (form->kind) {
    case OM_FORM_AXES:
        return om_digest_add_ints(digest, OM_INTS(form->axes.dropped, form->axes.added));
    case OM_FORM_FLATTEN:
        return om_digest_add_ints(digest, OM_INTS(form->flatten_at));
    case OM_FORM_SLICE:
        return om_digest_add_ints(om_digest_add_ints(digest, form->slice.begin), form->slice.end);
    case OM_FORM_WINDOW:
        return om_digest_add_ints(om_digest_add_ints(digest, OM_INTS(form->window.same)), form->window.pad);
    case OM_FORM_BLOCKS:
        return om_digest_add_ints(digest, OM_INTS(form->blocks.place, form->blocks.into_image, form->blocks.size));
    case OM_FORM_BROADCAST:
        for (int i = 0; i < form->broadcast.reps.count; i++) {
            om_axis_of like = form->broadcast.like[i];
            digest = add_value(om_digest_add_ints(digest, OM_INTS(form->broadcast.reps.at[i], like.axis)), like.value);
        }
        return digest;
    default:
        return digest;
    }
}

om_digest om_template_digest(const om_template *t)
{
    om_digest digest = om_graph_digest(t->graph);
    for (int i = 0; i < t->count; i++)
        digest = add_form(add_value(digest, t->order[i]), t->forms[t->order[i]->id]);
    return digest;
}

om_ints om_open_shape(om_value op, unsigned varying)
{
    om_ints shape = om_shape(op);
    if (varying)
        shape.at[__builtin_ctz(varying)] = -1;
    return shape;
}

om_ints om_list_axes(unsigned axes)
{
    om_ints list = {0};
    for (int axis = 0; axis < OM_MAX_RANK; axis++)
        if (om_has_axis(axes, axis))
            om_push(&list, axis);
    return list;
}

om_ints om_with_unit_axes(om_ints shape, unsigned axes)
{
    om_ints out = {0};
    for (int from = 0; from < shape.count || om_has_axis(axes, out.count);)
        om_push(&out, om_has_axis(axes, out.count) ? 1 : shape.at[from++]);
    return out;
}

om_ints om_without_axes(om_ints shape, unsigned axes)
{
    om_ints out = {0};
    for (int i = 0; i < shape.count; i++)
        if (!om_has_axis(axes, i))
            om_push(&out, shape.at[i]);
    return out;
}

om_status om_blame(om_value op, const char *cause, om_error *error)
{
    om_error_format(error, OM_UNSUPPORTED, "%s", cause);
    if (op->origin)
        om_error_prefix(error, "%s '%s'", op->origin->op_type, op->origin->name);
    return OM_UNSUPPORTED;
}
