/* Reads a Program message, and binds each name to the value that it means. */
#include <string.h>

#include "coreml/program/parser.h"

enum { MAX_BLOCK_DEPTH = 32 };

/* A definition, and what its name meant before. */
typedef struct {
    const char *name;
    int hidden_id;
} definition;

typedef struct {
    om_message_reader reader;
    om_coreml_file *file;
    om_mil_program *program;
    om_mil_function *function;
    OM_LIST(definition) nested; /* made inside the blocks that are open, and undone as each ends */
    int depth;
    OM_LIST(const char *) words; /* op types and parameter names, each kept once */
    om_map word_positions;
} parser;

static om_status parse_block(parser *p, om_bytes message, om_mil_block *block);

/* NULL if memory ran out. */
static const char *intern(parser *p, om_bytes text)
{
    om_arena *arena = p->reader.arena;
    int found = text.size ? om_map_get(&p->word_positions, text.data, text.size) : -1;
    if (found >= 0)
        return p->words.at[found];
    const char *word = om_arena_string(arena, (const char *)text.data, text.size);
    bool kept = word && OM_APPEND(arena, &p->words, word) &&
                om_map_put(arena, &p->word_positions, word, text.size, p->words.count - 1);
    return kept ? word : NULL;
}

static om_status define(parser *p, om_bytes declaration, om_mil_var **out)
{
    om_message_reader *r = &p->reader;
    om_map *names = &p->function->names;
    om_mil_type type = {0};
    OM_TRY(om_mil_parse_type(r, om_field_bytes(r, declaration, NAMED_TYPE), &type));
    const char *name = om_field_string(r, declaration, NAMED_NAME);
    *out = name ? om_mil_add_var(p->program, p->function, name, &type) : NULL;
    if (!*out || (p->depth > 0 && !OM_APPEND(r->arena, &p->nested, (definition){name, om_map_get_name(names, name)})) ||
        !om_map_put_name(r->arena, names, name, (*out)->id))
        return om_no_memory(r->error);
    return OM_OK;
}

static om_status resolve(parser *p, om_bytes name, om_mil_var **out)
{
    int id = name.size ? om_map_get(&p->function->names, name.data, name.size) : -1;
    if (id < 0)
        return om_error_set(p->reader.error, OM_INVALID, "'%.*s' is used before it is defined", (int)name.size,
                            name.size ? (const char *)name.data : "");
    *out = p->function->vars.at[id];
    return OM_OK;
}

static om_status parse_literal(parser *p, om_bytes value, om_mil_var **out)
{
    om_mil_var literal = {0};
    OM_TRY(om_mil_parse_value(&p->reader, p->file, value, &literal));
    *out = om_mil_add_var(p->program, p->function, NULL, &literal.type);
    if (!*out)
        return om_no_memory(p->reader.error);
    (*out)->data = literal.data;
    return OM_OK;
}

/* An argument without bindings is dropped. */
static om_status parse_arg(parser *p, om_bytes entry, bool attribute, om_mil_op *op)
{
    om_message_reader *r = &p->reader;
    om_bytes value = om_field_bytes(r, entry, MAP_VALUE);
    om_mil_arg *arg = &op->args[op->n_args];
    *arg = (om_mil_arg){.name = intern(p, om_field_bytes(r, entry, MAP_KEY)), .attribute = attribute};
    arg->at = OM_NEW(r->arena, om_mil_var *, attribute ? 1 : om_field_count(r, value, ARGUMENT_BINDINGS));
    if (!arg->name || !arg->at)
        return om_no_memory(r->error);
    if (attribute)
        OM_TRY(parse_literal(p, value, &arg->at[arg->count++]));
    for (om_wire w = om_wire_open(value, &r->fault); !attribute && om_wire_next(&w);) {
        if (w.field != ARGUMENT_BINDINGS)
            continue;
        om_bytes literal = om_field_bytes(r, om_wire_bytes(&w), BINDING_VALUE);
        om_mil_var **var = &arg->at[arg->count++];
        OM_TRY(literal.data ? parse_literal(p, literal, var)
                            : resolve(p, om_field_bytes(r, w.bytes, BINDING_NAME), var));
    }
    op->n_args += arg->count > 0;
    return OM_OK;
}

