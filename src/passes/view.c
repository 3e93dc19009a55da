#include "passes/view.h"

void om_append_run(om_strided_view *v, int64_t size, int64_t step)
{
    om_push(&v->sizes, size);
    om_push(&v->steps, step);
}

bool om_cut_runs(om_strided_view v, om_ints shape, om_strided_view *out, int *first)
{
    *out = (om_strided_view){0};
    for (int axis = 0, run = 0; axis < shape.count; axis++) {
        first[axis] = out->sizes.count;
        for (int64_t left = shape.at[axis]; left > 1;) {
            int64_t size = OM_MIN(left, v.sizes.at[run]);
            if (left % size || v.sizes.at[run] % size || out->sizes.count == OM_MAX_INTS)
                return false;
            v.sizes.at[run] /= size;
            om_append_run(out, size, v.steps.at[run] * v.sizes.at[run]);
            left /= size;
            run += v.sizes.at[run] == 1;
        }
    }
    first[shape.count] = out->sizes.count;
    return true;
}

static bool follow_transpose(om_strided_view *v, om_value transpose)
{
    om_strided_view pieces;
    int first[OM_MAX_RANK + 1];
    if (!om_cut_runs(*v, om_shape(transpose->in[0]), &pieces, first))
        return false;
    *v = (om_strided_view){0};
    for (int i = 0; i < om_rank(transpose); i++) {
        int64_t axis = transpose->attr->perm.at[i];
        for (int k = first[axis]; k < first[axis + 1]; k++) {
            int last = v->sizes.count - 1;
            if (last >= 0 && v->steps.at[last] == pieces.sizes.at[k] * pieces.steps.at[k]) {
                v->sizes.at[last] *= pieces.sizes.at[k];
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
    om_append_run(out, om_count(chain[0]), 1);
    for (int i = length - 1; i >= 0; i--)
        if (chain[i]->kind == OM_TRANSPOSE && !follow_transpose(out, chain[i]))
            return false;
    return true;
}

void om_merge_transposed_axes(om_value transpose, om_ints *shape, om_ints *perm)
{
    om_value x = transpose->in[0];
    om_ints order = {0};
    for (int i = 0; i < om_rank(x); i++)
        if (om_dim(transpose, i) != 1)
            om_push(&order, transpose->attr->perm.at[i]);
    om_ints starts = {0}; /* the axis of x at which each run begins */
    *shape = *perm = (om_ints){0};
    for (int axis = 0, previous = -2; axis < om_rank(x); axis++) {
        int position = om_ints_find(order, axis);
        if (position < 0)
            continue;
        if (position != previous + 1) {
            om_push(&starts, axis);
            om_push(shape, 1);
        }
        shape->at[shape->count - 1] *= om_dim(x, axis);
        previous = position;
    }
    for (int i = 0; i < order.count; i++)
        if (om_ints_find(starts, order.at[i]) >= 0)
            om_push(perm, om_ints_find(starts, order.at[i]));
}
