/* The executor: runs a graph on the CPU. It is the `host` engine, and the back half of the simulator. */
#ifndef OM_EXEC_EXEC_H
#define OM_EXEC_EXEC_H

#include "base/pool.h"
#include "ir/expression.h"

/* What executables share: constants in the form that kernels want, found by digest and freed with their last user,
 * and working memory. Thread-safe. It outlives its executables. */
typedef struct om_exec_store om_exec_store;

om_status om_exec_store_create(om_exec_store **out, om_error *error);
void om_exec_store_destroy(om_exec_store *store);

typedef struct om_exec_options {
    om_exec_store *store;
    om_pool *pool; /* may be NULL */
    /* Refuse, with OM_DEVICE_ERROR, what Core ML gets wrong without saying so: a negative index, or an int32 result
     * beyond OM_MAX_EXACT_INTEGER. */
    bool refuse_device_faults;
} om_exec_options;

typedef struct om_executable om_executable;

/* `g` is not legalised, or was raised from a file. It may be destroyed afterwards, but the weights that it borrows
 * must outlive the executable. */
om_status om_executable_create(om_graph *g, const om_exec_options *options, om_executable **out, om_error *error);
void om_executable_destroy(om_executable *executable);

/* For a graph whose sizes vary: the work of making an executable, done once for all of them. The graph outlives the
 * plan, and the plan its executables. Planning may add guards. One thread at a time uses a plan. */
typedef struct om_exec_plan om_exec_plan;

om_status om_exec_plan_create(om_graph *g, const om_exec_options *options, om_exec_plan **out, om_error *error);
void om_exec_plan_destroy(om_exec_plan *plan);
/* The graph's guards hold at `point`. OM_UNSUPPORTED if the plan does not suit those sizes all the same. */
om_status om_exec_plan_fill(om_exec_plan *plan, om_point point, om_executable **out, om_error *error);

/* Takes a buffer of each port's type, in order. Threads may call it at once. A repeated call allocates nothing.
 * A state has one buffer, which is given as its input and as its output. */
om_status om_executable_run(om_executable *executable, const void *const *inputs, void *const *outputs,
                            om_error *error);

#endif
