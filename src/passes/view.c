#include "passes/view.h"

void om_append_run(om_strided_view *v, om_size size, om_size step)
{
    om_sizes_push(&v->sizes, size);
    om_sizes_push(&v->steps, step);
}

bool om_cut_runs(om_strided_view v, om_sizes shape, om_strided_view *out, int *first)
{
    *out = (om_strided_view){0};
    for (int axis = 0, run = 0; axis < shape.count; axis++) {
        first[axis] = out->sizes.count;
        for (om_size left = shape.at[axis]; !om_same(left, 1);) {
            if (run == v.sizes.count || out->sizes.count == OM_MAX_INTS)
                return false;
            om_size *whole = &v.sizes.at[run];
            om_size size = om_divides(left, *whole, NULL) ? left : *whole;
            if (!om_divides(size, left, &left) || !om_divides(size, *whole, whole))
                return false;
            om_append_run(out, size, om_size_mul(v.steps.at[run], *whole));
            run += om_same(*whole, 1);
        }
    }
    first[shape.count] = out->sizes.count;
    return true;
}

static bool follow_transpose(om_strided_view *v, om_value transpose)
{
    om_strided_view pieces;
    int first[OM_MAX_RANK + 1];
    if (!om_cut_runs(*v, om_sizes_of(transpose->in[0]), &pieces, first))
        return false;
    *v = (om_strided_view){0};
    for (int i = 0; i < om_rank(transpose); i++) {
        int64_t axis = transpose->attr->perm.at[i];
        for (int k = first[axis]; k < first[axis + 1]; k++) {
            int last = v->sizes.count - 1;
            if (last >= 0 && om_same(v->steps.at[last], om_size_mul(pieces.sizes.at[k], pieces.steps.at[k]))) {
                v->sizes.at[last] = om_size_mul(v->sizes.at[last], pieces.sizes.at[k]);
                v->steps.at[last] = pieces.steps.at[k];
            } else {
                om_append_run(v, pieces.sizes.at[k], pieces.steps.at[k]);
            }
        }
    }
    return true;
}

bool om_follow_layouts(const om_value *chain, int length, om_strided_view *out)
{
    *out = (om_strided_view){0};
    om_append_run(out, om_total(chain[length - 1]), om_fixed(1));
    for (int i = length - 1; i >= 0; i--)
        if (chain[i]->kind == OM_TRANSPOSE && !follow_transpose(out, chain[i]))
            return false;
    return true;
}

void om_merge_transposed_axes(om_value transpose, om_sizes *shape, om_ints *perm)
{
    om_value x = transpose->in[0];
    om_ints order = {0};
    for (int i = 0; i < om_rank(x); i++)
        if (!om_is_unit(transpose, i))
            om_push(&order, transpose->attr->perm.at[i]);
    om_ints starts = {0}; /* the axis of x at which each run begins */
    *shape = (om_sizes){0};
    *perm = (om_ints){0};
    for (int axis = 0, previous = -2; axis < om_rank(x); axis++) {
        int position = om_ints_find(order, axis);
        if (position < 0)
            continue;
        if (position != previous + 1) {
            om_push(&starts, axis);
            om_sizes_push(shape, 1);
        }
        shape->at[shape->count - 1] = om_size_mul(shape->at[shape->count - 1], om_size_of(x, axis));
        previous = position;
    }
    for (int i = 0; i < order.count; i++)
        if (om_ints_find(starts, order.at[i]) >= 0)
            om_push(perm, om_ints_find(starts, order.at[i]));
}
