/* Which float32 ops may compute in float16, whose numbers end at 65504, start at 6e-5 and have three digits.
 *
 * Before the first layer and after the last, float32 costs nothing, so every doubtful op keeps it. Between two layers
 * it costs a trip off the Neural Engine, and an op keeps it only if a reader needs the range or the digits. A layer
 * here is a matrix product, a convolution or attention. */
#ifndef OM_PASSES_PRECISION_POLICY_H
#define OM_PASSES_PRECISION_POLICY_H

#include "passes/pass.h"

#define OM_LEAST_NORMAL_HALF 0x1p-14
#define OM_LARGEST_HALF 65504.0

/* What a value is like, from the tamest. */
typedef enum {
    OM_ACTIVATION, /* float16 holds it */
    OM_EXACT,      /* it comes from integers or exponentials, and needs the digits or the range */
    OM_STATISTIC,  /* it comes from squares or an epsilon, and needs the range even through a matrix product */
    OM_HUGE        /* it holds a constant beyond float16, as a mask does */
} om_nature;

typedef struct om_precision_note {
    om_nature nature;
    bool keep;         /* the op computes in float32 */
    bool named;        /* because the user asks for it */
    bool layered;      /* it is a layer, or is computed from one */
    bool from_layers;  /* and from nothing else but constants, so it has no more digits than they give */
    bool between;      /* it is computed from a layer, and a layer is computed from it */
    bool before_layer; /* the second half of that */
    bool sensitive;    /* a reader needs all its digits */
    bool level;        /* it is a float32 logarithm, scaled and shifted by constants */
    unsigned needs;    /* what readers need of its range */
} om_precision_note;

typedef OM_LIST(om_value) om_value_list;

typedef struct om_precision_demands {
    const char *const *keep_fp32; /* patterns for node names and operator types */
    int count;
    om_value_list exact; /* values that are computed in float32, back to the last layer */
} om_precision_demands;

/* A note for each op, by id, in the graph's arena; NULL on failure. */
const om_precision_note *om_choose_precision(om_graph *g, const om_precision_demands *demands);
/* The same, where every op keeps its precision and only `named` is worked out. */
const om_precision_note *om_find_named(om_graph *g, const om_precision_demands *demands);

#endif
