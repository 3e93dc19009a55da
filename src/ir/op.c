/* Building one op: check, infer, simplify, fold, and share. */
#include "ir/internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

om_type om_type_error(om_graph *g, const om_op *op, const char *format, ...)
{
    om_error cause;
    va_list args;
    va_start(args, format);
    om_error_vformat(&cause, OM_INVALID, format, args);
    va_end(args);

    char operands[400] = "";
    size_t length = 0;
    for (int i = 0; i < OM_MIN(op->n_in, OM_MAX_OPERANDS) && length < sizeof operands; i++)
        length += (size_t)snprintf(operands + length, sizeof operands - length, "%s%s", i ? ", " : "",
                                   om_type_spell(&op->in[i]->type).text);
    const char *more = op->n_in > OM_MAX_OPERANDS ? ", ..." : "";
    return om_fail(g, OM_INVALID, "%s(%s%s): %s", om_op_defs[op->kind].name, operands, more, cause.message)->type;
}

bool om_expect_ints(om_graph *g, const om_op *op, const char *name, const om_ints *list, int count, int64_t lowest)
{
    if (list->count != count)
        om_type_error(g, op, "%s is %s, but needs %d values", name, om_ints_spell(*list).text, count);
    for (int i = 0; i < list->count; i++)
        if (list->at[i] < lowest || list->at[i] > OM_MAX_ELEMENTS)
            om_type_error(g, op, "%s is %s, and %" PRId64 " is out of range", name, om_ints_spell(*list).text,
                          list->at[i]);
    return !om_failed(g);
}

static void check_operand_count(om_graph *g, const om_op *op)
{
    const om_op_def *def = &om_op_defs[op->kind];
    int least = 0;
    int most = 0;
    for (; most < OM_MAX_OPERANDS && def->operands[most].name; most++)
        least += !def->operands[most].optional;
    if (op->n_in < least || (op->n_in > most && !om_has_flag(op, OM_VARIADIC)))
        om_fail(g, OM_INVALID, "%s cannot take %d operands", def->name, op->n_in);
    for (int i = 0; i < op->n_in; i++)
        if (!op->in[i])
            om_fail(g, OM_INVALID, "operand %d of %s is missing", i, def->name);
}

static void check_operand_dtypes(om_graph *g, const om_op *op)
{
    om_dtype shared = OM_NO_DTYPE;
    for (int i = 0; i < op->n_in && !om_failed(g); i++) {
        const om_operand_def *operand = &om_op_defs[op->kind].operands[om_has_flag(op, OM_VARIADIC) ? 0 : i];
        om_dtype dtype = om_dtype_of(op->in[i]);
        if (!om_dtype_in(dtype, operand->dtypes))
            om_type_error(g, op, "%s cannot be %s", operand->name, om_dtype_name(dtype));
        if (operand->own_dtype)
            continue;
        if (shared && dtype != shared)
            om_type_error(g, op, "the element types differ");
        shared = dtype;
    }
}

static void infer_type(om_graph *g, om_op *op)
{
    check_operand_count(g, op);
    check_operand_dtypes(g, op);
    if (om_failed(g))
        return;
    om_error cause;
    op->type = om_op_defs[op->kind].type(g, op);
    if (!om_failed(g) && om_type_check(&op->type, &cause) != OM_OK)
        om_fail(g, cause.status, "%s", cause.message);
}

static int encode_attr(const om_attr_def *def, const om_attrs *attrs, int64_t *words)
{
    const void *field = (const char *)attrs + def->offset;
    switch (def->type) {
    case OM_ATTR_INT:
        *words = *(const int *)field;
        return 1;
    case OM_ATTR_BOOL:
        *words = *(const bool *)field;
        return 1;
    case OM_ATTR_DTYPE:
        *words = *(const om_dtype *)field;
        return 1;
    case OM_ATTR_REAL:
        memcpy(words, field, sizeof(double));
        return 1;
    case OM_ATTR_INTS:
        break;
    }
    const om_ints *list = field;
    *words = list->count;
    memcpy(words + 1, list->at, (size_t)list->count * sizeof *list->at);
    return 1 + list->count;
}

