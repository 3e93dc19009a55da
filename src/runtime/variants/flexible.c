#include "runtime/variants/flexible.h"

/* A flexible program may be right at its default shape only, so the first result of this many shapes is compared. */
enum { CHECKED_SHAPES = 3 };

void om_flexible_free(om_flexible_variant *flexible)
{
    if (flexible->variant)
        om_variant_destroy(flexible->variant);
    om_merge_destroy(flexible->merge);
}

static om_status merge_and_create(om_flexible_variant *flexible, om_program **out, om_error *error)
{
    om_variant *variant = flexible->variant;
    om_family family = flexible->family;
    if (!om_family_has_range(&family))
        OM_TRY(om_family_list(&family, &variant->arena, error));
    OM_TRY(om_merge_create(&family, NULL, &flexible->merge, error));
    return om_program_create_flexible(variant->unit, &flexible->merge->flexible, variant->label, &variant->notes, out,
                                      error);
}

/* Without it each shape still runs on the chosen engine, so a failure is no error, even under Strict. */
static om_status build_flexible(void *context, om_variant *variant, om_program **out, om_error *error)
{
    (void)error;
    om_flexible_variant *flexible = context;
    om_error cause;
    if (merge_and_create(flexible, out, &cause) == OM_OK)
        return OM_OK;
    om_merge_destroy(flexible->merge);
    flexible->merge = NULL;
    om_error_prefix(&cause, "no one program serves %s", variant->label);
    om_unit_fall_back(variant->unit, &variant->notes, OM_FALLBACK_FLEXIBLE, cause.message,
                      "each shape is compiled by itself");
    return OM_OK;
}

static om_status bind_graph(om_flexible_variant *flexible, om_graph *g, om_program **out, om_error *error)
{
    om_check_policy check = flexible->bindings < CHECKED_SHAPES ? OM_CHECK_ALWAYS : OM_CHECK_UNLESS_TRUSTED;
    OM_TRY(om_program_bind(flexible->variant->program, flexible->merge, g, check, out, error));
    flexible->bindings += check == OM_CHECK_ALWAYS;
    return OM_OK;
}

static om_status build_bound(void *context, om_variant *variant, om_program **out, om_error *error)
{
    om_graph *g = NULL;
    om_error cause;
    OM_TRY(om_compile_graph(variant->unit->model, variant->inputs, &g, error));
    if (bind_graph(context, g, out, &cause) != OM_OK) {
        om_error_prefix(&cause, "the flexible program does not serve %s", variant->label);
        om_unit_fall_back(variant->unit, &variant->notes, OM_FALLBACK_FLEXIBLE, cause.message,
                          "such a shape is compiled by itself");
    }
    om_graph_destroy(g);
    return OM_OK;
}

/* Lists that can all stay loaded are served best by static programs, and so are the sizes that PadDims pads to. */
static bool is_wanted(const om_unit *unit, const om_family *family)
{
    return unit->recipe.target.format == OM_ML_PROGRAM && unit->runtime->engine != OM_ENGINE_HOST &&
           (om_family_has_range(family) ||
            (om_family_count(family) > OM_MOST_LOADED && !unit->options->pad_dims.count));
}

/* The dimensions that Dims leaves open keep the sizes that they have in these inputs. */
static om_status create_variant(om_flexible_variant *flexible, om_unit *unit, const om_tensor *inputs, om_error *error)
{
    om_variant *variant = NULL;
    OM_TRY(om_variant_create(unit, inputs, &variant, error));
    flexible->family = om_family_of(unit->model, &unit->options->dims, variant->inputs, unit->recipe);
    om_text label = {0};
    om_family_describe(&flexible->family, &label);
    variant->label = label.failed ? NULL : om_arena_string(&variant->arena, label.data, label.size);
    om_text_free(&label);
    if (!variant->label) {
        om_variant_destroy(variant);
        return om_no_memory(error);
    }
    variant->users = 1; /* the variants that are bound to it */
    flexible->variant = variant;
    return OM_OK;
}

om_status om_flexible_load(om_flexible_variant *flexible, om_loader *loader, const om_tensor *inputs, om_load_mode mode,
                           bool *serves, om_error *error)
{
    om_unit *unit = loader->unit;
    om_family family = om_family_of(unit->model, &unit->options->dims, inputs, unit->recipe);
    *serves = is_wanted(unit, &family) && om_family_has(flexible->variant ? &flexible->family : &family, inputs);
    if (!*serves)
        return OM_OK;
    if (!flexible->variant)
        OM_TRY(create_variant(flexible, unit, inputs, error));
    OM_TRY(om_loader_load(loader, flexible->variant, (om_program_builder){build_flexible, flexible}, mode, error));
    *serves = om_variant_has_program(flexible->variant);
    return OM_OK;
}

om_status om_flexible_bind(om_flexible_variant *flexible, om_loader *loader, om_variant *variant, om_load_mode mode,
                           bool *pending, om_error *error)
{
    bool serves = false;
    if (variant->state == OM_VARIANT_COLD && variant->binding != OM_NEEDS_OWN_PROGRAM)
        OM_TRY(om_flexible_load(flexible, loader, variant->inputs, mode, &serves, error));
    *pending = serves && flexible->variant->state == OM_VARIANT_LOADING;
    /* Loading may have let go of the lock. */
    if (variant->state != OM_VARIANT_COLD || variant->binding == OM_NEEDS_OWN_PROGRAM)
        return OM_OK;
    variant->binding = serves && !*pending ? OM_BOUND : OM_UNBOUND;
    if (variant->binding == OM_UNBOUND)
        return OM_OK;
    variant->bound_to = flexible->variant;
    return om_loader_load(loader, variant, (om_program_builder){build_bound, flexible}, OM_LOAD_HERE, error);
}
