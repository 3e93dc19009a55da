/* The rules for every op: its types, its parameters, and how its constants are stored. */
#include <string.h>

#include "coreml/program/rules.h"

enum { LARGEST_IMMEDIATE = 1 << 16 };

static void check_rank(const om_op_check *c)
{
    for (int i = 0; i < c->op->n_outputs; i++)
        if (c->op->outputs[i]->type.rank > OM_COREML_MAX_RANK)
            om_violate(c->checker, "its result has %d axes, and the limit is %d", c->op->outputs[i]->type.rank,
                       OM_COREML_MAX_RANK);
}

static void check_not_empty(const om_op_check *c)
{
    for (int i = 0; i < c->op->n_outputs; i++)
        if (om_mil_count(&c->op->outputs[i]->type) == 0)
            om_violate(c->checker, "its result has no elements");
}

/* One that is gathered from a shape, or made from scalars that have passed this test themselves. */
static bool is_size(const om_op_check *c)
{
    const om_mil_var *x = om_checked_arg(c, "x");
    if (om_mil_is(c->op, "gather"))
        return om_mil_is(x->producer, "shape");
    return x->type.rank == 0 && x->type.dtype->dtype == OM_I32 && c->op->outputs[0]->type.dtype->dtype == OM_I32;
}

static void check_not_scalar(const om_op_check *c)
{
    const om_mil_var *result = c->op->outputs[0];
    if (!result->data && result->type.rank == 0 && !is_size(c) && !om_mil_is(c->op, "classify"))
        om_violate(c->checker, "its result is a scalar, which Core ML may turn into [1] or refuse");
}

static void check_emitted(const om_op_check *c)
{
    if (om_mil_is(c->op, "const"))
        return;
    if (!c->signature)
        om_violate(c->checker, "it is not among the ops that onemil trusts Core ML with");
    else if (c->function->ios < c->signature->since_ios)
        om_violate(c->checker, "it needs ios%d", c->signature->since_ios);
}

static bool is_param(const om_mil_signature *signature, int i)
{
    return signature && i < OM_MAX_MIL_PARAMS && signature->params[i].name;
}

static bool opset_has(const om_op_check *c, const om_mil_param *param)
{
    return !(param->flags & OM_PARAM_IOS17) || c->function->ios >= 17;
}

static void check_nothing_omitted(const om_op_check *c)
{
    for (int i = 0; is_param(c->signature, i); i++) {
        const om_mil_param *param = &c->signature->params[i];
        if (!(param->flags & OM_PARAM_OPTIONAL) && opset_has(c, param) && !om_mil_find_arg(c->op, param->name))
            om_violate(c->checker, "it omits '%s', and Core ML's parser demands even defaults", param->name);
    }
}

static void check_nothing_extra(const om_op_check *c)
{
    for (int a = 0; c->signature && a < c->op->n_args; a++) {
        const om_mil_arg *arg = &c->op->args[a];
        const om_mil_param *param = NULL;
        for (int i = 0; is_param(c->signature, i); i++)
            if (strcmp(c->signature->params[i].name, arg->name) == 0)
                param = &c->signature->params[i];
        if (!param || !opset_has(c, param))
            om_violate(c->checker, "ios%d gives it no parameter '%s'", c->function->ios, arg->name);
        else if (arg != om_mil_find_arg(c->op, arg->name) || (arg->count > 1 && !(param->flags & OM_PARAM_VARIADIC)))
            om_violate(c->checker, "'%s' is given more than once", arg->name);
    }
}

static void check_dtypes(const om_op_check *c)
{
    const om_mil_dtype *own = NULL;
    for (int i = 0; is_param(c->signature, i); i++) {
        const om_mil_param *param = &c->signature->params[i];
        const om_mil_arg *arg = om_mil_find_arg(c->op, param->name);
        for (int k = 0; arg && k < arg->count; k++) {
            const om_mil_dtype *dtype = arg->at[k]->type.dtype;
            own = own || param->dtypes ? own : dtype;
            if (!om_dtype_in(dtype->dtype, param->dtypes ? param->dtypes : c->signature->dtypes))
                om_violate(c->checker, "'%s' cannot be %s", param->name, dtype->name);
            else if (!param->dtypes && dtype != own)
                om_violate(c->checker, "'%s' is %s beside %s, and Core ML promotes nothing", param->name, dtype->name,
                           own->name);
        }
    }
}

