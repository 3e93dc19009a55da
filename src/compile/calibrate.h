/* Which nodes of a half-precision graph come too near the end of float16's range, for given inputs. */
#ifndef OM_COMPILE_CALIBRATE_H
#define OM_COMPILE_CALIBRATE_H

#include "compile/options.h"
#include "exec/exec.h"

typedef struct om_risk {
    const char *op_type, *name;
    double peak;  /* the largest magnitude that it makes or reads, if that is too large; else 0 */
    int exponent; /* of the om_scale that its stream needs. Only one risk in a stream has it */
} om_risk;

typedef OM_LIST(om_risk) om_risks;

typedef struct om_calibration {
    const om_tensor *inputs; /* one for each input of the graph */
    om_exec_options exec;
    bool neural_engine; /* also heed its narrower range for slices */
    om_arena *arena;    /* for what is found */
} om_calibration;

/* Both take a graph after om_compile_precision, use it up, and append to `out`. */

/* Runs it once in float32. A risk is a float16 op that makes or reads a value above 8192, which leaves a factor of 4
 * to the Neural Engine's sums and of 8 to the rest. A sum asks for a scale from 2048 on, since that costs next to
 * nothing and a residual stream can vary widely with the input. They come in the order of running. */
om_status om_find_risks(om_graph *g, const om_calibration *calibration, om_risks *out, om_error *error);
/* Runs it as it is. Gives the first op that is not finite although it is so in float32, and then those that feed it
 * since the last layer. This also finds an underflow. */
om_status om_find_first_fault(om_graph *g, const om_calibration *calibration, om_risks *out, om_error *error);

/* Adds the nodes that have a peak to a list for KeepFp32. False if memory ran out. */
bool om_keep_risks(om_arena *arena, om_risks risks, om_names *keep_fp32);

#endif
