/* Turns a program into a Program message. Map entries keep the program's order, so the bytes never vary. */
#include <stdio.h>

#include "coreml/package.h"
#include "coreml/program/fields.h"
#include "coreml/program/program.h"

static void put_dimension(om_text *out, uint32_t field, int64_t size)
{
    size_t dimension = om_begin_message(out, field);
    size_t form = om_begin_message(out, size == OM_MIL_UNKNOWN ? DIMENSION_UNKNOWN : DIMENSION_CONSTANT);
    if (size != OM_MIL_UNKNOWN)
        om_put_int(out, CONSTANT_SIZE, size);
    om_end_message(out, form);
    om_end_message(out, dimension);
}

static void put_tensor_type(om_text *out, uint32_t field, const om_mil_type *type)
{
    size_t message = om_begin_message(out, field);
    size_t tensor = om_begin_message(out, TYPE_TENSOR);
    om_put_int(out, TENSOR_DTYPE, type->dtype->code);
    if (type->rank != 0)
        om_put_int(out, TENSOR_RANK, type->rank);
    for (int i = 0; i < type->rank; i++)
        put_dimension(out, TENSOR_DIMENSIONS, type->dim[i]);
    om_end_message(out, tensor);
    om_end_message(out, message);
}

/* A dictionary's keys are strings, and a list is a constant of strings. */
static void put_type(om_text *out, uint32_t field, const om_mil_var *var)
{
    if (var->type.kind == OM_MIL_TENSOR) {
        put_tensor_type(out, field, &var->type);
        return;
    }
    if (var->type.kind == OM_MIL_STATE) {
        size_t message = om_begin_message(out, field), state = om_begin_message(out, TYPE_STATE);
        put_tensor_type(out, STATE_CONTENTS, &var->type);
        om_end_message(out, state);
        om_end_message(out, message);
        return;
    }
    bool is_list = var->type.kind == OM_MIL_LIST;
    size_t message = om_begin_message(out, field), inner = om_begin_message(out, is_list ? TYPE_LIST : TYPE_DICTIONARY);
    put_tensor_type(out, is_list ? LIST_ELEMENT : DICTIONARY_KEY,
                    &(om_mil_type){.dtype = om_mil_dtype_of(OM_NO_DTYPE)});
    if (is_list)
        put_dimension(out, LIST_LENGTH, var->data->n_strings);
    else
        put_tensor_type(out, DICTIONARY_VALUE, &var->type);
    om_end_message(out, inner);
    om_end_message(out, message);
}

static void put_elements(om_text *out, const om_mil_var *var)
{
    const om_mil_data *data = var->data;
    if (data->storage == OM_MIL_STRINGS) {
        for (int i = 0; i < data->n_strings; i++)
            om_put_string(out, REPEATED_VALUES, data->strings[i]);
    } else if (data->storage == OM_MIL_INTS) {
        size_t packed = om_begin_message(out, REPEATED_VALUES);
        double element;
        for (int64_t i = 0; om_mil_element(var, i, &element); i++)
            om_put_varint(out, (uint64_t)(int64_t)element);
        om_end_message(out, packed);
    } else {
        /* Packed floats and bools are the same bytes as in memory. */
        om_put_bytes(out, REPEATED_VALUES, data->bytes.data, data->bytes.size);
    }
}

static void put_value(om_text *out, uint32_t field, const om_mil_var *var)
{
    size_t message = om_begin_message(out, field);
    put_type(out, VALUE_TYPE, var);
    if (var->data->storage == OM_MIL_BLOB) {
        size_t blob = om_begin_message(out, VALUE_BLOB);
        om_put_string(out, BLOB_FILE, OM_WEIGHT_FILE);
        om_put_int(out, BLOB_OFFSET, (int64_t)var->data->record);
        om_end_message(out, blob);
    } else if (var->type.kind == OM_MIL_LIST) {
        size_t immediate = om_begin_message(out, VALUE_IMMEDIATE), list = om_begin_message(out, IMMEDIATE_LIST);
        for (int i = 0; i < var->data->n_strings; i++) {
            om_mil_data item = {.storage = OM_MIL_STRINGS, .n_strings = 1, .strings = &var->data->strings[i]};
            put_value(out, REPEATED_VALUES, &(om_mil_var){.type = {.dtype = var->type.dtype}, .data = &item});
        }
        om_end_message(out, list);
        om_end_message(out, immediate);
    } else {
        size_t immediate = om_begin_message(out, VALUE_IMMEDIATE);
        size_t tensor = om_begin_message(out, IMMEDIATE_TENSOR);
        size_t elements = om_begin_message(out, var->data->storage);
        put_elements(out, var);
        om_end_message(out, elements);
        om_end_message(out, tensor);
        om_end_message(out, immediate);
    }
    om_end_message(out, message);
}

