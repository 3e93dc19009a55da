/* A model's metadata: the user's, and our record of what each feature was in the source model.
 * docs/formats.md gives the record's layout, which later versions of onemil must go on reading. */
#include <string.h>

#include "base/json.h"
#include "coreml/description.h"
#include "coreml/fields.h"

#define OUR_PREFIX "onemil."
#define RECORD_KEY OUR_PREFIX "interface"
/* coremltools sets this when it converts a program anew. The result is no longer our work. */
#define COREMLTOOLS_KEY "com.github.apple.coremltools.version"

enum { RECORD_VERSION = 1 };

static const char *const role_names[] = {[OM_HOLDS_NORMAL_NOISE] = "normal noise",
                                         [OM_HOLDS_UNIFORM_NOISE] = "uniform noise",
                                         [OM_HOLDS_COUNT] = "count",
                                         [OM_HOLDS_FAULT] = "fault"};

/* Core ML refuses a file with a string that is not UTF-8, and a trip through JSON mends one. */
static void put_text(om_text *out, uint32_t field, const char *text)
{
    if (!text || !*text)
        return;
    om_arena arena = {0};
    om_text quoted = {0};
    const om_json *mended = NULL;
    om_text_json(&quoted, text);
    if (quoted.failed || om_json_parse(&arena, quoted.data, quoted.size, &mended, NULL) != OM_OK)
        out->failed = true;
    else
        om_put_string(out, field, mended->string);
    om_text_free(&quoted);
    om_arena_free(&arena);
}

static void put_property(om_text *out, const char *key, const char *value)
{
    size_t entry = om_begin_message(out, METADATA_USER);
    put_text(out, MAP_KEY, key);
    put_text(out, MAP_VALUE, value);
    om_end_message(out, entry);
}

static void record_strings(om_text *json, const char *key, const char *const *strings, int count)
{
    if (!strings || !count)
        return;
    om_emit_open(json, key, '[');
    for (int i = 0; i < count; i++)
        om_emit_string(json, NULL, strings[i]);
    om_emit_close(json, ']');
}

static void record_ports(om_text *json, const char *key, const om_source_port *ports, int count,
                         const om_feature *features)
{
    om_emit_open(json, key, '[');
    for (int i = 0; i < count; i++) {
        om_emit_open(json, NULL, '{');
        om_emit_string(json, "name", ports[i].name);
        om_emit_string(json, "dtype", om_dtype_name(ports[i].type.dtype));
        om_emit_json(json, "shape", om_ints_spell(om_type_shape(&ports[i].type)).text);
        if (ports[i].varying)
            om_emit_json(json, "varying", om_ints_spell(om_list_axes(ports[i].varying)).text);
        if (ports[i].is_size)
            om_emit_string(json, "holds", ports[i].sizes[0]);
        else
            record_strings(json, "sizes", ports[i].sizes, ports[i].type.rank);
        if (ports[i].role)
            om_emit_string(json, "role", role_names[ports[i].role]);
        if (ports[i].feature >= 0)
            om_emit_string(json, "feature", features[ports[i].feature].name);
        if (ports[i].feature >= 0 && features[ports[i].feature].below > 0)
            om_emit_count(json, "below", features[ports[i].feature].below);
        om_emit_close(json, '}');
    }
    om_emit_close(json, ']');
}

static void put_record(om_text *out, const om_description *description)
{
    om_text json = {0};
    om_emit_open(&json, NULL, '{');
    om_emit_count(&json, "version", RECORD_VERSION);
    om_emit_open(&json, "functions", '{');
    for (int i = 0; i < description->n_functions; i++) {
        const om_interface *f = &description->functions[i];
        om_emit_open(&json, f->function, '{');
        record_ports(&json, "inputs", f->source_inputs, f->n_source_inputs, f->inputs);
        record_ports(&json, "outputs", f->source_outputs, f->n_source_outputs, f->outputs);
        record_strings(&json, "conditions", f->conditions, f->n_conditions);
        record_strings(&json, "faults", f->faults, f->n_faults);
        om_emit_close(&json, '}');
    }
    om_emit_close(&json, '}');
    om_emit_close(&json, '}');
    om_compact_json(&json);
    put_property(out, RECORD_KEY, om_text_string(&json));
    out->failed |= json.failed;
    om_text_free(&json);
}

