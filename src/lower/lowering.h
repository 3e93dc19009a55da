/* What a lowering sees: the row that names it, and its node's inputs, outputs and attributes.
 *
 * A lowering says what the ONNX operator means, for every valid shape; Core ML's limits belong to legalisation.
 * Sizes may vary: ir/size.h says how to ask about them without freezing them.
 * It is straight-line code: the graph keeps the first error. An invalid node is om_fail(g, OM_INVALID, ...), and a
 * loop or an index that depends on a value from the model checks om_failed(g) first. */
#ifndef OM_LOWER_LOWERING_H
#define OM_LOWER_LOWERING_H

#include <limits.h>

#include "ir/count.h"
#include "ir/target.h"
#include "lower/ops/idiom.h"
#include "onnx/model.h"

typedef struct om_node {
    const om_onnx_model *model;
    const om_onnx_node *onnx;
    int opset;
    int variant;            /* from the row */
    const int *elem_types;  /* by value of the model */
    const bool *is_fixed;   /* likewise: it follows from constants and shapes alone */
    struct om_scope *scope; /* the values so far; NULL while claiming */
} om_node;

#define OM_MICROSOFT "com.microsoft"
#define OM_MACHINE_LEARNING "ai.onnx.ml"
#define OM_OPERAND(index) (1U << (index))
#define OM_EVERY_OPERAND (~0U)
#define OM_VARIADIC INT_MAX

/* Why a node stays on the CPU, and what the user can do about it. */
typedef struct om_refusal {
    const char *cause, *remedy;
} om_refusal;

/* What an operator needs of its float64 operands for float32 to give its answers too; see claim/float64.c. */
typedef enum {
    OM_NEEDS_FLOAT64,
    OM_PICKS,          /* nothing, and its results are among its operands or their negatives */
    OM_SCALES,         /* nothing, since a small relative error stays one */
    OM_SATURATES,      /* the same, but its result may hide a small operand behind a constant */
    OM_ADDS,           /* that they have few rounding errors to expose, since they may cancel */
    OM_NEEDS_UNROUNDED /* that float32 holds them exactly */
} om_conditioning;

typedef struct om_onnx_op {
    const char *name;
    int since; /* the oldest opset that we take */
    void (*lower)(om_graph *g, const om_node *n);
    int variant;        /* lets rows share a function; often an om_kind */
    const char *domain; /* NULL for the standard operators */

    /* Beyond these, types without an om_dtype are refused for every operator. */
    om_dtypes dtypes;             /* of the first input; 0 for any */
    om_conditioning conditioning; /* an operator that only moves elements need not say OM_PICKS */
    unsigned known;     /* inputs whose values the lowering reads, which must be known when a variant is compiled */
    unsigned counted;   /* those of them that may come from data instead, and then give a count (ir/count.h) */
    unsigned selecting; /* inputs whose elements decide the size of its result, which is a count unless they fold */
    bool draws;         /* its result is random, and so data whatever its inputs are */
    unsigned unread;    /* inputs that give only their shape or type */
    unsigned indices;   /* inputs that hold indices; they are zeroed in the branch of an If that is not taken */
    /* Inputs that may be integer constants above OM_MAX_EXACT_INTEGER, or below minus that, as they only bound or are
     * compared with other values, or become floats. */
    unsigned any_high, any_low;
    /* Why a node's attributes or constant inputs rule it out, or NULL. A refused node never reaches `lower`. */
    const char *(*refuse)(const om_node *n);
    /* In place of `lower`, for what Core ML cannot compute. */
    const om_refusal *unsupported;
    /* Whether a node may wrap a negative number into an unsigned one that Core ML cannot hold. It is then taken only
     * where all its inputs are known. */
    bool (*wraps)(const om_node *n);
    /* Any other reason to take a node only where all its inputs are known, or NULL. */
    const om_refusal *(*must_fold)(const om_node *n);
    const char *note; /* a restriction, for docs/operators.md */

    /* What the lowering was written for, over all opsets. A node with more is refused, since ignoring part of it
     * would give a wrong answer; com.microsoft's operators grow from release to release and stay at opset 1. */
    int inputs, outputs;    /* at most, or OM_VARIADIC; `outputs` is left out where it is 1 */
    const char *attributes; /* divided by spaces; NAME=INTEGER is taken only with that value, its default */

    /* A file need not declare intermediate types, so claiming infers them. An output has the element type of the
     * first input, unless this gives another; `in` holds those of the inputs, OM_ONNX_UNDEFINED where absent. */
    int (*result)(const om_node *n, const int *in, int output);
    /* Likewise for the OM_FORM bits of the outputs, given those of the first input. NULL for operators on tensors. */
    unsigned (*form)(unsigned first);
} om_onnx_op;

