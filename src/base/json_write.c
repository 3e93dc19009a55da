#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"

static bool follows_an_item(const om_text *out)
{
    return out->size && !strchr("{[ \n", out->data[out->size - 1]);
}

static void begin_item(om_text *out, const char *key)
{
    if (follows_an_item(out))
        om_text_puts(out, ", ");
    if (key) {
        om_text_json(out, key);
        om_text_puts(out, ": ");
    }
}

void om_emit_line(om_text *out, int indent)
{
    om_text_printf(out, "%s\n%*s", follows_an_item(out) ? "," : "", indent, "");
}

void om_emit_open(om_text *out, const char *key, char bracket)
{
    begin_item(out, key);
    om_text_append(out, &bracket, 1);
}

void om_emit_close(om_text *out, char bracket)
{
    om_text_append(out, &bracket, 1);
}

void om_emit_json(om_text *out, const char *key, const char *json)
{
    begin_item(out, key);
    om_text_puts(out, json);
}

void om_emit_string(om_text *out, const char *key, const char *value)
{
    om_emit_json(out, key, value ? "" : "null");
    if (value)
        om_text_json(out, value);
}

void om_emit_real(om_text *out, const char *key, double value)
{
    char number[32];
    (void)snprintf(number, sizeof number, "%.6g", value);
    char *comma = strchr(number, ','); /* the decimal mark of the host program's locale */
    if (comma)
        *comma = '.';
    om_emit_json(out, key, isfinite(value) ? number : "null");
}

void om_emit_count(om_text *out, const char *key, int64_t value)
{
    om_emit_json(out, key, value < 0 ? "null" : "");
    if (value >= 0)
        om_text_printf(out, "%lld", (long long)value);
}

void om_emit_bool(om_text *out, const char *key, bool value)
{
    om_emit_json(out, key, value ? "true" : "false");
}

void om_compact_json(om_text *json)
{
    size_t kept = 0;
    bool quoted = false, escaped = false;
    for (size_t i = 0; i < json->size; i++) {
        char c = json->data[i];
        quoted ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        if (quoted || (c != ' ' && c != '\n'))
            json->data[kept++] = c;
    }
    json->size = kept;
    om_text_append(json, "", 0);
}
