/* A value whose sizes vary, as a static tensor with a layout for each axis; and the rules that give one for each op.
 *
 * Whatever the padding holds, NaN included, every position of a rule's result has the element that the op defines. */
#ifndef OM_PASSES_PADDING_PADDED_H
#define OM_PASSES_PADDING_PADDED_H

#include "ir/table.h"
#include "passes/padding/layout.h"

typedef struct om_padded {
    om_value value;
    om_layout axes[OM_MAX_RANK];
    bool from_data;  /* else it follows from sizes and constants, and is cheap to rearrange */
    unsigned filled; /* a bit for each axis whose padding is known to hold `fill`, where no other axis has padding */
    double fill;
    bool is_finite; /* its padding is known to be, so a factor of 0 or a mask cancels it */
} om_padded;

#define OM_ALL_AXES (~0U)

/* A bit for each axis that has padding. */
unsigned om_padded_axes(const om_padded *x);
/* A result with the layouts of `like`, whose padding is junk. */
om_padded om_padded_like(const om_padded *like, om_value value);

/* x with an axis in another layout of the same size. */
om_padded om_arrange(om_padder *p, om_padded x, int axis, om_layout layout);
om_padded om_make_dense(om_padder *p, om_padded x, int axis);
/* A new axis in `layout`, whose slots hold those positions of x that the int32 vector `positions` gives. */
om_padded om_take(om_padder *p, om_padded x, int axis, om_layout layout, om_value positions);

/* Gives the same layout to `axes[i]` of each operand, which are equal in size, or of size 1 if they broadcast. An axis
 * of -1 is left out. Returns that layout. */
om_layout om_align(om_padder *p, om_padded *operands, const int *axes, int count);
/* The same for each of the `rank` - `skip` leading axes that the operands broadcast to. It fills those of `out`. */
void om_align_leading(om_padder *p, om_padded *operands, int count, int rank, int skip, om_padded *out);

/* True where none of `axes` is padding. It broadcasts to x. */
om_value om_occupied(om_padder *p, const om_padded *x, unsigned axes);
/* x with `fill` in the padding of `axes`. */
om_padded om_fill_padding(om_padder *p, om_padded x, unsigned axes, double fill);
/* What an op that mixes along an axis needs in its padding. */
double om_neutral_element(om_value op);

/* `op` is the symbolic op, and `in` are its operands, which a rule may overwrite. */
typedef om_padded om_padding_rule(om_padder *p, om_value op, om_padded *in);

/* movement.c */
om_padding_rule om_pad_elementwise, om_pad_reshape, om_pad_transpose, om_pad_slice, om_pad_concat, om_pad_tile,
    om_pad_pad;
om_padding_rule om_pad_sizes, om_pad_iota, om_pad_random;
/* indexing.c */
om_padding_rule om_pad_non_zero, om_pad_gather, om_pad_gather_along_axis, om_pad_scatter, om_pad_scatter_along_axis;
/* mixing.c */
om_padding_rule om_pad_reduction, om_pad_along_axis, om_pad_ordering, om_pad_norm, om_pad_linear, om_pad_matmul;
om_padding_rule om_pad_attention, om_pad_window, om_pad_recurrence, om_pad_result;

/* counts.c. The first makes an output's padding zeros along `axis`, and adds an output with its size. The second adds
 * one that tells which check has failed, if there are any. */
om_padded om_count_output_axis(om_padder *p, int output, om_padded x, int axis);
void om_add_fault_output(om_padder *p);

/* Rewrites the symbolic ops that no rule takes as they are. */
void om_prepare_for_padding(om_graph *g);

#endif
