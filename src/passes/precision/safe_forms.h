/* Forms of norms, softmaxes, quantisers and logits that float16 is enough for. What must be float16 in them is built
 * so, between casts that vanish once the neighbours are narrowed. */
#ifndef OM_PASSES_PRECISION_SAFE_FORMS_H
#define OM_PASSES_PRECISION_SAFE_FORMS_H

#include "passes/precision/policy.h"

typedef struct om_rewriter om_rewriter;

/* Gives a value of the type of `op`, or NULL to leave it. */
typedef om_value om_safe_form(const om_rewriter *r, om_value op);
om_safe_form om_safe_softmax, om_safe_quantiser, om_safe_variance, om_safe_norm, om_safe_logits;

/* Patterns are matched on the graph as it was, which the notes describe, and built from its replacements. */
struct om_rewriter {
    om_graph *g;
    om_safe_form *form;
    const om_precision_note *notes;
    om_value *replacements; /* by id; NULL for a leaf */
    om_value_list *exact;   /* gains the new values that must be computed in float32 */
};

static inline om_value om_replaced(const om_rewriter *r, om_value old)
{
    return r->replacements[old->id] ? r->replacements[old->id] : old;
}

/* At the two ends of a program a norm simply stays in float32. */
static inline bool om_wants_safe_norm(const om_rewriter *r, om_value op)
{
    const om_precision_note *note = &r->notes[op->id];
    return !note->named && (om_dtype_of(op) == OM_F16 || (om_dtype_of(op) == OM_F32 && note->between));
}

/* Whether the user and the data leave the old value `x` to be rounded to float16. */
static inline bool om_may_narrow(const om_rewriter *r, om_value x)
{
    while (!x->known && om_has_flag(x, OM_MOVES) && !r->notes[x->id].named)
        x = x->in[0];
    return !r->notes[x->id].named && r->notes[x->id].nature < OM_STATISTIC;
}

#endif