/* What a value is, if not a plain tensor. */
enum { OM_FORM_SEQUENCE = 1, OM_FORM_OPTIONAL = 2 };

/* Common lowerings: the op whose om_kind is the row's variant, on the first input or the first two. */
void om_lower_unary(om_graph *g, const om_node *n);
void om_lower_binary(om_graph *g, const om_node *n);

/* Common `result` rules. */
int om_yields_bool(const om_node *n, const int *in, int output);
int om_yields_int32(const om_node *n, const int *in, int output);
int om_yields_int64(const om_node *n, const int *in, int output);
/* The element type of the second input, or the third. */
int om_yields_second(const om_node *n, const int *in, int output);
int om_yields_third(const om_node *n, const int *in, int output);
/* What the attribute `to` names, or the type of a second input. */
int om_yields_cast_target(const om_node *n, const int *in, int output);
/* The first output is like the first input, and the others are int64. */
int om_yields_with_indices(const om_node *n, const int *in, int output);
/* What the attribute `dtype` names; without it, the type of the first input, or float32. */
int om_yields_dtype_or_first(const om_node *n, const int *in, int output);
int om_yields_dtype_or_float(const om_node *n, const int *in, int output);
/* An attribute that names an element type; OM_ONNX_UNDEFINED if its value cannot be one. */
int om_attr_elem_type(om_graph *g, const om_node *n, const char *name, int if_absent);

/* Each file of lowerings defines `const om_onnx_op om_FAMILY_ops[]`, ending in {0}, and families.def lists it. */

/* Records an OM_INVALID error unless `condition` holds. True if it holds and the graph has not failed. */
#define OM_REQUIRE(g, condition, ...) ((condition) ? !om_failed(g) : (om_fail(g, OM_INVALID, __VA_ARGS__), false))

int om_input_count(const om_node *n);
bool om_has_input(const om_node *n, int index);
/* A missing input is an error. */
om_value om_input(om_graph *g, const om_node *n, int index);
/* NULL if it is left out. */
om_value om_optional_input(om_graph *g, const om_node *n, int index);
/* An input whose rank lies in [lowest, highest]. */
om_value om_ranked_input(om_graph *g, const om_node *n, int index, int lowest, int highest);
/* An input of exactly this shape, or NULL if it is left out. */
om_value om_shaped_input(om_graph *g, const om_node *n, int index, om_sizes shape);
/* The same for one that may not be left out. */
om_value om_required_input(om_graph *g, const om_node *n, int index, om_sizes shape);
#define om_shaped_input(g, n, index, shape) om_shaped_input(g, n, index, OM_AS_SIZES(shape))
#define om_required_input(g, n, index, shape) om_required_input(g, n, index, OM_AS_SIZES(shape))
/* The ONNX element type of an input, which tells four-bit integers from int8. */
int om_input_elem_type(const om_node *n, int index);
/* The initializer behind an input, or NULL. For `refuse`; a lowering asks the value whether it is known. */
const om_onnx_tensor *om_initializer_input(const om_node *n, int index);
/* Whether an input follows from constants and shapes alone. */
bool om_is_fixed_input(const om_node *n, int index);
/* The first element of an initializer, if there is one. */
bool om_initializer_scalar(const om_node *n, int index, double *value);
/* Whether only running the model tells its elements. */
bool om_is_data(om_value x);
/* The sizes that an input holds, which the row marks as known. */
om_sizes om_input_sizes(om_graph *g, const om_node *n, int index);
om_size om_input_size(om_graph *g, const om_node *n, int index, int64_t if_absent);
/* The values of such inputs. These pin whatever sizes they come from. */
om_value om_known_input(om_graph *g, const om_node *n, int index);
om_ints om_input_ints(om_graph *g, const om_node *n, int index);
int64_t om_input_int(om_graph *g, const om_node *n, int index, int64_t if_absent);
double om_input_real(om_graph *g, const om_node *n, int index, double if_absent);

