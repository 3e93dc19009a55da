#include "runtime/unit.h"

#include <stdlib.h>
#include <string.h>

#include "lower/lower.h"
#include "lower/size_inputs.h"

/* What the options leave open suits the running system. */
static om_recipe choose_recipe(const om_runtime *runtime, const om_options *options)
{
    om_recipe recipe = om_recipe_of(options);
    if (runtime->device && !options->ios)
        recipe.target.ios = OM_MAX(OM_OLDEST_IOS, OM_MIN(om_device_system(runtime->device)->ios, OM_NEWEST_IOS));
    return recipe;
}

om_status om_unit_init(om_unit *unit, om_runtime *runtime, const om_options *options, const om_onnx_model *model,
                       const char *name, om_error *error)
{
    *unit = (om_unit){.runtime = runtime,
                      .model = model,
                      .options = options,
                      .recipe = choose_recipe(runtime, options),
                      .n_inputs = model->graph.n_inputs,
                      .n_outputs = model->graph.n_outputs,
                      .single = true,
                      .lock = PTHREAD_MUTEX_INITIALIZER};
    om_mends_init(&unit->mends, options);
    unit->name = om_arena_string(&unit->arena, name, strlen(name));
    unit->known = OM_NEW(&unit->arena, bool, unit->n_inputs);
    unit->is_size = OM_NEW(&unit->arena, bool, unit->n_inputs);
    if (!unit->name || !unit->known || !unit->is_size)
        return om_no_memory(error);
    OM_TRY(om_find_known_inputs(model, unit->known, error));
    for (int i = 0; i < unit->n_inputs; i++) {
        om_type type;
        unit->single &= !unit->known[i] && om_dims_bind(&(om_dims){0}, 0, om_unit_input(unit, i), &type, NULL) == OM_OK;
        unit->is_size[i] = unit->known[i] && om_is_size_input(model, model->graph.inputs[i]);
        unit->has_sizes |= unit->is_size[i];
        unit->known[i] &= !unit->is_size[i];
    }
    return OM_OK;
}

void om_unit_free(om_unit *unit)
{
    om_mends_free(&unit->mends);
    om_host_plans_destroy(unit->host_plans);
    om_arena_free(&unit->arena);
    pthread_mutex_destroy(&unit->lock);
}

void om_unit_fall_back(om_unit *unit, om_notes *notes, om_fallback_kind kind, const char *cause, const char *outcome)
{
    om_text text = {0};
    om_text_printf(&text, "%s; %s", cause, outcome);
    pthread_mutex_lock(&unit->lock);
    bool first = !(unit->warned & 1U << kind);
    unit->warned |= 1U << kind;
    free(notes->fallback);
    notes->fallback = text.data;
    pthread_mutex_unlock(&unit->lock);
    if (first)
        om_warn(&unit->runtime->log, "%s: %s; %s", unit->name, cause, outcome);
}

typedef struct shipment {
    const om_archive *archive;
    om_digest key;
} shipment;

static om_status unpack(void *context, const char *folder, om_error *error)
{
    const shipment *s = context;
    return om_archive_extract(s->archive, s->key, folder, error);
}

om_digest om_unit_cache_key(const om_unit *unit, om_digest key)
{
    /* Raising it retires every program and verdict, and so any that a faulty release may have left. */
    static const int32_t cache_format = 2;
    key = om_digest_add(key, &cache_format, sizeof cache_format);
    const om_archive *shipped = unit->shipped;
    return shipped && shipped->files.count ? om_digest_add(key, &shipped->origin, sizeof shipped->origin) : key;
}

om_status om_unit_fetch(const om_unit *unit, const om_entry_request *request, om_digest portable_key, om_entry *out,
                        om_error *error)
{
    if (!om_archive_has(unit->shipped, portable_key))
        return om_cache_get(unit->runtime->cache, request, out, error);
    om_entry_request unpacking = *request;
    unpacking.build = unpack;
    unpacking.context = &(shipment){unit->shipped, portable_key};
    OM_TRY(om_cache_get(unit->runtime->cache, &unpacking, out, error));
    out->built = false;
    return OM_OK;
}

om_status om_unit_collect(const om_unit *unit, om_digest portable_key, const om_entry *entry, om_error *error)
{
    return unit->collected ? om_archive_add_folder(unit->collected, portable_key, entry->folder.text, error) : OM_OK;
}