static void check_constant_parameters(const om_op_check *c)
{
    for (int i = 0; is_param(c->signature, i); i++) {
        const om_mil_param *param = &c->signature->params[i];
        const om_mil_var *var = om_mil_operand(c->op, param->name);
        if (var && (param->flags & OM_PARAM_CONSTANT) && !om_mil_is_fixed(var))
            om_violate(c->checker, "'%s' must be a constant", param->name);
    }
}

/* A tile keeps a constant small, a cast brings a table out of the weight file, and an output needs an op.
 * A loop may start from constants, as coremltools' GRU does, since its body reads other values. */
static void check_folded(const om_op_check *c)
{
    const om_mil_op *op = c->op;
    for (int a = 0; a < op->n_args; a++)
        for (int k = 0; k < op->args[a].count; k++)
            if (!op->args[a].at[k]->data)
                return;
    const om_mil_data *x = om_checked_arg(c, "x")->data;
    bool reads_table = om_mil_is(op, "cast") && x && x->storage == OM_MIL_BLOB;
    if (op->n_args > 0 && !op->n_blocks && !om_mil_is_constexpr(op) && !om_mil_is(op, "tile") && !reads_table &&
        !(om_mil_is(op, "mul") && om_mil_returns(c->function, op->outputs[0])))
        om_violate(c->checker, "its operands are all constants, which has crashed Core ML's compiler");
}

static void check_stored(const om_op_check *c, const om_mil_var *var)
{
    const om_mil_dtype *dtype = var->type.dtype;
    if (!var->data || var->type.kind != OM_MIL_TENSOR)
        return;
    if (var->data->storage != OM_MIL_BLOB && var->data->storage != dtype->immediate)
        om_violate(c->checker, "its %s elements are in the wrong field", dtype->name);
    if (var->data->storage == OM_MIL_BLOB && om_is_integer(dtype->dtype) && dtype->bits != 8 && c->function->ios < 18)
        om_violate(c->checker, "the weight file holds %s only from ios18", dtype->name);
}

static void check_storage(const om_op_check *c)
{
    check_stored(c, c->op->outputs[0]);
    for (int a = 0; a < c->op->n_args; a++) {
        const om_mil_arg *arg = &c->op->args[a];
        if (arg->at[0]->name)
            continue;
        check_stored(c, arg->at[0]);
        if (!om_mil_is_constexpr(c->op) && arg->at[0]->data->storage == OM_MIL_BLOB)
            om_violate(c->checker, "'%s' refers to the weight file, as only a const or constexpr op may", arg->name);
    }
}

static void check_immediate_size(const om_op_check *c)
{
    const om_mil_var *var = c->op->outputs[0];
    if (var->data && var->data->storage != OM_MIL_BLOB && om_mil_count(&var->type) > LARGEST_IMMEDIATE)
        om_violate(c->checker, "%s is outside the weight file, which makes compiling slow",
                   om_mil_spell(&var->type).text);
}

static void check_operand_place(const om_op_check *c)
{
    bool in_attributes = om_mil_is(c->op, "constexpr_affine_dequantize") || c->function->ios < 18;
    for (int a = 0; a < c->op->n_args; a++)
        if (c->op->args[a].attribute != in_attributes)
            om_violate(c->checker, "'%s' belongs among its %s", c->op->args[a].name,
                       in_attributes ? "attributes" : "inputs");
}

const om_op_rule om_form_rules[] = {
    {"rank-limit", OM_RULE_DEVICE, NULL, check_rank},
    {"no-empty", OM_RULE_DEVICE, NULL, check_not_empty},
    {"no-scalars", OM_RULE_HOUSE, NULL, check_not_scalar},
    {"trusted-ops", OM_RULE_HOUSE, NULL, check_emitted},
    {"all-parameters", OM_RULE_HOUSE, NULL, check_nothing_omitted},
    {"known-parameters", OM_RULE_HOUSE, NULL, check_nothing_extra},
    {"dtypes", OM_RULE_HOUSE, NULL, check_dtypes},
    {"constant-parameters", OM_RULE_HOUSE, NULL, check_constant_parameters},
    {"folded", OM_RULE_HOUSE, NULL, check_folded},
    {"storage", OM_RULE_DEVICE, NULL, check_storage},
    {"large-immediate", OM_RULE_CAUTION, "const", check_immediate_size},
    {"constexpr-operands", OM_RULE_HOUSE,
     "constexpr_affine_dequantize constexpr_blockwise_shift_scale constexpr_lut_to_dense", check_operand_place},
    {0},
};
