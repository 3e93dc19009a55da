/* A growing byte buffer, for messages, reports and encoded files. */
#ifndef OM_BASE_TEXT_H
#define OM_BASE_TEXT_H

#include "base/error.h"

/* Starts as {0}. If memory runs out, `failed` is set and later appends do nothing: check once, at the end. */
typedef struct om_text {
    char *data; /* terminated, once anything has been appended; from malloc */
    size_t size, capacity;
    bool failed;
} om_text;

void om_text_append(om_text *text, const void *data, size_t size);
void om_text_puts(om_text *text, const char *string);
void om_text_printf(om_text *text, const char *format, ...) OM_PRINTF(2, 3);
/* Appends a name from a model so that a terminal shows it as text: control bytes and bad UTF-8 become \xNN. */
void om_text_printable(om_text *text, const char *string);
/* Appends a quoted JSON string. Bad UTF-8 becomes U+FFFD, and '<' is escaped so that it is safe inside HTML. */
void om_text_json(om_text *text, const char *string);
/* The length of the longest start of `string` that is UTF-8. */
size_t om_utf8_span(const char *string);
/* Writes one to four bytes, and returns their end. */
char *om_put_utf8(char *out, uint32_t code);
/* Never NULL. */
const char *om_text_string(const om_text *text);
void om_text_free(om_text *text);

#endif
