#include "api/app/labels.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/map.h"

#define SPACES " \t\r\n"

/* What Windows calls "Unicode". A lone surrogate becomes bytes that are not UTF-8. */
static char *from_utf16(om_arena *arena, om_mapping file, bool big_endian)
{
    char *text = OM_NEW(arena, char, 2 * file.size), *end = text;
    uint32_t high = 0;
    for (size_t at = 2; text && at + 1 < file.size; at += 2) {
        uint32_t unit = (uint32_t)file.data[at + !big_endian] << 8 | file.data[at + big_endian];
        bool completes = high && unit >= 0xDC00 && unit < 0xE000;
        if (high && !completes)
            end = om_put_utf8(end, high);
        unit = completes ? 0x10000 + ((high - 0xD800) << 10) + (unit - 0xDC00) : unit;
        high = unit >= 0xD800 && unit < 0xDC00 ? unit : 0;
        if (!high)
            end = om_put_utf8(end, unit ? unit : 0xD800);
    }
    return text;
}

static bool starts_with(om_mapping file, const char *mark)
{
    return file.size >= strlen(mark) && memcmp(file.data, mark, strlen(mark)) == 0;
}

static om_status decode(om_arena *arena, om_mapping file, const char **out, om_error *error)
{
    bool big_endian = starts_with(file, "\xFE\xFF"), wide = big_endian || starts_with(file, "\xFF\xFE");
    const char *text =
        wide ? from_utf16(arena, file, big_endian) : om_arena_string(arena, (const char *)file.data, file.size);
    if (!text)
        return om_no_memory(error);
    size_t sound = om_utf8_span(text);
    if (sound < (wide ? strlen(text) : file.size)) {
        int line = 1;
        for (size_t i = 0; i < sound; i++)
            line += text[i] == '\n';
        return om_error_set(error, OM_INVALID, "line %d is not text in UTF-8; save the file in that encoding", line);
    }
    *out = text + (starts_with(file, "\xEF\xBB\xBF") ? 3 : 0);
    return OM_OK;
}

/* Whether the line is one field as a spreadsheet quotes it, with each quote inside doubled. */
static bool is_quoted(const char *line)
{
    if (*line != '"')
        return false;
    for (const char *at = strchr(line + 1, '"'); at; at = strchr(at + 2, '"'))
        if (at[1] != '"')
            return !at[1];
    return false;
}

static void unquote(char *line)
{
    char *to = line;
    for (const char *at = line + 1; at[1]; at += *at == '"' ? 2 : 1)
        *to++ = *at;
    *to = '\0';
}

static char *trimmed(om_arena *arena, const char *line, size_t length)
{
    while (length && strchr(SPACES, line[length - 1]))
        length--;
    size_t lead = OM_MIN(strspn(line, SPACES), length);
    return om_arena_string(arena, line + lead, length - lead);
}

/* A spreadsheet quotes every field, or those that hold a separator or a quote. Other quotes belong to the label. */
static om_status parse_lines(om_arena *arena, const char *text, om_names *out, om_error *error)
{
    bool all_quoted = true;
    for (size_t length; *text; text += length + (text[length] != '\0')) {
        length = strcspn(text, "\r\n");
        char *line = trimmed(arena, text, length);
        bool empty = line && (!*line || strcmp(line, "\"\"") == 0);
        if (!line || (!empty && !OM_APPEND(arena, out, line)))
            return om_no_memory(error);
        all_quoted &= empty || is_quoted(line);
    }
    for (int i = 0; i < out->count; i++) {
        char *line = (char *)out->at[i];
        if (is_quoted(line) && (all_quoted || strcspn(line + 1, ",;\"") + 2 < strlen(line)))
            unquote(line);
    }
    return OM_OK;
}

/* Appends one string of Python's as JSON's, and returns its end. */
static const char *translate_string(const char *at, om_text *json)
{
    char quote = *at++;
    om_text_puts(json, "\"");
    for (; *at && *at != quote; at++) {
        bool escaped = *at == '\\' && at[1];
        at += escaped;
        if (escaped && *at == 'x')
            om_text_puts(json, "\\u00");
        else
            om_text_printf(json, "%s%c", (escaped && *at != '\'') || *at == '"' ? "\\" : "", *at);
    }
    om_text_puts(json, *at ? "\"" : "");
    return at + (*at != '\0');
}

