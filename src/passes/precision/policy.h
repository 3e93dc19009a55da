/* Which float32 ops may compute in float16, whose numbers end at 65504, start at 6e-5 and have three digits. */
#ifndef OM_PASSES_PRECISION_POLICY_H
#define OM_PASSES_PRECISION_POLICY_H

#include "passes/pass.h"

/* What a value is like, from the tamest. */
typedef enum {
    OM_ACTIVATION, /* float16 holds it */
    OM_EXACT,      /* it comes from integers or exponentials, and needs the digits or the range */
    OM_STATISTIC,  /* it comes from squares or an epsilon, and needs the range even through a matrix product */
    OM_HUGE        /* it holds a constant beyond float16, as a mask does */
} om_nature;

typedef struct om_precision_note {
    om_nature nature;
    bool keep;       /* the op computes in float32 */
    bool sensitive;  /* a reader needs all its digits */
    bool is_masking; /* it applies a mask for a softmax, which cannot tell one very negative number from another */
} om_precision_note;

static inline bool om_is_mask_operand(om_value op, const om_precision_note *note, int index)
{
    return note->is_masking && (op->kind != OM_ATTENTION || index == 3);
}

/* A note for each op, by id, in the graph's arena; NULL on failure. */
const om_precision_note *om_choose_precision(om_graph *g, const char *const *keep_fp32, int count);

#endif
