/* The typed graph.
 *
 * Ops are immutable and have one result, so a value is its op. An op is known by a digest of its kind, attributes and
 * operands, and building the same op twice gives the same value. A graph is whatever its outputs reach: nothing is
 * ever deleted, and a pass builds the new ops beside the old. A graph is for one thread at a time.
 *
 * Sizes may vary (size.h). An om_type then holds their hints, so only om_size_of and its like may read one.
 *
 * The graph keeps its first error. After one, building does nothing and gives a placeholder that is safe to query,
 * so code that builds is straight-line and its caller checks once. */
#ifndef OM_IR_GRAPH_H
#define OM_IR_GRAPH_H

#include "base/arena.h"
#include "base/weight.h"
#include "ir/size.h"
#include "kernels/ops.h"

/* The node of the source model that an op came from. */
typedef struct om_origin {
    const char *op_type, *name;
    int index;     /* in the top-level graph */
    int condition; /* 0, or one more than the witness that tells whether the node's results count (ir/count.h) */
} om_origin;

typedef const struct om_op *om_value;

typedef struct om_op {
    om_kind kind;
    int id; /* below om_op_count(), and above the ids of its operands: an index for side tables */
    int n_in;
    bool known;      /* it is a constant, and can be forced; see constant.h */
    bool from_sizes; /* it is no constant, but depends on no input's elements */
    om_type type;
    const om_expr *const *expressions; /* by axis, or NULL if its shape is fixed */
    const om_value *in;
    const om_attrs *attr;    /* never NULL */
    const om_origin *origin; /* may be NULL */
    om_digest digest;        /* equal digests mean equal values, across graphs and processes */
    const om_weight *weight; /* an OM_CONST's data */
} om_op;

/* How an input or output crosses between the caller and a legalised program. */
typedef enum {
    OM_ROUTE_PROGRAM,  /* as the feature `feature`, of the type of `value`, with the same number of elements */
    OM_ROUTE_NONE,     /* not at all: an input that nothing reads, or an empty output. `value` is NULL */
    OM_ROUTE_CONSTANT, /* an output that is the known `value`, of the port's dtype */
    OM_ROUTE_INPUT,    /* an output that has the elements of input `source` */
    OM_ROUTE_OUTPUT    /* an output that has the elements of the earlier output `source` */
} om_route;

/* What a port is for, if the source model does not have it. */
typedef enum {
    OM_HOLDS_DATA,
    OM_HOLDS_NORMAL_NOISE, /* inputs that get new random numbers for each call; see kernels/noise.h */
    OM_HOLDS_UNIFORM_NOISE,
    OM_HOLDS_COUNT, /* int32 [1] outputs: a size that comes from data, */
    OM_HOLDS_FAULT  /* and 0, or which of the graph's `faults` makes the other outputs worthless, counted from 1 */
} om_port_role;

static inline bool om_is_noise(om_port_role role)
{
    return role == OM_HOLDS_NORMAL_NOISE || role == OM_HOLDS_UNIFORM_NOISE;
}

static inline om_distribution om_distribution_of(om_port_role role)
{
    return role == OM_HOLDS_NORMAL_NOISE ? OM_STANDARD_NORMAL : OM_UNIT_UNIFORM;
}

/* Until legalisation every route is OM_ROUTE_PROGRAM and `value` has `type`. */
typedef struct om_port {
    const char *name;                  /* as in the source model */
    om_type type;                      /* likewise */
    const om_expr *const *expressions; /* as an op's */
    om_value value;                    /* an input's is an OM_INPUT, even if the graph was built for one value of it */
    om_route route;
    int source;
    bool hidden; /* the compiler added it for the host's use. Such ports come last */
    /* In a capacity program, as om_size_spell writes them: the true size of each axis, or the one that a hidden input
     * is. */
    const char *const *true_sizes;
    om_port_role role;
    int draw;                    /* of noise */
    int counted_by[OM_MAX_RANK]; /* by axis of an output: the later output that holds its true size, or 0 */
    const char *feature;         /* the name in Core ML: set by legalisation, unless it was chosen before */
    /* A state is an input and an output with one name and one fixed float16 type: its contents before and after a call.
     * States follow all other ports, in the same order on both sides, and are always OM_ROUTE_PROGRAM. */
    bool is_state;
    int64_t below; /* if positive, the elements of this integer input lie in [0, below) */
} om_port;

typedef struct om_graph {
    om_arena arena; /* lives as long as the graph; anyone may allocate from it */
    OM_LIST(om_port) inputs, outputs;
    const om_origin *origin; /* given to new ops, and named in errors */
    om_error error;
    struct om_memo *memo;       /* borrowed, or NULL: what passes have learned of large constants in other graphs */
    struct om_symbols *symbols; /* NULL if no size varies */
    bool speculative; /* what is being built is not the model's own demand, so its requirements are only assumed */
    OM_LIST(const char *) conditions; /* what the model demands of its sizes, for the file to record */
    OM_LIST(const char *) faults;
    om_value taken; /* in a branch or round that runs unasked: whether its results count. Else NULL */
    struct om_graph_state *state;
} om_graph;

om_status om_graph_create(om_graph **out, om_error *error);
void om_graph_destroy(om_graph *g);
int om_op_count(const om_graph *g);
/* Any op that has been built, even one that has been folded or that no output needs. */
om_value om_op_by_id(const om_graph *g, int id);