void om_metadata_encode(const om_description *description, om_text *out)
{
    const om_model_metadata *metadata = &description->metadata;
    put_text(out, METADATA_DESCRIPTION, metadata->description);
    put_text(out, METADATA_VERSION, metadata->version);
    put_text(out, METADATA_AUTHOR, metadata->author);
    put_text(out, METADATA_LICENCE, metadata->licence);
    for (int i = 0; i < metadata->n_properties; i++) {
        const char *key = metadata->properties[i].key;
        if (key && strncmp(key, OUR_PREFIX, strlen(OUR_PREFIX)) != 0 && strcmp(key, COREMLTOOLS_KEY) != 0)
            put_property(out, key, metadata->properties[i].value);
    }
    put_property(out, OUR_PREFIX "version", ONEMIL_VERSION);
    put_record(out, description);
}

static bool read_type(const om_json *port, om_type *out)
{
    const char *dtype = om_json_string(port, "dtype");
    const om_json *shape = om_json_get(port, "shape", OM_JSON_ARRAY);
    if (!dtype || !shape)
        return false;
    *out = (om_type){.dtype = om_dtype_named(dtype)};
    for (const om_json *dim = shape->first; dim; dim = dim->next) {
        if (out->rank == OM_MAX_RANK || dim->kind != OM_JSON_NUMBER ||
            !(dim->number >= 0 && dim->number <= (double)OM_MAX_ELEMENTS))
            return false;
        out->dim[out->rank++] = (int64_t)dim->number;
    }
    return om_type_check(out, NULL) == OM_OK;
}

static unsigned read_varying(const om_json *port, int rank)
{
    const om_json *list = om_json_get(port, "varying", OM_JSON_ARRAY);
    unsigned axes = 0;
    for (const om_json *axis = list ? list->first : NULL; axis; axis = axis->next)
        if (axis->kind == OM_JSON_NUMBER && axis->number >= 0 && axis->number < rank)
            axes |= 1U << (int)axis->number;
    return axes;
}

static int64_t read_limit(const om_json *port)
{
    const om_json *below = om_json_get(port, "below", OM_JSON_NUMBER);
    return below && below->number >= 1 && below->number <= INT32_MAX ? (int64_t)below->number : 0;
}

static int count_items(const om_json *list)
{
    int count = 0;
    for (const om_json *item = list ? list->first : NULL; item; item = item->next)
        count++;
    return count;
}

/* The strings with which the list `key` begins. */
static const char *const *read_strings(om_arena *arena, const om_json *object, const char *key, int *count)
{
    const om_json *list = om_json_get(object, key, OM_JSON_ARRAY);
    const char **strings = list ? OM_NEW(arena, const char *, count_items(list)) : NULL;
    *count = 0;
    for (const om_json *item = strings ? list->first : NULL; item && item->kind == OM_JSON_STRING; item = item->next)
        strings[(*count)++] = item->string;
    return strings;
}

/* A port whose type does not suit its role has none. */
static om_port_role read_role(const om_json *item, const om_source_port *port)
{
    const char *name = om_json_string(item, "role");
    for (om_port_role role = OM_HOLDS_NORMAL_NOISE; name && role <= OM_HOLDS_FAULT; role++) {
        bool suits = om_is_noise(role)
                         ? port->type.dtype == OM_F32
                         : port->type.dtype == OM_I32 && om_type_count(&port->type) == 1 && port->feature >= 0;
        if (suits && strcmp(name, role_names[role]) == 0)
            return role;
    }
    return OM_HOLDS_DATA;
}

/* The inputs or the outputs of one function. */
typedef struct {
    const om_feature **features;
    int n_features;
    const om_source_port **ports;
    int *n_ports;
} side;

