#include "api/decode/package.h"

#include <string.h>

#include "kernels/noise.h"

static bool is(const char *name, const char *other)
{
    return strcmp(name, other) == 0;
}

/* By its source name, which --rename leaves alone; -1 if there is none. */
static int find_feature(const om_feature *features, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (is(features[i].source_name, name))
            return i;
    return -1;
}

static const om_feature *find_input(const om_interface *function, const char *name)
{
    int index = find_feature(function->inputs, function->n_inputs, name);
    return index < 0 ? NULL : &function->inputs[index];
}

/* Embeddings keep their name. */
static const om_feature *find_tokens(const om_interface *function)
{
    const om_feature *found = find_input(function, OM_TOKENS);
    found = found ? found : find_input(function, OM_FLEXIBLE_TOKENS);
    for (const om_feature *f = function->inputs; !found && f < function->inputs + function->n_inputs; f++)
        if (f->type.rank == 3 && strstr(f->source_name, "embed"))
            found = f;
    return found && found->type.rank >= 2 && found->type.dim[0] == 1 ? found : NULL;
}

static bool is_static_step(const om_interface *function)
{
    const om_feature *start = find_input(function, OM_START);
    return find_tokens(function) && start && start->below > 0 && om_type_count(&start->type) == 1 &&
           start->type.dtype == OM_I32 && (function->n_states || find_input(function, OM_KEY_CACHE));
}

static bool is_flexible_step(const om_interface *function)
{
    const om_feature *tokens = find_tokens(function);
    return tokens && tokens->upper.count == 2 && tokens->upper.at[1] > 0 && function->n_states &&
           find_input(function, OM_FLEXIBLE_MASK);
}

bool om_is_decoder_package(const om_model *model)
{
    const om_coreml_file *file = model->file ? om_file_runner_file(model->file) : NULL;
    return file && om_coreml_is_ours(file) &&
           (is_static_step(om_coreml_interface(file)) || is_flexible_step(om_coreml_interface(file)));
}

om_status om_reset_tensor(om_tensor *tensor, om_type type, om_error *error)
{
    om_tensor_free(tensor);
    OM_TRY(om_type_check(&type, error));
    OM_TRY(om_tensor_alloc(&type, tensor, error));
    memset(tensor->data, 0, om_type_bytes(&type));
    return OM_OK;
}

void om_copy_tokens(const om_tensor *to, const om_tensor *tokens, int64_t start, int64_t count)
{
    size_t each = (size_t)(om_type_count(&tokens->type) / tokens->type.dim[1]);
    const char *first = (const char *)tokens->data + (size_t)start * each * om_dtype_size(tokens->type.dtype);
    om_convert_elements(to->type.dtype, to->data, tokens->type.dtype, first, (size_t)count * each);
}

/* If the model draws random numbers, every call gets the same. */
static om_status add_function(om_job *job, const om_interface *interface, const char *name, int64_t width,
                              om_decoder_function *out, om_error *error)
{
    *out = (om_decoder_function){interface, name, width};
    OM_TRY(om_job_tensors(job, interface->n_inputs, &out->inputs, error));
    for (int i = interface->n_source_inputs; i < interface->n_source_inputs + interface->n_extra_inputs; i++) {
        const om_source_port *port = &interface->source_inputs[i];
        if (port->feature < 0 || !om_is_noise(port->role))
            continue;
        OM_TRY(om_reset_tensor(&out->inputs[port->feature], port->type, error));
        om_fill_with_noise(om_distribution_of(port->role), i, &out->inputs[port->feature]);
    }
    return om_job_tensors(job, interface->n_outputs, &out->outputs, error);
}

static om_status add_static_step(om_decoder_package *p, const om_interface *interface, om_error *error)
{
    int64_t width = find_tokens(interface)->type.dim[1], last_start = find_input(interface, OM_START)->below - 1;
    om_decoder_function *step = width > 1 || p->decode.interface ? &p->prefill : &p->decode;
    p->slots = last_start + width;
    p->room = OM_MAX(p->room, last_start + 1);
    return add_function(p->job, interface, step == &p->decode ? OM_DECODE : OM_PREFILL, width, step, error);
}

/* A cache that is an input starts as zeros. */
static om_status add_caches(const om_decoder_function *step, om_error *error)
{
    for (int i = 0; i < OM_CACHE_PACKS; i++) {
        int at = find_feature(step->interface->inputs, step->interface->n_inputs, om_pack_names[i]);
        if (at >= 0)
            OM_TRY(om_reset_tensor(&step->inputs[at], step->interface->inputs[at].type, error));
    }
    return OM_OK;
}

