/* om_verify: the same inputs through onemil and through a reference. */
#include <math.h>
#include <string.h>

#include "api/decode/sequence.h"
#include "api/format.h"
#include "api/run/dimensions.h"
#include "api/verify/comparable.h"
#include "api/verify/decoder.h"
#include "api/verify/diagnose.h"
#include "api/verify/finish.h"
#include "api/verify/tolerance.h"
#include "api/verify/verdict.h"
#include "base/compare.h"
#include "coreml/description.h"
#include "kernels/noise.h"

static om_status find_losses(om_verification *verification, const om_attempt *attempt, om_error *error)
{
    om_job *job = verification->job;
    om_graph *converted = NULL;
    const om_tensor *features;
    if (job->other && !(job->config->tolerance > 0))
        OM_TRY(om_raise_converted(job, attempt->subject_inputs, &converted, &features, error));
    return om_losses_init(job, verification->onnx, converted, verification->subject, &verification->losses, error);
}

/* Another converter's file may have other names, and then the order decides. */
static int counterpart(om_slots theirs, const om_slot *ours, int index)
{
    int named = index < theirs.count && strcmp(theirs.at[index].name, ours->name) == 0 ? index : -1;
    if (named < 0)
        named = om_slot_index(theirs, ours->name);
    return named < 0 ? index : named;
}

/* Rounds `values` to what whole pixels give, and makes those pixels. Made-up values are spread over all of 0 to 255. */
static om_status make_pixels(const om_image *image, bool made_up, om_tensor *values, om_tensor *pixels, om_error *error)
{
    om_type type = om_type_make(OM_F32, om_type_shape(&values->type));
    OM_TRY(om_tensor_alloc(&type, pixels, error));
    size_t width = om_dtype_size(values->type.dtype);
    for (int64_t i = 0, plane = type.dim[2] * type.dim[3]; i < om_type_count(&type); i++) {
        double bias = image->bias[i / plane], value = om_element_double(values, i);
        double pixel =
            fmin(fmax(round(made_up ? (value + 1) * 127.5 : (value - bias) / image->scale[i / plane]), 0), 255);
        ((float *)pixels->data)[i] = (float)pixel;
        value = pixel * image->scale[i / plane] + bias;
        om_convert_elements(values->type.dtype, (char *)values->data + (size_t)i * width, OM_F64, &value, 1);
    }
    return OM_OK;
}

static om_status feed_subject(om_verification *verification, om_sample *sample, om_attempt *attempt, om_error *error)
{
    om_job *job = verification->job;
    om_slots ours = verification->signature.inputs, theirs = verification->subject->signature.inputs;
    om_images images;
    om_tensor *pixels, *fed = OM_NEW(&job->arena, om_tensor, ours.count);
    if (!fed)
        return om_no_memory(error);
    OM_TRY(om_parse_images(job, ours, sample->inputs, &images, error));
    OM_TRY(om_job_tensors(job, ours.count, &pixels, error));
    for (int i = 0; i < ours.count; i++) {
        int at = counterpart(theirs, &ours.at[i], i);
        bool is_image = om_slot_is_image(&theirs.at[at]);
        for (int k = 0; is_image && k < images.count; k++)
            if (images.at[k].name == ours.at[i].name)
                OM_TRY(make_pixels(&images.at[k], !sample->folder && !job->config->input_files.count,
                                   &sample->inputs[i], &pixels[i], error));
        if (is_image && !pixels[i].data)
            return om_error_set(error, OM_BAD_OPTION, "'%s' is an image; repeat the --image option that convert had",
                                ours.at[i].name);
        fed[at] = is_image ? pixels[i] : sample->inputs[i];
    }
    *attempt = (om_attempt){.inputs = sample->inputs, .subject_inputs = fed, .want = sample->expected};
    return OM_OK;
}

static om_status ask_reference(om_verification *verification, om_attempt *attempt, om_error *error)
{
    om_tensor *want;
    if (!verification->reference) {
        OM_TRY(om_reference_load(verification->job, verification->onnx, false, &verification->reference, error));
        OM_TRY(om_reference_open(verification->reference, false, NULL, 0, error));
    }
    OM_TRY(om_job_tensors(verification->job, verification->signature.outputs.count, &want, error));
    attempt->want = want;
    return om_reference_run(verification->reference, attempt->inputs, want, error);
}

