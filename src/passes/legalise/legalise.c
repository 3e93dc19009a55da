/* The order of legalisation. Each step may build ops that a later one must mend, but none that an earlier one would. */
#include "passes/legalise/legalise.h"

void om_legalise(om_graph *g, const om_target *target)
{
    static om_rule *const ops[] = {om_legalise_math, om_legalise_layer, NULL};
    static om_rule *const indices[] = {om_legalise_indexing, NULL};
    om_route_outputs(g, target);
    om_rewrite(g, ops, target);
    om_rewrite(g, indices, target);
    om_legalise_dtypes(g);
    om_legalise_ranks(g);
    if (target->format == OM_NEURAL_NETWORK)
        om_legalise_network(g);
    else
        om_broadcast_selects(g);
    om_legalise_ports(g, target);
    om_name_features(g);
}