/* Records an error, after the name of the current origin, unless there is one already. Returns the placeholder.
 * OM_INVALID is for a broken model, OM_UNSUPPORTED for a valid one that we or Core ML cannot run. */
om_value om_fail(om_graph *g, om_status status, const char *format, ...) OM_PRINTF(3, 4);
om_value om_out_of_memory(om_graph *g);

static inline bool om_failed(const om_graph *g)
{
    return g->error.status != OM_OK;
}

/* Copies the graph's error, if it has one. */
om_status om_graph_status(const om_graph *g, om_error *error);

/* Zeroed memory from the graph's arena. NULL, with the error recorded, if memory ran out; also after any error. */
void *om_graph_alloc(om_graph *g, int64_t count, size_t size);
#define OM_GRAPH_NEW(g, type, count) ((type *)om_graph_alloc(g, count, sizeof(type)))

/* Names are copied. */
void om_set_origin(om_graph *g, const char *op_type, const char *name, int index);
om_value om_add_input(om_graph *g, const char *name, const om_type *type);
om_value om_add_sized_input(om_graph *g, const char *name, om_dtype dtype, om_sizes shape);
void om_add_output(om_graph *g, const char *name, om_value value);
void om_add_hidden_output(om_graph *g, const char *name, om_value value);
/* Adds a state's input, and gives its old contents. */
om_value om_add_state(om_graph *g, const char *name, const om_type *type);
/* Adds its output. Call it once for each state, in their order, after adding every other output. */
void om_add_state_output(om_graph *g, om_value contents);
int om_count_states(const om_graph *g);
/* The input port of the state that is this output. */
om_port *om_state_input(const om_graph *g, const om_port *output);
/* `stem`, or `stem_2` and so on: the first that no port has. In the graph's arena. */
const char *om_unused_port_name(om_graph *g, const char *stem);
bool om_names_a_port(const om_graph *g, const char *name);
/* Before legalisation: gives an output another value, of any type. */
void om_replace_output(om_port *output, om_value value);

/* Builds any op: checks it against its row, infers its type, simplifies it, and folds it if it is small and known.
 * So the result may be of another kind; an empty one is always a constant.
 * `attr` is copied, and may be NULL. build.h has the convenient forms. */
om_value om_build(om_graph *g, om_kind kind, const om_value *in, int n_in, const om_attrs *attr);
/* The same without simplifying, for a redundancy that Core ML needs. */
om_value om_build_verbatim(om_graph *g, om_kind kind, const om_value *in, int n_in, const om_attrs *attr);
/* `op` on other operands. */
om_value om_rebuild(om_graph *g, om_value op, const om_value *in);

/* The ops that the outputs need, each after its operands. The order depends on the graph alone, not on the order of
 * building. Leaves (see om_is_leaf) are listed, but their operands are not. */
typedef struct om_schedule {
    om_value *at;
    int count;
    int *uses; /* by id: how many operands of listed ops, and how many outputs, are this value */
    int id_count;
} om_schedule;

/* Empty if the graph has failed. */
om_schedule om_schedule_create(om_graph *g);
void om_schedule_free(om_schedule *schedule);

/* A digest of the ports and of all that the outputs compute. */
om_digest om_graph_digest(const om_graph *g);

static inline int om_rank(om_value x)
{
    return x->type.rank;
}

static inline om_dtype om_dtype_of(om_value x)
{
    return x->type.dtype;
}

/* A negative axis counts from the end. An axis that x does not have gives 1. */
static inline om_size om_size_of(om_value x, int axis)
{
    int at = axis < 0 ? axis + x->type.rank : axis;
    if (at < 0 || at >= x->type.rank)
        return om_fixed(1);
    return (om_size){x->type.dim[at], x->expressions ? x->expressions[at] : NULL};
}

om_sizes om_sizes_of(om_value x);
/* The number of elements. */
om_size om_total(om_value x);
om_sizes om_port_sizes(const om_port *port);

/* These three pin what they read. */
static inline int64_t om_dim(om_value x, int axis)
{
    return om_pin(om_size_of(x, axis));
}

static inline om_ints om_shape(om_value x)
{
    return x->expressions ? om_pin_all(om_sizes_of(x)) : om_type_shape(&x->type);
}

static inline int64_t om_count(om_value x)
{
    return x->expressions ? om_pin(om_total(x)) : om_type_count(&x->type);
}

/* And these are true only if they are for all sizes. */
static inline bool om_is_unit(om_value x, int axis)
{
    return om_same(om_size_of(x, axis), 1);
}

static inline bool om_is_single(om_value x)
{
    return !x->expressions && om_type_count(&x->type) == 1;
}

bool om_is_empty(om_value x);
bool om_same_sizes(om_value a, om_value b);

/* For messages: "float32[batch,3,224,224]". */
om_spelling om_value_spell(om_value x);

/* The text of each size, in the graph's arena. */
const char *const *om_spell_each(om_graph *g, om_sizes shape);

/* The attribute `field` of the om_attrs that `attrs` points to: shape, begin, size, reps or pad. */
#define OM_ATTR_SIZES(attrs, field) om_attr_sizes(attrs, offsetof(om_attrs, field))
#define OM_SET_SIZES(g, attrs, field, ...) om_set_sizes(g, attrs, offsetof(om_attrs, field), OM_AS_SIZES(__VA_ARGS__))
om_sizes om_attr_sizes(const om_attrs *attrs, size_t offset);
void om_set_sizes(om_graph *g, om_attrs *attrs, size_t offset, om_sizes sizes);

#endif
