/* softmax(scores + mask)  ->  softmax(scores + max(mask - max(mask), -16384))        log(softmax(x))  ->  x - lse(x)
 *
 * A mask is whatever joins the logits without coming from a layer, and may be large: through sums, selections, scales
 * and reshapes, in any order. It is gathered into one float32 term, which all layers share. A softmax does not see a
 * shift of its row, and after the shift all that is far below 0 is as good as infinite. So nothing depends on guessing
 * whether a large value means "hidden". The result is finite, since the Neural Engine mishandles infinities. */
#include "passes/precision/safe_forms.h"

#include <float.h>
#include <math.h>

#include "ir/range.h"
#include "passes/scaling.h"

#define HARMLESS 1024.0
#define HIDDEN (-16384.0)
/* In float32 a mask below this swallows the scores, so that a row which is hidden entirely comes out uniform. */
#define SWALLOWS (-0x1p27)
/* This does so in float16, and leaves room for HIDDEN and a score. */
#define SWALLOWS_IN_HALF (-40960.0)

enum { DEEPEST = 8 };

/* Among the replacements. The logits are their sum, and either may be NULL. */
typedef struct {
    om_value scores, mask;
} terms;

static om_value combine(om_graph *g, om_value a, om_value b)
{
    return a && b ? om_add(g, a, b) : a ? a : b;
}

static om_value or_zero(om_graph *g, om_value x)
{
    return x ? x : om_scalar(g, OM_F32, 0);
}

static om_value scaled(om_graph *g, om_value x, double factor)
{
    return x ? om_binary_scalar(g, OM_MUL, x, factor) : NULL;
}

static om_value reshaped(om_graph *g, om_value x, om_value reshape)
{
    return x ? om_reshape(g, om_broadcast(g, x, om_sizes_of(reshape->in[0])), om_sizes_of(reshape)) : NULL;
}

static terms split(const om_rewriter *r, om_value logits, int depth);

static terms split_op(const om_rewriter *r, om_value op, int depth)
{
    om_graph *g = r->g;
    double scalar = 1;
    om_value unscaled = om_unscaled(g, op, &scalar);
    if (unscaled != op) {
        terms t = split(r, unscaled, depth);
        return (terms){t.mask ? scaled(g, t.scores, scalar) : NULL, scaled(g, t.mask, scalar)};
    }
    if (op->kind == OM_RESHAPE) {
        terms t = split(r, op->in[0], depth);
        return (terms){t.mask ? reshaped(g, t.scores, op) : NULL, reshaped(g, t.mask, op)};
    }
    if (om_is_scalar_op(g, op, OM_MAXIMUM, &scalar) && scalar <= SWALLOWS) {
        terms t = split(r, op->in[0], depth);
        return (terms){t.scores, t.mask ? om_binary_scalar(g, OM_MAXIMUM, t.mask, scalar) : NULL};
    }
    if (op->kind != OM_ADD && op->kind != OM_SUB && op->kind != OM_SELECT)
        return (terms){0};
    terms a = split(r, op->in[op->n_in - 2], depth), b = split(r, op->in[op->n_in - 1], depth);
    if (!a.mask && !b.mask)
        return (terms){0};
    double sign = op->kind == OM_SUB ? -1 : 1;
    if (op->kind != OM_SELECT)
        return (terms){combine(g, a.scores, scaled(g, b.scores, sign)), combine(g, a.mask, scaled(g, b.mask, sign))};
    om_value condition = om_replaced(r, op->in[0]);
    return (terms){om_select(g, condition, or_zero(g, a.scores), or_zero(g, b.scores)),
                   om_select(g, condition, or_zero(g, a.mask), or_zero(g, b.mask))};
}

static terms split(const om_rewriter *r, om_value logits, int depth)
{
    const om_precision_note *note = &r->notes[logits->id];
    om_value whole = om_replaced(r, logits);
    if (!note->layered)
        return om_magnitude(om_range_of(r->g, logits)) > HARMLESS ? (terms){NULL, whole} : (terms){whole, NULL};
    terms t = depth < DEEPEST && !note->named ? split_op(r, logits, depth + 1) : (terms){0};
    return t.mask ? t : (terms){whole, NULL};
}

static om_value row_peak(om_graph *g, om_value mask, int rank, int axis)
{
    return om_reduce(g, OM_REDUCE_MAX, om_with_rank(g, mask, rank), OM_INTS(axis), true);
}

static om_value narrow_mask(const om_rewriter *r, om_value mask, int rank, int axis)
{
    om_graph *g = r->g;
    om_value peak = om_binary_scalar(g, OM_MAXIMUM, row_peak(g, mask, rank, axis), -FLT_MAX);
    om_value level = om_clip(g, om_binary_scalar(g, OM_SUB, peak, SWALLOWS), SWALLOWS_IN_HALF, 0);
    om_value shifted = om_add(g, om_clip(g, om_sub(g, mask, peak), HIDDEN, 0), level);
    if (!OM_APPEND(&g->arena, r->exact, shifted))
        return om_out_of_memory(g);
    return om_cast(g, om_cast(g, shifted, OM_F16), OM_F32);
}

