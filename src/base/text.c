#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Makes room for `size` more bytes and a terminator. */
static bool reserve(om_text *text, size_t size)
{
    if (text->failed || size > SIZE_MAX / 4 - text->size) {
        text->failed = true;
        return false;
    }
    if (text->size + size < text->capacity)
        return true;
    size_t capacity = OM_MAX(text->size + size + 64, 2 * text->capacity);
    char *data = realloc(text->data, capacity);
    text->failed = !data;
    if (data) {
        text->data = data;
        text->capacity = capacity;
    }
    return data != NULL;
}

void om_text_append(om_text *text, const void *data, size_t size)
{
    if (!reserve(text, size))
        return;
    if (size)
        memcpy(text->data + text->size, data, size);
    text->size += size;
    text->data[text->size] = '\0';
}

void om_text_puts(om_text *text, const char *string)
{
    om_text_append(text, string, strlen(string));
}

void om_text_printf(om_text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (!reserve(text, length < 0 ? SIZE_MAX : (size_t)length))
        return;
    va_start(args, format);
    (void)vsnprintf(text->data + text->size, (size_t)length + 1, format, args);
    va_end(args);
    text->size += (size_t)length;
}

/* Decodes the character that starts `string`. Returns its length, or 0 if it is not valid UTF-8. */
static int decode(const unsigned char *string, uint32_t *code)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = string[0];
    if (*code < 0x80)
        return 1;
    if (*code < 0xC0 || *code >= 0xF8)
        return 0;
    int length = 2 + (*code >= 0xE0) + (*code >= 0xF0);
    *code &= 0x7FU >> length;
    for (int i = 1; i < length; i++) {
        if ((string[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (string[i] & 0x3FU);
    }
    bool surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code >= lowest[length] && *code <= 0x10FFFF && !surrogate ? length : 0;
}

size_t om_utf8_span(const char *string)
{
    size_t span = 0;
    uint32_t code;
    for (int length; string[span] && (length = decode((const unsigned char *)string + span, &code)) > 0;)
        span += (size_t)length;
    return span;
}

char *om_put_utf8(char *out, uint32_t code)
{
    static const uint32_t lead[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(lead[more] | code >> 6 * more);
    while (more--)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3F));
    return out;
}

/* Control characters, and those that break a line or turn the direction of writing. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

void om_text_printable(om_text *text, const char *string)
{
    for (const unsigned char *at = (const unsigned char *)string; *at;) {
        uint32_t code = 0;
        int length = decode(at, &code);
        if (length && !is_control(code)) {
            om_text_append(text, at, (size_t)length);
            at += length;
        } else {
            om_text_printf(text, "\\x%02x", *at++);
        }
    }
}

void om_text_json(om_text *text, const char *string)
{
    om_text_puts(text, "\"");
    for (const unsigned char *at = (const unsigned char *)string; *at;) {
        uint32_t code = 0;
        int length = decode(at, &code);
        if (!length)
            om_text_puts(text, "\\ufffd");
        else if (code == '"' || code == '\\')
            om_text_printf(text, "\\%c", *at);
        else if (is_control(code) || code == '<')
            om_text_printf(text, "\\u%04x", (unsigned)code);
        else
            om_text_append(text, at, (size_t)length);
        at += OM_MAX(length, 1);
    }
    om_text_puts(text, "\"");
}

const char *om_text_string(const om_text *text)
{
    return text->size ? text->data : "";
}

void om_text_free(om_text *text)
{
    free(text->data);
    *text = (om_text){0};
}