static om_digest digest_of(const om_op *op)
{
    const om_op_def *def = &om_op_defs[op->kind];
    int64_t words[1 + OM_MAX_ATTRS * (1 + OM_MAX_INTS)] = {op->kind};
    int count = 1;
    for (int i = 0; i < OM_MAX_ATTRS && def->attrs[i].name; i++)
        count += encode_attr(&def->attrs[i], op->attr, words + count);
    om_digest digest = om_digest_bytes(words, (size_t)count * sizeof *words);
    for (int i = 0; i < op->n_in; i++) {
        om_digest pair[] = {digest, op->in[i]->digest};
        digest = om_digest_bytes(pair, sizeof pair);
    }
    return digest;
}

static bool folds_now(const om_op *op)
{
    if (!op->known || om_count(op) > OM_SMALL_CONSTANT || !om_is_leaf(op))
        return false;
    for (int i = 0; i < op->n_in; i++)
        if (op->in[i]->kind != OM_CONST || om_count(op->in[i]) > OM_SMALL_CONSTANT)
            return false;
    return true;
}

/* Moves what `op` points to from the caller's stack into the graph. */
static om_value keep(om_graph *g, om_op *op, bool copy_attrs)
{
    op->in = om_arena_copy(&g->arena, op->in, (size_t)op->n_in * sizeof(om_value));
    if (!om_op_defs[op->kind].attrs[0].name)
        op->attr = om_placeholder(g)->attr;
    else if (copy_attrs)
        op->attr = om_arena_copy(&g->arena, op->attr, sizeof *op->attr);
    return op->in && op->attr ? om_add_op(g, op) : om_out_of_memory(g);
}

enum { SIMPLIFY = 1, COPY_ATTRS = 2 };

static om_value build(om_graph *g, om_kind kind, const om_value *in, int n_in, const om_attrs *attr, unsigned how)
{
    om_op op = {.kind = kind, .in = in, .n_in = n_in, .attr = attr ? attr : om_placeholder(g)->attr};
    if (!om_failed(g))
        infer_type(g, &op);
    if (om_failed(g))
        return om_placeholder(g);
    if (kind != OM_INPUT && om_count(&op) == 0)
        return om_const(g, &(om_tensor){.type = op.type});

    op.known = kind != OM_INPUT;
    for (int i = 0; i < n_in; i++)
        op.known &= in[i]->known;
    om_simplifier *simplify = how & SIMPLIFY ? om_op_defs[kind].simplify : NULL;
    om_value result = simplify ? simplify(g, &op) : NULL;
    if (!result && folds_now(&op))
        result = om_fold(g, &op);
    if (!result) {
        op.known = op.known && !om_is_blown_up(&op);
        op.digest = digest_of(&op);
        result = om_find_op(g, op.digest);
    }
    if (!result)
        result = keep(g, &op, how & COPY_ATTRS);
    return om_failed(g) ? om_placeholder(g) : result;
}

om_value om_build(om_graph *g, om_kind kind, const om_value *in, int n_in, const om_attrs *attr)
{
    return build(g, kind, in, n_in, attr, SIMPLIFY | COPY_ATTRS);
}

om_value om_build_verbatim(om_graph *g, om_kind kind, const om_value *in, int n_in, const om_attrs *attr)
{
    return build(g, kind, in, n_in, attr, COPY_ATTRS);
}

om_value om_rebuild(om_graph *g, om_value op, const om_value *in)
{
    if (!op->n_in || memcmp(in, op->in, (size_t)op->n_in * sizeof(om_value)) == 0)
        return om_failed(g) ? om_placeholder(g) : op;
    /* An op that is still being built has no id, and its attributes are on a stack. */
    return build(g, op->kind, in, op->n_in, op->attr, op->id ? SIMPLIFY : SIMPLIFY | COPY_ATTRS);
}
