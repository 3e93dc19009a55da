#include "runtime/engines/package.h"

enum { LARGEST_INLINE = 4 << 20 };

om_package om_package_of(const om_unit *unit, om_graph *g, const char *label)
{
    const om_target *target = &unit->recipe.target;
    int32_t facts[] = {(int32_t)target->format, target->ios, unit->single};
    om_digest key = om_digest_add(om_graph_digest(g), facts, sizeof facts);
    return (om_package){unit, g, label, om_digest_add_string(key, ONEMIL_VERSION)};
}

/* Whether an op takes a part of its largest operand, or repeats it. A gather that shuffles its data, or looks up every
 * byte of a packed weight, does neither. */
static bool follows_a_size(om_value op)
{
    if (op->kind == OM_GATHER)
        return om_count(op->in[1]) <= om_count(op->in[0]) && om_count(op) != om_count(op->in[0]);
    return op->kind == OM_SLICE || op->kind == OM_TILE || op->kind == OM_GATHER_ALONG_AXIS || op->kind == OM_GATHER_ND;
}

/* Whether a constant is one of the model's weights, cast, unpacked, transposed or scaled but not cut or repeated. */
static bool is_whole_weight(om_value value)
{
    while (value->n_in) {
        if (follows_a_size(value))
            return false;
        om_value largest = value->in[0];
        for (int i = 1; i < value->n_in; i++)
            largest = om_count(value->in[i]) > om_count(largest) ? value->in[i] : largest;
        value = largest;
    }
    return value->weight && value->weight->borrowed;
}

/* Masks and rows of a position table change with the shapes. With those kept out of it, the weight file is the same
 * for all variants, and the cache stores it once. */
static bool may_follow_shapes(void *context, om_value leaf)
{
    (void)context;
    return om_type_bytes(&leaf->type) <= LARGEST_INLINE && !is_whole_weight(leaf);
}

static om_status file_in(const om_package *package, const char *folder, om_path *out, om_error *error)
{
    bool program = package->unit->recipe.target.format == OM_ML_PROGRAM;
    return om_path_format(out, error, "%s/model.%s", folder, program ? "mlpackage" : "mlmodel");
}

static om_status write_package(void *context, const char *folder, om_error *error)
{
    const om_package *package = context;
    om_write_options options = {.target = package->unit->recipe.target,
                                .keep_inline = package->unit->single ? NULL : may_follow_shapes};
    om_path file;
    OM_TRY(file_in(package, folder, &file, error));
    return om_coreml_write(package->graph, &options, file.text, error);
}

om_status om_package_open(const om_package *package, om_entry *entry, om_path *file, om_error *error)
{
    om_digest key = om_unit_cache_key(package->unit, package->key);
    om_entry_request request = {OM_CACHE_PROGRAMS, key, package->label, write_package, (void *)package, false};
    OM_TRY(om_unit_fetch(package->unit, &request, package->key, entry, error));
    return file_in(package, entry->folder.text, file, error);
}
