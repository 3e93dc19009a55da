/* select(isnan(p), 0, p), where p = softmax(scores + mask)  ->  softmax(scores + mask') * open
 *
 * PyTorch exports this guard for rows that are masked entirely, as in a left-padded prompt. Core ML does not keep NaN
 * dependably, so the rows are found from the mask, once for all layers: `open` is 0 for them, and mask' unmasks them.
 * It assumes that the scores themselves are finite. */
#include "passes/optimise/optimise.h"

#include <math.h>

#include "ir/range.h"
#include "passes/optimise/attention_scores.h"

om_value om_replace_nan_guard(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    om_scores scores;
    if (op->kind != OM_SELECT)
        return NULL;
    om_value test = op->in[0];
    om_value softmax = op->in[2];
    if (!om_is(test, OM_NOT_EQUAL) || test->in[0] != softmax || test->in[1] != softmax || !om_is_all(g, op->in[1], 0) ||
        !om_same_sizes(op, softmax) || !om_match_scores(g, softmax, &scores))
        return NULL;
    om_range range = scores.mask ? om_range_of(g, scores.mask) : (om_range){0};
    if (isfinite(range.low) && isfinite(range.high))
        return softmax;

    om_value mask = om_with_rank(g, scores.mask, 1);
    om_value peak = om_reduce(g, OM_REDUCE_MAX, mask, OM_INTS(-1), true);
    om_value open = om_binary_scalar(g, OM_LESS, om_unary(g, OM_ABS, peak), INFINITY);
    open = open->known ? om_materialise(g, open) : open;
    mask = om_select(g, open, mask, om_like(g, mask, 0));
    return om_mul(g, om_softmax(g, om_add(g, scores.scaled, mask), -1), om_cast(g, open, op->type.dtype));
}
