/* Range analysis: what can be told about a value's elements without running the graph. */
#ifndef OM_IR_RANGE_H
#define OM_IR_RANGE_H

#include <math.h>

#include "ir/graph.h"

/* NaN aside, every element lies in [low, high]. */
typedef struct om_range {
    double low, high;
    bool integral; /* every element is a whole number */
} om_range;

static inline double om_magnitude(om_range range)
{
    return fmax(-range.low, range.high);
}

/* Every value of the dtype. */
om_range om_dtype_range(om_dtype dtype);
/* The least range that holds the elements, which may be unaligned. */
om_range om_tensor_range(const om_tensor *tensor);

/* For any inputs. It visits only the ops, and reads only the constants, that it needs, and each once in a graph. */
om_range om_range_of(om_graph *g, om_value value);
/* The same for an integer op before its result wraps into its dtype. */
om_range om_unwrapped_range_of(om_graph *g, om_value op);

/* The largest magnitude among the finite elements of a known value. */
double om_largest_finite(om_graph *g, om_value value);

/* Where a rule gets the ranges of other values. */
typedef struct om_ranges {
    om_range (*of)(struct om_ranges *self, om_value value);
} om_ranges;

/* A column of the op table. For an integer op it bounds the exact result, and every partial result on the way. */
typedef om_range om_range_rule(om_ranges *ranges, om_value op);

/* The range of an op's elements, given what its rule said: an integer that leaves its dtype wraps to anywhere in it. */
om_range om_settle_range(om_value op, om_range range);

#endif