/* Empty if the op has no such attribute. */
static om_bytes find_attribute(om_message_reader *r, om_bytes op, const char *name)
{
    for (om_wire w = om_wire_open(op, &r->fault); om_wire_next(&w);)
        if (w.field == OP_ATTRIBUTES && om_bytes_equal(om_field_bytes(r, om_wire_bytes(&w), MAP_KEY), name))
            return om_field_bytes(r, w.bytes, MAP_VALUE);
    return (om_bytes){0};
}

static const char *parse_op_name(om_message_reader *r, om_bytes op)
{
    om_bytes immediate = om_field_bytes(r, find_attribute(r, op, "name"), VALUE_IMMEDIATE);
    om_bytes tensor = om_field_bytes(r, immediate, IMMEDIATE_TENSOR);
    return om_field_string(r, om_field_bytes(r, tensor, OM_MIL_STRINGS), REPEATED_VALUES);
}

static om_status parse_nested_block(parser *p, om_bytes message, om_mil_block *block)
{
    if (p->depth == MAX_BLOCK_DEPTH)
        return om_error_set(p->reader.error, OM_UNSUPPORTED, "blocks nest more than %d deep", MAX_BLOCK_DEPTH);
    int outer = p->nested.count;
    p->depth++;
    OM_TRY(parse_block(p, message, block));
    p->depth--;
    while (p->nested.count > outer) {
        definition ended = p->nested.at[--p->nested.count];
        if (!om_map_put_name(p->reader.arena, &p->function->names, ended.name, ended.hidden_id))
            return om_no_memory(p->reader.error);
    }
    return OM_OK;
}

/* Outputs are defined last, since neither the arguments nor the blocks of an op can see them. */
static om_status parse_op_parts(parser *p, om_bytes message, om_mil_op *op)
{
    om_message_reader *r = &p->reader;
    bool has_operand_attributes = om_mil_is_constexpr(op);
    int n_args = om_field_count(r, message, OP_INPUTS);
    n_args += has_operand_attributes ? om_field_count(r, message, OP_ATTRIBUTES) : 0;
    op->args = OM_NEW(r->arena, om_mil_arg, n_args);
    op->blocks = OM_NEW(r->arena, om_mil_block, om_field_count(r, message, OP_BLOCKS));
    op->outputs = OM_NEW(r->arena, om_mil_var *, om_field_count(r, message, OP_OUTPUTS));
    if (!op->args || !op->blocks || !op->outputs)
        return om_no_memory(r->error);

    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);) {
        if (w.field == OP_INPUTS)
            OM_TRY(parse_arg(p, om_wire_bytes(&w), false, op));
        else if (w.field == OP_BLOCKS)
            OM_TRY(parse_nested_block(p, om_wire_bytes(&w), &op->blocks[op->n_blocks++]));
        else if (w.field == OP_ATTRIBUTES && has_operand_attributes &&
                 !om_bytes_equal(om_field_bytes(r, om_wire_bytes(&w), MAP_KEY), "name"))
            OM_TRY(parse_arg(p, w.bytes, true, op));
    }
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);) {
        if (w.field == OP_OUTPUTS) {
            OM_TRY(define(p, om_wire_bytes(&w), &op->outputs[op->n_outputs]));
            op->outputs[op->n_outputs++]->producer = op;
        }
    }
    if (!om_mil_is(op, "const"))
        return OM_OK;
    om_bytes value = find_attribute(r, message, "val");
    if (op->n_outputs != 1 || !value.data)
        return om_error_set(r->error, OM_INVALID, "a constant needs one output and a value");
    return om_mil_parse_value(r, p->file, value, op->outputs[0]);
}

static om_status parse_op(parser *p, om_bytes message, om_mil_block *block)
{
    om_message_reader *r = &p->reader;
    om_mil_op *op = OM_NEW(r->arena, om_mil_op, 1);
    if (!op || !OM_APPEND(r->arena, &block->ops, op))
        return om_no_memory(r->error);
    op->type = intern(p, om_field_bytes(r, message, OP_TYPE));
    op->name = parse_op_name(r, message);
    if (!op->type || !op->name)
        return om_no_memory(r->error);
    om_status status = parse_op_parts(p, message, op);
    if (status != OM_OK)
        om_error_prefix(r->error, "%s '%s'", op->type, op->name);
    return status;
}

