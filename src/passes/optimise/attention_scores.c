#include "passes/optimise/attention_scores.h"

#include "passes/scaling.h"

static bool match(om_graph *g, om_value softmax, om_value scaled, om_value mask, om_scores *out)
{
    *out = (om_scores){.scaled = scaled, .mask = mask, .factor = 1};
    out->product = om_unscaled(g, scaled, &out->factor);
    return om_is(out->product, OM_MATMUL) && om_same_sizes(scaled, softmax);
}

bool om_match_scores(om_graph *g, om_value softmax, om_scores *out)
{
    if (!om_is(softmax, OM_SOFTMAX) || softmax->attr->axis != om_rank(softmax) - 1)
        return false;
    om_value scores = softmax->in[0];
    if (!om_is(scores, OM_ADD))
        return match(g, softmax, scores, NULL, out);
    return match(g, softmax, scores->in[0], scores->in[1], out) || match(g, softmax, scores->in[1], scores->in[0], out);
}
