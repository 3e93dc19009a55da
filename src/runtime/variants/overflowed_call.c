#include "runtime/variants/overflowed_call.h"

#include <stdlib.h>
#include <string.h>

#include "compile/calibrate.h"
#include "passes/precision/policy.h"
#include "runtime/engines/not_finite.h"

enum { MOST_ROUNDS = 8 };

typedef om_status finder(om_graph *g, const om_calibration *calibration, om_risks *out, om_error *error);

typedef struct {
    om_variant *variant;
    om_mend *mend;
    om_calibration calibration;
    om_risks risks;
} search;

static om_tensor output_of(const om_variant *variant, void *const *outputs, int index)
{
    return (om_tensor){variant->outputs[index], outputs[index]};
}

/* 0 unless all that is not finite looks like a mask. */
static uint64_t mask_pattern(const om_variant *variant, void *const *outputs)
{
    om_digest pattern = {0};
    for (int i = 0; i < variant->unit->n_outputs; i++) {
        om_tensor output = output_of(variant, outputs, i);
        pattern = om_digest_add(pattern, &i, sizeof i);
        if (!om_is_all_finite(&output) && !om_is_masked(&output, &pattern))
            return 0;
    }
    uint64_t word;
    memcpy(&word, &pattern, sizeof word);
    return word;
}

static bool looks_overflowed(const om_variant *variant, void *const *outputs)
{
    bool finite = true;
    for (int i = 0; i < variant->unit->n_outputs && finite; i++) {
        om_tensor output = output_of(variant, outputs, i);
        finite = om_is_all_finite(&output);
    }
    /* A model that masks its output would otherwise run twice at every call. */
    return !finite && !(variant->sound_mask && mask_pattern(variant, outputs) == variant->sound_mask);
}

/* Keeps what `find` blames, until it blames nothing new. */
static om_status keep_blamed(search *s, finder *find, om_error *error)
{
    om_recipe recipe = s->variant->unit->recipe;
    om_names *keep = &s->mend->keep_fp32;
    for (int round = 0, kept = -1; round < MOST_ROUNDS && kept < keep->count; round++) {
        om_graph *g;
        kept = keep->count;
        recipe.keep_fp32 = *keep;
        OM_TRY(om_compile_graph(s->variant->unit->model, s->variant->inputs, &g, error));
        om_compile_precision(g, &recipe);
        om_status status = find(g, &s->calibration, &s->risks, error);
        om_graph_destroy(g);
        OM_TRY(status);
        if (!om_keep_risks(&s->mend->arena, s->risks, keep))
            return om_no_memory(error);
    }
    return OM_OK;
}

/* The first that passes the end of float16, or else the largest. */
static const om_risk *culprit_of(om_risks risks)
{
    const om_risk *culprit = NULL;
    for (int i = 0; i < risks.count && !(culprit && culprit->peak > OM_LARGEST_HALF); i++)
        culprit = risks.at[i].peak > (culprit ? culprit->peak : 0) ? &risks.at[i] : culprit;
    return culprit;
}

static om_status fill_mend(search *s, const om_mend *base, om_error *error)
{
    om_mend *mend = s->mend;
    for (int i = 0; i < base->keep_fp32.count; i++)
        if (!om_add_name(&mend->arena, &mend->keep_fp32, base->keep_fp32.at[i]))
            return om_no_memory(error);
    int known = mend->keep_fp32.count;
    OM_TRY(keep_blamed(s, om_find_risks, error));
    OM_TRY(keep_blamed(s, om_find_first_fault, error));
    mend->watches = true;
    if (mend->keep_fp32.count > known)
        return OM_OK;
    /* Other compute units may do better. Failing that, nothing stays float16. */
    s->risks.count = 0;
    mend->doubts_device = mend->watches = s->variant->unit->runtime->device && !base->doubts_device;
    return mend->watches || om_add_name(&mend->arena, &mend->keep_fp32, "*") ? OM_OK : om_no_memory(error);
}