/* Element `at` of a short list, as it was before any concatenation. */
om_value om_element_of(om_graph *g, om_value list, int64_t at);
/* The most that the user allows a size that comes from data at this node, or -1. With `needed`, that may be what was
 * given for all nodes. */
int64_t om_bound_of(const om_node *n, bool needed);
/* Fails the call where the bool `exceeded` is true, or with NULL the graph, and tells the user to raise or give it. */
void om_fail_for_bound(om_graph *g, const om_node *n, const char *what, om_value exceeded);
/* The size that a single whole number holds, or 0 if that is negative. `own_bound` may be -1. Without it, range
 * analysis or the user must give one. */
om_size om_bounded_size(om_graph *g, const om_node *n, om_value value, om_size own_bound);

static inline bool om_is_four_bit(int elem_type)
{
    return elem_type == OM_ONNX_INT4 || elem_type == OM_ONNX_UINT4;
}

static inline bool om_is_wide_unsigned(int elem_type)
{
    return om_dtype_in(om_onnx_dtype(elem_type), OM_ONLY(OM_U32) | OM_ONLY(OM_U64));
}

int om_output_count(const om_node *n);
bool om_wants_output(const om_node *n, int index);
/* Does nothing for an output that is left out. */
void om_set_output(om_graph *g, const om_node *n, int index, om_value value);

/* An attribute of the wrong type is an error. While claiming, pass NULL for `g`: it then counts as absent. */
bool om_has_attr(const om_node *n, const char *name);
const om_onnx_attr *om_attr(om_graph *g, const om_node *n, const char *name, om_onnx_attr_type type);
int64_t om_attr_int(om_graph *g, const om_node *n, const char *name, int64_t if_absent);
double om_attr_real(om_graph *g, const om_node *n, const char *name, double if_absent);
const char *om_attr_string(om_graph *g, const om_node *n, const char *name, const char *if_absent);
om_ints om_attr_ints(om_graph *g, const om_node *n, const char *name, om_ints if_absent);
/* A list of floats as a constant; NULL if it is absent. */
om_value om_attr_vector(om_graph *g, const om_node *n, const char *name);
/* Whether an integer attribute is there and not 0. */
bool om_attr_flag(om_graph *g, const om_node *n, const char *name);
/* `size` if it lies in [1, OM_MAX_ELEMENTS]; else an error about `name`, and 1. So it is safe to divide by. */
int64_t om_checked_size(om_graph *g, const char *name, int64_t size);
/* The same for a size that may vary. */
om_size om_positive_size(om_graph *g, const char *name, om_size size);
/* An attribute that passes om_checked_size. With an `if_absent` of 0 it is required. */
int64_t om_attr_size(om_graph *g, const om_node *n, const char *name, int64_t if_absent);
/* In [0, rank); an axis out of range is an error. */
int om_attr_axis(om_graph *g, const om_node *n, const char *name, int64_t if_absent, int rank);
/* A list that was an attribute before opset `moved_in` and is input `index` since. Empty if it is left out. */
om_ints om_list_operand(om_graph *g, const om_node *n, const char *name, int index, int moved_in);
om_sizes om_sizes_operand(om_graph *g, const om_node *n, const char *name, int index, int moved_in);
/* Each of `axes` in [0, rank), in their order. One that is out of range or repeated is an error. */
om_ints om_distinct_axes(om_graph *g, om_ints axes, int rank);
/* The position of a string attribute among the NULL-terminated `choices`, the first of which is the default. */
int om_attr_choice(om_graph *g, const om_node *n, const char *name, const char *const *choices);

#endif