static void put_declaration(om_text *out, uint32_t field, const om_mil_var *var)
{
    size_t message = om_begin_message(out, field);
    om_put_string(out, NAMED_NAME, var->name);
    put_type(out, NAMED_TYPE, var);
    om_end_message(out, message);
}

static void put_attribute(om_text *out, const char *name, const om_mil_var *var)
{
    size_t entry = om_begin_message(out, OP_ATTRIBUTES);
    om_put_string(out, MAP_KEY, name);
    put_value(out, MAP_VALUE, var);
    om_end_message(out, entry);
}

static void put_input(om_text *out, const om_mil_arg *arg)
{
    size_t entry = om_begin_message(out, OP_INPUTS);
    om_put_string(out, MAP_KEY, arg->name);
    size_t argument = om_begin_message(out, MAP_VALUE);
    for (int i = 0; i < arg->count; i++) {
        size_t binding = om_begin_message(out, ARGUMENT_BINDINGS);
        if (arg->at[i]->name)
            om_put_string(out, BINDING_NAME, arg->at[i]->name);
        else
            put_value(out, BINDING_VALUE, arg->at[i]);
        om_end_message(out, binding);
    }
    om_end_message(out, argument);
    om_end_message(out, entry);
}

static void put_op(om_text *out, const om_mil_op *op);

static void put_contents(om_text *out, const om_mil_block *block)
{
    for (int i = 0; i < block->outputs.count; i++)
        om_put_string(out, BLOCK_OUTPUTS, block->outputs.at[i]->name);
    for (int i = 0; i < block->ops.count; i++)
        put_op(out, block->ops.at[i]);
}

static void put_nested_block(om_text *out, const om_mil_block *block)
{
    size_t message = om_begin_message(out, OP_BLOCKS);
    for (int i = 0; i < block->inputs.count; i++)
        put_declaration(out, BLOCK_INPUTS, block->inputs.at[i]);
    put_contents(out, block);
    om_end_message(out, message);
}

static void put_op(om_text *out, const om_mil_op *op)
{
    size_t message = om_begin_message(out, BLOCK_OPS);
    om_put_string(out, OP_TYPE, op->type);
    for (int i = 0; i < op->n_args; i++)
        if (!op->args[i].attribute)
            put_input(out, &op->args[i]);
    for (int i = 0; i < op->n_outputs; i++)
        put_declaration(out, OP_OUTPUTS, op->outputs[i]);

    for (int i = 0; i < op->n_blocks; i++)
        put_nested_block(out, &op->blocks[i]);

    om_mil_data name = {.storage = OM_MIL_STRINGS, .n_strings = 1, .strings = &op->name};
    put_attribute(out, "name", &(om_mil_var){.type = {.dtype = om_mil_dtype_of(OM_NO_DTYPE)}, .data = &name});
    if (om_mil_is(op, "const"))
        put_attribute(out, "val", op->outputs[0]);
    for (int i = 0; i < op->n_args; i++)
        if (op->args[i].attribute)
            put_attribute(out, op->args[i].name, op->args[i].at[0]);
    om_end_message(out, message);
}

static void put_function(om_text *out, const om_mil_function *function)
{
    const om_mil_block *body = &function->body;
    char opset[sizeof "CoreML-2147483648"];
    (void)snprintf(opset, sizeof opset, "CoreML%d", om_mil_opset_number(function->ios));
    for (int i = 0; i < body->inputs.count; i++)
        put_declaration(out, FUNCTION_INPUTS, body->inputs.at[i]);
    om_put_string(out, FUNCTION_OPSET, opset);

    size_t entry = om_begin_message(out, FUNCTION_BLOCKS);
    om_put_string(out, MAP_KEY, opset);
    size_t block = om_begin_message(out, MAP_VALUE);
    put_contents(out, body);
    om_end_message(out, block);
    om_end_message(out, entry);
}

void om_mil_encode(const om_mil_program *program, om_text *out)
{
    om_put_int(out, PROGRAM_VERSION, 1);
    for (int i = 0; i < program->functions.count; i++) {
        size_t entry = om_begin_message(out, PROGRAM_FUNCTIONS);
        om_put_string(out, MAP_KEY, program->functions.at[i]->name);
        size_t function = om_begin_message(out, MAP_VALUE);
        put_function(out, program->functions.at[i]);
        om_end_message(out, function);
        om_end_message(out, entry);
    }
}
