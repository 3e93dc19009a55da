/* The stages between lowering and a file or the executor. Each records its errors in the graph. */
#ifndef OM_PASSES_PASSES_H
#define OM_PASSES_PASSES_H

#include "ir/graph.h"
#include "ir/target.h"

/* Rewrites that help every engine and format. The result runs on `host` as it is. */
void om_optimise(om_graph *g);

/* Makes an output layer share the embedding that it is a copy of. It reads both, so it is for files. */
void om_tie_embeddings(om_graph *g);

/* Unrolls recurrent layers, or gives them the form in which Core ML runs them. Comes after om_optimise. */
void om_choose_recurrent_forms(om_graph *g, const om_target *target);

/* Computes in float16 where that is safe. Ports keep their types. Ops whose origin has a node name or operator type
 * that om_matches one of `keep_fp32` compute in float32. Comes after om_optimise. */
void om_use_half_precision(om_graph *g, const char *const *keep_fp32, int count);
/* Only the last of that, for a model that is float16 already. */
void om_widen_named(om_graph *g, const char *const *keep_fp32, int count);

/* Whether a value of a program may have this name. */
bool om_is_mil_name(const char *name);

/* Whether legalisation will store as floats some weight that is quantised in blocks, which ios18 would keep. */
bool om_expands_blocks(om_graph *g, const om_target *target);

/* Brings the graph within Core ML's limits and sets each port's route and feature name; legalise.h lists what then
 * holds. What cannot be made to fit, such as an integer constant that Core ML cannot hold, is OM_UNSUPPORTED. */
void om_legalise(om_graph *g, const om_target *target);
/* The part of that which decides where results are rounded, as in attention that is not fused. The ports stay, and the
 * executor can still run the graph. */
void om_legalise_arithmetic(om_graph *g, const om_target *target);

#endif
