#include "api/decode/side_by_side.h"

#include <math.h>
#include <string.h>

typedef struct {
    om_decoder_package *package;
    om_decoder_source *source;
    om_step_differences *found;
    om_tensor *cropped;
} comparison;

static int64_t likeliest(const om_tensor *logits, int64_t row)
{
    int64_t words = logits->type.dim[logits->type.rank - 1], best = 0;
    double largest = -INFINITY;
    for (int64_t word = 0; word < words; word++) {
        double value = om_element_double(logits, row * words + word);
        if (value > largest) {
            largest = value;
            best = word;
        }
    }
    return best;
}

static void compare_choices(const comparison *c, om_decoder_call call, const om_tensor *got, const om_tensor *want)
{
    const om_sequence *sequence = &c->source->sequence;
    const om_tensor *tokens = sequence->tokens;
    int64_t rows = om_type_count(&want->type) / want->type.dim[want->type.rank - 1], choice = 0;
    for (int64_t row = 0; row < rows; row++) {
        choice = likeliest(want, row);
        c->found->same_choices += choice == likeliest(got, row);
    }
    c->found->choices += rows;
    int64_t next = call.start + call.count;
    if (sequence->is_given && tokens->type.rank == 2 && next >= sequence->prompt && next < sequence->total)
        om_convert_elements(tokens->type.dtype, (char *)tokens->data + (size_t)next * om_dtype_size(tokens->type.dtype),
                            OM_I64, &choice, 1);
}

/* Whether the two differ at most by the padding of a short call. */
static bool has_shape_of(const om_type *got, const om_type *want, om_decoder_call call)
{
    bool same = got->rank == want->rank;
    for (int axis = 0; same && axis < got->rank; axis++)
        same = got->dim[axis] == want->dim[axis] ||
               (got->dim[axis] == call.function->width && want->dim[axis] == call.count);
    return same;
}

static bool returns_cache(const om_decoder_source *source, int output)
{
    for (int i = 0; i < source->signature.inputs.count; i++)
        if (source->decoder.inputs[i].role == OM_ROLE_CACHE && source->decoder.inputs[i].output == output)
            return true;
    return false;
}

/* For swift-transformers, the first output that is no cache is called `logits`, whatever its name was. */
static int find_counterpart(const comparison *c, const om_feature *feature, int index)
{
    om_slots outputs = c->source->signature.outputs;
    if (index > 0 || c->package->form != OM_DECODER_SWIFT_TRANSFORMERS)
        return om_slot_index(outputs, feature->source_name);
    for (int i = 0; i < outputs.count; i++)
        if (!returns_cache(c->source, i))
            return i;
    return -1;
}

static om_status compare_output(const comparison *c, om_decoder_call call, int index, om_error *error)
{
    const om_feature *feature = &call.function->interface->outputs[index];
    const om_tensor *got = &call.function->outputs[index];
    int at = find_counterpart(c, feature, index);
    const om_tensor *want = at < 0 ? NULL : &c->source->outputs[at];
    if (!want || !has_shape_of(&got->type, &want->type, call))
        return om_error_set(error, OM_INVALID,
                            "the package gives '%s' as %s, and the model %s%s; give the model that it was converted "
                            "from",
                            feature->source_name, om_type_spell(&got->type).text, want ? "as " : "not at all",
                            want ? om_type_spell(&want->type).text : "");
    om_ints shape = om_type_shape(&want->type);
    OM_TRY(om_reset_tensor(c->cropped, om_type_make(got->type.dtype, shape), error));
    om_copy_block(c->cropped, (om_ints){0}, got, shape);
    if (strcmp(feature->source_name, "logits") == 0 && shape.count && om_type_count(&want->type))
        compare_choices(c, call, c->cropped, want);
    om_step_difference step = {call, at, om_compare(c->cropped, want, OM_COMPARE_OUTPUTS)};
    return OM_APPEND(&c->package->job->arena, &c->found->steps, step) ? OM_OK : om_no_memory(error);
}

static om_status compare_call(const comparison *c, om_decoder_call call, om_error *error)
{
    const om_interface *function = call.function->interface;
    OM_TRY(om_decoder_source_feed(c->source, c->package, call.start, call.count, error));
    OM_TRY(om_decoder_source_run(c->source, error));
    OM_TRY(om_decoder_package_run(c->package, call, c->source->sequence.tokens, error));
    for (int i = 0; i < function->n_outputs; i++)
        if (!om_is_new_rows(c->package, &function->outputs[i]))
            OM_TRY(compare_output(c, call, i, error));
    return OM_OK;
}

om_status om_run_side_by_side(om_decoder_package *package, om_decoder_source *source, om_step_differences *out,
                              om_error *error)
{
    const om_sequence *sequence = &source->sequence;
    comparison c = {package, source, out};
    *out = (om_step_differences){0};
    OM_TRY(om_job_tensors(package->job, 1, &c.cropped, error));
    for (int64_t start = 0; start < sequence->total;) {
        om_decoder_call call = om_next_call(package, sequence, start);
        OM_TRY(om_job_progress(package->job, "running", (uint64_t)start, (uint64_t)sequence->total, error));
        OM_TRY(compare_call(&c, call, error));
        start += call.count;
    }
    if (!out->steps.count)
        return om_error_set(error, OM_UNSUPPORTED,
                            "the package gives nothing but its cache, so nothing can be compared");
    return OM_OK;
}
