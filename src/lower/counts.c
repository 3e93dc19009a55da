/* Sizes that come from data, as lowerings meet them: who bounds them, and choosing between shapes. */
#include <inttypes.h>

#include "base/wildcard.h"
#include "ir/range.h"
#include "lower/scope.h"

enum { LARGEST_INFERRED_BOUND = 1 << 20 }; /* beyond which a range is that of a type, and no one's intention */

bool om_is_data(om_value x)
{
    return !x->known && !x->from_sizes;
}

int64_t om_bound_of(const om_node *n, bool needed)
{
    int64_t most = -1;
    for (const om_onnx_bound *bound = n->model->bounds.at; bound < OM_END(n->model->bounds); bound++) {
        if (*bound->node && (om_matches(bound->node, n->onnx->name) || om_matches(bound->node, n->onnx->op_type)))
            return bound->most;
        most = needed && !*bound->node ? bound->most : most;
    }
    return most;
}

void om_fail_for_bound(om_graph *g, const om_node *n, const char *what, om_value exceeded)
{
    if (exceeded)
        om_fail_at_run_time(
            g, exceeded,
            om_arena_printf(&g->arena, "%s is more than %" PRId64 " for these inputs; convert with a larger --bound",
                            what, om_bound_of(n, true)));
    else
        om_fail(g, OM_UNSUPPORTED, "%s comes from data, and nothing bounds it closely; convert with --bound N", what);
}

/* So that one number gives one count, however it has been cast or reshaped. */
static om_value plainest(om_value x)
{
    while (!x->known && (x->kind == OM_RESHAPE ||
                         (x->kind == OM_CAST && om_dtype_of(x) == OM_I64 && om_is_integer(om_dtype_of(x->in[0])))))
        x = x->in[0];
    return x;
}

om_size om_bounded_size(om_graph *g, const om_node *n, om_value value, om_size own_bound)
{
    value = om_reshape(g, plainest(value), (om_ints){0});
    double high = fmax(om_range_of(g, value).high, 0);
    bool has_own = om_size_high(own_bound) >= 0, is_bounded = has_own || high <= LARGEST_INFERRED_BOUND;
    om_size most =
        has_own && (double)om_size_high(own_bound) <= high ? own_bound : om_fixed((int64_t)fmin(high, OM_MAX_ELEMENTS));
    int64_t given = om_bound_of(n, !is_bounded);
    if (given >= 0 && given < om_size_high(most)) {
        om_fail_for_bound(g, n, "a size", om_binary_scalar(g, OM_GREATER, value, (double)given));
        most = om_fixed(given);
    } else if (given < 0 && !is_bounded) {
        om_fail_for_bound(g, n, "a size", NULL);
    }
    return om_size_from_data(g, om_clip(g, value, 0, (double)om_size_high(most)), most);
}

om_value om_element_of(om_graph *g, om_value list, int64_t at)
{
    for (int i = 0; list->kind == OM_CONCAT && om_rank(list) == 1 && i < list->n_in; at -= om_count(list->in[i++]))
        if (at < om_count(list->in[i]))
            return om_element_of(g, list->in[i], at);
    return om_is_single(list) ? list : om_narrow(g, om_reshape(g, list, OM_INTS(om_count(list))), 0, at, 1);
}

om_sizes om_sizes_from_data(om_graph *g, const om_node *n, om_value list)
{
    om_sizes sizes = {0}, held;
    if (om_count(list) > OM_MAX_RANK)
        om_fail(g, OM_INVALID, "%s has too many entries for a shape", om_value_spell(list).text);
    for (int64_t i = 0; i < om_count(list) && !om_failed(g); i++) {
        om_value element = om_element_of(g, list, i);
        if (om_holds_sizes(g, element, &held)) {
            om_sizes_push(&sizes, held.at[0]);
            continue;
        }
        if (om_range_of(g, element).low < 0)
            om_fail_at_run_time(g, om_binary_scalar(g, OM_LESS, element, 0), "a size is negative for these inputs");
        om_sizes_push(&sizes, om_bounded_size(g, n, element, om_fixed(-1)));
    }
    return sizes;
}

om_value om_either(om_graph *g, om_value condition, om_value a, om_value b)
{
    if (om_rank(a) != om_rank(b))
        return om_fail(g, OM_UNSUPPORTED, "a result is %s or %s as the data decide, and a program needs one rank",
                       om_value_spell(a).text, om_value_spell(b).text);
    om_sizes sizes = om_sizes_of(a);
    for (int axis = 0; axis < sizes.count; axis++) {
        om_size first = om_size_of(a, axis), second = om_size_of(b, axis);
        if (om_same(first, second))
            continue;
        int64_t room = OM_MAX(om_size_high(first), om_size_high(second));
        om_value size = om_select(g, condition, om_size_value(g, OM_I32, first), om_size_value(g, OM_I32, second));
        sizes.at[axis] = om_size_from_data(g, size, om_fixed(room));
        a = om_pad_axis(g, a, axis, 0, om_size_sub(room, first), 0);
        b = om_pad_axis(g, b, axis, 0, om_size_sub(room, second), 0);
    }
    return om_slice(g, om_select(g, condition, a, b), om_sizes_fill(sizes.count, 0), sizes,
                    om_ints_fill(sizes.count, 1));
}