static bool report_output(om_verification *verification, const char *name, const om_tensor *got, const om_tensor *want,
                          const om_allowance *allowance)
{
    om_text *text = &verification->job->text, *json = &verification->job->json;
    om_difference difference = om_compare(got, want, OM_COMPARE_OUTPUTS);
    /* Core ML has no scalars, and another converter's file does not say that it once had one. */
    bool shaped = om_same_shape(&got->type, &want->type) || (difference.comparable && !want->type.rank);
    bool passed = shaped && om_is_allowed(allowance, &difference);
    om_text_printf(text, "  %-9s ", passed ? "ok" : "DIFFERENT");
    om_say(text, "", name, " ");
    om_text_printf(text, "%s: ", om_type_spell(&got->type).text);
    if (!shaped)
        om_text_printf(text, "the reference is %s\n", om_type_spell(&want->type).text);
    else
        om_describe_errors(text, &difference, allowance);
    om_emit_open(json, NULL, '{');
    om_emit_string(json, "name", name);
    om_emit_type(json, &got->type);
    om_record_errors(verification, passed, &difference, allowance);
    om_emit_close(json, '}');
    return passed;
}

/* A dictionary has no shape, and Core ML makes pixels whole. So such pixels of `want` are rounded alike. */
static om_tensor as_given(const om_slot *slot, const om_tensor *want, const om_tensor *got, const char *name,
                          const om_app *app)
{
    int64_t count = om_type_count(&want->type);
    if (!slot->feature || count != om_type_count(&got->type))
        return *want;
    for (int64_t i = 0; om_find_image(app->image_outputs, name) && i < count; i++) {
        float *wanted = (float *)want->data + i, pixel = (float)om_element_double(got, i);
        *wanted = pixel == floorf(pixel) && fabsf(pixel - *wanted) < 1 ? pixel : *wanted;
    }
    return slot->feature->kind == OM_FEATURE_SCORES
               ? (om_tensor){om_type_make(want->type.dtype, OM_INTS(count)), want->data}
               : *want;
}

/* Gives the first output that differs, or -1. */
static int report_sample(om_verification *verification, const om_sample *sample, const om_attempt *attempt,
                         const om_tensor *got)
{
    om_job *job = verification->job;
    const char *reference =
        attempt->want == sample->expected ? "stored outputs" : om_reference_name(verification->reference);
    const char *source = job->config->input_files.count ? "given" : "generated";
    om_emit_open(&job->json, NULL, '{');
    om_emit_string(&job->json, "data", sample->folder ? sample->folder : source);
    om_emit_string(&job->json, "reference", reference);
    om_say(&job->text, sample->folder ? "Inputs from " : "Inputs ", sample->folder ? sample->folder : source, "");
    om_report_inputs(job, verification->signature.inputs, sample->inputs);
    om_text_printf(&job->text, ", against %s\n", reference);

    int wrong = -1;
    om_slots ours = verification->signature.outputs;
    om_emit_open(&job->json, "outputs", '[');
    for (int i = 0; i < ours.count; i++) {
        int at = counterpart(verification->subject->signature.outputs, &ours.at[i], i);
        om_tensor want = as_given(&verification->subject->signature.outputs.at[at], &attempt->finished[i], &got[at],
                                  ours.at[i].name, &verification->app);
        if (!report_output(verification, ours.at[i].name, &got[at], &want, &attempt->allowances[i]) && wrong < 0)
            wrong = i;
    }
    om_emit_close(&job->json, ']');
    om_emit_close(&job->json, '}');
    return wrong;
}

static bool is_generated(const om_job *job)
{
    return !job->config->data && !job->config->input_files.count;
}

static bool file_takes(const om_model *subject, const om_tensor *inputs)
{
    const om_interface *function;
    for (int i = 0; i < subject->signature.inputs.count; i++) {
        const om_slot *slot = &subject->signature.inputs.at[i];
        if (!om_slot_takes(slot, &inputs[i].type) || (slot->feature && slot->feature->flexible &&
                                                      !om_feature_takes(slot->feature, om_type_shape(&inputs[i].type))))
            return false;
    }
    return om_coreml_function_for(om_file_runner_file(subject->file), inputs, &function, NULL) == OM_OK &&
           om_coreml_check_sizes(function, inputs, NULL) == OM_OK;
}

/* Adds a sample away from the default shapes of a file of ours, if sizes are found that it takes. */
static om_status vary_sizes(om_verification *verification, om_samples *samples, om_error *error)
{
    om_job *job = verification->job;
    const om_model *subject = verification->subject;
    om_slots inputs = verification->signature.inputs;
    if (!om_coreml_is_ours(om_file_runner_file(subject->file)) || subject->signature.inputs.count != inputs.count)
        return OM_OK;
    om_sample other = {0};
    OM_TRY(om_job_tensors(job, inputs.count, &other.inputs, error));
    om_sizing sizing = {.defaults = subject->signature.inputs, .varies = true};
    OM_TRY(om_guess_inputs(job, verification->onnx, inputs, sizing, other.inputs, error));
    bool differs = false;
    for (int i = 0; i < inputs.count; i++)
        differs |= !om_same_shape(&other.inputs[i].type, &samples->at[0].inputs[i].type);
    if (!differs || !file_takes(subject, other.inputs))
        return OM_OK;
    OM_TRY(om_fill_inputs(job, verification->onnx, inputs, (om_known_table){0}, other.inputs, error));
    return OM_APPEND(&job->arena, samples, other) ? OM_OK : om_no_memory(error);
}

