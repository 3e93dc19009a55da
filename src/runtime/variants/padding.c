#include "runtime/variants/padding.h"

#include <stdlib.h>
#include <string.h>

#include "base/compare.h"

/* Both answers come from the host, so they differ only by the order of summation. */
static const om_tolerance single_tolerance = {.relative = 2e-4};
static const om_tolerance half_tolerance = {.relative = 1e-2};

typedef struct padded_call {
    om_padding *padding;
    const om_tensor *inputs;
    om_tensor *padded;  /* inputs */
    om_tensor *cropped; /* outputs: the caller's */
    om_variant *exact, *large;
    int64_t added; /* elements of padding */
    om_outputs outputs;
    char *room;    /* for the next padded tensor */
    void **staged; /* by output: where the padded result is */
} padded_call;

static int64_t padded_size(const om_options *options, const char *name, int64_t size)
{
    for (int i = 0; i < options->pad_dims.count; i++) {
        if (strcmp(options->pad_dims.at[i], name) != 0)
            continue;
        const om_dim_sizes *dim = om_dims_find(&options->dims, name);
        for (int k = 0; k < dim->count; k++)
            if (dim->sizes[k] >= size)
                return dim->sizes[k];
    }
    return size;
}

/* Sets the types of the padded inputs. False if there is nothing to pad, or it cannot be done. */
static bool plan_padding(padded_call *c)
{
    const om_unit *unit = c->padding->unit;
    for (int i = 0; i < unit->n_inputs; i++) {
        const om_onnx_value *declared = om_unit_input(unit, i);
        om_type *type = &c->padded[i].type;
        c->padded[i] = c->inputs[i];
        for (int axis = 0; axis < type->rank && type->rank == declared->rank && !unit->known[i]; axis++)
            type->dim[axis] = padded_size(unit->options, declared->dim_name[axis], type->dim[axis]);
        if (om_type_check(type, NULL) != OM_OK)
            return false;
        c->added += om_type_count(type) - om_type_count(&c->inputs[i].type);
    }
    return c->added > 0;
}

/* Copies between a tensor and the corner of a larger one where all indices begin. */
static void copy_corner(const om_tensor *small, const om_tensor *large, bool into_large)
{
    int last = small->type.rank - 1;
    size_t element = om_dtype_size(small->type.dtype);
    int64_t count = om_type_count(&small->type);
    while (last > 0 && small->type.dim[last] == large->type.dim[last])
        element *= (size_t)small->type.dim[last--];
    size_t row = element * (size_t)small->type.dim[last];
    size_t rows = count ? om_type_bytes(&small->type) / row : 0;
    for (size_t r = 0; r < rows; r++) {
        size_t offset = 0;
        size_t stride = element * (size_t)large->type.dim[last];
        size_t rest = r;
        for (int axis = last - 1; axis >= 0; axis--) {
            offset += rest % (size_t)small->type.dim[axis] * stride;
            rest /= (size_t)small->type.dim[axis];
            stride *= (size_t)large->type.dim[axis];
        }
        char *in_small = (char *)small->data + r * row;
        char *in_large = (char *)large->data + offset;
        memcpy(into_large ? in_large : in_small, into_large ? in_small : in_large, row);
    }
}

static size_t room_for(const om_type *small, const om_type *large)
{
    return om_same_shape(small, large) ? 0 : om_workspace_round(om_type_bytes(large));
}

static void pad_inputs(padded_call *c)
{
    for (int i = 0; i < c->padding->unit->n_inputs; i++) {
        size_t room = room_for(&c->inputs[i].type, &c->padded[i].type);
        if (!room)
            continue;
        c->padded[i].data = memset(c->room, 0, room);
        c->room += room;
        copy_corner(&c->inputs[i], &c->padded[i], true);
    }
}

static om_status allocate_padded(void *context, int index, const om_type *type, void **data, om_error *error)
{
    padded_call *c = context;
    om_tensor *cropped = &c->cropped[index];
    cropped->type = c->exact->outputs[index];
    OM_TRY(c->outputs.allocate(c->outputs.context, index, &cropped->type, &cropped->data, error));
    size_t room = room_for(&cropped->type, type);
    *data = c->staged[index] = room ? c->room : cropped->data;
    c->room += room;
    return OM_OK;
}

/* Runs the padded inputs, as a call or as a trial on the host, and gives `outputs` the cropped results. */
static om_status run_padded(padded_call *c, bool trial, om_outputs outputs, om_error *error)
{
    char *room = c->room;
    om_outputs padded = {allocate_padded, c};
    c->outputs = outputs;
    om_status status = trial ? om_variant_run_on_host(c->large, c->padded, padded, error)
                             : om_variants_run(c->padding->variants, c->padded, padded, error);
    for (int i = 0; i < c->padding->unit->n_outputs && status == OM_OK; i++)
        if (c->staged[i] != c->cropped[i].data)
            copy_corner(&c->cropped[i], &(om_tensor){c->large->outputs[i], c->staged[i]}, false);
    c->room = room;
    return status;
}

