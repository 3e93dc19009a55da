/* Constants are lazy. A small op on known operands folds as it is built. A large one stays an op, marked `known`,
 * and is computed when someone needs its elements: a transposed weight is produced as it is written. A
 * very large result of small operands, such as a causal mask, is not known at all: the program computes it. */
#ifndef OM_IR_CONSTANT_H
#define OM_IR_CONSTANT_H

#include "ir/graph.h"

/* Borrows the weight's data, which must outlive the graph and any executable made from it. */
om_value om_const_view(om_graph *g, const om_weight *weight);
/* These copy, and convert from their C type to `dtype`. */
om_value om_const(om_graph *g, const om_tensor *tensor);
om_value om_const_reals(om_graph *g, om_dtype dtype, om_ints shape, const double *values);
om_value om_const_ints(om_graph *g, om_dtype dtype, om_ints shape, const int64_t *values);
/* A vector. */
om_value om_const_list(om_graph *g, om_dtype dtype, om_ints values);
/* An infinite or out-of-range value saturates in an integer dtype. */
om_value om_scalar(om_graph *g, om_dtype dtype, double value);
/* A scalar with the dtype of x. */
om_value om_like(om_graph *g, om_value x, double value);
om_value om_fill(om_graph *g, om_dtype dtype, om_sizes shape, double value);
/* The vector 0, 1, ..., length - 1. */
om_value om_iota(om_graph *g, om_dtype dtype, om_size length);

/* Sizes as a scalar, a vector, or a small tensor of any shape. It is a constant if none varies. */
om_value om_size_value(om_graph *g, om_dtype dtype, om_size size);
om_value om_size_list(om_graph *g, om_dtype dtype, om_sizes sizes);
om_value om_size_tensor(om_graph *g, om_dtype dtype, om_ints shape, om_sizes elements);
/* The reverse: whether `value` is an integer or bool tensor of a few sizes or constants. */
bool om_holds_sizes(om_graph *g, om_value value, om_sizes *elements);
/* A value that comes from sizes as a constant, which pins all of them. Any other value stays as it is. */
om_value om_freeze(om_graph *g, om_value value);

/* Whether a program holds `value` as data rather than computing it. That is every known value, except a tile or
 * dequantize that blows a small constant up, and an OM_COPY. */
bool om_is_leaf(om_value value);

/* Refuses a graph whose leaves, taken together, are both large and far larger than the constants that they are made
 * from. */
void om_check_constants(om_graph *g);

/* The aligned elements of a known value, kept until the graph dies. NULL, with the error recorded, on failure. */
const void *om_force(om_graph *g, om_value value);
/* The same in a buffer from malloc that the caller frees; the graph keeps nothing. */
void *om_evaluate(om_graph *g, om_value value);

/* A known value as an OM_CONST. */
om_value om_materialise(om_graph *g, om_value value);

/* Hands the bytes of a known value to `sink`, in order and in pieces of whole elements that may be unaligned, using
 * little memory. A sink that returns false stops it. False if it stopped or failed; a failure is recorded. */
typedef bool om_sink(void *context, const void *data, size_t size);
bool om_stream(om_graph *g, om_value value, om_sink *sink, void *context);

/* The elements of a known value, converted, in the graph's arena. NULL on failure. */
const int64_t *om_force_ints(om_graph *g, om_value value);
const double *om_force_reals(om_graph *g, om_value value);

/* Whether all elements of `value` are one constant, and it is not empty. Cheap: it looks through tiles and skips large
 * weights. */
bool om_is_splat(om_graph *g, om_value value, double *element);
bool om_is_all(om_graph *g, om_value value, double element);

#define om_fill(g, dtype, shape, value) om_fill(g, dtype, OM_AS_SIZES(shape), value)
#define om_iota(g, dtype, count) om_iota(g, dtype, OM_SIZE(count))
#define om_size_value(g, dtype, size) om_size_value(g, dtype, OM_SIZE(size))

#endif
