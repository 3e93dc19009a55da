/* What the lowerings of network layers share: limits on what a lowering generates, and the layers that quantised and
 * fused operators are made of. */
#ifndef OM_LOWER_OPS_LAYERS_LAYERS_H
#define OM_LOWER_OPS_LAYERS_LAYERS_H

#include "lower/lowering.h"

enum {
    OM_MAX_TABLE = 1 << 24, /* entries in a table of weights or indices that a lowering computes */
    OM_MAX_STEPS = 8192     /* repetitions of a step that a lowering writes out */
};

#define OM_BYTES (OM_ONLY(OM_I8) | OM_ONLY(OM_U8))
#define OM_UNROLLED_NOTE .note = "unrolled, up to 8192 steps"

/* False, with the error recorded, beyond OM_MAX_TABLE or after any error. */
bool om_may_tabulate(om_graph *g, int64_t rows, int64_t columns);
/* Zeroed room for a table, or NULL likewise. */
double *om_new_table(om_graph *g, int64_t rows, int64_t columns);
/* False, with the error recorded, beyond OM_MAX_STEPS or after any error. `what` names the steps. */
bool om_may_unroll(om_graph *g, int64_t steps, const char *what);

/* An activation that an attribute names, as in LSTM and FusedConv. */
typedef struct om_activation {
    const char *name;
    int parameters; /* it reads none, alpha, or alpha and beta */
    double alpha, beta;
    om_value (*apply)(om_graph *g, om_value x, const struct om_activation *self);
    om_kind kind; /* if there is no `apply` */
} om_activation;

/* With its default parameters; NULL if there is none of that name. */
const om_activation *om_find_activation(const char *name);
om_value om_activate(om_graph *g, om_value x, const om_activation *activation);

/* A float16 product may overflow unless an operand is scaled down first. Gives the factor that is left for the product.
 */
double om_scale_early(om_graph *g, om_value *operand, double alpha);

/* These read their attributes from `n`. A bias may be NULL. */
om_value om_conv_layer(om_graph *g, const om_node *n, om_value x, om_value weight, om_value bias);
om_value om_average_pool_layer(om_graph *g, const om_node *n, om_value x);
om_value om_gemm_layer(om_graph *g, const om_node *n, om_value a, om_value b, om_value bias);

/* In float32, over the axes from `axis` on, which are kept. Unless `centred`, the mean is taken to be 0. */
typedef struct om_statistics {
    om_value mean, inverse_deviation;
} om_statistics;
om_statistics om_statistics_of(om_graph *g, om_value x, int axis, double epsilon, bool centred);

/* These normalise in float32 and give the dtype of x, or for om_rms_norm that of gamma. */
om_value om_standardise(om_graph *g, om_value x, om_value gamma, om_value beta, int axis, double epsilon);
om_value om_rms_norm(om_graph *g, om_value x, om_value gamma, int axis, double epsilon);
/* x is [N, C, ...]; gamma and beta have an entry for each channel, or for each group. */
om_value om_group_norm(om_graph *g, om_value x, om_value gamma, om_value beta, int64_t groups, double epsilon);

#endif
