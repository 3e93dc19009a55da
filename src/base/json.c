#include "base/json.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum { MAX_DEPTH = 64 };

typedef struct {
    om_arena *arena;
    const char *at, *end;
    bool out_of_memory;
} parser;

static int peek(const parser *p)
{
    return p->at < p->end ? (unsigned char)*p->at : 0;
}

static bool take(parser *p, const char *word)
{
    size_t length = strlen(word);
    if ((size_t)(p->end - p->at) < length || memcmp(p->at, word, length) != 0)
        return false;
    p->at += length;
    return true;
}

static void skip_space(parser *p)
{
    while (peek(p) && strchr(" \t\r\n", peek(p)))
        p->at++;
}

static bool take_token(parser *p, const char *word)
{
    skip_space(p);
    return take(p, word);
}

static void *allocate(parser *p, size_t size)
{
    void *memory = om_arena_alloc(p->arena, 1, size);
    p->out_of_memory |= !memory;
    return memory;
}

static bool parse_hex4(parser *p, uint32_t *code)
{
    *code = 0;
    for (int i = 0; i < 4; i++, p->at++) {
        int digit = peek(p);
        if (!isxdigit(digit))
            return false;
        *code = *code * 16 + (uint32_t)(digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    return true;
}

/* What follows "\u", as UTF-8. */
static bool parse_code_point(parser *p, char **out)
{
    uint32_t code = 0;
    uint32_t low = 0;
    if (!parse_hex4(p, &code) || code == 0)
        return false;
    if (code >= 0xD800 && code < 0xE000) {
        if (code >= 0xDC00 || !take(p, "\\u") || !parse_hex4(p, &low) || low < 0xDC00 || low >= 0xE000)
            return false;
        code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    }
    *out = om_put_utf8(*out, code);
    return true;
}

static bool parse_escape(parser *p, char **out)
{
    static const char spelled[] = "\"\\/bfnrt";
    static const char meant[] = "\"\\/\b\f\n\r\t";
    if (take(p, "u"))
        return parse_code_point(p, out);
    const char *found = peek(p) ? strchr(spelled, peek(p)) : NULL;
    if (!found)
        return false;
    p->at++;
    *(*out)++ = meant[found - spelled];
    return true;
}

/* What follows the opening quote. */
static bool parse_string(parser *p, const char **string)
{
    size_t length = 0;
    while (length < (size_t)(p->end - p->at) && p->at[length] != '"')
        length += p->at[length] == '\\' ? 2 : 1;
    char *out = allocate(p, length + 1);
    *string = out;
    while (out && !take(p, "\"")) {
        if (peek(p) < ' ')
            return false;
        if (!take(p, "\\"))
            *out++ = *p->at++;
        else if (!parse_escape(p, &out))
            return false;
    }
    return out != NULL;
}

/* Appends digits to `number`, and returns how many there were. */
static int parse_digits(parser *p, double *number)
{
    int count = 0;
    for (; isdigit(peek(p)); count++)
        *number = *number * 10 + (*p->at++ - '0');
    return count;
}

/* By hand, because strtod follows the locale of the program that we are loaded into. */
static bool parse_number(parser *p, double *number)
{
    double sign = take(p, "-") ? -1 : 1;
    double exponent = 0;
    int decimals = 0;
    if (!parse_digits(p, number))
        return false;
    if (take(p, ".")) {
        decimals = parse_digits(p, number);
        if (!decimals)
            return false;
    }
    if (take(p, "e") || take(p, "E")) {
        double exponent_sign = !take(p, "+") && take(p, "-") ? -1 : 1;
        if (!parse_digits(p, &exponent))
            return false;
        exponent *= exponent_sign;
    }
    exponent -= decimals;
    *number = sign * (exponent < 0 ? *number / pow(10, -exponent) : *number * pow(10, exponent));
    return isfinite(*number);
}

static bool parse_value(parser *p, om_json *value, int depth);

static bool parse_items(parser *p, om_json *parent, const char *close, int depth)
{
    if (take_token(p, close))
        return true;
    const om_json **link = &parent->first;
    do {
        om_json *item = allocate(p, sizeof *item);
        if (!item)
            return false;
        if (parent->kind == OM_JSON_OBJECT &&
            !(take_token(p, "\"") && parse_string(p, &item->key) && take_token(p, ":")))
            return false;
        if (!parse_value(p, item, depth + 1))
            return false;
        *link = item;
        link = &item->next;
    } while (take_token(p, ","));
    return take(p, close);
}

static bool parse_contents(parser *p, om_json *value, int depth)
{
    if (take(p, "{")) {
        value->kind = OM_JSON_OBJECT;
        return parse_items(p, value, "}", depth);
    }
    if (take(p, "[")) {
        value->kind = OM_JSON_ARRAY;
        return parse_items(p, value, "]", depth);
    }
    if (take(p, "\"")) {
        value->kind = OM_JSON_STRING;
        return parse_string(p, &value->string);
    }
    if (take(p, "null"))
        return true;
    bool truth = take(p, "true");
    if (truth || take(p, "false")) {
        value->kind = OM_JSON_BOOL;
        value->number = truth;
        return true;
    }
    value->kind = OM_JSON_NUMBER;
    return parse_number(p, &value->number);
}

static bool parse_value(parser *p, om_json *value, int depth)
{
    skip_space(p);
    value->text = p->at;
    bool parsed = depth <= MAX_DEPTH && parse_contents(p, value, depth);
    value->size = (size_t)(p->at - value->text);
    return parsed;
}

om_status om_json_parse(om_arena *arena, const char *text, size_t size, const om_json **out, om_error *error)
{
    text = size ? text : "";
    parser p = {arena, text, text + size, false};
    *out = NULL;
    take(&p, "\xEF\xBB\xBF");
    om_json *root = allocate(&p, sizeof *root);
    bool parsed = root && parse_value(&p, root, 0);
    skip_space(&p);
    if (p.out_of_memory)
        return om_no_memory(error);
    if (!parsed || p.at != p.end)
        return om_error_set(error, OM_INVALID, "not valid JSON at byte %td", p.at - text);
    *out = root;
    return OM_OK;
}

const om_json *om_json_get(const om_json *object, const char *key, om_json_kind kind)
{
    if (!object || object->kind != OM_JSON_OBJECT)
        return NULL;
    for (const om_json *member = object->first; member; member = member->next)
        if (strcmp(member->key, key) == 0)
            return member->kind == kind ? member : NULL;
    return NULL;
}

const char *om_json_string(const om_json *object, const char *key)
{
    const om_json *member = om_json_get(object, key, OM_JSON_STRING);
    return member ? member->string : NULL;
}
