/* MIL's dtypes, and building and searching a program in memory. */
#include "coreml/program/mil.h"

#include <stdio.h>
#include <string.h>

const char *const om_mil_gelu_modes[] = {"EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION", NULL};
const char *const om_mil_pad_modes[] = {"constant", "reflect", "replicate", NULL};
const char *const om_mil_scatter_modes[] = {"update", "add", "mul", "max", "min", "sub", "div", NULL};

/* Of the rows for one of our dtypes, the first has its full width. */
static const om_mil_dtype dtypes[] = {
    {"fp32", OM_F32, 32, 11, 2, OM_MIL_FLOATS},       {"fp16", OM_F16, 16, 10, 1, OM_MIL_BYTES},
    {"int32", OM_I32, 32, 23, 14, OM_MIL_INTS},       {"bool", OM_BOOL, 8, 1, 0, OM_MIL_BOOLS},
    {"string", OM_NO_DTYPE, 0, 2, 0, OM_MIL_STRINGS}, {"int8", OM_I8, 8, 21, 4, OM_MIL_BYTES},
    {"uint8", OM_U8, 8, 31, 3, OM_MIL_BYTES},         {"int16", OM_I16, 16, 22, 6, OM_MIL_INTS},
    {"uint16", OM_U16, 16, 32, 7, OM_MIL_INTS},       {"uint32", OM_U32, 32, 33, 15, OM_MIL_BYTES},
    {"int64", OM_I64, 64, 24, 0, OM_MIL_LONG_INTS},   {"uint64", OM_U64, 64, 34, 0, OM_MIL_LONG_INTS},
    {"fp64", OM_F64, 64, 12, 0, OM_MIL_DOUBLES},      {"int4", OM_I8, 4, 25, 8, OM_MIL_BYTES},
    {"uint4", OM_U8, 4, 35, 11, OM_MIL_BYTES},        {"uint1", OM_U8, 1, 37, 9, OM_MIL_BYTES},
    {"uint2", OM_U8, 2, 36, 10, OM_MIL_BYTES},        {"uint3", OM_U8, 3, 39, 12, OM_MIL_BYTES},
    {"uint6", OM_U8, 6, 38, 13, OM_MIL_BYTES},
};

const om_mil_dtype *om_mil_dtype_of(om_dtype dtype)
{
    for (int i = 0; i < OM_COUNT(dtypes); i++)
        if (dtypes[i].dtype == dtype)
            return &dtypes[i];
    return NULL;
}

const om_mil_dtype *om_mil_dtype_named(const char *name)
{
    for (int i = 0; i < OM_COUNT(dtypes); i++)
        if (strcmp(dtypes[i].name, name) == 0)
            return &dtypes[i];
    return NULL;
}

const om_mil_dtype *om_mil_dtype_coded(int64_t code)
{
    for (int i = 0; i < OM_COUNT(dtypes); i++)
        if (dtypes[i].code == code)
            return &dtypes[i];
    return NULL;
}

om_mil_type om_mil_tensor_type(const om_mil_dtype *dtype, om_ints shape)
{
    om_mil_type type = {.kind = OM_MIL_TENSOR, .dtype = dtype, .rank = OM_MIN(shape.count, OM_MAX_RANK)};
    memcpy(type.dim, shape.at, (size_t)type.rank * sizeof *type.dim);
    return type;
}

int64_t om_mil_dim(const om_mil_type *type, int64_t axis)
{
    int64_t at = axis < 0 ? axis + type->rank : axis;
    return at >= 0 && at < type->rank ? type->dim[at] : OM_MIL_UNKNOWN;
}

int64_t om_mil_count(const om_mil_type *type)
{
    om_ints shape = {0};
    for (int i = 0; i < type->rank; i++)
        om_push(&shape, type->dim[i]);
    bool known = type->rank != OM_MIL_UNKNOWN && om_ints_find(shape, OM_MIL_UNKNOWN) < 0;
    return known ? om_ints_product(shape) : OM_MIL_UNKNOWN;
}

om_spelling om_mil_spell(const om_mil_type *type)
{
    om_text text = {0};
    om_text_printf(&text, "%s[%s", type->dtype->name, type->rank == OM_MIL_UNKNOWN ? "..." : "");
    for (int i = 0; i < type->rank; i++) {
        om_text_puts(&text, i ? "," : "");
        if (type->dim[i] == OM_MIL_UNKNOWN)
            om_text_puts(&text, "?");
        else
            om_text_printf(&text, "%lld", (long long)type->dim[i]);
    }
    om_spelling spelling;
    (void)snprintf(spelling.text, sizeof spelling.text, "%s]", om_text_string(&text));
    om_text_free(&text);
    return spelling;
}

om_mil_function *om_mil_add_function(om_mil_program *program, const char *name, int ios)
{
    om_mil_function *function = OM_NEW(&program->arena, om_mil_function, 1);
    if (!function || !OM_APPEND(&program->arena, &program->functions, function))
        return NULL;
    function->name = name;
    function->ios = ios;
    return function;
}

om_mil_var *om_mil_add_var(om_mil_program *program, om_mil_function *function, const char *name,
                           const om_mil_type *type)
{
    om_mil_var *var = OM_NEW(&program->arena, om_mil_var, 1);
    if (!var || !OM_APPEND(&program->arena, &function->vars, var))
        return NULL;
    *var = (om_mil_var){.name = name, .type = *type, .id = function->vars.count - 1};
    return var;
}

const om_mil_function *om_mil_find_function(const om_mil_program *program, const char *name)
{
    for (int i = 0; i < program->functions.count; i++)
        if (strcmp(program->functions.at[i]->name, name) == 0)
            return program->functions.at[i];
    return NULL;
}

const om_mil_arg *om_mil_find_arg(const om_mil_op *op, const char *name)
{
    for (int i = 0; i < op->n_args; i++)
        if (strcmp(op->args[i].name, name) == 0)
            return &op->args[i];
    return NULL;
}

const om_mil_var *om_mil_operand(const om_mil_op *op, const char *name)
{
    const om_mil_arg *arg = om_mil_find_arg(op, name);
    return arg ? arg->at[0] : NULL;
}

const char *om_mil_string(const om_mil_var *var)
{
    return var && var->data && var->data->n_strings == 1 ? var->data->strings[0] : NULL;
}

bool om_mil_element(const om_mil_var *var, int64_t index, double *out)
{
    if (!var || !var->data || var->type.dtype->bits < 8)
        return false;
    size_t size = (size_t)var->type.dtype->bits / 8;
    if (index < 0 || (uint64_t)index >= var->data->bytes.size / size)
        return false;
    _Alignas(double) uint8_t aligned[sizeof(double)];
    memcpy(aligned, var->data->bytes.data + (size_t)index * size, size);
    om_convert_elements(OM_F64, out, var->type.dtype->dtype, aligned, 1);
    return true;
}

bool om_mil_returns(const om_mil_function *function, const om_mil_var *var)
{
    for (int i = 0; i < function->body.outputs.count; i++)
        if (function->body.outputs.at[i] == var)
            return true;
    return false;
}

bool om_mil_is(const om_mil_op *op, const char *type)
{
    return op && strcmp(op->type, type) == 0;
}

bool om_mil_is_constexpr(const om_mil_op *op)
{
    return op && strncmp(op->type, "constexpr_", strlen("constexpr_")) == 0;
}
