/* What an executable is: a list of instructions over numbered buffers. It reads nothing of its graph. */
#ifndef OM_EXEC_EXECUTABLE_H
#define OM_EXEC_EXECUTABLE_H

#include "exec/exec.h"
#include "kernels/chain.h"
#include "kernels/dense.h"

typedef enum { OM_PLACE_CONSTANT, OM_PLACE_INPUT, OM_PLACE_OUTPUT, OM_PLACE_WORKSPACE } om_place;

typedef struct om_buffer {
    om_place place;
    size_t size;
    size_t at;        /* the number of the port, or the offset in the workspace */
    const void *data; /* of a constant */
} om_buffer;

/* A call of one kernel. Its types are those in which the buffers are stored. */
typedef struct om_kernel_call {
    om_kernel *kernel;
    om_kind kind;
    const om_attrs *attr;
    int n_in;
    const om_type *in;
    om_type out;
    const om_packed *packed;
    float input_step;
    const om_epilogue *epilogue; /* the operands of its steps follow the kernel's own, in order */
} om_kernel_call;

typedef struct om_instruction {
    const om_chain *chain; /* one of these two is set */
    const om_kernel_call *call;
    int n_in, out;
    const int *in;
    unsigned overwrites; /* bit i: the result may take the place of operand i, if nothing else needs that */
    int64_t indices;     /* how many elements of operand 1 to check for negative indices */
    int64_t integers;    /* how many int32 elements of the result to check for size */
    const char *origin;  /* for errors; may be NULL */
} om_instruction;

struct om_executable {
    om_arena arena;
    om_exec_store *store;
    om_pool *pool;
    om_sgemm *sgemm;
    OM_LIST(om_instruction) instructions;
    OM_LIST(om_buffer) buffers; /* number 0 stands for every tensor that is empty or not read */
    OM_LIST(om_digest) shared;  /* its references into the store */
    size_t n_plain_outputs;     /* the outputs after these are states */
    size_t workspace_size;      /* the workspace starts with an om_tensor for each operand of the widest call */
};

/* Gives each workspace buffer its offset, and sets workspace_size. */
om_status om_exec_plan_memory(om_executable *e, om_error *error);

/* The elements of a known value as `dtype`, for as long as the executable lives. NULL on failure, recorded in `g`. */
const void *om_exec_constant(om_executable *e, om_graph *g, om_value value, om_dtype dtype);
/* The same for a weight in a kernel's own layout. */
const om_packed *om_exec_packed(om_executable *e, om_graph *g, om_value weight, const om_weight_layout *layout);

#endif
