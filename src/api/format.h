/* The pieces that reports are made of, for people and as JSON. */
#ifndef OM_API_FORMAT_H
#define OM_API_FORMAT_H

#include "base/text.h"
#include "compile/compile.h"

/* Appends `before`, a name from a model made safe for a terminal, and `after`. */
void om_say(om_text *out, const char *before, const char *name, const char *after);
/* "1 node", "2 nodes". */
om_spelling om_spell_count(int64_t count, const char *noun);
/* "512 bytes", "12.3 MB". */
om_spelling om_spell_bytes(uint64_t bytes);
/* "int64[batch,?,4]". `dim_names` may be NULL. The result may need om_say. */
om_spelling om_spell_open_type(const om_type *type, const char *const *dim_names);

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
/* The members "dtype" and "shape". */
void om_emit_type(om_text *out, const om_type *type);

/* Appends "ML Program for iOS 17, fp16", and the members "format", "target" and "precision". */
void om_report_recipe(om_text *text, om_text *json, const om_recipe *recipe);

#endif
