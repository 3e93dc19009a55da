#include "base/compare.h"

#include <inttypes.h>
#include <math.h>

static const double sentinel = 1e30; /* beyond this a value is a marker, and would drown the others in an RMS */
static const double mask_wanted = -1e8, mask_got = -1e4;
static const double saturated = 65504.0 / 8;
static const double noise_floor = 1e-6; /* where all should be 0, nothing else gives a scale */

typedef struct comparator {
    const om_tensor *got, *want;
    om_comparison comparison;
    double signal; /* the sum of the squares of the ordinary values that are wanted */
    double scale;  /* added to |want| */
} comparator;

static bool is_ordinary(const comparator *c, double want)
{
    return fabs(want) < sentinel && !(c->comparison == OM_COMPARE_INTERMEDIATES && want < mask_wanted);
}

static comparator comparator_of(const om_tensor *got, const om_tensor *want, om_comparison comparison)
{
    comparator c = {.got = got, .want = want, .comparison = comparison};
    int64_t ordinary = 0;
    for (int64_t i = 0, count = om_type_count(&want->type); i < count; i++) {
        double value = om_element_double(want, i);
        if (is_ordinary(&c, value)) {
            c.signal += value * value;
            ordinary++;
        }
    }
    double rms = ordinary ? sqrt(c.signal / (double)ordinary) : 0;
    c.scale = fmax(comparison == OM_COMPARE_ENGINES ? rms : rms / 2, noise_floor);
    return c;
}

static double distance(const comparator *c, int64_t index)
{
    double got = om_element_double(c->got, index), want = om_element_double(c->want, index);
    if (!om_is_float(c->want->type.dtype) && !om_is_float(c->got->type.dtype))
        return om_element_int(c->got, index) == om_element_int(c->want, index) ? 0 : fmax(fabs(got - want), 1);
    if (got == want || (isnan(got) && isnan(want)))
        return 0;
    if (c->comparison == OM_COMPARE_INTERMEDIATES && want < mask_wanted && got < mask_got)
        return 0;
    if (c->comparison == OM_COMPARE_ENGINES && !is_ordinary(c, want))
        return isnan(want) || (want < 0 ? -got : got) >= saturated ? 0 : INFINITY;
    return isfinite(got) && isfinite(want) ? fabs(got - want) : INFINITY;
}

static double relative_error(const comparator *c, int64_t index, double error)
{
    if (isinf(error) || !om_is_float(c->want->type.dtype))
        return INFINITY;
    double excused = c->comparison == OM_COMPARE_ENGINES ? noise_floor : 0;
    return (error - excused) / (fabs(om_element_double(c->want, index)) + c->scale);
}

om_difference om_compare(const om_tensor *got, const om_tensor *want, om_comparison comparison)
{
    int64_t count = om_type_count(&want->type);
    if (count != om_type_count(&got->type))
        return (om_difference){.largest = INFINITY, .relative = INFINITY, .snr = -INFINITY};
    comparator c = comparator_of(got, want, comparison);
    om_difference out = {.comparable = true};
    double noise = 0;
    for (int64_t i = 0; i < count; i++) {
        double error = distance(&c, i);
        if (error == 0)
            continue;
        double wanted = om_element_double(want, i), relative = relative_error(&c, i, error);
        if (is_ordinary(&c, wanted) || isinf(error))
            noise += error * error;
        out.largest = fmax(out.largest, error);
        if (relative > out.relative) {
            out.relative = relative;
            out.got = om_element_double(got, i);
            out.want = wanted;
        }
    }
    out.snr = noise > 0 ? 10 * log10(c.signal / noise) : INFINITY;
    return out;
}

om_status om_compare_result(const char *name, const om_tensor *got, const om_tensor *want, om_tolerance tolerance,
                            om_error *error)
{
    comparator c = comparator_of(got, want, OM_COMPARE_ENGINES);
    int64_t count = om_type_count(&want->type), differing = 0, first = 0;
    bool overflowed = false;
    for (int64_t i = 0; i < count; i++) {
        double off = distance(&c, i);
        if (off == 0 || relative_error(&c, i, off) <= tolerance.relative)
            continue;
        first = differing++ ? first : i;
        overflowed |= !isfinite(om_element_double(got, i));
    }
    if (!overflowed && (double)differing <= tolerance.outliers * (double)count)
        return OM_OK;
    return om_error_set(error, OM_DEVICE_ERROR,
                        "output '%s' differs in %" PRId64 " of %" PRId64 " elements, first at %" PRId64 ": %g for %g",
                        name, differing, count, first, om_element_double(got, first), om_element_double(want, first));
}