/* {0: 'person', 1: "jack-o'-lantern",} differs from JSON in its keys, its quotes and its last comma. */
static void translate_dictionary(const char *at, om_text *json)
{
    while (*at) {
        int digits = (int)strspn(at, "0123456789");
        if (digits) {
            om_text_printf(json, "\"%.*s\"", digits, at);
            at += digits;
        } else if (*at == '\'' || *at == '"') {
            at = translate_string(at, json);
        } else {
            bool last_comma = *at == ',' && at[1 + strspn(at + 1, SPACES)] == '}';
            om_text_append(json, at++, !last_comma);
        }
    }
}

/* A list gives its last item, as in {"0": ["n01440764", "tench"]}. */
static const char *label_in(const om_json *item)
{
    if (item->kind == OM_JSON_ARRAY)
        for (item = item->first; item && item->next;)
            item = item->next;
    return item && item->kind == OM_JSON_STRING ? item->string : NULL;
}

static om_status list_members(om_arena *arena, const om_json *json, om_names *out, om_error *error)
{
    const om_json *table = om_json_get(json, "id2label", OM_JSON_OBJECT);
    table = table ? table : json;
    for (const om_json *item = table->first; item; item = item->next)
        if (!OM_APPEND(arena, out, NULL))
            return om_no_memory(error);
    int position = 0;
    for (const om_json *item = table->first; item; item = item->next, position++) {
        char *end = NULL;
        long index = item->key ? strtol(item->key, &end, 10) : position;
        if (!label_in(item) || (item->key && (!isdigit((unsigned char)*item->key) || *end)))
            return om_error_set(
                error, OM_INVALID,
                "this JSON has no \"id2label\", and is neither a list of labels nor an object from numbers to labels");
        if (index < out->count)
            out->at[index] = label_in(item);
    }
    for (int i = 0; i < out->count; i++)
        if (!out->at[i])
            return om_error_set(error, OM_INVALID, "class %d has no label; number the labels from 0, without gaps", i);
    return OM_OK;
}

/* A list of lines may begin with a bracket too, as with "[PAD]". */
static om_status parse_any(om_arena *arena, const char *text, bool must_be_json, om_names *out, om_error *error)
{
    const om_json *json;
    char first = text[strspn(text, SPACES)];
    om_status status = om_json_parse(arena, text, strlen(text), &json, error);
    if (status == OM_INVALID && first == '{') {
        om_text translated = {0};
        om_error unseen;
        translate_dictionary(text, &translated);
        status = translated.failed ? om_no_memory(error)
                                   : om_json_parse(arena, translated.data, translated.size, &json, &unseen);
        om_text_free(&translated);
    }
    if (status == OM_OK && (first == '{' || first == '['))
        return list_members(arena, json, out, error);
    bool failed = status == OM_NO_MEMORY || (status != OM_OK && (must_be_json || first == '{'));
    return failed ? status : parse_lines(arena, text, out, error);
}

/* Core ML gives the probabilities as a dictionary, in which equal labels would lose all but one. */
static om_status tell_apart(om_job *job, om_names *labels, om_error *error)
{
    om_map counts = {0};
    int repeats = 0, first = 0;
    for (int i = 0; i < labels->count; i++) {
        const char *label = labels->at[i], *name = label;
        int count = OM_MAX(om_map_get_name(&counts, label), 1);
        while (name && om_map_get_name(&counts, name) >= 0)
            name = om_arena_printf(&job->arena, "%s (%d)", label, ++count);
        if (!name || !om_map_put_name(&job->arena, &counts, name, 1) ||
            !om_map_put_name(&job->arena, &counts, label, count))
            return om_no_memory(error);
        if (name != label && repeats++ == 0)
            first = i;
        labels->at[i] = name;
    }
    if (repeats)
        om_warn(&job->config->log, "labels must differ, so those that repeat another are numbered: class %d is '%s'%s",
                first, labels->at[first], repeats > 1 ? ", and so on" : "");
    return OM_OK;
}

om_status om_parse_labels(om_job *job, const char *text, const char *source, om_names *out, om_error *error)
{
    *out = (om_names){0};
    om_status status = parse_any(&job->arena, text, om_path_has_suffix(source, ".json"), out, error);
    if (status == OM_OK && !out->count)
        status = om_error_set(error, OM_INVALID, "it has no labels; write one on each line");
    if (status != OM_OK)
        om_error_prefix(error, "%s", source);
    return status == OM_OK ? tell_apart(job, out, error) : status;
}

om_status om_read_labels(om_job *job, const char *path, om_names *out, om_error *error)
{
    om_mapping file;
    const char *text = "";
    OM_TRY(om_map_file(path, &file, error));
    om_status status = file.size ? decode(&job->arena, file, &text, error) : OM_OK;
    om_unmap(&file);
    if (status != OM_OK)
        om_error_prefix(error, "%s", path);
    return status == OM_OK ? om_parse_labels(job, text, path, out, error) : status;
}
