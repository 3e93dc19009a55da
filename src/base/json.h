/* Reads JSON into an arena, and writes it to a text. */
#ifndef OM_BASE_JSON_H
#define OM_BASE_JSON_H

#include "base/arena.h"
#include "base/text.h"

typedef enum { OM_JSON_NULL, OM_JSON_BOOL, OM_JSON_NUMBER, OM_JSON_STRING, OM_JSON_ARRAY, OM_JSON_OBJECT } om_json_kind;

typedef struct om_json {
    om_json_kind kind;
    const char *key; /* for a member of an object */
    const char *string;
    double number;    /* also 0 or 1 for a bool */
    const char *text; /* its place in what was parsed */
    size_t size;
    const struct om_json *first, *next; /* the items of an array or object, in file order */
} om_json;

om_status om_json_parse(om_arena *arena, const char *text, size_t size, const om_json **out, om_error *error);

/* These take NULL, and give NULL if the member is missing or of another kind. */
const om_json *om_json_get(const om_json *object, const char *key, om_json_kind kind);
const char *om_json_string(const om_json *object, const char *key);

/* JSON is written in order, and commas take care of themselves. `key` is NULL for an item of an array. */
void om_emit_open(om_text *out, const char *key, char bracket);
void om_emit_close(om_text *out, char bracket);
/* NULL is null. */
void om_emit_string(om_text *out, const char *key, const char *value);
/* An infinity or a NaN is null. */
void om_emit_real(om_text *out, const char *key, double value);
/* A negative number, which stands for "not known", is null. */
void om_emit_count(om_text *out, const char *key, int64_t value);
void om_emit_bool(om_text *out, const char *key, bool value);
/* A value that is JSON already. */
void om_emit_json(om_text *out, const char *key, const char *json);
/* Starts a line for the item that must follow. */
void om_emit_line(om_text *out, int indent);
/* Removes the spaces between tokens. */
void om_compact_json(om_text *json);

#endif
