/* Which nodes of the top-level graph we can take, each judged with the values that reach it. */
#ifndef OM_LOWER_CLAIM_CLAIM_H
#define OM_LOWER_CLAIM_CLAIM_H

#include "lower/claim/facts.h"
#include "lower/lower.h"

/* How a value's elements can be had when a variant is compiled. Each level is worse than the one before. */
typedef enum {
    OM_LEVEL_FOLDS, /* from constants and shapes */
    OM_LEVEL_KEYED, /* from small inputs too, which would join the variant's key */
    OM_LEVEL_DATA   /* only by running what computes it first */
} om_level;

typedef struct om_claims {
    const om_facts *facts;
    const om_claim_options *options;
    om_arena *arena;
    om_refusal *refusals; /* by node; a NULL cause if it is claimed */
    bool *reads_data;     /* by node: it is claimed, and must know a value of OM_LEVEL_DATA */
    bool *counts;         /* by node: it is claimed, and a size in it comes from data */
    om_level *levels;     /* by value */
} om_claims;

/* Fills the arrays, which the caller has made. A node that already has a refusal keeps it, so the caller may refuse
 * more nodes and claim again. */
om_status om_claim(om_claims *claims, om_error *error);

/* trial.c. Sets `verdicts`, by node, for those that count and had better not. Their text lives in the claims' arena. */
om_status om_try_counts(const om_claims *claims, om_refusal *verdicts, om_error *error);

static inline bool om_is_claimed(const om_claims *claims, int node)
{
    return node >= 0 && !claims->refusals[node].cause;
}

#endif
