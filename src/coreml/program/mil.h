/* An ML Program in memory, just as a file spells it: ops with named arguments and declared types.
 * The emitter builds one from the IR and the parser from bytes; the encoder, the checker and raising read it. */
#ifndef OM_COREML_PROGRAM_MIL_H
#define OM_COREML_PROGRAM_MIL_H

#include "base/digest.h"
#include "base/map.h"
#include "base/tensor.h"
#include "base/wire.h"

/* Where a constant's elements are: the weight file, or this field of a TensorValue. */
typedef enum {
    OM_MIL_BLOB,
    OM_MIL_FLOATS,
    OM_MIL_INTS,
    OM_MIL_BOOLS,
    OM_MIL_STRINGS,
    OM_MIL_LONG_INTS,
    OM_MIL_DOUBLES,
    OM_MIL_BYTES
} om_mil_storage;

typedef struct om_mil_dtype {
    const char *name;
    om_dtype dtype; /* ours, once unpacked; OM_NO_DTYPE for strings */
    int bits;
    int code, blob_code;      /* in the program and in the weight file; the latter is 0 if it cannot be there */
    om_mil_storage immediate; /* where it belongs, if not in the weight file */
} om_mil_dtype;

/* Each gives NULL if there is none. */
const om_mil_dtype *om_mil_dtype_of(om_dtype dtype);
const om_mil_dtype *om_mil_dtype_named(const char *name);
const om_mil_dtype *om_mil_dtype_coded(int64_t code);

enum { OM_MIL_UNKNOWN = -1 };

typedef struct om_mil_type {
    enum { OM_MIL_TENSOR, OM_MIL_LIST, OM_MIL_DICTIONARY, OM_MIL_STATE } kind;
    int rank; /* may be OM_MIL_UNKNOWN, and so may a dimension. A list has its elements' type, and a state that of its
                 contents */
    const om_mil_dtype *dtype; /* never NULL */
    int64_t dim[OM_MAX_RANK];
} om_mil_type;

om_mil_type om_mil_tensor_type(const om_mil_dtype *dtype, om_ints shape);
/* OM_MIL_UNKNOWN for an axis that it does not have. A negative axis counts from the end. */
int64_t om_mil_dim(const om_mil_type *type, int64_t axis);
/* The number of elements, which saturates, or OM_MIL_UNKNOWN. */
int64_t om_mil_count(const om_mil_type *type);
/* "fp16[1,?,8]". */
om_spelling om_mil_spell(const om_mil_type *type);

/* The elements of a constant, whose type has no unknown part. */
typedef struct om_mil_data {
    om_mil_storage storage;
    om_bytes bytes;  /* little-endian, packed and perhaps unaligned. Absent for a weight that is yet to be written */
    uint64_t record; /* a blob's offset in the weight file */
    const om_digest *digest; /* of a blob that was read */
    int n_strings;           /* a list of class labels is here too, whatever their type */
    const char *const *strings;
} om_mil_data;

typedef struct om_mil_var {
    const char *name; /* NULL for a constant that stands in an argument */
    om_mil_type type;
    const struct om_mil_op *producer; /* NULL for that, and for an input */
    const om_mil_data *data;          /* NULL unless it is a constant */
    int id;                           /* its position in its function's `vars` */
} om_mil_var;

typedef OM_LIST(om_mil_var *) om_mil_vars;

typedef struct om_mil_arg {
    const char *name;
    bool attribute; /* the file has it among the op's attributes, as constexpr ops did before ios18 */
    int count;      /* at least 1 */
    om_mil_var **at;
} om_mil_arg;

/* A "const" op has no arguments here: its one output has the data. */
typedef struct om_mil_op {
    const char *type, *name;
    int n_args, n_outputs, n_blocks;
    om_mil_arg *args;
    om_mil_var **outputs;
    struct om_mil_block *blocks;
} om_mil_op;

typedef struct om_mil_block {
    om_mil_vars inputs, outputs;
    OM_LIST(om_mil_op *) ops;
} om_mil_block;

typedef struct om_mil_function {
    const char *name;
    int ios; /* the opset */
    om_mil_block body;
    om_mil_vars vars; /* all of them, those of nested blocks too */
    om_map names;     /* the ids of the body's vars; only the parser fills it */
} om_mil_function;

/* Starts as {0}. */
typedef struct om_mil_program {
    om_arena arena;
    OM_LIST(om_mil_function *) functions;
} om_mil_program;

enum { OM_MIL_OLDEST_IOS = 15, OM_MIL_NEWEST_IOS = 19 /* iOS 26, which followed 18 */ };

/* Opsets are named "CoreML5" and up, and need specification version 6 and up. */
static inline int om_mil_opset_number(int ios)
{
    return ios - 10;
}

static inline int om_mil_spec_version(int ios)
{
    return ios - 9;
}

/* These give NULL if memory runs out. Names are borrowed. */
om_mil_function *om_mil_add_function(om_mil_program *program, const char *name, int ios);
om_mil_var *om_mil_add_var(om_mil_program *program, om_mil_function *function, const char *name,
                           const om_mil_type *type);

/* These give NULL if there is none. */
const om_mil_function *om_mil_find_function(const om_mil_program *program, const char *name);
const om_mil_arg *om_mil_find_arg(const om_mil_op *op, const char *name);
const om_mil_var *om_mil_operand(const om_mil_op *op, const char *name);
const char *om_mil_string(const om_mil_var *var);

/* An element of a constant of whole bytes. False if `var` is NULL or has no such element in memory. */
bool om_mil_element(const om_mil_var *var, int64_t index, double *out);

bool om_mil_returns(const om_mil_function *function, const om_mil_var *var);
bool om_mil_is(const om_mil_op *op, const char *type);
bool om_mil_is_constexpr(const om_mil_op *op);

/* MIL's words for our modes, in the order of our enums and ending with NULL. */
extern const char *const om_mil_gelu_modes[], *const om_mil_pad_modes[], *const om_mil_scatter_modes[];

#endif
