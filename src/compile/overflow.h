/* Integers that outgrow Core ML.
 *
 * Core ML holds every integer in 32 bits and may compute with it in float32, so it is exact only to
 * OM_MAX_EXACT_INTEGER, and a device does not tell when a value has passed that. So a program's integer arithmetic is
 * bounded by range analysis, from the ranges of its sources: the integer inputs, and the floats that it casts. */
#ifndef OM_COMPILE_OVERFLOW_H
#define OM_COMPILE_OVERFLOW_H

#include "ir/range.h"

/* A copy of a graph's integer arithmetic, which needs the graph no more unless its sizes vary. Threads may share it. */
typedef struct om_overflow_check om_overflow_check;

/* For an optimised graph. NULL if nothing can pass the limit while the inputs do not, and on failure, which `g`
 * records. With `witness`, where the check needs the magnitudes of floats that the program computes, `g` gets a last,
 * hidden output that holds them. */
const om_overflow_check *om_overflow_check_create(om_graph *g, om_arena *arena, bool witness);

/* OM_UNSUPPORTED, naming the node, unless this call is sure to be exact. `witness` has the hidden output's elements.
 * It is NULL before the program has run, and the floats then count as small. */
om_status om_overflow_check_call(const om_overflow_check *check, const om_tensor *inputs, const float *witness,
                                 om_error *error);

/* For a file that no host watches over. OM_UNSUPPORTED, naming the node and the inputs up to which it is exact, unless
 * it is exact for ordinary ones: indices and positions below 65536, and masks of 0 and 1 where they are counted. */
om_status om_overflow_check_file(const om_overflow_check *check, om_error *error);

/* Whether a legalised graph may compute with an integer beyond OM_MAX_HALF_INTEGER, which a NeuralNetwork gets right
 * on the CPU only. */
bool om_has_wide_integers(om_graph *g);

#endif
