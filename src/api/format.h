/* The pieces that reports are made of, for people and as JSON. */
#ifndef OM_API_FORMAT_H
#define OM_API_FORMAT_H

#include "base/json.h"
#include "compile/compile.h"

/* Appends `before`, a name from a model made safe for a terminal, and `after`. */
void om_say(om_text *out, const char *before, const char *name, const char *after);
/* "1 node", "2 nodes". */
om_spelling om_spell_count(int64_t count, const char *noun);
/* "512 bytes", "12.3 MB". */
om_spelling om_spell_bytes(uint64_t bytes);
/* "int64[batch,?,4]". `dim_names` may be NULL. The result may need om_say. */
om_spelling om_spell_open_type(const om_type *type, const char *const *dim_names);

/* The members "dtype" and "shape". */
void om_emit_type(om_text *out, const om_type *type);

/* Appends "ML Program for iOS 17, fp16", and the members "format", "target" and "precision". */
void om_report_recipe(om_text *text, om_text *json, const om_recipe *recipe);

/* A name as part of an argument that can be pasted into a shell. */
om_spelling om_spell_for_shell(const char *word);

#endif
