/* The order of optimisation. Common subexpressions, dead code and constants need no pass; see ir/graph.h. */
#include "passes/optimise/optimise.h"

#include <math.h>

#include "ir/print.h"
#include "passes/scaling.h"

enum { MOST_ROUNDS = 6 };

bool om_is_near(om_dtype dtype, double constant, double expected)
{
    return fabs(constant - expected) <= fabs(expected) * (dtype == OM_F16 ? 1e-3 : 2e-5);
}

om_value om_square_root_of(om_graph *g, om_value value)
{
    double exponent = 0;
    if (om_is(value, OM_MUL) && value->in[0] == value->in[1])
        return value->in[0];
    return om_is_scalar_op(g, value, OM_POW, &exponent) && exponent == 2 ? value->in[0] : NULL;
}

void om_optimise(om_graph *g)
{
    /* Recognition goes first, while the patterns are as the exporter left them. */
    static const om_named_rule recognise[] = {
        {"fuse_activations", om_fuse_activations},
        {"fuse_layer_norm", om_fuse_layer_norm},
        {"replace_nan_guard", om_replace_nan_guard},
        {"hoist_modulation", om_hoist_modulation},
        {0},
    };
    static const om_named_rule tidy[] = {
        {"simplify_arithmetic", om_simplify_arithmetic},
        {"cancel_casts", om_cancel_casts},
        {"guard_cast", om_guard_cast},
        {"simplify_gather_nd", om_simplify_gather_nd},
        {"fuse_attention", om_fuse_attention},
        {"group_heads", om_group_heads},
        {"fold_pads", om_fold_pads},
        {"hoist_pointwise_conv", om_hoist_pointwise_conv},
        {"fuse_linear", om_fuse_linear},
        {"fold_affine", om_fold_affine},
        {"sink_layouts", om_sink_layouts},
        {"merge_layouts", om_merge_layouts},
        {0},
    };
    static const om_named_rule finish[] = {{"keep_sums_exact", om_keep_sums_exact}, {0}};
    om_rewrite(g, recognise, NULL);
    for (int round = 0; round < MOST_ROUNDS && om_rewrite(g, tidy, NULL); round++)
        continue;
    om_rewrite(g, finish, NULL);
    om_graph_dump(g, "optimise");
}