/* select(condition, scores, a very low constant) needs only a higher constant. */
static om_value with_finite_fill(const om_rewriter *r, om_value select)
{
    om_graph *g = r->g;
    for (int i = 1; om_is(select, OM_SELECT) && !r->notes[select->id].named && i <= 2; i++) {
        double fill = 0;
        if (!om_is_splat(g, select->in[i], &fill) || fill > SWALLOWS_IN_HALF || split(r, select->in[3 - i], 1).mask)
            continue;
        om_value in[] = {om_replaced(r, select->in[0]), om_replaced(r, select->in[1]), om_replaced(r, select->in[2])};
        in[i] = om_fill(g, OM_F32, om_sizes_of(in[i]), SWALLOWS_IN_HALF);
        return om_rebuild(g, select, in);
    }
    return NULL;
}

/* Logits with the same softmax along `axis`, or NULL if they hold no mask. */
static om_value masked(const om_rewriter *r, om_value logits, int axis)
{
    om_graph *g = r->g;
    int rank = om_rank(logits);
    /* Where heads were folded into the batch, the mask is smaller before that. */
    if (om_is(logits, OM_RESHAPE) && axis == rank - 1 && om_rank(logits->in[0]) > 0 &&
        om_same(om_size_of(logits, -1), om_size_of(logits->in[0], -1))) {
        om_value inner = masked(r, logits->in[0], om_rank(logits->in[0]) - 1);
        return inner ? om_reshape(g, inner, om_sizes_of(logits)) : NULL;
    }
    om_value peak = om_is(logits, OM_SUB) ? logits->in[1] : logits;
    if (peak != logits && om_is(peak, OM_REDUCE_MAX) && peak->in[0] == logits->in[0] && peak->attr->keep_dims &&
        om_ints_find(peak->attr->axes, axis) >= 0)
        return masked(r, logits->in[0], axis);
    om_value filled = with_finite_fill(r, logits);
    if (filled)
        return filled;
    terms t = split(r, logits, 0);
    if (!t.mask)
        return NULL;
    return om_broadcast(g, combine(g, t.scores, narrow_mask(r, t.mask, rank, axis)), om_sizes_of(logits));
}

static bool may_rewrite(const om_rewriter *r, om_value softmax)
{
    return om_is(softmax, OM_SOFTMAX) && r->notes[softmax->id].layered && !r->notes[softmax->id].named;
}

/* The operand of a select that is chosen where it is not NaN, by a test of p != p or p >= 0; else 0. */
static int guarded_operand(om_graph *g, om_value select)
{
    om_value test = select->in[0];
    if (om_is(test, OM_NOT_EQUAL) && test->in[0] == select->in[2] && test->in[1] == select->in[2])
        return 2;
    return om_is(test, OM_GREATER_EQUAL) && test->in[0] == select->in[1] && om_is_all(g, test->in[1], 0);
}

/* Such a select fills the rows that an infinite mask hides entirely, and the mask tells which those are. */
static om_value without_nan_test(const om_rewriter *r, om_value op)
{
    om_graph *g = r->g;
    int index = guarded_operand(g, op);
    om_value softmax = op->in[index];
    if (!index || !may_rewrite(r, softmax) || !op->in[3 - index]->known || !om_same_sizes(op, softmax))
        return NULL;
    int axis = softmax->attr->axis;
    om_value mask = split(r, softmax->in[0], 0).mask, logits = masked(r, softmax->in[0], axis);
    if (!mask || !logits)
        return isfinite(om_magnitude(om_range_of(g, softmax->in[0]))) ? om_replaced(r, softmax) : NULL;
    om_value open = om_binary_scalar(g, OM_GREATER, row_peak(g, mask, om_rank(op), axis), -INFINITY);
    if (!OM_APPEND(&g->arena, r->exact, open))
        return om_out_of_memory(g);
    om_value finite = om_softmax(g, logits, axis), fill = op->in[3 - index];
    return om_is_all(g, fill, 0) ? om_mul(g, finite, om_cast(g, open, OM_F32)) : om_select(g, open, finite, fill);
}

static om_value masked_attention(const om_rewriter *r, om_value op)
{
    om_value mask = op->n_in > 3 && om_rank(op->in[3]) > 0 ? masked(r, op->in[3], om_rank(op->in[3]) - 1) : NULL;
    if (!mask)
        return NULL;
    return om_attention(r->g, om_replaced(r, op->in[0]), om_replaced(r, op->in[1]), om_replaced(r, op->in[2]), mask);
}

om_value om_safe_softmax(const om_rewriter *r, om_value op)
{
    const om_precision_note *note = &r->notes[op->id];
    if (note->named)
        return NULL;
    if (op->kind == OM_LOG && may_rewrite(r, op->in[0]))
        return om_log_softmax(r->g, om_replaced(r, op->in[0]->in[0]), op->in[0]->attr->axis);
    if (om_dtype_of(op) != OM_F32)
        return NULL;
    if (op->kind == OM_SELECT)
        return without_nan_test(r, op);
    /* A finite mask gives no NaN for a row that it hides entirely, and a reader may test for that. */
    if (op->kind == OM_SOFTMAX && note->sensitive)
        return NULL;
    if (op->kind == OM_ATTENTION)
        return masked_attention(r, op);
    om_value logits = may_rewrite(r, op) ? masked(r, op->in[0], op->attr->axis) : NULL;
    return logits ? om_softmax(r->g, logits, op->attr->axis) : NULL;
}
