/* What a host must know of a symbolic graph once that is gone: which sizes it serves, the shapes of its ports, and how
 * much work it is. Threads may share a finished contract. */
#ifndef OM_COMPILE_CONTRACT_H
#define OM_COMPILE_CONTRACT_H

#include "compile/symbolic.h"

typedef struct om_contract_output {
    om_dtype dtype;
    om_sizes shape;
    int appended_to, axis; /* unless the first is -1, the program gives only what follows that input along the axis */
} om_contract_output;

typedef struct om_work_term {
    om_size elements, depth;
    double factor;
} om_work_term;

/* Starts zeroed. */
typedef struct om_contract {
    om_graph *sizes; /* no ops: the symbols, their guards, and the memory of all this */
    om_sizes dims;   /* as an om_symbolic's */
    om_sizes given;  /* what the program's hidden inputs hold */
    int n_inputs, n_outputs;
    om_sizes *inputs;
    om_contract_output *outputs;
    OM_LIST(om_work_term) work;
} om_contract;

/* Lowers and optimises the family into `s`, whose graph the caller destroys, and takes its ports and its work. */
om_status om_contract_begin(const om_family *f, om_symbolic *s, om_contract *out, om_error *error);
/* For a graph with counts, once it is padded: its outputs are then as they come, and compile/crops.h tells the rest. */
om_status om_contract_take_padded_outputs(const om_graph *g, om_contract *contract, om_error *error);
/* Takes the guards, once all are there. */
om_status om_contract_end(om_graph *g, om_sizes given, om_contract *contract, om_error *error);
void om_contract_free(om_contract *contract);

/* Whether it serves inputs of these shapes. If so, `point` has moved to them. */
bool om_contract_admits(const om_contract *contract, const om_tensor *inputs, om_point point);

/* An estimate, in multiply-adds, with a charge for memory that is read and for each op. */
double om_work_at(const om_contract *contract, om_point point);
/* The same for a size of each dimension. */
om_status om_work_for(const om_contract *contract, om_ints sizes, double *out, om_error *error);

/* The guard that allows a dimension only one size, or NULL. Not for a contract that threads share. */
const om_guard *om_freezing_guard(const om_contract *contract, int dim);

#endif