/* The one that the package opens with. It owns the caches that are inputs. */
static om_decoder_function *first_step(om_decoder_package *p)
{
    return p->decode.interface ? &p->decode : &p->prefill;
}

om_status om_decoder_package_open(om_job *job, om_model *model, om_decoder_package *out, om_error *error)
{
    const om_coreml_file *file = om_file_runner_file(model->file);
    const om_interface *usual = om_coreml_interface(file), *prefill = om_coreml_find_function(file, OM_PREFILL),
                       *encode = om_coreml_find_function(file, OM_ENCODE);
    *out = (om_decoder_package){job, model, .tokens = find_tokens(usual)->source_name};
    if (is_flexible_step(usual)) {
        out->form = OM_DECODER_SWIFT_TRANSFORMERS;
        out->slots = out->room = find_tokens(usual)->upper.at[1];
        OM_TRY(add_function(job, usual, OM_DECODE, 1, &out->decode, error));
        return add_function(job, usual, OM_PREFILL, out->slots, &out->prefill, error);
    }
    out->form = usual->n_states ? OM_DECODER_STATE : OM_DECODER_STATELESS;
    OM_TRY(add_static_step(out, usual, error));
    if (!job->config->function && prefill && prefill != usual && is_static_step(prefill))
        OM_TRY(add_static_step(out, prefill, error));
    if (encode)
        OM_TRY(add_function(job, encode, OM_ENCODE, 0, &out->encode, error));
    return out->form == OM_DECODER_STATELESS ? add_caches(first_step(out), error) : OM_OK;
}

static bool is_among(const char *name, const char *const *names)
{
    bool found = false;
    for (int i = 0; i < OM_CACHE_PACKS; i++)
        found |= is(name, names[i]);
    return found;
}

static bool is_cache(const om_decoder_package *p, const char *name)
{
    return p->form == OM_DECODER_STATELESS && is_among(name, om_pack_names);
}

bool om_is_new_rows(const om_decoder_package *package, const om_feature *output)
{
    return package->form == OM_DECODER_STATELESS && is_among(output->source_name, om_new_row_names);
}

bool om_is_step_input(const om_decoder_package *package, const char *name)
{
    return is(name, package->tokens) || is_cache(package, name) ||
           is(name, package->form == OM_DECODER_SWIFT_TRANSFORMERS ? OM_FLEXIBLE_MASK : OM_START);
}

static om_status hold(om_decoder_package *p, const char *name, const om_tensor *tensor, om_error *error)
{
    const om_decoder_function *functions[] = {&p->decode, &p->prefill, &p->encode};
    for (int i = 0; i < OM_COUNT(functions) && tensor->data && !om_is_step_input(p, name); i++) {
        const om_decoder_function *f = functions[i];
        int at = f->interface ? find_feature(f->interface->inputs, f->interface->n_inputs, name) : -1;
        if (at < 0)
            continue;
        const om_type *type = &f->interface->inputs[at].source_type;
        if (!om_same_shape(type, &tensor->type))
            return om_error_set(error, OM_INVALID, "input '%s' is %s, but the package was converted for %s", name,
                                om_type_spell(&tensor->type).text, om_type_spell(type).text);
        OM_TRY(om_reset_tensor(&f->inputs[at], tensor->type, error));
        memcpy(f->inputs[at].data, tensor->data, om_type_bytes(&tensor->type));
    }
    return OM_OK;
}

om_status om_decoder_package_hold(om_decoder_package *package, om_slots slots, const om_tensor *tensors,
                                  om_error *error)
{
    for (int i = 0; i < slots.count; i++)
        OM_TRY(hold(package, slots.at[i].name, &tensors[i], error));
    return OM_OK;
}

static om_status run(const om_decoder_package *p, const om_decoder_function *f, om_error *error)
{
    const om_interface *interface = f->interface;
    for (int i = 0; i < interface->n_inputs; i++)
        if (!f->inputs[i].data)
            return om_error_set(error, OM_INVALID,
                                "the package takes '%s', which the model does not; give the model that it was "
                                "converted from",
                                interface->inputs[i].source_name);
    for (int i = 0; i < interface->n_outputs; i++)
        om_tensor_free(&f->outputs[i]);
    return om_file_runner_run(p->model->file, interface, interface->n_states ? p->model->state : NULL, f->inputs,
                              om_outputs_into(f->outputs), error);
}