static om_status check_croppable(const padded_call *c, om_error *error)
{
    const om_unit *unit = c->padding->unit;
    for (int i = 0; i < unit->n_outputs; i++) {
        const om_type *small = &c->exact->outputs[i];
        const om_type *large = &c->large->outputs[i];
        bool fits = small->rank == large->rank;
        for (int axis = 0; fits && axis < small->rank; axis++)
            fits = small->dim[axis] <= large->dim[axis];
        if (!fits)
            return om_error_set(error, OM_UNSUPPORTED, "output '%s' becomes %s, which cannot be cropped to %s",
                                om_unit_output_name(unit, i), om_type_spell(large).text, om_type_spell(small).text);
    }
    return OM_OK;
}

/* Fails if the call itself is at fault. If the padding is, says so in `mismatch`. */
static om_status compare_answers(padded_call *c, om_error *mismatch, om_error *error)
{
    const om_unit *unit = c->padding->unit;
    om_tensor *want = calloc(2 * (size_t)unit->n_outputs + 1, sizeof *want);
    if (!want)
        return om_no_memory(error);
    om_tensor *got = want + unit->n_outputs;
    om_status status = om_variant_run_on_host(c->exact, c->inputs, om_outputs_into(want), error);
    bool agree = status == OM_OK && run_padded(c, true, om_outputs_into(got), mismatch) == OM_OK;
    for (int i = 0; i < unit->n_outputs && agree; i++)
        agree = om_compare_result(om_unit_output_name(unit, i), &got[i], &want[i],
                                  want[i].type.dtype == OM_F16 ? half_tolerance : single_tolerance, mismatch) == OM_OK;
    om_tensors_free(want, 2 * unit->n_outputs);
    return status;
}

/* Zeros, as in a call made to warm up, look like padding and prove nothing about it. */
static bool is_blank(const padded_call *c)
{
    for (int i = 0; i < c->padding->unit->n_inputs; i++) {
        const uint8_t *bytes = c->inputs[i].data;
        size_t size = room_for(&c->inputs[i].type, &c->padded[i].type) ? om_type_bytes(&c->inputs[i].type) : 0;
        for (size_t k = 0; k < size; k++)
            if (bytes[k])
                return false;
    }
    return true;
}

/* A little padding may hide in the rounding, so the check is repeated whenever there is over twice as much. */
static om_status check_and_run(padded_call *c, om_outputs outputs, om_error *mismatch, om_error *error)
{
    pad_inputs(c);
    if (c->added > 2 * c->large->checked_padding) {
        OM_TRY(compare_answers(c, mismatch, error));
        if (mismatch->status != OM_OK)
            return OM_OK;
        if (!is_blank(c))
            c->large->checked_padding = c->added;
    }
    return run_padded(c, false, outputs, error);
}

/* Makes the call, unless it sets `mismatch`. */
static om_status try_padded(padded_call *c, om_outputs outputs, om_error *mismatch, om_error *error)
{
    om_unit *unit = c->padding->unit;
    OM_TRY(om_variants_acquire(c->padding->variants, c->inputs, &c->exact, error));
    OM_TRY(om_variants_acquire(c->padding->variants, c->padded, &c->large, error));
    OM_TRY(om_variant_infer(c->exact, error));
    if (om_variant_infer(c->large, mismatch) != OM_OK || check_croppable(c, mismatch) != OM_OK)
        return OM_OK;
    size_t size = 0;
    for (int i = 0; i < unit->n_inputs; i++)
        size += room_for(&c->inputs[i].type, &c->padded[i].type);
    for (int i = 0; i < unit->n_outputs; i++)
        size += room_for(&c->exact->outputs[i], &c->large->outputs[i]);
    char *memory = c->room = om_workspace_take(&unit->runtime->workspaces, size);
    om_status status = memory ? check_and_run(c, outputs, mismatch, error) : om_no_memory(error);
    om_workspace_give(&unit->runtime->workspaces, memory);
    return status;
}

om_status om_padding_run(om_padding *padding, const om_tensor *inputs, om_outputs outputs, om_error *error)
{
    om_unit *unit = padding->unit;
    if (!unit->options->pad_dims.count || padding->off)
        return om_variants_run(padding->variants, inputs, outputs, error);
    size_t ports = (size_t)unit->n_inputs + (size_t)unit->n_outputs;
    padded_call c = {.padding = padding, .inputs = inputs};
    c.padded = om_workspace_take(&unit->runtime->workspaces, ports * (sizeof(om_tensor) + sizeof(void *)));
    if (!c.padded)
        return om_no_memory(error);
    c.cropped = c.padded + unit->n_inputs;
    c.staged = (void **)(c.padded + ports);

    om_error mismatch;
    mismatch.status = OM_OK;
    bool padded = plan_padding(&c);
    om_status status = padded ? try_padded(&c, outputs, &mismatch, error) : OM_OK;
    if (mismatch.status != OM_OK) {
        padding->off = true;
        om_error_prefix(&mismatch, "padding changes the model's answers");
        om_unit_fall_back(unit, &padding->notes, OM_FALLBACK_PADDING, mismatch.message, "PadDims is switched off");
    }
    if (!padded || mismatch.status != OM_OK)
        status = om_variants_run(padding->variants, inputs, outputs, error);
    om_variants_release(padding->variants, c.large);
    om_variants_release(padding->variants, c.exact);
    om_workspace_give(&unit->runtime->workspaces, c.padded);
    return status;
}
