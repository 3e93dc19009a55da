#include "coreml/captions.h"

#include "base/json.h"
#include "coreml/fields.h"
#include "coreml/format.h"
#include "coreml/message.h"

static void emit_field(om_message_reader *r, const char *key, om_bytes message, uint32_t field, om_text *out)
{
    const char *text = om_field_string(r, message, field);
    out->failed |= !text;
    om_emit_string(out, key, text);
}

/* A pair for each item of the repeated `field`: its name and its text. Map entries and features have both there. */
static void emit_pairs(om_message_reader *r, const char *key, om_bytes message, uint32_t field, om_text *out)
{
    _Static_assert((int)MAP_KEY == FEATURE_NAME && (int)MAP_VALUE == FEATURE_DESCRIPTION, "one reader serves both");
    om_emit_open(out, key, '[');
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);) {
        if (w.field != field)
            continue;
        om_emit_open(out, NULL, '[');
        emit_field(r, NULL, w.bytes, MAP_KEY, out);
        emit_field(r, NULL, w.bytes, MAP_VALUE, out);
        om_emit_close(out, ']');
    }
    om_emit_close(out, ']');
}

/* Its data is NULL in a file without functions. */
static om_bytes find_function(om_message_reader *r, om_bytes description, const char *name)
{
    for (om_wire w = om_wire_open(description, &r->fault); om_wire_next(&w);)
        if (w.field == DESCRIPTION_FUNCTION && om_bytes_equal(om_field_bytes(r, w.bytes, SIGNATURE_NAME), name))
            return w.bytes;
    return (om_bytes){0};
}

void om_coreml_emit_captions(const om_coreml_file *file, om_text *out)
{
    om_arena arena = {0};
    om_message_reader r = {.arena = &arena};
    om_bytes description = om_field_bytes(&r, (om_bytes){file->model.data, file->model.size}, MODEL_DESCRIPTION);
    om_bytes metadata = om_field_bytes(&r, description, DESCRIPTION_METADATA);
    emit_field(&r, "short_description", metadata, METADATA_DESCRIPTION, out);
    emit_field(&r, "version", metadata, METADATA_VERSION, out);
    emit_field(&r, "author", metadata, METADATA_AUTHOR, out);
    emit_field(&r, "license", metadata, METADATA_LICENCE, out);
    emit_pairs(&r, "user_defined_metadata", metadata, METADATA_USER, out);
    om_bytes function = find_function(&r, description, om_coreml_interface(file)->function);
    om_bytes features = function.data ? function : description;
    emit_pairs(&r, "input_description", features, function.data ? SIGNATURE_INPUT : DESCRIPTION_INPUT, out);
    emit_pairs(&r, "output_description", features, function.data ? SIGNATURE_OUTPUT : DESCRIPTION_OUTPUT, out);
    om_arena_free(&arena);
}