om_status om_decoder_package_encode(om_decoder_package *package, om_error *error)
{
    const om_decoder_function *encode = &package->encode;
    OM_TRY(run(package, encode, error));
    for (int i = 0; i < encode->interface->n_outputs; i++)
        OM_TRY(hold(package, encode->interface->outputs[i].source_name, &encode->outputs[i], error));
    return OM_OK;
}

om_decoder_call om_plan_call(om_decoder_package *package, int64_t start, int64_t wanted)
{
    om_decoder_function *prefill = &package->prefill;
    bool fits = package->form == OM_DECODER_SWIFT_TRANSFORMERS || start + prefill->width <= package->slots;
    om_decoder_function *function = prefill->interface && fits && wanted > 1 ? prefill : first_step(package);
    return (om_decoder_call){function, start, OM_MIN(wanted, function->width)};
}

static om_status set_step_input(const om_decoder_package *p, om_decoder_call call, const om_tensor *tokens,
                                const om_feature *feature, om_tensor *out, om_error *error)
{
    bool is_flexible = p->form == OM_DECODER_SWIFT_TRANSFORMERS;
    om_type type = feature->type;
    if (is(feature->source_name, p->tokens)) {
        om_type given = tokens->type;
        given.dim[1] = type.dim[1] = is_flexible ? call.count : type.dim[1];
        if (!om_same_shape(&type, &given))
            return om_error_set(error, OM_INVALID, "the package takes tokens as %s, and the model as %s",
                                om_type_spell(&type).text, om_type_spell(&given).text);
        OM_TRY(om_reset_tensor(out, type, error));
        om_copy_tokens(out, tokens, call.start, call.count);
    } else if (is_flexible) {
        OM_TRY(om_reset_tensor(out, om_type_make(type.dtype, OM_INTS(1, 1, 1, call.start + call.count + 1)), error));
    } else {
        OM_TRY(om_reset_tensor(out, type, error));
        om_convert_elements(type.dtype, out->data, OM_I64, &call.start, 1);
    }
    return OM_OK;
}

/* Swaps the caches that are inputs between the call's function and their owner. */
static void pass_caches(om_decoder_package *p, const om_decoder_function *f)
{
    const om_decoder_function *owner = first_step(p);
    for (int i = 0; i < f->interface->n_inputs; i++) {
        const char *name = f->interface->inputs[i].source_name;
        int at = is_cache(p, name) ? find_feature(owner->interface->inputs, owner->interface->n_inputs, name) : -1;
        if (at >= 0) {
            om_tensor cache = owner->inputs[at];
            owner->inputs[at] = f->inputs[i];
            f->inputs[i] = cache;
        }
    }
}

static om_status store_new_rows(om_decoder_call call, om_error *error)
{
    const om_decoder_function *f = call.function;
    for (int i = 0; i < OM_CACHE_PACKS; i++) {
        int from = find_feature(f->interface->outputs, f->interface->n_outputs, om_new_row_names[i]);
        int to = find_feature(f->interface->inputs, f->interface->n_inputs, om_pack_names[i]);
        if (from < 0 || to < 0)
            continue;
        const om_tensor *rows = &f->outputs[from], *cache = &f->inputs[to];
        om_type reach = rows->type;
        reach.dim[OM_SLOT_AXIS] += call.start;
        if (reach.rank != 4 || reach.dtype != cache->type.dtype || !om_fits_within(&reach, &cache->type))
            return om_error_set(error, OM_INVALID, "'%s' is %s, which does not fit into '%s'", om_new_row_names[i],
                                om_type_spell(&rows->type).text, om_pack_names[i]);
        om_copy_block(cache, OM_INTS(0, 0, call.start, 0), rows, om_type_shape(&rows->type));
    }
    return OM_OK;
}

om_status om_decoder_package_run(om_decoder_package *package, om_decoder_call call, const om_tensor *tokens,
                                 om_error *error)
{
    const om_decoder_function *f = call.function;
    for (int i = 0; i < f->interface->n_inputs; i++) {
        const om_feature *feature = &f->interface->inputs[i];
        if (om_is_step_input(package, feature->source_name) && !is_cache(package, feature->source_name))
            OM_TRY(set_step_input(package, call, tokens, feature, &f->inputs[i], error));
    }
    pass_caches(package, f);
    om_status status = run(package, f, error);
    if (status == OM_OK && package->form == OM_DECODER_STATELESS)
        status = store_new_rows(call, error);
    pass_caches(package, f);
    return status;
}
