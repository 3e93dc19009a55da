/* f(reshape(x), reshape(y)) -> reshape(f(x, y)), and the same for transposes, where f is elementwise.
 * It never adds an op, and brings a layout change next to the one that undoes it, and f next to the layer that it can
 * be fused with. Any other operand must be a constant: a single element, one axis, or for a transpose any small one. */
#include "passes/optimise/optimise.h"

static bool is_alike(om_value a, om_value b)
{
    return a->kind == b->kind && om_same_sizes(a, b) && om_same_sizes(a->in[0], b->in[0]) &&
           (a->kind == OM_RESHAPE || om_ints_equal(a->attr->perm, b->attr->perm));
}

/* For a constant that lies along one axis, such as a bias, if the reshape leaves that axis whole. */
static om_value before_reshape(om_graph *g, om_value constant, om_value reshape)
{
    om_sizes from = om_sizes_of(reshape->in[0]);
    om_sizes to = om_sizes_of(reshape);
    int axis = om_ints_find(om_shape(om_with_rank(g, constant, to.count)), om_count(constant));
    om_size step = om_sizes_product(om_sizes_part(to, axis + 1, to.count));
    for (int i = 0; axis >= 0 && i < from.count; i++)
        if (om_same(from.at[i], om_count(constant)) &&
            om_same(om_sizes_product(om_sizes_part(from, i + 1, from.count)), step))
            return om_reshape(g, constant, om_sizes_join(OM_SIZES(from.at[i]), om_sizes_fill(from.count - 1 - i, 1)));
    return NULL;
}

/* What `operand` would be before `layout`, or NULL. */
static om_value before(om_pass *p, om_value operand, om_value layout)
{
    enum { SMALL = 4096 };
    om_graph *g = p->g;
    if (!operand->known)
        return is_alike(operand, layout) ? operand->in[0] : NULL;
    if (om_count(operand) == 1)
        return om_reshape(g, operand, (om_ints){0});
    if (layout->kind == OM_TRANSPOSE && om_count(operand) <= SMALL) {
        om_ints inverse = {0};
        for (int axis = 0; axis < om_rank(layout); axis++)
            om_push(&inverse, om_ints_find(layout->attr->perm, axis));
        return om_transpose(g, om_with_rank(g, operand, om_rank(layout)), inverse);
    }
    return layout->kind == OM_RESHAPE ? before_reshape(g, operand, layout) : NULL;
}

om_value om_sink_layouts(om_pass *p, om_value op)
{
    if (!om_is_elementwise(op))
        return NULL;
    om_value layout = op->in[0];
    if ((!om_is(layout, OM_RESHAPE) && !om_is(layout, OM_TRANSPOSE)) || !om_has_one_use(p, layout) ||
        !om_same_sizes(layout, op))
        return NULL;
    om_value in[OM_MAX_OPERANDS];
    for (int i = 0; i < op->n_in; i++) {
        in[i] = before(p, op->in[i], layout);
        if (!in[i])
            return NULL;
    }
    return om_with_operand(p->g, layout, 0, om_rebuild(p->g, op, in));
}