/* Leaves the side as it is, and clears `matches`, unless the record lists just its features, in order. */
static om_status read_side(om_arena *arena, const om_json *list, side s, bool *matches, om_error *error)
{
    int count = count_items(list);
    om_source_port *ports = OM_NEW(arena, om_source_port, count);
    om_feature *features = om_arena_copy(arena, *s.features, (size_t)s.n_features * sizeof *features);
    if (!ports || !features)
        return om_no_memory(error);

    int n = 0;
    bool sound = list != NULL;
    om_source_port *port = ports;
    for (const om_json *item = list ? list->first : NULL; item && sound; item = item->next, port++) {
        const char *feature = om_json_string(item, "feature");
        *port = (om_source_port){.name = om_json_string(item, "name"), .feature = feature ? n : -1};
        sound = port->name && read_type(item, &port->type);
        int n_sizes;
        const char *const *sizes = read_strings(arena, item, "sizes", &n_sizes);
        port->sizes = n_sizes == port->type.rank ? sizes : NULL;
        const om_json *holds = om_json_get(item, "holds", OM_JSON_STRING);
        port->is_size = holds && port->type.dtype == OM_I32 && port->type.rank == 1 && port->type.dim[0] == 1;
        port->sizes = port->is_size ? &holds->string : port->sizes;
        port->role = sound ? read_role(item, port) : OM_HOLDS_DATA;
        if (!sound || !feature)
            continue;
        sound = n < s.n_features && strcmp(features[n].name, feature) == 0 &&
                (features[n].flexible || om_type_count(&features[n].type) == om_type_count(&port->type));
        if (sound) {
            port->varying = read_varying(item, port->type.rank);
            features[n].below = read_limit(item);
            features[n].source_name = port->name;
            features[n++].source_type = port->type;
        }
    }
    if (!sound || n != s.n_features) {
        *matches = false;
        return OM_OK;
    }
    *s.features = features;
    *s.ports = ports;
    *s.n_ports = count;
    return OM_OK;
}

static om_status read_record(om_arena *arena, om_bytes text, om_description *description, om_error *error)
{
    const om_json *record = NULL;
    om_status status = om_json_parse(arena, (const char *)text.data, text.size, &record, error);
    if (status != OM_OK) {
        om_error_prefix(error, "metadata '" RECORD_KEY "'");
        return status;
    }
    const om_json *version = om_json_get(record, "version", OM_JSON_NUMBER);
    if (version && version->number > RECORD_VERSION)
        return om_error_set(error, OM_UNSUPPORTED,
                            "its metadata has version %g and this onemil reads up to %d; install a newer onemil",
                            version->number, RECORD_VERSION);

    const om_json *functions = om_json_get(record, "functions", OM_JSON_OBJECT);
    description->ours = true;
    for (om_interface *f = description->functions; f < description->functions + description->n_functions; f++) {
        const om_json *ports = om_json_get(functions, f->function, OM_JSON_OBJECT);
        side inputs = {&f->inputs, f->n_inputs, &f->source_inputs, &f->n_source_inputs};
        side outputs = {&f->outputs, f->n_outputs, &f->source_outputs, &f->n_source_outputs};
        OM_TRY(read_side(arena, om_json_get(ports, "inputs", OM_JSON_ARRAY), inputs, &description->ours, error));
        OM_TRY(read_side(arena, om_json_get(ports, "outputs", OM_JSON_ARRAY), outputs, &description->ours, error));
        for (; f->n_source_inputs && (f->source_inputs[f->n_source_inputs - 1].is_size ||
                                      om_is_noise(f->source_inputs[f->n_source_inputs - 1].role));
             f->n_extra_inputs++)
            f->n_source_inputs--;
        for (; f->n_source_outputs && f->source_outputs[f->n_source_outputs - 1].role >= OM_HOLDS_COUNT;
             f->n_extra_outputs++)
            f->n_source_outputs--;
        f->faults = read_strings(arena, ports, "faults", &f->n_faults);
        f->conditions = read_strings(arena, ports, "conditions", &f->n_conditions);
    }
    return OM_OK;
}

om_status om_metadata_parse(om_arena *arena, om_bytes message, om_description *description, om_error *error)
{
    om_wire_fault fault = OM_WIRE_SOUND;
    om_bytes record = {0};
    bool rewritten = false;
    for (om_wire w = om_wire_open(message, &fault); om_wire_next(&w);) {
        if (w.field != METADATA_USER)
            continue;
        om_bytes key = {0};
        om_bytes value = {0};
        for (om_wire entry = om_wire_enter(&w); om_wire_next(&entry);)
            *(entry.field == MAP_KEY ? &key : &value) = om_wire_bytes(&entry);
        if (om_bytes_equal(key, RECORD_KEY))
            record = value;
        rewritten |= om_bytes_equal(key, COREMLTOOLS_KEY);
    }
    if (fault != OM_WIRE_SOUND)
        return om_error_set(error, OM_INVALID, "the model's metadata is damaged; convert the model again");
    if (record.size)
        OM_TRY(read_record(arena, record, description, error));
    description->ours &= !rewritten;
    return OM_OK;
}
