/* What a graph is compiled for. */
#ifndef OM_IR_TARGET_H
#define OM_IR_TARGET_H

#include <stdbool.h>

typedef enum { OM_ML_PROGRAM, OM_NEURAL_NETWORK } om_format;

typedef struct om_target {
    om_format format;
    int ios;              /* an ML Program's opset: 16, 17 or 18 */
    bool standalone;      /* a converted file, with no host to hand back outputs that are inputs, constants or twins */
    bool fuses_attention; /* as one op, from ios18. It helps only the GPU, and has failed on the other units */
} om_target;

enum {
    OM_COREML_MAX_RANK = 5,
    OM_MAX_EXACT_INTEGER = 1 << 24, /* Core ML may compute int32 ops in float32 */
    OM_MAX_HALF_INTEGER = 2048      /* a NeuralNetwork runs in float16 off the CPU */
};

#endif
