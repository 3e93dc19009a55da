/* The op table: one row for each om_kind, with all that the builder, the passes, the executor and the writers need to
 * know of an op. A pass asks the row and keeps no list of kinds, and a row that leaves out a column does not compile.
 */
#ifndef OM_IR_TABLE_H
#define OM_IR_TABLE_H

#include "ir/range.h"
#include "kernels/kernels.h"

/* A field of om_attrs. */
typedef struct om_attr_def {
    const char *name;
    enum { OM_ATTR_INT, OM_ATTR_BOOL, OM_ATTR_REAL, OM_ATTR_INTS, OM_ATTR_SIZE_LIST, OM_ATTR_DTYPE } type;
    size_t offset;
} om_attr_def;

typedef struct om_operand_def {
    const char *name; /* MIL's */
    om_dtypes dtypes;
    bool own_dtype; /* it need not agree with the other operands */
    bool optional;
} om_operand_def;

/* Which elements of the operands each element of the result comes from. */
typedef enum {
    OM_ACCESS_NONE,        /* it has no operands */
    OM_ACCESS_ELEMENTWISE, /* those at its own place, after broadcasting */
    OM_ACCESS_RESHAPE,     /* the one that is as far from the start */
    OM_ACCESS_TRANSPOSE,
    OM_ACCESS_TILE,
    OM_ACCESS_EACH_AXIS, /* each axis is cut or extended by itself */
    OM_ACCESS_REDUCTION, /* all along `axes` */
    OM_ACCESS_ONE_AXIS,  /* any along `axis`; the other axes are a batch */
    OM_ACCESS_ROWS,      /* any along the trailing axes of the first operand; the other operands are parameters */
    OM_ACCESS_MATMUL,
    OM_ACCESS_WINDOW, /* neighbouring pixels of an image */
    OM_ACCESS_OTHER
} om_access;

enum {
    OM_COMMUTATIVE = 1 << 0, /* its two operands may change places */
    OM_VARIADIC = 1 << 1,    /* its one operand repeats */
    OM_MOVES = 1 << 2,    /* it only copies elements of its first operand (or all, if variadic), whatever their dtype */
    OM_SELECTS = 1 << 3,  /* it computes, but each element of the result is one of its first operand */
    OM_GROWS = 1 << 4,    /* it can give an integer of greater magnitude than its operands have; see om_can_grow */
    OM_UPDATES = 1 << 10, /* it copies its second operand into its first, and so works in the dtype that that has */

    OM_FLOAT32_KERNEL = 1 << 5, /* the kernel's caller widens float16 */
    OM_IN_PLACE = 1 << 6,       /* the kernel may write over its first operand */

    /* What an op that mixes along an axis needs in the padding of a capacity program, if not 0. */
    OM_NEUTRAL_ONE = 1 << 17,
    OM_NEUTRAL_LOWEST = 1 << 18,
    OM_NEUTRAL_HIGHEST = 1 << 19,

    OM_COREML_NO_BOOLS = 1 << 7,    /* Core ML's op takes numbers only, */
    OM_COREML_NO_INTEGERS = 1 << 8, /* or floats only */

    OM_COMPRESSES = 1 << 15,  /* it is elementwise, but for a second operand with a row for each run of elements */
    OM_DECOMPRESSES = 1 << 16 /* from codes of `bits`, and a second operand with the dtype of the result */
};

/* How the op fares in float16. It is light, unless it is a layer. */
enum {
    OM_HALF_PLAIN = 0,
    OM_HALF_LAYER = 1 << 0,     /* its result is new: digits that its operands lose do not show in it as they were */
    OM_HALF_HEAVY = 1 << 1,     /* it is a product, and the reason for float16 */
    OM_HALF_BOUNDED = 1 << 2,   /* its result is moderate, whatever the operands */
    OM_HALF_MAGNIFIES = 1 << 3, /* a small error in an operand becomes a large one in the result */
    OM_HALF_WIDENS = 1 << 4,    /* its result may need more digits or range than its operands */
    OM_HALF_POWER = 1 << 5,     /* the same, by far */
    OM_HALF_NORM = 1 << 6,      /* it sums squares inside */
    OM_HALF_NEVER = 1 << 7,     /* it takes float32 only */
    OM_HALF_SHRINKS = 1 << 8,   /* it makes an ordinary number of an operand, or a divisor, that is huge or tiny */
    OM_HALF_SCALES = 1 << 9,    /* scaling all its operands alike scales its result so, as is true of whatever moves */
    OM_HALF_ACCUMULATES = 1 << 10 /* its rounding errors build up along an axis */
};

enum { OM_MAX_OPERANDS = 6, OM_MAX_ATTRS = 4 };

typedef struct om_sized_type {
    om_dtype dtype;
    om_sizes shape;
} om_sized_type;

/* Gives the result's type, or records an error. The operands have passed the row's checks. */
typedef om_sized_type om_type_rule(om_graph *g, const om_op *op);
/* A simpler value that equals `op`, or NULL. `op` has its type but is not yet in the graph. */
typedef om_value om_simplifier(om_graph *g, const om_op *op);

typedef struct om_op_def {
    const char *name; /* MIL's */
    om_operand_def operands[OM_MAX_OPERANDS];
    om_attr_def attrs[OM_MAX_ATTRS];
    om_type_rule *type;
    om_simplifier *simplify; /* may be NULL */
    om_kernel *kernel;
    om_access access;
    om_range_rule *range;
    unsigned flags;
    unsigned half;
} om_op_def;

extern const om_op_def om_op_defs[OM_KIND_COUNT];

/* Whether the op has any of `flags`. */
static inline bool om_has_flag(om_value op, unsigned flags)
{
    return (om_op_defs[op->kind].flags & flags) != 0;
}

static inline om_access om_access_of(om_value op)
{
    return om_op_defs[op->kind].access;
}

static inline bool om_is_elementwise(om_value op)
{
    return om_access_of(op) == OM_ACCESS_ELEMENTWISE;
}

/* Whether the op computes integers that may be of greater magnitude than those of its operands. A scatter does if it
 * adds or multiplies, and a cast if it starts from floats. */
bool om_can_grow(om_value op);

#endif