/* Without files, both the smallest and the largest of the sizes that Dims gives are tried. */
static om_status gather_samples(om_verification *verification, om_samples *samples, om_error *error)
{
    om_job *job = verification->job;
    om_slots inputs = verification->signature.inputs;
    OM_TRY(om_read_samples(job, &verification->signature, !job->config->ort_library, samples, error));
    if (is_generated(job) && om_gives_several_sizes(job->config)) {
        om_sample second = {0};
        OM_TRY(om_job_tensors(job, inputs.count, &second.inputs, error));
        if (!OM_APPEND(&job->arena, samples, second))
            return om_no_memory(error);
    }
    om_sizing sizing = {.defaults = job->other ? verification->subject->signature.inputs : (om_slots){0}};
    for (int i = 0; i < samples->count; i++) {
        sizing.largest = i > 0;
        OM_TRY(om_generate_inputs(job, verification->onnx, inputs, sizing, samples->at[i].inputs, error));
    }
    bool sized = job->config->options.dims.count || job->config->shapes.count;
    return job->other && is_generated(job) && !sized ? vary_sizes(verification, samples, error) : OM_OK;
}

static om_status open_both(om_verification *verification, om_error *error)
{
    om_job *job = verification->job;
    if (job->other && !om_is_coreml_path(job->other))
        return om_error_set(error, OM_BAD_OPTION, "the converted model '%s' must be a .mlpackage or .mlmodel",
                            job->other);
    OM_TRY(om_job_read_onnx_to_run(job, &verification->onnx, error));
    OM_TRY(om_make_comparable(job, &verification->onnx, error));
    OM_TRY(om_signature_of_onnx(&job->arena, verification->onnx, &verification->signature, error));
    return om_job_open_model(job, job->other ? job->other : job->path, job->other ? NULL : verification->onnx, true,
                             &verification->subject, error);
}

static om_status verify(om_job *job, om_error *error)
{
    om_verification verification = {.job = job};
    om_samples samples;
    OM_TRY(open_both(&verification, error));
    if (om_is_decoder_package(verification.subject))
        return om_verify_decoder(&verification, error);
    OM_TRY(om_refuse_decoder_options(job->config, error));
    OM_TRY(gather_samples(&verification, &samples, error));
    OM_TRY(om_find_app(&verification, samples.at[0].inputs, error));

    om_attempt failure = {0};
    int wrong = -1;
    om_emit_open(&job->json, NULL, '{');
    om_emit_open(&job->json, "samples", '[');
    for (int i = 0; i < samples.count; i++) {
        om_attempt attempt;
        om_tensor *got;
        OM_TRY(feed_subject(&verification, &samples.at[i], &attempt, error));
        if (!attempt.want)
            OM_TRY(ask_reference(&verification, &attempt, error));
        OM_TRY(om_finish_expected(&verification, &attempt, error));
        OM_TRY(om_job_run_model(job, verification.subject, attempt.subject_inputs, &got, error));
        if (i == 0)
            OM_TRY(find_losses(&verification, &attempt, error));
        OM_TRY(om_allowances_for(&verification.losses, &verification.app, attempt.inputs, &attempt.allowances, error));
        int output = report_sample(&verification, &samples.at[i], &attempt, got);
        if (wrong < 0) {
            wrong = output;
            failure = attempt;
        }
    }
    om_emit_close(&job->json, ']');
    om_report_verdict(&verification, wrong < 0);
    if (wrong < 0 && verification.losses.half_precision && is_generated(job))
        om_text_puts(&job->text, "Generated inputs are small, and cannot show an overflow of fp16 that real ones would "
                                 "cause; give those with --data DIR.\n");
    if (wrong >= 0)
        OM_TRY(om_diagnose(&verification, &failure, wrong, error));
    om_emit_close(&job->json, '}');
    return wrong < 0 ? OM_OK : om_refuse_output(&verification, wrong, &failure.allowances[wrong], error);
}

om_status om_verify(const char *model, const char *converted, const om_config *config, om_result **out, om_error *error)
{
    om_hold_noise(true);
    om_status status = om_job_do(verify, model, converted, config, out, error);
    om_hold_noise(false);
    return status;
}
