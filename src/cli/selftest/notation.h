/* Makes a small ONNX model from one expression, written without spaces:
 *
 *     Relu(Conv(x[1,3,n,n],?[8,3,3,3],pads=[1,1,1,1]))
 *
 *     Op(...)        a node of opset 21. Op(...)#1 is its second output
 *     ^Op(...)       the same, and the model returns it too
 *     name=value     an attribute: a number, a list of numbers or a word
 *     x[1,n]         an input, where a letter is a named dimension. It is int64 if its name is i, j or k, else float32
 *     2, 0.5, [1,2]  a constant, which is float32 if it has a point, else int64
 *     ?[8,3]         a weight of random eighths, which 4 bits can hold
 *     ![8,3]         a weight with a single 1 in each row, so that a layer with it rounds nothing
 *     _              an operand that is left out */
#ifndef OM_CLI_SELFTEST_NOTATION_H
#define OM_CLI_SELFTEST_NOTATION_H

#include "base/text.h"

/* Appends a ModelProto. */
om_status om_model_from_notation(const char *expression, om_text *out, om_error *error);

/* From 0 up to `count`, by a fixed sequence. */
int om_next_random(uint64_t *state, int count);

#endif
