#include "runtime/variants/variant.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "lower/size_inputs.h"
#include "runtime/engines/not_finite.h"
#include "runtime/variants/overflowed_call.h"

enum { MOST_SPELLED_VALUES = 8 };

om_digest om_variant_key(const om_unit *unit, const om_tensor *inputs)
{
    om_digest key = {0};
    for (int i = 0; i < unit->n_inputs; i++) {
        const om_type *type = &inputs[i].type;
        key = om_digest_add(key, type, offsetof(om_type, dim) + (size_t)type->rank * sizeof *type->dim);
        if (unit->known[i])
            key = om_digest_add(key, inputs[i].data, om_type_bytes(type));
    }
    return key;
}

om_digest om_variant_kin(const om_unit *unit, const om_tensor *inputs)
{
    om_digest kin = {0};
    for (int i = 0; i < unit->n_inputs; i++) {
        const om_type *type = &inputs[i].type;
        kin = om_digest_add(kin, type,
                            offsetof(om_type, dim) + (unit->known[i] ? (size_t)type->rank * sizeof *type->dim : 0));
        if (unit->known[i])
            kin = om_digest_add(kin, inputs[i].data, om_type_bytes(type));
    }
    return kin;
}

static void spell_input(om_text *text, const char *name, const om_tensor *input)
{
    om_text_printf(text, "%s%s: %s", text->size ? ", " : "", name, om_type_spell(&input->type).text);
    int64_t count = input->data ? om_type_count(&input->type) : 0;
    for (int64_t i = 0; i < OM_MIN(count, MOST_SPELLED_VALUES); i++)
        om_text_printf(text, "%s%.9g", i ? " " : " = ", om_element_double(input, i));
    if (count > MOST_SPELLED_VALUES)
        om_text_puts(text, " ...");
}

static bool copy_inputs(om_variant *variant, const om_tensor *inputs)
{
    const om_unit *unit = variant->unit;
    om_text label = {0};
    for (int i = 0; i < unit->n_inputs && !label.failed; i++) {
        om_tensor *copy = &variant->inputs[i];
        copy->type = inputs[i].type;
        if (unit->known[i]) {
            copy->data = om_arena_copy(&variant->arena, inputs[i].data, om_type_bytes(&copy->type));
            label.failed |= !copy->data;
        }
        if (unit->is_size[i])
            om_text_printf(&label, "%s%s = %lld", label.size ? ", " : "", om_unit_input(unit, i)->name,
                           (long long)om_size_in_shape(&copy->type));
        else
            spell_input(&label, om_unit_input(unit, i)->name, copy);
    }
    if (!label.failed)
        variant->label = om_arena_string(&variant->arena, om_text_string(&label), label.size);
    om_text_free(&label);
    return variant->label != NULL;
}

om_status om_variant_create(om_unit *unit, const om_tensor *inputs, om_variant **out, om_error *error)
{
    om_variant *variant = *out = malloc(sizeof *variant);
    if (!variant)
        return om_no_memory(error);
    *variant = (om_variant){.unit = unit, .kin = om_variant_kin(unit, inputs), .building = PTHREAD_MUTEX_INITIALIZER};
    variant->inputs = OM_NEW(&variant->arena, om_tensor, unit->n_inputs);
    variant->outputs = OM_NEW(&variant->arena, om_type, unit->n_outputs);
    if (variant->inputs && variant->outputs && copy_inputs(variant, inputs))
        return OM_OK;
    om_variant_destroy(variant);
    *out = NULL;
    return om_no_memory(error);
}

void om_variant_destroy(om_variant *variant)
{
    om_program_destroy(variant->program);
    om_variant_drop_host(variant);
    free(variant->notes.fallback);
    free(variant->notes.plan);
    om_arena_free(&variant->arena);
    pthread_mutex_destroy(&variant->building);
    free(variant);
}

static void take_types(om_variant *variant, const om_graph *g)
{
    if (g->outputs.count > variant->unit->n_outputs)
        return;
    for (int i = 0; i < g->outputs.count && !variant->typed; i++)
        variant->outputs[i] = g->outputs.at[i].type;
    variant->typed = true;
}

void om_variant_take_contract(om_variant *variant, const om_contract *contract, om_point point)
{
    if (variant->typed || contract->n_outputs > variant->unit->n_outputs)
        return;
    pthread_mutex_lock(&variant->building);
    for (int i = 0; i < contract->n_outputs && !variant->typed; i++)
        variant->outputs[i] = om_type_make(contract->outputs[i].dtype, om_sizes_at(point, contract->outputs[i].shape));
    variant->typed = true;
    pthread_mutex_unlock(&variant->building);
}

