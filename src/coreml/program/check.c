/* Runs the rule tables over a program, and holds the rules for a function as a whole. */
#include <string.h>

#include "coreml/program/rules.h"

static const om_op_rule *const tables[] = {om_form_rules, om_fault_rules};

/* What covers the ops of one type. */
typedef struct {
    const om_mil_signature *signature;
    uint64_t rows[OM_COUNT(tables)];
} coverage;

typedef struct {
    om_checker *checker;
    om_arena arena;
    om_map types; /* positions in `coverages` */
    OM_LIST(coverage) coverages;
    const om_mil_function *function;
    bool *read; /* by var id */
} walk;

const om_mil_var *om_checked_arg(const om_op_check *c, const char *name)
{
    static const om_mil_dtype no_dtype = {.name = "nothing"};
    static const om_mil_var missing = {.type = {.dtype = &no_dtype}};
    const om_mil_var *var = om_mil_operand(c->op, name);
    return var ? var : &missing;
}

double om_checked_number(const om_op_check *c, const char *name, int64_t index, double otherwise)
{
    double element;
    return om_mil_element(om_mil_operand(c->op, name), index, &element) ? element : otherwise;
}

bool om_checked_word(const om_op_check *c, const char *name, const char *word)
{
    const char *given = om_mil_string(om_mil_operand(c->op, name));
    return given && strcmp(given, word) == 0;
}

