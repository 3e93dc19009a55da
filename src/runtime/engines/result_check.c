#include "runtime/engines/result_check.h"

#include <stdlib.h>
#include <string.h>

#include "base/compare.h"
#include "runtime/engines/not_finite.h"
#include "runtime/services.h"

/* Wide enough for another order of summation or for half precision. The device's known faults are far coarser. */
static const om_tolerance single_tolerance = {.relative = 0.01, .outliers = 0.001};
static const om_tolerance half_tolerance = {.relative = 0.1, .outliers = 0.02};

enum { CHECKED = 1, NOT_ZERO = 2, VARIED = 4, BITS_PER_INPUT = 2, INPUTS_TOLD_APART = 31 };

static uint64_t evidence_of(const om_tensor *input)
{
    size_t size = om_type_bytes(&input->type), width = om_dtype_size(input->type.dtype);
    if (!size)
        return 0;
    double first = om_element_double(input, 0);
    if (memcmp(input->data, (const char *)input->data + width, size - width) != 0) /* which 0 and -0 pass too */
        for (int64_t i = 1, count = om_type_count(&input->type); i < count; i++)
            if (om_element_double(input, i) != first)
                return NOT_ZERO | VARIED;
    return first != 0 ? NOT_ZERO : 0;
}

static const om_tensor *true_inputs(const om_result_check *check)
{
    return check->padded ? check->padded->given : check->inputs;
}

uint64_t om_result_check_evidence(const om_result_check *check, uint64_t known)
{
    int count = check->padded ? check->padded->padding->contract->n_inputs : check->boundary->n_inputs;
    for (int i = 0; i < count; i++) {
        int shift = BITS_PER_INPUT * (i % INPUTS_TOLD_APART);
        if (!(known >> shift & VARIED))
            known |= evidence_of(&true_inputs(check)[i]) << shift;
    }
    return known | CHECKED;
}

om_status om_result_check_prepare(om_result_check *check, om_error *error)
{
    const om_boundary *boundary = check->boundary;
    if (check->expected)
        return OM_OK;
    check->expected = calloc((size_t)boundary->n_outputs, sizeof *check->expected);
    if (!check->expected)
        return om_no_memory(error);
    return check->reference.run(check->reference.context, true_inputs(check), om_outputs_into(check->expected), error);
}

om_status om_result_check_compare(om_result_check *check, const om_frame *frame, om_error *error)
{
    const om_boundary *boundary = check->boundary;
    OM_TRY(om_boundary_leave(boundary, frame, check->inputs, error));
    om_status status = OM_OK;
    for (int i = 0; i < (boundary->crops ? boundary->crops->n_outputs : boundary->n_outputs); i++) {
        om_tensor got = {boundary->outputs[i].type, check->outputs[i]}, cropped = {0};
        if (boundary->crops && om_crop(boundary->crops, check->outputs, i, &cropped, error) != OM_OK)
            return error->status == OM_NO_MEMORY ? OM_NO_MEMORY : (error->status = OM_DEVICE_ERROR);
        got = boundary->crops ? cropped : check->padded ? om_padded_call_crop(check->padded, i) : got;
        check->overflowed |= check->excuses_overflow && om_lost_finite(&got, &check->expected[i]);
        if (status == OM_OK)
            status = om_compare_result(boundary->outputs[i].name, &got, &check->expected[i],
                                       check->half_precision ? half_tolerance : single_tolerance, error);
        free(cropped.data);
    }
    if (check->overflowed)
        return OM_OK;
    if (status != OM_OK)
        om_error_prefix(error, "Core ML's result is not the host's");
    return status;
}

void om_result_check_free(om_result_check *check)
{
    om_tensors_free(check->expected, check->boundary->n_outputs);
}
