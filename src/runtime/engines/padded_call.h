/* The host's part of a capacity program: it pads the inputs, computes what depends on sizes alone, and crops. */
#ifndef OM_RUNTIME_ENGINES_PADDED_CALL_H
#define OM_RUNTIME_ENGINES_PADDED_CALL_H

#include "compile/contract.h"
#include "runtime/engines/boundary.h"
#include "runtime/services.h"

/* Starts with only its contract, which it borrows. */
typedef struct om_padding {
    const om_contract *contract;
    om_executable *from_sizes; /* may be NULL */
} om_padding;

/* Takes what depends on sizes alone out of the graph, just before that is legalised. */
om_status om_padding_hoist(om_padding *padding, om_runtime *runtime, om_graph *g, om_error *error);
void om_padding_free(om_padding *padding);

typedef struct om_padded_call {
    const om_padding *padding;
    const om_boundary *boundary;
    const om_tensor *given; /* the caller's inputs, */
    void *const *wanted;    /* and its outputs */
    om_tensor *inputs;      /* the program's, */
    void **outputs;         /* likewise */
    om_point point;
    om_workspace_pool *pool;
    void *memory;
} om_padded_call;

/* The contract admits the inputs. End the call even after a failure. */
om_status om_padded_call_begin(om_padded_call *call, om_error *error);
/* Fills one of the caller's outputs from the program's, and gives it. */
om_tensor om_padded_call_crop(const om_padded_call *call, int index);
void om_padded_call_end(om_padded_call *call);

#endif