static bool among(const char *word, const char *words)
{
    size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

/* NULL if memory ran out. */
static const coverage *cover(walk *w, const char *type)
{
    int known = om_map_get_name(&w->types, type);
    if (known >= 0)
        return &w->coverages.at[known];
    coverage found = {0};
    for (const om_mil_signature *signature = om_mil_signatures; signature->type; signature++)
        if (strcmp(signature->type, type) == 0)
            found.signature = signature;
    for (int t = 0; t < OM_COUNT(tables); t++)
        for (int i = 0; tables[t][i].name; i++)
            if (!tables[t][i].types || among(type, tables[t][i].types))
                found.rows[t] |= (uint64_t)1 << i;
    if (!OM_APPEND(&w->arena, &w->coverages, found) ||
        !om_map_put_name(&w->arena, &w->types, type, w->coverages.count - 1))
        return NULL;
    return &w->coverages.at[w->coverages.count - 1];
}

static void check_op(walk *w, const om_mil_op *op)
{
    const coverage *covered = cover(w, op->type);
    w->checker->out_of_memory |= !covered;
    if (!covered || op->n_outputs == 0)
        return;
    om_op_check c = {w->checker, op, covered->signature, w->function};
    for (int t = 0; t < OM_COUNT(tables); t++) {
        for (int i = 0; tables[t][i].name; i++) {
            if (!(covered->rows[t] >> i & 1))
                continue;
            om_look_at(w->checker, op->type, op->name, tables[t][i].name, tables[t][i].level);
            tables[t][i].check(&c);
        }
    }
}

/* The parser has limited how deep blocks nest. */
static void check_block(walk *w, const om_mil_block *block)
{
    for (int i = 0; i < block->ops.count && !w->checker->stopped; i++) {
        const om_mil_op *op = block->ops.at[i];
        check_op(w, op);
        for (int a = 0; a < op->n_args; a++)
            for (int k = 0; k < op->args[a].count; k++)
                w->read[op->args[a].at[k]->id] = true;
        for (int b = 0; b < op->n_blocks; b++)
            check_block(w, &op->blocks[b]);
    }
    for (int i = 0; i < block->outputs.count; i++)
        w->read[block->outputs.at[i]->id] = true;
}

static bool is_identifier(const char *name)
{
    const char *c = name;
    while (*c == '_' || (*c >= 'a' && *c <= 'z') || (*c >= 'A' && *c <= 'Z') || (c > name && *c >= '0' && *c <= '9'))
        c++;
    return c > name && !*c;
}

static void check_name(walk *w, om_map *defined, const char *name)
{
    static const char keywords[] = "any bool program func tensor list dict tuple true false string state bf16 fp16 "
                                   "fp32 fp64 int8 int16 int32 int64 uint8 uint16 uint32 uint64";
    om_look_at(w->checker, "value", name, "names", OM_RULE_DEVICE);
    if (!is_identifier(name) || among(name, keywords))
        om_violate(w->checker, "a name is an identifier, and none of MIL's keywords");
    if (om_map_get_name(defined, name) >= 0)
        om_violate(w->checker, "it is defined twice");
    w->checker->out_of_memory |= !om_map_put_name(&w->arena, defined, name, 0);
}

static void check_names(walk *w)
{
    const om_mil_block *body = &w->function->body;
    om_map defined = {0};
    for (int i = 0; i < body->inputs.count; i++)
        check_name(w, &defined, body->inputs.at[i]->name);
    for (int i = 0; i < body->ops.count; i++)
        for (int k = 0; k < body->ops.at[i]->n_outputs; k++)
            check_name(w, &defined, body->ops.at[i]->outputs[k]->name);
}

static void check_ports(walk *w)
{
    const om_mil_block *body = &w->function->body;
    for (int i = 0; i < body->inputs.count; i++) {
        om_look_at(w->checker, "input", body->inputs.at[i]->name, "inputs-read", OM_RULE_DEVICE);
        if (!w->read[body->inputs.at[i]->id])
            om_violate(w->checker, "nothing reads it, so Core ML may drop it");
    }
    bool *returned = OM_NEW(&w->arena, bool, w->function->vars.count);
    w->checker->out_of_memory |= !returned;
    for (int i = 0; returned && i < body->outputs.count; i++) {
        const om_mil_var *output = body->outputs.at[i];
        om_look_at(w->checker, "output", output->name, "outputs-computed", OM_RULE_DEVICE);
        if (!output->producer || om_mil_is_fixed(output) || returned[output->id])
            om_violate(w->checker, "Core ML may lose an output that is an input, a constant or another output");
        returned[output->id] = true;
    }
}

static bool feature_agrees(const om_feature *feature, const om_mil_type *type)
{
    if ((feature->kind == OM_FEATURE_STATE) != (type->kind == OM_MIL_STATE))
        return false;
    if (feature->kind != OM_FEATURE_ARRAY && feature->kind != OM_FEATURE_STATE)
        return true;
    bool shapeless = feature->flexible && feature->type.rank == 0;
    bool agrees = type->dtype->dtype == feature->type.dtype && (shapeless || type->rank == feature->type.rank);
    for (int i = 0; agrees && !shapeless && i < type->rank; i++)
        agrees = type->dim[i] == OM_MIL_UNKNOWN ? feature->flexible : type->dim[i] == feature->type.dim[i];
    return agrees;
}

static void check_agreement(walk *w, const char *kind, const om_feature *features, int count, const om_mil_vars *vars)
{
    om_map positions = {0};
    for (int i = 0; i < vars->count; i++)
        w->checker->out_of_memory |= !om_map_put_name(&w->arena, &positions, vars->at[i]->name, i);
    for (int i = 0; i < count; i++) {
        int at = om_map_get_name(&positions, features[i].name);
        om_look_at(w->checker, kind, features[i].name, "description-agrees", OM_RULE_DEVICE);
        if (at < 0)
            om_violate(w->checker, "the program has no such %s", kind);
        else if (!feature_agrees(&features[i], &vars->at[at]->type))
            om_violate(w->checker, "the description has %s, but the program %s", om_type_spell(&features[i].type).text,
                       om_mil_spell(&vars->at[at]->type).text);
    }
}

static void check_description(walk *w, const om_interface *interface)
{
    const om_mil_block *body = &w->function->body;
    check_agreement(w, "input", interface->inputs, interface->n_inputs, &body->inputs);
    check_agreement(w, "state", interface->states, interface->n_states, &body->inputs);
    check_agreement(w, "output", interface->outputs, interface->n_outputs, &body->outputs);
    om_look_at(w->checker, "function", w->function->name, "description-agrees", OM_RULE_DEVICE);
    if (body->inputs.count > interface->n_inputs + interface->n_states)
        om_violate(w->checker, "it has an input that the description lacks");
    if (body->outputs.count > interface->n_outputs)
        om_violate(w->checker, "it has an output that the description lacks");
}

static void check_function(walk *w, const om_interface *interface, int spec_version)
{
    const om_mil_function *function = w->function;
    om_look_at(w->checker, "function", function->name, "opset", OM_RULE_DEVICE);
    if (spec_version < om_mil_spec_version(function->ios))
        om_violate(w->checker, "its opset needs specification version %d, not %d", om_mil_spec_version(function->ios),
                   spec_version);
    check_names(w);
    check_block(w, &function->body);
    check_ports(w);
    check_description(w, interface);
    om_check_states(w->checker, &w->arena, function, interface);
}

void om_mil_check(om_checker *checker, const om_mil_program *program, const om_description *description)
{
    for (int i = 0; i < description->n_functions; i++) {
        const om_interface *interface = &description->functions[i];
        walk w = {.checker = checker, .function = om_mil_find_function(program, interface->function)};
        w.read = OM_NEW(&w.arena, bool, w.function->vars.count);
        checker->out_of_memory |= !w.read;
        if (w.read)
            check_function(&w, interface, description->spec_version);
        om_arena_free(&w.arena);
    }
}
