/* Finds the parts of attention scores:  factor * matmul(query, key) + mask. */
#ifndef OM_PASSES_OPTIMISE_ATTENTION_SCORES_H
#define OM_PASSES_OPTIMISE_ATTENTION_SCORES_H

#include "passes/pass.h"

typedef struct om_scores {
    om_value product; /* the matmul */
    om_value scaled;  /* it, times `factor` */
    om_value mask;    /* may be NULL */
    double factor;
} om_scores;

/* False unless `softmax` is one, along the last axis of such scores. */
bool om_match_scores(om_graph *g, om_value softmax, om_scores *out);

#endif