static om_status parse_inputs(parser *p, om_bytes message, uint32_t field, om_mil_block *block)
{
    for (om_wire w = om_wire_open(message, &p->reader.fault); om_wire_next(&w);) {
        om_mil_var *input = NULL;
        if (w.field != field)
            continue;
        OM_TRY(define(p, om_wire_bytes(&w), &input));
        if (!OM_APPEND(p->reader.arena, &block->inputs, input))
            return om_no_memory(p->reader.error);
    }
    return OM_OK;
}

static om_status parse_block(parser *p, om_bytes message, om_mil_block *block)
{
    om_message_reader *r = &p->reader;
    OM_TRY(parse_inputs(p, message, BLOCK_INPUTS, block));
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);)
        if (w.field == BLOCK_OPS)
            OM_TRY(parse_op(p, om_wire_bytes(&w), block));
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);) {
        om_mil_var *output = NULL;
        if (w.field != BLOCK_OUTPUTS)
            continue;
        OM_TRY(resolve(p, om_wire_bytes(&w), &output));
        if (!OM_APPEND(r->arena, &block->outputs, output))
            return om_no_memory(r->error);
    }
    return OM_OK;
}

static int opset_ios(const char *opset)
{
    size_t stem = strlen("CoreML");
    if (strncmp(opset, "CoreML", stem) != 0 || strlen(opset) != stem + 1)
        return 0;
    for (int ios = OM_MIL_OLDEST_IOS; ios <= OM_MIL_NEWEST_IOS; ios++)
        if (opset[stem] - '0' == om_mil_opset_number(ios))
            return ios;
    return 0;
}

static om_status parse_function(parser *p, om_bytes entry)
{
    om_message_reader *r = &p->reader;
    om_bytes message = om_field_bytes(r, entry, MAP_VALUE);
    const char *name = om_field_string(r, entry, MAP_KEY);
    const char *opset = om_field_string(r, message, FUNCTION_OPSET);
    p->function = name && opset ? om_mil_add_function(p->program, name, opset_ios(opset)) : NULL;
    if (!p->function)
        return om_no_memory(r->error);
    if (p->function->ios == 0)
        return om_error_set(r->error, OM_UNSUPPORTED, "its opset is '%s', and onemil runs CoreML%d to CoreML%d", opset,
                            om_mil_opset_number(OM_MIL_OLDEST_IOS), om_mil_opset_number(OM_MIL_NEWEST_IOS));

    OM_TRY(parse_inputs(p, message, FUNCTION_INPUTS, &p->function->body));
    for (om_wire w = om_wire_open(message, &r->fault); om_wire_next(&w);)
        if (w.field == FUNCTION_BLOCKS && om_bytes_equal(om_field_bytes(r, om_wire_bytes(&w), MAP_KEY), opset))
            return parse_block(p, om_field_bytes(r, w.bytes, MAP_VALUE), &p->function->body);
    return om_error_set(r->error, OM_INVALID, "function '%s' has no block for its opset, %s", name, opset);
}

om_status om_mil_parse(om_mil_program *program, om_coreml_file *file, om_bytes message, om_error *error)
{
    parser p = {.reader = {.arena = &program->arena, .error = error}, .file = file, .program = program};
    int64_t version = om_field_int(&p.reader, message, PROGRAM_VERSION);
    om_status status = OM_OK;
    if (version != 1)
        status = om_error_set(error, OM_UNSUPPORTED, "its program has version %lld, and onemil reads version 1",
                              (long long)version);
    for (om_wire w = om_wire_open(message, &p.reader.fault); status == OM_OK && om_wire_next(&w);)
        if (w.field == PROGRAM_FUNCTIONS)
            status = parse_function(&p, om_wire_bytes(&w));
    if (p.reader.fault != OM_WIRE_SOUND)
        return om_error_set(error, OM_INVALID, "the program is damaged; copy or convert the model again");
    return status;
}