static om_status build_host(om_variant *variant, om_error *error)
{
    om_executable *host = NULL;
    om_type *types = variant->typed ? NULL : variant->outputs; /* other threads may be reading those that are set */
    OM_TRY(om_host_executable(variant->unit->host_plans, variant->inputs, variant->kin, types, &host, &variant->arena,
                              &variant->crops, error));
    variant->typed = variant->typed || !variant->crops;
    variant->host = host;
    return OM_OK;
}

om_status om_variant_build_host(om_variant *variant, om_error *error)
{
    if (variant->host)
        return OM_OK;
    pthread_mutex_lock(&variant->building);
    om_status status = variant->host ? OM_OK : build_host(variant, error);
    pthread_mutex_unlock(&variant->building);
    return status;
}

void om_variant_drop_host(om_variant *variant)
{
    om_executable *host = atomic_exchange(&variant->host, NULL);
    if (host)
        om_executable_destroy(host);
}

/* A call's outputs are allocated once, whichever engines it passes through. */
typedef struct call {
    om_variant *variant;
    const om_tensor *inputs;
    om_outputs outputs;
    void **data; /* of the outputs, then of the inputs */
    int allocated;
    bool may_have_overflowed; /* in float16, and the counts may be wrong for that too */
} call;

static om_status allocate_next(call *c, const om_type *type, om_error *error)
{
    OM_TRY(c->outputs.allocate(c->outputs.context, c->allocated, type, &c->data[c->allocated], error));
    c->allocated++;
    return OM_OK;
}

static om_status run_reference(void *context, const om_tensor *inputs, om_outputs outputs, om_error *error)
{
    return om_variant_run_on_host(context, inputs, outputs, error);
}

/* On the program, or with NULL on the host. */
static om_status compute(const call *c, om_program *program, void *const *results, om_error *error)
{
    const om_unit *unit = c->variant->unit;
    if (program)
        return om_program_run(program, c->inputs, results, (om_host_reference){run_reference, c->variant}, error);
    void **inputs = c->data + unit->n_outputs;
    for (int i = 0; i < unit->n_inputs; i++)
        inputs[i] = c->inputs[i].data;
    return om_executable_run(c->variant->host, (const void *const *)inputs, results, error);
}

static om_status allocate_all(call *c, om_error *error)
{
    while (c->allocated < c->variant->unit->n_outputs)
        OM_TRY(allocate_next(c, &c->variant->outputs[c->allocated], error));
    return OM_OK;
}

static om_status hand_over(call *c, const om_crops *crops, void *const *results, om_error *error)
{
    for (int i = 0; i < crops->n_outputs; i++) {
        om_tensor output;
        OM_TRY(om_cropped_type(crops, results, i, &output.type, error));
        if (i == c->allocated)
            OM_TRY(allocate_next(c, &output.type, error));
        else if (!c->variant->typed || !om_type_equal(&output.type, &c->variant->outputs[i]))
            return om_error_set(error, OM_INTERNAL,
                                "two engines disagree on the shape of output %d; please report this", i);
        output.data = c->data[i];
        om_copy_cropped(crops, results, i, &output);
    }
    return OM_OK;
}

/* The outputs are allocated once their sizes are known. */
static om_status compute_and_crop(call *c, om_program *program, const om_crops *crops, om_error *error)
{
    om_arena arena = {0};
    void **results;
    om_status status = om_allocate_results(crops, &arena, &results, error);
    if (status == OM_OK)
        status = compute(c, program, results, error);
    for (int i = 0; status == OM_OK && program && om_program_mend(program)->watches && i < crops->n_outputs; i++) {
        c->may_have_overflowed = !om_is_all_finite(&(om_tensor){crops->results[i].type, results[i]});
        status = c->may_have_overflowed ? om_error_set(error, OM_UNSUPPORTED, "an output is not finite") : OM_OK;
    }
    if (status == OM_OK)
        status = hand_over(c, crops, results, error);
    om_arena_free(&arena);
    return status;
}

static om_status call_host(call *c, om_error *error)
{
    OM_TRY(om_variant_build_host(c->variant, error));
    if (c->variant->crops)
        return compute_and_crop(c, NULL, c->variant->crops, error);
    OM_TRY(allocate_all(c, error));
    return compute(c, NULL, c->data, error);
}

