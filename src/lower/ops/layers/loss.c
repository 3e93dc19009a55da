/* The losses, which models that score their own predictions contain. */
#include "lower/ops/layers/layers.h"

enum { MEAN, SUM, NONE };

/* `scores` is [N, C, d...] and holds logarithms of probabilities. */
static om_value negative_log_likelihood(om_graph *g, const om_node *n, om_value scores)
{
    static const char *const reductions[] = {"mean", "sum", "none", NULL};
    int reduction = om_attr_choice(g, n, "reduction", reductions);
    om_sizes shape = om_sizes_join(OM_SIZES(om_size_of(scores, 0)), om_sizes_from(scores, 2));
    om_value target = om_required_input(g, n, 1, shape),
             class_weights = om_shaped_input(g, n, 2, OM_SIZES(om_size_of(scores, 1)));
    om_value counts = om_fill(g, OM_BOOL, shape, 1), zero = om_scalar(g, OM_F32, 0);
    if (om_has_attr(n, "ignore_index"))
        counts = om_binary_scalar(g, OM_NOT_EQUAL, target, (double)om_attr_int(g, n, "ignore_index", 0));
    target = om_zero_unless(g, counts, target);

    om_value weight = class_weights ? om_gather(g, om_as_f32(g, class_weights), target, 0) : om_scalar(g, OM_F32, 1);
    om_value picked = om_squeeze(g, om_gather_along_axis(g, scores, om_unsqueeze(g, target, 1), 1), 1);
    om_value loss = om_select(g, counts, om_mul(g, picked, om_neg(g, weight)), zero);
    if (reduction == NONE)
        return loss;
    om_ints all = om_axes_from(loss, 0);
    om_value total = om_reduce(g, OM_REDUCE_SUM, loss, all, false);
    if (reduction == SUM)
        return total;
    return om_div(g, total, om_reduce(g, OM_REDUCE_SUM, om_select(g, counts, weight, zero), all, false));
}

enum { LOG_PROBABILITIES, LOGITS };

static void lower_loss(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 2, OM_MAX_RANK), scores = om_as_f32(g, x);
    if (n->variant == LOGITS) {
        scores = om_log_softmax(g, scores, 1);
        om_set_output(g, n, 1, om_cast(g, scores, om_dtype_of(x)));
    }
    om_set_output(g, n, 0, om_cast(g, negative_log_likelihood(g, n, scores), om_dtype_of(x)));
}

const om_onnx_op om_loss_ops[] = {
    {"NegativeLogLikelihoodLoss", 12, lower_loss, LOG_PROBABILITIES, .dtypes = OM_FLOATS, .indices = OM_OPERAND(1),
     .inputs = 3, .attributes = "ignore_index reduction"},
    {"SoftmaxCrossEntropyLoss", 12, lower_loss, LOGITS, .dtypes = OM_FLOATS, .indices = OM_OPERAND(1), .inputs = 3,
     .outputs = 2, .attributes = "ignore_index reduction"},
    {0},
};
