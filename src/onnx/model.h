/* A read-only ONNX model. The file reader and the ONNX Runtime plugin both fill this structure.
 *
 * Values of all graphs, bodies too, share one numbering. Nodes are in topological order, every input is defined, and
 * every value is defined once. Local functions have been inlined, and Constant nodes and sparse initializers have
 * become initializers. */
#ifndef OM_ONNX_MODEL_H
#define OM_ONNX_MODEL_H

#include "base/arena.h"
#include "base/file.h"
#include "base/tensor.h"
#include "base/weight.h"

/* A later opset of the standard domain may change what an operator means. */
enum { OM_NEWEST_OPSET = 29 };

/* TensorProto.DataType, where we need more than om_dtype tells. */
enum { OM_ONNX_UNDEFINED = 0, OM_ONNX_STRING = 8, OM_ONNX_UINT4 = 21, OM_ONNX_INT4 = 22 };

/* OM_NO_DTYPE for strings, complex numbers, bfloat16 and smaller floats. Four-bit integers are int8 and uint8. */
om_dtype om_onnx_dtype(int elem_type);
int om_onnx_elem_type(om_dtype dtype);
const char *om_onnx_elem_name(int elem_type);
/* Widens `count` elements of OM_ONNX_INT4 or OM_ONNX_UINT4 to a byte each. */
void om_onnx_unpack_nibbles(int elem_type, const uint8_t *packed, size_t count, uint8_t *out);

typedef struct om_onnx_tensor {
    int elem_type;
    om_weight weight; /* with its digest. Four-bit elements are unpacked; without a dtype there is no data */
} om_onnx_tensor;

/* What the model declares, which for all but a graph input is a hint at most. */
typedef struct om_onnx_value {
    const char *name;
    enum { OM_ONNX_TENSOR, OM_ONNX_SEQUENCE, OM_ONNX_OPTIONAL, OM_ONNX_OPTIONAL_SEQUENCE, OM_ONNX_OTHER } form;
    int elem_type;                  /* of the tensors that it is or holds */
    int rank;                       /* -1 if unknown; may exceed OM_MAX_RANK */
    const int64_t *dim;             /* -1 where unknown */
    const char *const *dim_name;    /* "" where there is none */
    const om_onnx_tensor *constant; /* an initializer's data */
    bool inlined;                   /* it is local to a function, so the file does not have its name */
} om_onnx_value;

/* AttributeProto.AttributeType. */
typedef enum {
    OM_ONNX_ATTR_OTHER = 0,
    OM_ONNX_ATTR_FLOAT = 1,
    OM_ONNX_ATTR_INT = 2,
    OM_ONNX_ATTR_STRING = 3,
    OM_ONNX_ATTR_TENSOR = 4,
    OM_ONNX_ATTR_GRAPH = 5,
    OM_ONNX_ATTR_FLOATS = 6,
    OM_ONNX_ATTR_INTS = 7,
    OM_ONNX_ATTR_STRINGS = 8
} om_onnx_attr_type;

/* A single float, integer or string is a list of one. */
typedef struct om_onnx_attr {
    const char *name;
    om_onnx_attr_type type;
    int count;
    union {
        const float *floats;
        const int64_t *ints;
        const char *const *strings;
        const om_onnx_tensor *tensor;
        const struct om_onnx_graph *graph;
    };
} om_onnx_attr;

#define OM_ONNX_ABSENT (-1) /* an optional input or output that is left out */

typedef struct om_onnx_node {
    const char *name;   /* never empty: an unnamed node takes the name of its first output */
    const char *domain; /* "" for the standard operators */
    const char *op_type;
    int opset; /* of its domain */
    int n_in, n_out, n_captured, n_attrs;
    const int *in, *out;
    const int *captured; /* values of enclosing graphs that its bodies read, at any depth */
    const om_onnx_attr *attrs;
} om_onnx_node;

typedef struct om_onnx_graph {
    int n_nodes, n_inputs, n_outputs;
    const om_onnx_node *nodes;
    const int *inputs; /* without those that have an initializer */
    const int *outputs;
} om_onnx_graph;

typedef struct om_onnx_property {
    const char *key, *value;
} om_onnx_property;

/* The user's word on how large a size that comes from data gets: at one node, or with "" where nothing else bounds it.
 */
typedef struct om_onnx_bound {
    const char *node;
    int64_t most;
} om_onnx_bound;

typedef OM_LIST(om_onnx_bound) om_onnx_bounds;

typedef struct om_onnx_model {
    om_arena arena;
    OM_LIST(om_mapping) mappings;   /* unmapped with the model */
    OM_LIST(om_file_stamp) sources; /* the files that it was read from */
    OM_LIST(om_onnx_value) values;
    om_onnx_graph graph;
    om_onnx_graph uncut;        /* what `graph` was before om_onnx_cut; else empty */
    const char *producer, *doc; /* "" if there is none */
    int64_t version;
    OM_LIST(om_onnx_property) properties;
    bool is_rewritten;     /* it no longer says what its file does */
    om_onnx_bounds bounds; /* borrowed */
} om_onnx_model;

/* An empty model to fill. */
om_status om_onnx_model_create(om_onnx_model **out, om_error *error);
void om_onnx_model_destroy(om_onnx_model *model);

/* Reads a .onnx file and its external data. Weights stay in the mapped files. */
om_status om_onnx_read(const char *path, om_onnx_model **out, om_error *error);
/* The same from private copies of the files. A model that is to reach the cache must be read so. */
om_status om_onnx_read_snapshot(const char *path, om_onnx_model **out, om_error *error);
/* After the last use of a model that om_onnx_read gave: fails if its files have changed meanwhile. */
om_status om_onnx_check_sources(const om_onnx_model *model, om_error *error);
/* om_onnx_read for bytes that outlive the model. They have no folder, so external data is refused.
 * `mapped` tells that they are a view of an om_mapping. */
om_status om_onnx_parse(const void *data, size_t size, bool mapped, om_onnx_model **out, om_error *error);
/* Decodes a TensorProto, the content of a .pb file. Release `out->data` with free(). */
om_status om_onnx_parse_tensor(const void *data, size_t size, om_tensor *out, om_error *error);

/* NULL if the node has no such attribute. */
const om_onnx_attr *om_onnx_find_attr(const om_onnx_node *node, const char *name);

/* Whether a node of the graph or its bodies has a name or operator type that om_matches `name`. */
bool om_names_a_node(const om_onnx_graph *graph, const char *name);

#endif
