/* Building one op: check, infer, simplify, fold, and share. */
#include "ir/internal.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ir/count.h"

om_sized_type om_type_error(om_graph *g, const om_op *op, const char *format, ...)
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
                                   om_value_spell(op->in[i]).text);
    const char *more = op->n_in > OM_MAX_OPERANDS ? ", ..." : "";
    return om_type_of(om_fail(g, OM_INVALID, "%s(%s%s): %s", om_op_defs[op->kind].name, operands, more, cause.message));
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

bool om_expect_sizes(om_graph *g, const om_op *op, const char *name, om_sizes list, int count)
{
    for (int i = 0; i < list.count; i++)
        om_require_le(0, list.at[i]);
    om_ints hints = om_hints(list);
    return om_expect_ints(g, op, name, &hints, count, 0);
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
    om_sized_type type = om_op_defs[op->kind].type(g, op);
    op->type = om_type_make(type.dtype, om_hints(type.shape));
    if (!om_failed(g) && om_type_check(&op->type, &cause) != OM_OK)
        om_fail(g, cause.status, "%s", cause.message);
    op->expressions = om_keep_expressions(g, &type.shape);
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
    case OM_ATTR_SIZE_LIST:
        if (om_varying(om_attr_sizes(attrs, def->offset))) {
            om_digest digest = om_digest_add_sizes((om_digest){0}, om_attr_sizes(attrs, def->offset));
            *words = -1;
            memcpy(words + 1, &digest, sizeof digest);
            return 1 + sizeof digest / sizeof *words;
        }
        break;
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

om_value om_nothing_like(om_graph *g, const om_op *op)
{
    om_tensor nothing = {op->type, NULL};
    om_sizes reps = om_sizes_of(op);
    for (int i = 0; i < reps.count; i++) {
        nothing.type.dim[i] = om_varies(reps.at[i]) ? 1 : nothing.type.dim[i];
        reps.at[i] = om_varies(reps.at[i]) ? reps.at[i] : om_fixed(1);
    }
    return op->expressions ? om_tile(g, om_const(g, &nothing), reps) : om_const(g, &nothing);
}

static void note_dependence(om_op *op)
{
    const om_attrs *a = op->attr;
    bool on_data = op->kind == OM_INPUT || op->kind == OM_RANDOM;
    bool on_sizes = a->expressions[0] || a->expressions[1] || a->expressions[2];
    for (int i = 0; i < op->n_in; i++) {
        on_data |= !op->in[i]->known && !op->in[i]->from_sizes;
        on_sizes |= op->in[i]->from_sizes;
    }
    op->known = !on_data && !on_sizes;
    op->from_sizes = !on_data && on_sizes;
}

enum { SIMPLIFY = 1, COPY_ATTRS = 2 };

static om_value build(om_graph *g, om_kind kind, const om_value *in, int n_in, const om_attrs *attr, unsigned how)
{
    om_op op = {.kind = kind, .in = in, .n_in = n_in, .attr = attr ? attr : om_placeholder(g)->attr};
    if (!om_failed(g))
        infer_type(g, &op);
    if (om_failed(g))
        return om_placeholder(g);
    if (kind != OM_INPUT && om_is_empty(&op) && !(op.expressions && kind == OM_TILE && in[0]->kind == OM_CONST))
        return om_nothing_like(g, &op);

    note_dependence(&op);
    om_simplifier *simplify = how & SIMPLIFY ? om_op_defs[kind].simplify : NULL;
    om_value result = op.from_sizes && how & SIMPLIFY ? om_fold_sizes(g, &op) : NULL;
    if (!result && simplify && !om_is_empty(&op))
        result = simplify(g, &op);
    if (!result && folds_now(&op))
        result = om_fold(g, &op);
    if (!result) {
        op.from_sizes |= op.known && om_is_blown_up(&op);
        op.known &= !op.from_sizes;
        op.digest = digest_of(&op);
        result = om_find_op(g, op.digest);
        if (result)
            om_note_shared(g, result);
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
