/* matmul(softmax(factor * matmul(query, key') + mask), value)  ->  attention(query, key, value, mask)
 * The scales on the query, the key and the scores become one, usually the very one that attention applies itself.
 * A factor for each row of the probabilities moves to the result. Legalisation undoes the rest where it must. */
#include "passes/optimise/optimise.h"

#include <math.h>

#include "passes/optimise/attention_scores.h"
#include "passes/scaling.h"

static bool has_batch_of(om_value operand, om_value op)
{
    return om_all_same(om_sizes_part(om_sizes_of(operand), 0, om_rank(operand) - 2),
                       om_sizes_part(om_sizes_of(op), 0, om_rank(op) - 2));
}

static om_value turned_if(om_graph *g, om_value x, bool turn)
{
    return turn ? om_swap_axes(g, x, -1, -2) : x;
}

/* A scale may reach the key only once its layouts have been tidied. */
static om_value with_scale_on_query(om_graph *g, om_value op)
{
    double factor = 1;
    om_value key = om_unscaled(g, op->in[1], &factor);
    if (key == op->in[1])
        return NULL;
    return om_attention(g, om_scaled(g, op->in[0], factor), key, op->in[2], op->n_in > 3 ? op->in[3] : NULL);
}

om_value om_fuse_attention(om_pass *p, om_value op)
{
    om_graph *g = p->g;
    if (op->kind == OM_ATTENTION)
        return with_scale_on_query(g, op);
    if (op->kind != OM_MATMUL || op->attr->transpose_x || !om_has_one_use(p, op->in[0]))
        return NULL;
    om_value softmax = op->in[0];
    om_value row_factor = NULL;
    if (om_is(softmax, OM_MUL) && om_is_unit(softmax->in[1], -1) && om_same_sizes(softmax, softmax->in[0])) {
        row_factor = softmax->in[1];
        softmax = softmax->in[0];
    }
    om_scores scores;
    if (!om_match_scores(g, softmax, &scores) || !om_has_one_use(p, softmax) || !om_has_one_use(p, softmax->in[0]) ||
        !om_has_one_use(p, scores.product))
        return NULL;
    om_value query = om_unscaled(g, scores.product->in[0], &scores.factor);
    om_value key = om_unscaled(g, scores.product->in[1], &scores.factor);
    if (!has_batch_of(query, op) || !has_batch_of(key, op) || !has_batch_of(op->in[1], op))
        return NULL;

    query = turned_if(g, query, scores.product->attr->transpose_x);
    if (om_varies(om_size_of(query, -1)))
        return NULL;
    key = turned_if(g, key, !scores.product->attr->transpose_y);
    query = om_scaled(g, query, scores.factor * sqrt((double)om_dim(query, -1)));
    om_value fused = om_attention(g, query, key, turned_if(g, op->in[1], op->attr->transpose_y), scores.mask);
    return row_factor ? om_mul(g, fused, row_factor) : fused;
}
