/* How far a result lies from the one that was wanted. */
#ifndef OM_API_VERIFY_COMPARE_H
#define OM_API_VERIFY_COMPARE_H

#include "ir/graph.h"

#define OM_FP32_TOLERANCE 0.001
#define OM_FP16_TOLERANCE 0.05
#define OM_INT8_TOLERANCE (8 * OM_FP16_TOLERANCE) /* three bits fewer than the eleven of fp16 */

/* The one of those that suits the narrowest numbers in the graph. */
double om_tolerance_of(om_graph *g);

typedef struct om_difference {
    bool comparable; /* the tensors have the same number of elements; otherwise the errors are infinite */
    double largest;  /* |got - want|; infinite where just one of them is an infinity or a NaN */
    /* The largest |got - want| / (|want| + rms(want) / 2), which is what a tolerance bounds. The second term lets
     * elements near zero carry the noise of the rest. Integers and bools must be equal, or it is infinite. */
    double relative;
    double snr;       /* in dB */
    double got, want; /* at the element where `relative` is largest */
} om_difference;

/* With `masks_agree`, a hugely negative `want` is met by any very negative `got`, as half precision leaves a mask. */
om_difference om_compare(const om_tensor *got, const om_tensor *want, bool masks_agree);

#endif
