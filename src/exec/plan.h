/* A plan: all that is decided about running a graph without knowing its sizes. Filling the sizes in makes an
 * executable.
 */
#ifndef OM_EXEC_PLAN_H
#define OM_EXEC_PLAN_H

#include "exec/executable.h"
#include "exec/fuse.h"

typedef struct om_planned_buffer {
    om_place place;
    int port;
    om_value value; /* NULL for buffer 0 */
    om_dtype dtype; /* in which it is stored */
} om_planned_buffer;

/* What becomes one instruction: a group, a lone op, or a copy. */
typedef struct om_planned_step {
    const om_group *group;
    om_value op; /* whose result it stores */
    bool copies; /* `op` from one buffer to another, rounding the elements to its dtype on the way */
    bool varies; /* with the sizes */
    int n_in, out;
    const int *in;
    om_dtype half;         /* as which a kernel sees float16 */
    float input_step;      /* see om_call */
    unsigned read_through; /* bit i: source i of a chain is a view, and buffer i holds the operand of that */
    om_instruction usual;  /* as filled in for the hints */
} om_planned_step;

struct om_exec_plan {
    om_graph *g;
    om_exec_options options;
    om_fusion fusion; /* its arena holds all of the plan */
    OM_LIST(om_planned_step) steps;
    OM_LIST(om_planned_buffer) buffers;
    om_executable *usual; /* for the hints. Later executables share with it what does not vary */
};

/* Lists the steps and buffers. Errors are recorded in the graph. */
void om_exec_plan_steps(om_exec_plan *plan);

/* `staged` has the buffer with the new contents of each state. If that of state `index` was made by updates of the old
 * contents, and nothing needs what an update replaces, this lets the updates work in the state's own buffer. */
bool om_exec_update_in_place(om_exec_plan *plan, const int *staged, int index);

/* Gives `e` its instructions and buffers for the sizes at `point`, or for the hints if the plan has no `usual` yet.
 * Errors are recorded in the graph. */
void om_exec_fill(om_executable *e, om_exec_plan *plan, om_point point);

/* The operand that the kernel of `op` may take in a layout of its own, or -1. */
static inline int om_weight_position(om_value op)
{
    if (op->kind == OM_GATHER)
        return 0;
    return om_is_dense(op) || op->kind == OM_RECURRENT ? 1 : -1;
}

#endif
