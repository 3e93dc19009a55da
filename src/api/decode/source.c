#include "api/decode/source.h"

#include <string.h>

/* The types that the package was converted for, so that the user need not repeat --dim. */
static void take_sizes(const om_decoder_package *package, om_slots slots, om_tensor *given)
{
    const om_interface *step = om_coreml_interface(om_file_runner_file(package->model->file));
    for (const om_source_port *port = step->source_inputs; port < step->source_inputs + step->n_source_inputs; port++) {
        int at = om_is_step_input(package, port->name) ? -1 : om_slot_index(slots, port->name);
        if (at >= 0 && !given[at].type.dtype && om_slot_takes(&slots.at[at], &port->type))
            given[at].type = om_type_make(slots.at[at].type.dtype, om_type_shape(&port->type));
    }
}

static om_status find_roles(const om_decoder_package *package, const om_onnx_model *onnx, om_decoder_source *s,
                            om_error *error)
{
    om_job *job = package->job;
    om_slots slots = s->signature.inputs;
    om_tensor *fixed = OM_NEW(&job->arena, om_tensor, slots.count);
    if (!fixed)
        return om_no_memory(error);
    take_sizes(package, slots, fixed);
    OM_TRY(om_decoder_find(&job->arena, onnx, &job->config->options.dims, fixed, &s->decoder, error));
    for (int i = 0; i < slots.count; i++) {
        const om_decoder_input *input = &s->decoder.inputs[i];
        if (s->inputs[i].data && input->role != OM_ROLE_PLAIN && input->role != OM_ROLE_TOKENS)
            return om_error_set(error, OM_BAD_OPTION, "'%s' is made anew for each step, so --input cannot give it",
                                slots.at[i].name);
        if (!s->inputs[i].data)
            s->inputs[i].type = input->usual.type;
    }
    return OM_OK;
}

/* -1 if there is none. */
static int find_role(const om_decoder_source *s, om_decoder_role role)
{
    for (int i = 0; i < s->signature.inputs.count; i++)
        if (s->decoder.inputs[i].role == role)
            return i;
    return -1;
}

om_status om_decoder_source_open(om_decoder_package *package, const om_onnx_model *onnx, om_decoder_source *out,
                                 om_error *error)
{
    om_job *job = package->job;
    om_tensor *tokens;
    *out = (om_decoder_source){0};
    OM_TRY(om_signature_of_onnx(&job->arena, onnx, &out->signature, error));
    om_slots slots = out->signature.inputs;
    OM_TRY(om_read_decoder_inputs(job, slots, &out->inputs, error));
    OM_TRY(om_job_tensors(job, out->signature.outputs.count, &out->outputs, error));
    OM_TRY(om_job_tensors(job, 1, &tokens, error));
    OM_TRY(find_roles(package, onnx, out, error));
    OM_TRY(om_make_sequence(package, onnx, slots, out->inputs, find_role(out, OM_ROLE_TOKENS), &out->sequence, error));
    *tokens = *out->sequence.tokens;
    *out->sequence.tokens = (om_tensor){0};
    out->sequence.tokens = tokens;
    out->starts_without_cache = package->encode.interface || find_role(out, OM_ROLE_PLAIN) < 0;
    OM_TRY(om_decoder_package_hold(package, slots, out->inputs, error));
    return package->encode.interface ? om_decoder_package_encode(package, error) : OM_OK;
}

static void move(om_tensor *to, om_tensor *from)
{
    om_tensor_free(to);
    *to = *from;
    *from = (om_tensor){0};
}

/* Each element is `first`, plus its place along the last axis if they `count`. */
static void fill(const om_tensor *tensor, int64_t first, bool count)
{
    const om_type *type = &tensor->type;
    for (int64_t i = 0, size = om_type_count(type); i < size; i++) {
        int64_t value = first + (count ? i % type->dim[type->rank - 1] : 0);
        om_convert_elements(type->dtype, (char *)tensor->data + (size_t)i * om_dtype_size(type->dtype), OM_I64, &value,
                            1);
    }
}

