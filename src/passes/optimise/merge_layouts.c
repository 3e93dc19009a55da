/* A chain of reshapes and transposes -> at most a reshape, a transpose and a reshape, if that is fewer ops. */
#include "passes/optimise/optimise.h"
#include "passes/view.h"

enum { LONGEST_CHAIN = 6 };

/* The step of an axis of size 1, which goes first in the source. */
#define OUTERMOST om_fixed(0)

/* Steps are products of sizes, so the outer of two is a multiple of the inner. */
static bool lies_outside(om_size step, om_size other)
{
    return !om_same(step, other) && om_divides(other, step, NULL);
}

/* Makes each run of `v` an axis of the source, in the order in which they lie there, and transposes those. */
static om_value realise(om_graph *g, om_value source, om_strided_view v)
{
    om_sizes shape = v.sizes;
    om_ints perm = om_ints_fill(v.sizes.count, 0);
    for (int i = 0; i < v.sizes.count; i++) {
        for (int k = 0; k < v.sizes.count; k++)
            perm.at[i] +=
                lies_outside(v.steps.at[k], v.steps.at[i]) || (om_same(v.steps.at[k], v.steps.at[i]) && k < i);
        shape.at[perm.at[i]] = v.sizes.at[i];
    }
    return om_transpose(g, om_reshape(g, source, shape), perm);
}

/* With one run for each axis of the result, no reshape need follow. */
static om_value in_axes_of_result(om_graph *g, om_value source, om_strided_view v, om_value op)
{
    om_strided_view pieces;
    om_strided_view axes = {0};
    int first[OM_MAX_RANK + 1];
    if (!om_cut_runs(v, om_sizes_of(op), &pieces, first))
        return NULL;
    for (int i = 0; i < om_rank(op); i++) {
        if (first[i + 1] - first[i] > 1)
            return NULL;
        om_append_run(&axes, om_size_of(op, i), om_is_unit(op, i) ? OUTERMOST : pieces.steps.at[first[i]]);
    }
    return realise(g, source, axes);
}

/* With whole axes of the source in each run, no reshape need come first. */
static om_value in_axes_of_source(om_graph *g, om_value source, const om_strided_view *v, om_value op)
{
    om_ints order = {0};
    om_ints units = {0};
    for (int run = 0; run < v->sizes.count; run++) {
        om_size covered = om_fixed(1);
        om_size span = om_size_mul(v->steps.at[run], v->sizes.at[run]);
        for (int axis = 0; axis < om_rank(source); axis++) {
            om_size step = om_sizes_product(om_sizes_part(om_sizes_of(source), axis + 1, om_rank(source)));
            om_size size = om_size_of(source, axis);
            if (om_same(size, 1) && run == 0)
                om_push(&units, axis);
            if (!om_same(size, 1) && om_divides(v->steps.at[run], step, NULL) &&
                om_divides(om_size_mul(step, size), span, NULL)) {
                om_push(&order, axis);
                covered = om_size_mul(covered, size);
            }
        }
        if (!om_same(covered, v->sizes.at[run]))
            return NULL;
    }
    /* Axes of size 1 go where the result has them, so that no reshape need follow either. */
    om_ints perm = {0};
    for (int i = 0, unit = 0, other = 0; i < om_rank(source); i++) {
        bool take_unit = other == order.count || (unit < units.count && om_is_unit(op, i));
        om_push(&perm, take_unit ? units.at[unit++] : order.at[other++]);
    }
    return om_transpose(g, source, perm);
}

static int ops_after(om_value value, om_value source)
{
    int count = 0;
    for (; value != source && om_is_layout(value) && count <= LONGEST_CHAIN; count++)
        value = value->in[0];
    return value == source ? count : LONGEST_CHAIN;
}

om_value om_merge_layouts(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    om_value chain[LONGEST_CHAIN];
    om_value source = op;
    int length = 0;
    for (; length < LONGEST_CHAIN && om_is_layout(source) && (!length || om_has_one_use(p, source)); length++) {
        chain[length] = source;
        source = source->in[0];
    }
    om_strided_view v;
    if (length < 2 || om_is_single(op) || !om_follow_layouts(chain, length, &v))
        return NULL;

    om_value candidates[] = {in_axes_of_source(g, source, &v, op), in_axes_of_result(g, source, v, op),
                             v.sizes.count <= OM_COREML_MAX_RANK ? realise(g, source, v) : NULL};
    om_value best = NULL;
    for (int i = 0; i < OM_COUNT(candidates); i++) {
        om_value candidate = candidates[i] ? om_reshape(g, candidates[i], om_sizes_of(op)) : NULL;
        if (candidate && ops_after(candidate, source) < length) {
            best = candidate;
            length = ops_after(candidate, source);
        }
    }
    return best;
}
