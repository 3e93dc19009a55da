/* How far a result lies from the one that was wanted. */
#ifndef OM_BASE_COMPARE_H
#define OM_BASE_COMPARE_H

#include "base/tensor.h"

/* What is being compared, which decides what a mask or a NaN must be met by. */
typedef enum {
    OM_COMPARE_OUTPUTS,       /* infinities and NaNs must match */
    OM_COMPARE_INTERMEDIATES, /* a hugely negative mask is met by any very negative value, as half precision leaves it
                               */
    OM_COMPARE_ENGINES /* a huge value is met by a saturated one, and a NaN, which Core ML need not keep, by anything */
} om_comparison;

typedef struct om_difference {
    bool comparable; /* the tensors have the same number of elements; otherwise the errors are infinite */
    double largest;  /* |got - want|; infinite where just one of them is an infinity or a NaN */
    /* The largest |got - want| / (|want| + rms(want) / 2), which is what a tolerance bounds. The second term lets
     * elements near zero carry the noise of the rest; between engines it is the whole rms. Integers and bools must be
     * equal, or it is infinite. */
    double relative;
    double snr;       /* in dB */
    double got, want; /* at the element where `relative` is largest */
} om_difference;

om_difference om_compare(const om_tensor *got, const om_tensor *want, om_comparison comparison);

typedef struct om_tolerance {
    double relative;
    double outliers; /* the share of elements that may be off by more, as where rounding tips an argmax */
} om_tolerance;

/* Compares two engines' results for the output `name`. OM_DEVICE_ERROR, with the first difference, if they disagree.
 * An infinity or NaN in place of an ordinary number is never let pass. The tensors have one type. */
om_status om_compare_result(const char *name, const om_tensor *got, const om_tensor *want, om_tolerance tolerance,
                            om_error *error);

#endif