/* A mask or positions for these tokens, or else zeros. */
static om_status make_input(const om_decoder_input *input, int64_t start, int64_t count, om_tensor *out,
                            om_error *error)
{
    om_ints shape = om_hints(om_decoder_shape(input, om_fixed(start), om_fixed(count)));
    OM_TRY(om_reset_tensor(out, om_type_make(input->usual.type.dtype, shape), error));
    if (input->role == OM_ROLE_MASK)
        fill(out, 1, false);
    if (input->role == OM_ROLE_POSITIONS)
        fill(out, start, true);
    return OM_OK;
}

om_status om_complete_prompt(const om_decoder *decoder, om_tensor *inputs, om_error *error)
{
    int n_inputs = decoder->model->graph.n_inputs;
    const om_type *tokens = NULL;
    for (int i = 0; i < n_inputs; i++)
        if (decoder->inputs[i].role == OM_ROLE_TOKENS && inputs[i].data)
            tokens = &inputs[i].type;
    for (int i = 0; tokens && i < n_inputs; i++) {
        const om_decoder_input *input = &decoder->inputs[i];
        if (inputs[i].type.dtype || input->role == OM_ROLE_PLAIN)
            continue;
        if (tokens->dim[0] != 1 || tokens->dim[1] < 1)
            return om_error_set(error, OM_INVALID, "the prompt is %s; give one row of tokens, with the shape [1, n]",
                                om_type_spell(tokens).text);
        OM_TRY(make_input(input, 0, tokens->dim[1], &inputs[i], error));
        if (input->role == OM_ROLE_BRANCH)
            fill(&inputs[i], 1, false);
    }
    return OM_OK;
}

static om_status feed_input(om_decoder_source *s, int index, int64_t start, int64_t count, om_error *error)
{
    const om_decoder_input *input = &s->decoder.inputs[index];
    om_tensor *tensor = &s->inputs[index];
    if (input->role == OM_ROLE_CACHE && start)
        move(tensor, &s->outputs[input->output]);
    if (input->role == OM_ROLE_PLAIN || (input->role == OM_ROLE_CACHE && start))
        return OM_OK;
    OM_TRY(make_input(input, start, count, tensor, error));
    if (input->role == OM_ROLE_TOKENS && tensor->type.dim[1] != count)
        return om_error_set(error, OM_INVALID,
                            "the model takes one token at a time, and the package more; give the model that it was "
                            "converted from");
    if (input->role == OM_ROLE_TOKENS)
        om_copy_tokens(tensor, s->sequence.tokens, start, count);
    if (input->role == OM_ROLE_BRANCH)
        fill(tensor, start || !s->starts_without_cache, false);
    return OM_OK;
}

/* What a merged model computed from an encoder's output in its first call goes back in, in the same order. */
static void feed_encoded(om_decoder_source *s, const om_decoder_package *package)
{
    const om_interface *encode = package->encode.interface;
    int next = 0;
    for (int i = 0; i < encode->n_outputs; i++) {
        int at = om_slot_index(s->signature.inputs, encode->outputs[i].source_name);
        for (; at >= 0 && next < s->signature.outputs.count; next++) {
            om_tensor *output = &s->outputs[next];
            if (output->data && om_type_equal(&output->type, &s->inputs[at].type) &&
                om_slot_index(package->model->signature.outputs, s->signature.outputs.at[next].name) < 0) {
                move(&s->inputs[at], output);
                break;
            }
        }
    }
}

om_status om_decoder_source_feed(om_decoder_source *source, const om_decoder_package *package, int64_t start,
                                 int64_t count, om_error *error)
{
    int branch = find_role(source, OM_ROLE_BRANCH);
    bool follows_first = start && branch >= 0 && !om_element_int(&source->inputs[branch], 0);
    for (int i = 0; i < source->signature.inputs.count; i++)
        OM_TRY(feed_input(source, i, start, count, error));
    if (follows_first && package->encode.interface)
        feed_encoded(source, package);
    return OM_OK;
}

om_status om_decoder_source_run(om_decoder_source *source, om_error *error)
{
    int n_outputs = source->signature.outputs.count;
    for (int i = 0; i < n_outputs; i++)
        om_tensor_free(&source->outputs[i]);
    if (source->reference)
        return om_reference_run(source->reference, source->inputs, source->outputs, error);
    return om_model_run(source->model, source->inputs, source->signature.inputs.count, source->outputs, n_outputs,
                        error);
}
