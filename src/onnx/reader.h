/* What the parts of the .onnx reader share.
 *
 * The reader keeps its first error, which also ends every cursor, so its parts are straight-line code. After an error
 * they give values that are safe to use but mean nothing. Field numbers are those of onnx.proto. */
#ifndef OM_ONNX_READER_H
#define OM_ONNX_READER_H

#include "base/map.h"
#include "base/wire.h"
#include "onnx/model.h"

/* The limits, as stated in docs/limits.md. */
enum {
    OM_ONNX_MAX_NESTING = 64,        /* of bodies and function calls together */
    OM_ONNX_MAX_NODES = 2000000,     /* with functions inlined */
    OM_ONNX_MAX_VALUES = 8000000,    /* likewise */
    OM_ONNX_MAX_EXPANSION = 1 << 30, /* the bytes of all inlined functions and densified sparse tensors */
    OM_ONNX_SHOWN_NAME = 200         /* the bytes of a name that a message or a derived name repeats */
};

/* For printf("%.*s", OM_NAME(bytes)). */
#define OM_NAME(bytes) (int)OM_MIN((bytes).size, (size_t)OM_ONNX_SHOWN_NAME), om_reader_chars(bytes)

static inline const char *om_reader_chars(om_bytes bytes)
{
    return bytes.size ? (const char *)bytes.data : "";
}

typedef struct om_onnx_function {
    om_bytes message, name;
    om_map opsets;
    bool running; /* it is being inlined */
} om_onnx_function;

typedef struct om_reader {
    om_onnx_model *model;
    const char *path;    /* NULL for bytes in memory */
    om_file_mapper *map; /* for external data, if there is a path */
    bool mapped;         /* the model's own bytes are a view of an om_mapping */
    om_arena scratch;    /* freed when reading ends */
    om_wire_fault fault;
    om_error error;
    om_map opsets;         /* by domain */
    om_map files;          /* by location: an index into the model's mappings */
    om_map function_index; /* see om_reader_function */
    OM_LIST(om_onnx_function) functions;
    int nesting, node_count;
    size_t expansion;
} om_reader;

/* The names of one graph, or of one call of a function. */
typedef struct om_name_scope {
    om_map values;                       /* each plus one, since a function's input may be OM_ONNX_ABSENT */
    const struct om_name_scope *outer;   /* NULL at the top and in a function, which captures nothing */
    const struct om_function_call *call; /* the innermost call that is being inlined, or NULL */
} om_name_scope;

typedef struct om_function_call {
    const om_onnx_function *function;
    om_bytes node;
    const om_name_scope *caller;
    const char *prefix; /* of the names of its nodes and values */
} om_function_call;

typedef OM_LIST(om_onnx_node) om_node_list;

/* reader.c */

static inline bool om_reader_ok(const om_reader *r)
{
    return r->fault == OM_WIRE_SOUND;
}

static inline om_wire om_reader_open(om_reader *r, om_bytes message)
{
    return om_wire_open(message, &r->fault);
}

void om_reader_fail(om_reader *r, om_status status, const char *format, ...) OM_PRINTF(3, 4);
/* Records that memory ran out unless `allocated`. Tells whether reading goes on. */
bool om_reader_got(om_reader *r, bool allocated);
/* From the model's arena. NULL after any error. */
void *om_reader_alloc(om_reader *r, size_t count, size_t size);
#define OM_READER_NEW(r, type, count) ((type *)om_reader_alloc(r, (size_t)(count), sizeof(type)))
/* A copy in the model's arena, after `prefix` if that is not NULL. Never NULL. */
const char *om_reader_string(om_reader *r, const char *prefix, om_bytes bytes);
/* The last field of that number; empty, with NULL for data, if there is none. */
om_bytes om_reader_field(om_reader *r, om_bytes message, uint32_t field);
/* A look at a field's header can make a huge page of the weights around it resident. So after a large field, a walk
 * releases all from `start` up to there. */
void om_reader_leave_behind(const om_reader *r, const uint8_t *start, const om_wire *wire);
/* Moves to the next field of that number. */
bool om_reader_seek(const om_reader *r, om_wire *wire, uint32_t field);
int om_reader_count(om_reader *r, om_bytes message, uint32_t field);
/* Counts bytes against OM_ONNX_MAX_EXPANSION. Tells whether reading goes on. */
bool om_reader_expand(om_reader *r, size_t bytes);
/* "ai.onnx" is another spelling of "". */
om_bytes om_reader_domain(om_bytes domain);
/* The reader's error, with one for a fault in the wire format. */
om_status om_reader_status(const om_reader *r, om_error *error);

/* read.c. NULL if the model defines no such function. */
om_onnx_function *om_reader_function(om_reader *r, om_bytes domain, om_bytes name, om_bytes overload);

/* tensor.c. These give NULL after an error. `name` receives the tensor's. */
const om_onnx_tensor *om_read_tensor(om_reader *r, om_bytes message, om_bytes *name);
const om_onnx_tensor *om_read_sparse_tensor(om_reader *r, om_bytes message, om_bytes *name);
/* Borrows `data`. */
const om_onnx_tensor *om_make_tensor(om_reader *r, int elem_type, om_ints shape, const void *data);

/* value.c */

/* Gives a name to `value`, which may be OM_ONNX_ABSENT. A name that `names` has already is an error. */
void om_bind_name(om_reader *r, om_name_scope *names, om_bytes name, int value);
/* A new value of that name; OM_ONNX_ABSENT after an error. */
int om_define_value(om_reader *r, om_name_scope *names, om_bytes name);
/* Looks in `names` alone. */
bool om_find_own_value(const om_name_scope *names, om_bytes name, int *value);
bool om_find_value(const om_name_scope *names, om_bytes name, int *value);
void om_set_constant(om_reader *r, int value, const om_onnx_tensor *tensor);
/* Takes the value's type from a ValueInfoProto. */
void om_declare_value(om_reader *r, int value, om_bytes info);

/* attribute.c. Fills the node's attributes; those that refer to a caller's are replaced by them, or left out. */
void om_read_attrs(om_reader *r, const om_name_scope *names, om_bytes message, om_onnx_node *node);

/* graph.c */
void om_read_graph(om_reader *r, om_name_scope *names, om_bytes message, om_onnx_graph *out);

/* order.c */

/* Sets `captured` from the node's bodies, whose own values are numbered from `first_inner`. */
void om_find_captures(om_reader *r, om_onnx_node *node, int first_inner);
/* Gives `graph` the nodes in topological order, which is the file's where that is one. The graph's own values are
 * numbered from `first_value`. */
void om_order_nodes(om_reader *r, const om_node_list *nodes, int first_value, om_onnx_graph *graph);

/* identify.c. What a file that is no ONNX model is, and what to do about it; NULL if we cannot tell. */
const char *om_identify_file(om_bytes file);

/* Maps one of the model's files, for as long as the model lives. */
om_status om_reader_map(const om_reader *r, const char *path, om_mapping *out, om_error *error);

#endif
