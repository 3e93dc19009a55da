/* The order of legalisation. Each step may build ops that a later one must mend, but none that an earlier one would. */
#include "passes/legalise/legalise.h"

#include "ir/print.h"

void om_legalise_arithmetic(om_graph *g, const om_target *target)
{
    static const om_named_rule ops[] = {
        {"legalise_math", om_legalise_math}, {"legalise_layer", om_legalise_layer}, {0}};
    om_rewrite(g, ops, target);
}

void om_legalise(om_graph *g, const om_target *target)
{
    static const om_named_rule joins[] = {{"legalise_empty_parts", om_legalise_empty_parts}, {0}};
    static const om_named_rule quantisers[] = {{"legalise_quantiser", om_legalise_quantiser}, {0}};
    static const om_named_rule indices[] = {
        {"legalise_indexing", om_legalise_indexing}, {"legalise_sized", om_legalise_sized}, {0}};
    om_feed_noise(g);
    om_route_outputs(g, target);
    if (om_symbol_count(g))
        om_rewrite(g, joins, NULL);
    om_rewrite(g, quantisers, target);
    om_legalise_arithmetic(g, target);
    om_rewrite(g, indices, target);
    om_legalise_dtypes(g);
    om_graph_dump(g, "legalise_dtypes");
    om_legalise_ranks(g);
    om_graph_dump(g, "legalise_ranks");
    if (target->format == OM_NEURAL_NETWORK)
        om_legalise_network(g);
    else
        om_broadcast_selects(g);
    om_legalise_ports(g, target);
    om_assume_nothing_is_empty(g);
    om_name_features(g);
    om_graph_dump(g, "legalise");
}