static om_status fail_strictly(const om_error *cause, om_error *error)
{
    bool host_might_serve = cause->status == OM_UNSUPPORTED || cause->status == OM_DEVICE_ERROR;
    return om_error_set(error, cause->status, "%s%s", cause->message,
                        host_might_serve ? "; without Strict=1 the host engine would take over" : "");
}

/* Under Strict, fails with `cause`. Else notes it, and that the host serves the variant from now on. */
static om_status refuse(om_variant *variant, const om_error *cause, om_error *error)
{
    if (variant->unit->options->strict)
        return fail_strictly(cause, error);
    om_unit_fall_back(variant->unit, &variant->notes, OM_FALLBACK_ENGINE, cause->message,
                      "running on the host instead");
    return OM_OK;
}

static om_status build_own_program(void *context, om_variant *variant, om_program **out, om_error *error)
{
    (void)context;
    om_graph *g = NULL;
    om_error cause = {0};
    OM_TRY(om_compile_graph(variant->unit->model, variant->inputs, &g, error));
    pthread_mutex_lock(&variant->building);
    take_types(variant, g);
    pthread_mutex_unlock(&variant->building);
    om_status status = om_program_create(variant->unit, g, NULL, variant->label, &variant->notes, out, &cause);
    om_graph_destroy(g);
    return status == OM_OK ? OM_OK : refuse(variant, &cause, error);
}

om_program_builder om_own_program_builder(void)
{
    return (om_program_builder){build_own_program, NULL};
}

static om_status call_program(call *c, om_program *program, bool *on_host, om_error *error)
{
    om_variant *variant = c->variant;
    const om_crops *crops = om_program_crops(program);
    if (!crops)
        OM_TRY(allocate_all(c, error));
    om_error cause;
    om_status status = crops ? compute_and_crop(c, program, crops, &cause) : compute(c, program, c->data, &cause);
    *on_host = status != OM_OK;
    if (status == OM_OK)
        return crops ? OM_OK : om_mend_overflow(variant, program, c->inputs, c->data, on_host, error);
    if (c->may_have_overflowed)
        return call_host(c, error);
    if (variant->unit->options->strict)
        return fail_strictly(&cause, error);
    OM_TRY(call_host(c, error)); /* if the host fails too, the call was at fault, and there is nothing to warn of */
    if (om_program_has_failed(program))
        return refuse(variant, &cause, error);
    om_unit_fall_back(variant->unit, &variant->notes, OM_FALLBACK_INPUT, cause.message, "such calls run on the host");
    return OM_OK;
}

om_status om_variant_run(om_variant *variant, om_program *program, const om_tensor *inputs, om_outputs outputs,
                         bool *on_host, om_error *error)
{
    om_unit *unit = variant->unit;
    *on_host = true;
    size_t ports = (size_t)unit->n_inputs + (size_t)unit->n_outputs;
    call c = {variant, inputs, outputs, om_workspace_take(&unit->runtime->workspaces, ports * sizeof(void *)), 0};
    if (!c.data)
        return om_no_memory(error);
    om_status status = program ? call_program(&c, program, on_host, error) : call_host(&c, error);
    om_workspace_give(&unit->runtime->workspaces, c.data);
    return status;
}

om_status om_variant_run_on_host(om_variant *variant, const om_tensor *inputs, om_outputs outputs, om_error *error)
{
    bool on_host = true;
    return om_variant_run(variant, NULL, inputs, outputs, &on_host, error);
}

void om_variant_describe(const om_variant *variant, om_text *out)
{
    static const char *const states[] = {"cold", "loading", "loaded", "refused"};
    const om_notes *notes = &variant->notes;
    bool on_engine = variant->state == OM_VARIANT_LOADED ||
                     (variant->state != OM_VARIANT_REFUSED && variant->calls > variant->host_calls);

    om_emit_string(out, "inputs", variant->label);
    om_emit_string(out, "engine", om_engine_name(on_engine ? variant->unit->runtime->engine : OM_ENGINE_HOST));
    om_emit_string(out, "state", states[variant->state]);
    om_emit_count(out, "calls", variant->calls);
    om_emit_count(out, "host_calls", variant->host_calls);
    if (variant->padded_calls)
        om_emit_count(out, "padded_calls", variant->padded_calls);
    if (on_engine && notes->compute_units) {
        om_emit_string(out, "compute_units", notes->compute_units);
        om_emit_bool(out, "cached", notes->cached);
    }
    if (notes->fallback)
        om_emit_string(out, "retreat", notes->fallback);
    if (on_engine && notes->plan)
        om_emit_json(out, "plan", notes->plan);
}
