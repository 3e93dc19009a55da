/* What the files of ir/ share with one another and with nobody else. */
#ifndef OM_IR_INTERNAL_H
#define OM_IR_INTERNAL_H

#include "base/map.h"
#include "ir/build.h"
#include "ir/guard.h"
#include "ir/table.h"

/* An op on known operands folds as it is built if it and they have at most this many elements. */
enum { OM_SMALL_CONSTANT = 1024 };

/* An op and the notes that the graph keeps on it. */
typedef struct om_cell {
    om_op op;
    const void *data; /* aligned elements: forced, or alive during one evaluation */
    bool temporary;   /* `data` is from malloc */
    int visit;        /* the last walk that reached it */
    int readers;      /* during an evaluation: the operands that have yet to read `data` */
    int depth;        /* during an evaluation: the longest chain of ops that were computed for it */
    double sources;   /* of a known op: about how many elements of constants it is made from */
    bool has_range, scanned;
    om_range range;
    double largest_finite; /* once its elements have been scanned */
} om_cell;

struct om_graph_state {
    om_cell placeholder;
    om_weight placeholder_weight;
    om_map by_digest; /* to ids */
    OM_LIST(om_value) ops;
    OM_LIST(void *) forced; /* from malloc */
    size_t checkpoint_bytes;
    int visit;
    om_scratch scratch;
};

static inline om_cell *om_cell_of(om_value value)
{
    return (om_cell *)value;
}

static inline om_value om_placeholder(const om_graph *g)
{
    return &g->state->placeholder.op;
}

/* The op that has this digest, or NULL. */
om_value om_find_op(const om_graph *g, om_digest digest);
/* Adds a copy of `op`, whose pointers must already live as long as the graph. */
om_value om_add_op(om_graph *g, const om_op *op);

/* The ops that `roots` reach without entering one for which `stop` holds, operands first. The caller frees `at`. */
typedef struct om_reached {
    om_value *at;
    int count;
} om_reached;
om_reached om_reach(om_graph *g, const om_value *roots, int n_roots, bool (*stop)(om_value));

/* The data of an OM_CONST under another shape. */
om_value om_reshape_const(om_graph *g, om_value constant, const om_type *type);
/* Whether a constant of this type may be computed from operands of `operand_bytes`. If not, records the error. */
bool om_check_folded_size(om_graph *g, const om_type *type, size_t operand_bytes);
/* Whether `op`, whose operands are known, makes so much of so little that the program should compute it. */
bool om_is_blown_up(const om_op *op);
/* About how many elements of constants a known op is made from. */
double om_count_sources(const om_op *op);
/* A reshape or transpose of an OM_LUT_TO_DENSE as one of its indices; NULL if that would mix the palettes' runs. */
om_value om_move_palette(om_graph *g, const om_op *move);
/* A small `op` on constants and sizes as an OM_SIZES_VALUE or a constant, or NULL if expressions cannot say it. */
om_value om_fold_sizes(om_graph *g, const om_op *op);
/* For such an op that only moves elements: where each of its own lies among those of its operands, taken in a row. */
bool om_moved_elements(om_graph *g, const om_op *op, om_ints *out);
/* Likewise within one operand of an elementwise op. */
bool om_broadcast_elements(om_graph *g, om_value operand, const om_op *op, om_ints *out);
/* What a few floats that come from sizes are as integers, if expressions can say that. */
bool om_truncate_ratios(om_graph *g, om_value x, om_sizes *out);
/* For a gather whose indices come from sizes: a slice, if they count up one by one. Else NULL, after requiring that the
 * largest is in range, where that can be told. */
om_value om_gather_by_lattice(om_graph *g, const om_op *op);
/* A copy of the list's expressions in the graph's arena, or NULL if no size varies. */
const om_expr *const *om_keep_expressions(om_graph *g, const om_sizes *sizes);
/* What stands for the empty `op`: a constant, or a tile of one where other axes vary. */
om_value om_nothing_like(om_graph *g, const om_op *op);
/* Runs the kernel of `op` on these tensors, and records a failure. */
void om_run_folding(om_graph *g, const om_op *op, const om_tensor *in, om_tensor out);
/* Gives back the pages of a large mapped weight. */
void om_release_constant(om_value op);
/* False, with the error recorded, unless `value` is known and nothing has failed. */
bool om_expect_known(om_graph *g, om_value value);
/* The result of a small `op` on constants. */
om_value om_fold(om_graph *g, const om_op *op);

om_type_rule om_type_input, om_type_same, om_type_cast, om_type_binary, om_type_comparison, om_type_select;
om_type_rule om_type_reshape, om_type_transpose, om_type_slice, om_type_concat, om_type_tile, om_type_pad;
om_type_rule om_type_gather, om_type_gather_along_axis, om_type_gather_nd, om_type_scatter, om_type_scatter_along_axis;
om_type_rule om_type_slice_update;
om_type_rule om_type_reduce, om_type_arg_reduce, om_type_along_axis, om_type_argsort;
om_type_rule om_type_layer_norm, om_type_instance_norm, om_type_matmul, om_type_linear, om_type_attention;
om_type_rule om_type_conv, om_type_pool, om_type_upsample, om_type_dequantize, om_type_move_blocks;
om_type_rule om_type_recurrent, om_type_lstm, om_type_result;

om_type_rule om_type_runs;
om_range_rule om_range_entries;

om_simplifier om_simplify_elementwise, om_simplify_reshape, om_simplify_transpose, om_simplify_slice;
om_simplifier om_simplify_concat, om_simplify_tile, om_simplify_pad, om_simplify_gather, om_simplify_scatter;
om_simplifier om_simplify_reduction, om_simplify_same_count, om_simplify_conv, om_simplify_attention,
    om_simplify_ramp_lookup;

om_range_rule om_range_any, om_range_unit, om_range_fraction, om_range_moved, om_range_position, om_range_pad;
om_range_rule om_range_abs, om_range_exp, om_range_sqrt, om_range_cast, om_range_rounded, om_range_clip, om_range_relu,
    om_range_select;
om_range_rule om_range_add, om_range_sub, om_range_mul, om_range_real_div, om_range_floor_div, om_range_pow;
om_range_rule om_range_maximum, om_range_minimum, om_range_sum, om_range_mean, om_range_product, om_range_dot;
om_range_rule om_range_scatter, om_range_updated, om_range_dequantize, om_range_sizes, om_range_iota;

/* For type rules: records OM_INVALID, naming the op and its operands' types before the cause. */
om_sized_type om_type_error(om_graph *g, const om_op *op, const char *format, ...) OM_PRINTF(3, 4);
/* Whether `list` has `count` items, each from `lowest` to OM_MAX_ELEMENTS. If not, records a type error. */
bool om_expect_ints(om_graph *g, const om_op *op, const char *name, const om_ints *list, int count, int64_t lowest);
bool om_expect_sizes(om_graph *g, const om_op *op, const char *name, om_sizes list, int count);

static inline om_sized_type om_type_of(om_value x)
{
    return (om_sized_type){om_dtype_of(x), om_sizes_of(x)};
}

#endif
