/* From ONNX to the IR: which nodes we take, how they group, and their lowering for given shapes. */
#ifndef OM_LOWER_LOWER_H
#define OM_LOWER_LOWER_H

#include "ir/graph.h"
#include "ir/target.h"
#include "onnx/model.h"

typedef struct om_claim_options {
    bool require_static_shapes;
    /* The model becomes a file of its own. No value can then be handed over or join a variant's key, and nothing is
     * left on the CPU for being cheap: the nodes that have a cause are the obstacles to converting it. */
    bool standalone;
    const bool *built_in; /* by input, or NULL: those whose values the file holds, like constants */
    const bool *taken;    /* by node, or NULL: nodes that another provider already has */
    bool loses_captures;  /* ONNX Runtime before 1.27 does not pass a partition the values that only a body reads */
} om_claim_options;

typedef struct om_placement {
    int partition; /* -1 for the CPU */
    /* Why it stays on the CPU, or why a claimed node cannot share a partition with its inputs; else NULL. The text is
     * the same for nodes that have the same reason. */
    const char *cause;
    const char *remedy;  /* what the user can do about that */
    bool is_side_effect; /* it could be taken, and only follows other nodes to the CPU */
    bool is_narrowed;    /* it is taken, and its float64 becomes float32 */
} om_placement;

typedef struct om_partitioning {
    int count;           /* partitions are numbered in an order in which they can run */
    om_placement *nodes; /* for each node of the top-level graph */
    int *elem_types;     /* for each value: as declared or inferred, else OM_ONNX_UNDEFINED */
} om_partitioning;

/* Decides from the operator table alone, before shapes are known. The result lives in `arena`. */
om_status om_partition(const om_onnx_model *model, const om_claim_options *options, om_arena *arena,
                       om_partitioning *out, om_error *error);

/* Says in `out` which nodes are narrowed. False if none is. */
bool om_describe_narrowing(const om_onnx_model *model, const om_partitioning *partitioning, om_error *out);

/* Sets `known[i]` for each input of the graph whose value, not only whose shape, lowering needs.
 * Those of a partition are nearly always a few numbers, but they may have any size and dtype. */
om_status om_find_known_inputs(const om_onnx_model *model, bool *known, om_error *error);

/* Lowers the whole model into the empty graph `g`, with a port for each input and output, in order. `inputs` gives
 * each input's type, and its data (which is copied) where that is known, else NULL. The graph borrows the model's
 * weights. Errors are recorded in `g`.
 * If `values` is not NULL it has a slot for each value of the model, and receives those of the top-level graph. */
void om_lower(om_graph *g, const om_onnx_model *model, const om_tensor *inputs, om_value *values);

/* The same where sizes vary: `shapes` replaces those of `inputs`, and is made of the symbols that `g` already has.
 * Afterwards the graph is `speculative`, since whatever a pass demands of sizes is not the model's demand. */
void om_lower_sized(om_graph *g, const om_onnx_model *model, const om_tensor *inputs, const om_sizes *shapes);

/* Receives the index of a top-level node that does not lower, and why. */
/* The same on values of `g`, one of the declared dtype for each input. It adds only the output ports. */
void om_lower_onto(om_graph *g, const om_onnx_model *model, const om_value *inputs);

typedef void om_obstacle_sink(void *context, int node, const om_error *error);

/* Lowers as much as possible, to find every obstacle at once. A node that fails is reported and passed over, and one
 * that `skip` (which may be NULL) places on the CPU is only passed over. Its operands become outputs of `g` and those
 * results that declare a static shape become inputs, so later stages see the rest; the ports are then not the model's.
 * An input whose type is all zero counts as unknown. Only running out of memory is recorded in `g`. */
void om_lower_past_obstacles(om_graph *g, const om_onnx_model *model, const om_tensor *inputs, const om_placement *skip,
                             om_obstacle_sink *sink, void *context);

#endif