static void warn(const search *s, int output)
{
    om_unit *unit = s->variant->unit;
    const om_risk *culprit = culprit_of(s->risks);
    const char *name = om_unit_output_name(unit, output);
    om_error cause;
    if (culprit)
        om_error_format(&cause, OM_UNSUPPORTED,
                        "%s '%s' leaves the range of fp16, and made output '%s' infinite or NaN", culprit->op_type,
                        culprit->name, name);
    else
        om_error_format(&cause, OM_UNSUPPORTED, "in fp16 output '%s' was infinite or NaN, and no node shows why", name);
    om_unit_fall_back(unit, &s->variant->notes, OM_FALLBACK_OVERFLOW, cause.message,
                      culprit
                          ? "the call was computed again, and that part is fp32 from now on. To avoid this from the "
                            "start, use the options that `onemil convert --precision auto --data DIR` prints"
                          : "the call was computed again, and later ones use other compute units or fp32");
}

static om_status add_mend(om_variant *variant, const om_mend *base, const om_tensor *inputs, int output,
                          om_error *error)
{
    om_unit *unit = variant->unit;
    om_runtime *runtime = unit->runtime;
    om_compute_units units = unit->options->compute_units;
    bool neural_engine = units == OM_UNITS_CPU_AND_NEURAL_ENGINE || (runtime->device && units == OM_UNITS_ALL);
    om_mend *mend = calloc(1, sizeof *mend);
    if (!mend)
        return om_no_memory(error);
    search s = {variant, mend, {inputs, {runtime->exec_store, runtime->pool}, neural_engine, &mend->arena}};
    om_status status = fill_mend(&s, base, error);
    if (status != OM_OK) {
        om_mend_destroy(mend);
        return status;
    }
    warn(&s, output);
    om_add_mend(&unit->mends, base, mend);
    return OM_OK;
}

/* Gives the first output that float16 has spoilt, and then replaces them all; or else -1. */
static om_status ask_host(om_variant *variant, const om_tensor *inputs, void *const *outputs, int *spoilt,
                          om_error *error)
{
    int count = variant->unit->n_outputs;
    om_tensor *expected = calloc((size_t)count, sizeof *expected);
    if (!expected)
        return om_no_memory(error);
    om_status status = om_variant_run_on_host(variant, inputs, om_outputs_into(expected), error);
    *spoilt = -1;
    for (int i = count - 1; status == OM_OK && i >= 0; i--) {
        om_tensor got = output_of(variant, outputs, i);
        *spoilt = om_lost_finite(&got, &expected[i]) ? i : *spoilt;
    }
    for (int i = 0; *spoilt >= 0 && i < count; i++)
        if (om_type_bytes(&expected[i].type))
            memcpy(outputs[i], expected[i].data, om_type_bytes(&expected[i].type));
    om_tensors_free(expected, count);
    return status;
}

static om_status lend_output(void *context, int index, const om_type *type, void **data, om_error *error)
{
    (void)type, (void)error;
    *data = ((void *const *)context)[index];
    return OM_OK;
}

/* The variant's own program may be in use, so this one serves the one call. The cache keeps it for the next. */
static om_status run_mended(om_variant *variant, const om_tensor *inputs, void *const *outputs, bool *on_host,
                            om_error *error)
{
    om_program_builder builder = om_own_program_builder();
    om_program *program = NULL;
    OM_TRY(builder.build(builder.context, variant, &program, error));
    om_outputs lent = {.allocate = lend_output, .context = (void *)outputs};
    om_status status = om_variant_run(variant, program, inputs, lent, on_host, error);
    om_program_destroy(program);
    return status;
}

om_status om_mend_overflow(om_variant *variant, const om_program *program, const om_tensor *inputs,
                           void *const *outputs, bool *on_host, om_error *error)
{
    om_unit *unit = variant->unit;
    const om_mend *base = om_program_mend(program);
    if (!base->watches || !looks_overflowed(variant, outputs))
        return OM_OK;
    int spoilt;
    OM_TRY(ask_host(variant, inputs, outputs, &spoilt, error));
    if (spoilt < 0) {
        variant->sound_mask = mask_pattern(variant, outputs);
        return OM_OK;
    }
    if (base == om_latest_mend(&unit->mends))
        OM_TRY(add_mend(variant, base, inputs, spoilt, error));
    *on_host = true;
    return unit->options->strict ? run_mended(variant, inputs, outputs, on_host, error) : OM_OK;
}
