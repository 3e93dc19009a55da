#include "api/verify/compare.h"

#include <math.h>

static const double mask_wanted = -1e8, mask_got = -1e4;
static const double sentinel = 1e30; /* beyond this a value is a marker, and would drown the others in an RMS */
static const double smallest_scale = 1e-6;

double om_tolerance_of(om_graph *g)
{
    double tolerance = OM_FP32_TOLERANCE;
    om_schedule schedule = om_schedule_create(g);
    for (int i = 0; i < schedule.count; i++) {
        if (schedule.at[i]->kind == OM_DEQUANTIZE)
            tolerance = OM_INT8_TOLERANCE;
        else if (om_dtype_of(schedule.at[i]) == OM_F16)
            tolerance = fmax(tolerance, OM_FP16_TOLERANCE);
    }
    om_schedule_free(&schedule);
    return tolerance;
}

static bool is_ordinary(double want, bool masks_agree)
{
    return fabs(want) < sentinel && !(masks_agree && want < mask_wanted);
}

static double distance(const om_tensor *got, const om_tensor *want, int64_t index, bool masks_agree)
{
    double a = om_element_double(got, index), b = om_element_double(want, index);
    if (!om_is_float(want->type.dtype) && !om_is_float(got->type.dtype))
        return om_element_int(got, index) == om_element_int(want, index) ? 0 : fmax(fabs(a - b), 1);
    if (a == b || (isnan(a) && isnan(b)) || (masks_agree && b < mask_wanted && a < mask_got))
        return 0;
    return isfinite(a) && isfinite(b) ? fabs(a - b) : INFINITY;
}

om_difference om_compare(const om_tensor *got, const om_tensor *want, bool masks_agree)
{
    int64_t count = om_type_count(&want->type), ordinary = 0;
    if (count != om_type_count(&got->type))
        return (om_difference){.largest = INFINITY, .relative = INFINITY, .snr = -INFINITY};
    double signal = 0, noise = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = om_element_double(want, i);
        if (is_ordinary(value, masks_agree)) {
            signal += value * value;
            ordinary++;
        }
    }
    double scale = fmax(ordinary ? sqrt(signal / (double)ordinary) / 2 : 0, smallest_scale);

    om_difference out = {.comparable = true};
    for (int64_t i = 0; i < count; i++) {
        double error = distance(got, want, i, masks_agree);
        if (error == 0)
            continue;
        double wanted = om_element_double(want, i);
        double relative = isinf(error) || !om_is_float(want->type.dtype) ? INFINITY : error / (fabs(wanted) + scale);
        if (is_ordinary(wanted, masks_agree) || isinf(error))
            noise += error * error;
        out.largest = fmax(out.largest, error);
        if (relative > out.relative) {
            out.relative = relative;
            out.got = om_element_double(got, i);
            out.want = wanted;
        }
    }
    out.snr = noise > 0 ? 10 * log10(signal / noise) : INFINITY;
    return out;
}
