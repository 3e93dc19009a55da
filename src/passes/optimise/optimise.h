/* The rules of om_optimise, and the pattern matching that they share. A rule may round differently from the ops that
 * it replaces, as any fused kernel does, but computes the same real function. */
#ifndef OM_PASSES_OPTIMISE_OPTIMISE_H
#define OM_PASSES_OPTIMISE_OPTIMISE_H

#include "passes/pass.h"

/* Recognising what exporters spell out. */
om_rule om_fuse_activations, om_fuse_layer_norm, om_replace_nan_guard, om_hoist_modulation;

/* Tidying. */
om_rule om_simplify_arithmetic, om_cancel_casts, om_guard_cast, om_simplify_gather_nd;
om_rule om_merge_layouts, om_sink_layouts;
om_rule om_fuse_linear, om_fold_affine, om_fold_pads, om_hoist_pointwise_conv, om_fuse_attention, om_group_heads;

/* Once nothing else changes. */
om_rule om_keep_sums_exact;

/* Whether a constant from a model is `expected`, as nearly as exporters write it in that dtype. */
bool om_is_near(om_dtype dtype, double constant, double expected);

/* x, if `value` is x * x or pow(x, 2); else NULL. */
om_value om_square_root_of(om_graph *g, om_value value);

#endif
