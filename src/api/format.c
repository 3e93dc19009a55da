#include "api/format.h"

#include <stdio.h>
#include <string.h>

void om_say(om_text *out, const char *before, const char *name, const char *after)
{
    om_text_puts(out, before);
    om_text_printable(out, name);
    om_text_puts(out, after);
}

static void extend(om_spelling *out, const char *format, ...) OM_PRINTF(2, 3);

static void extend(om_spelling *out, const char *format, ...)
{
    size_t length = strlen(out->text);
    va_list args;
    va_start(args, format);
    (void)vsnprintf(out->text + length, sizeof out->text - length, format, args);
    va_end(args);
}

om_spelling om_spell_count(int64_t count, const char *noun)
{
    om_spelling out = {""};
    extend(&out, "%lld %s%s", (long long)count, noun, count == 1 ? "" : "s");
    return out;
}

om_spelling om_spell_bytes(uint64_t bytes)
{
    if (bytes < 1000)
        return om_spell_count((int64_t)bytes, "byte");
    const char *unit = "kMGTPE";
    double size = (double)bytes / 1000;
    for (; size >= 999.95; unit++)
        size /= 1000;
    om_spelling out = {""};
    extend(&out, "%.1f %cB", size, *unit);
    return out;
}

om_spelling om_spell_open_type(const om_type *type, const char *const *dim_names)
{
    om_spelling out = {""};
    extend(&out, "%s[%s", type->dtype ? om_dtype_name(type->dtype) : "?", type->rank < 0 ? "..." : "");
    for (int i = 0; i < type->rank; i++) {
        if (type->dim[i] >= 0)
            extend(&out, "%s%lld", i ? "," : "", (long long)type->dim[i]);
        else
            extend(&out, "%s%.40s", i ? "," : "", dim_names && *dim_names[i] ? dim_names[i] : "?");
    }
    extend(&out, "]");
    return out;
}

void om_emit_type(om_text *out, const om_type *type)
{
    om_emit_string(out, "dtype", type->dtype ? om_dtype_name(type->dtype) : NULL);
    if (type->rank < 0) {
        om_emit_string(out, "shape", NULL);
        return;
    }
    om_emit_open(out, "shape", '[');
    for (int i = 0; i < type->rank; i++)
        om_emit_count(out, NULL, type->dim[i]);
    om_emit_close(out, ']');
}

void om_report_recipe(om_text *text, om_text *json, const om_recipe *recipe)
{
    bool program = recipe->target.format == OM_ML_PROGRAM;
    const char *precision = recipe->half_precision ? "fp16" : "fp32";
    om_spelling target = {""};
    extend(&target, "ios%d", recipe->target.ios);
    if (program)
        om_text_printf(text, "ML Program for iOS %d, %s", recipe->target.ios, precision);
    else
        om_text_puts(text, "NeuralNetwork");
    if (recipe->compression.format.bits)
        om_text_printf(text, ", %s weights", om_weight_format_name(recipe->compression.format));
    om_emit_string(json, "format", om_format_name(recipe->target.format));
    om_emit_string(json, "target", program ? target.text : NULL);
    om_emit_string(json, "precision", precision);
}

om_spelling om_spell_for_shell(const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@%,";
    const char *quote = word[strspn(word, plain)] ? "'" : "";
    om_spelling out = {""};
    extend(&out, "%s", quote);
    for (; *word; word++)
        extend(&out, *word == '\'' ? "'\\'%c" : "%c", *word);
    extend(&out, "%s", quote);
    return out;
}
