/* In a converted file a weight has the name that it has in ONNX, by which coremltools' optimisers can be told of it. */
#include <ctype.h>
#include <string.h>

#include "coreml/names.h"
#include "coreml/program/emitter.h"
#include "ir/compressed.h"
#include "passes/passes.h"

static bool take(om_emitter *e, const char *name)
{
    return name && om_map_put_name(&e->program->arena, &e->taken_names, name, 1);
}

static bool take_features(om_emitter *e)
{
    bool taken = take(e, OM_CLASS_LABEL);
    for (int i = 0; i < e->g->inputs.count; i++)
        taken &= take(e, om_feature_name(&e->g->inputs.at[i]));
    for (int i = 0; i < e->g->outputs.count; i++)
        taken &= take(e, om_feature_name(&e->g->outputs.at[i]));
    return taken;
}

static bool is_free(const om_emitter *e, const char *name)
{
    size_t prefix = strlen(e->prefix);
    bool like_ours = strncmp(name, e->prefix, prefix) == 0 && !name[prefix + strspn(name + prefix, "0123456789")];
    return !like_ours && om_is_mil_name(name) && om_map_get_name(&e->taken_names, name) < 0;
}

const char *om_weight_name(om_emitter *e, om_value value)
{
    om_value source = e->options->target.standalone && value->known ? om_source_constant(value) : NULL;
    if (!source || !source->weight || !source->weight->name || om_count(source) < om_count(value))
        return NULL;
    om_arena *arena = &e->program->arena;
    const char *own = source->weight->name;
    char *stem = om_arena_printf(arena, "%s%s", isdigit((unsigned char)*own) ? "var_" : "", own);
    for (char *c = stem; c && *c; c++)
        if ((unsigned char)*c >= 0x80 || !isalnum((unsigned char)*c))
            *c = '_';
    const char *name =
        stem && (om_map_get_name(&e->taken_names, OM_CLASS_LABEL) >= 0 || take_features(e)) ? stem : NULL;
    for (int suffix = e->names; name && !is_free(e, name); suffix++)
        name = om_arena_printf(arena, "%s_%d", stem, suffix);
    if (!take(e, name))
        om_out_of_memory(e->g);
    return name;
}
