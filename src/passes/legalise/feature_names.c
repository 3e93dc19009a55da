/* A feature keeps its name from the source model where Core ML and Swift allow it, and otherwise gets the nearest free
 * one. */
#include "passes/legalise/legalise.h"

#include <string.h>

#include "base/map.h"

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static bool is_letter_or_digit(char c)
{
    return is_letter(c) || (c >= '0' && c <= '9');
}

bool om_is_mil_name(const char *name)
{
    static const char *const keywords[] = {
        "any",  "bf16", "bool",    "dict",  "false",  "fp16",   "fp32", "fp64",  "func",   "int16",  "int32",  "int64",
        "int8", "list", "program", "state", "string", "tensor", "true", "tuple", "uint16", "uint32", "uint64", "uint8"};
    for (const char *at = name; *at; at++)
        if (!is_letter_or_digit(*at))
            return false;
    for (int i = 0; i < OM_COUNT(keywords); i++)
        if (strcmp(name, keywords[i]) == 0)
            return false;
    return is_letter(name[0]);
}

/* Xcode makes a property of each feature, in a class that has members of its own. */
static bool troubles_swift(const char *name)
{
    static const char *const reserved[] = {"Any",
                                           "Protocol",
                                           "Self",
                                           "Type",
                                           "_",
                                           "as",
                                           "associatedtype",
                                           "await",
                                           "break",
                                           "case",
                                           "catch",
                                           "class",
                                           "continue",
                                           "default",
                                           "defer",
                                           "deinit",
                                           "do",
                                           "else",
                                           "enum",
                                           "extension",
                                           "fallthrough",
                                           "featureNames",
                                           "featureValue",
                                           "fileprivate",
                                           "for",
                                           "guard",
                                           "if",
                                           "import",
                                           "in",
                                           "init",
                                           "inout",
                                           "internal",
                                           "is",
                                           "let",
                                           "nil",
                                           "operator",
                                           "precedencegroup",
                                           "private",
                                           "protocol",
                                           "provider",
                                           "public",
                                           "repeat",
                                           "rethrows",
                                           "return",
                                           "self",
                                           "static",
                                           "struct",
                                           "subscript",
                                           "super",
                                           "switch",
                                           "throw",
                                           "throws",
                                           "try",
                                           "typealias",
                                           "var",
                                           "where",
                                           "while"};
    for (int i = 0; i < OM_COUNT(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return true;
    return false;
}

static bool is_free(const om_map *taken, const char *name)
{
    return om_is_mil_name(name) && !troubles_swift(name) && om_map_get_name(taken, name) < 0;
}

static void take(om_graph *g, om_map *taken, om_port *port, const char *name)
{
    if (!name || !om_map_put_name(&g->arena, taken, name, 1))
        om_out_of_memory(g);
    port->feature = name;
}

static void take_chosen_name(om_graph *g, om_map *taken, om_port *port)
{
    if (!port->feature)
        return;
    if (!om_is_mil_name(port->feature))
        om_fail(g, OM_BAD_OPTION,
                "'%s' cannot be renamed to '%s': a name in Core ML has only letters, digits and '_', does not start "
                "with a digit, and is not a keyword such as 'state' or 'tensor'",
                port->name, port->feature);
    if (om_map_get_name(taken, port->feature) >= 0)
        om_fail(g, OM_BAD_OPTION, "two inputs or outputs cannot both be renamed to '%s'", port->feature);
    take(g, taken, port, port->feature);
}

static void take_own_name(om_graph *g, om_map *taken, om_port *port)
{
    if (!port->feature && is_free(taken, port->name))
        take(g, taken, port, port->name);
}

static void take_nearest_name(om_graph *g, om_map *taken, om_port *port)
{
    if (port->feature)
        return;
    bool needs_prefix = !port->name[0] || (is_letter_or_digit(port->name[0]) && !is_letter(port->name[0]));
    char *stem = om_arena_printf(&g->arena, "%s%s", needs_prefix ? "var_" : "", port->name);
    for (char *at = stem; at && *at; at++)
        if (!is_letter_or_digit(*at))
            *at = '_';
    /* A stem's entry holds the next suffix to try, so that many equal stems take linear time. */
    const char *name = stem;
    int suffix = stem ? OM_MAX(om_map_get_name(taken, stem), 1) : 0;
    while (name && !is_free(taken, name))
        name = om_arena_printf(&g->arena, "%s_%d", stem, suffix++);
    take(g, taken, port, name);
    if (name && !om_map_put_name(&g->arena, taken, stem, suffix))
        om_out_of_memory(g);
}

void om_name_features(om_graph *g)
{
    void (*const rounds[])(om_graph *, om_map *, om_port *) = {take_chosen_name, take_own_name, take_nearest_name};
    om_map taken = {0};
    int first_state = g->outputs.count - om_count_states(g);
    for (int round = 0; round < OM_COUNT(rounds); round++) {
        for (int i = 0; i < g->inputs.count + first_state && !om_failed(g); i++) {
            om_port *port = i < g->inputs.count ? &g->inputs.at[i] : &g->outputs.at[i - g->inputs.count];
            if (port->route == OM_ROUTE_PROGRAM)
                rounds[round](g, &taken, port);
        }
    }
    for (om_port *port = g->outputs.at + first_state; port < OM_END(g->outputs); port++)
        port->feature = om_state_input(g, port)->feature;
}
