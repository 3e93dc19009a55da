/* Sizes that a flexible program computes, in the forms that coremltools writes: a size is an int32 scalar that is
 * gathered from a `shape`, or arithmetic on such scalars, and a list of sizes is a concat of them. */
#include "coreml/program/emitter.h"
#include "ir/build.h"
#include "ir/expression.h"

#define SCALAR ((om_sizes){0})

void om_note_axes(om_emitter *e, om_value value)
{
    for (int axis = 0; value->expressions && axis < om_rank(value); axis++) {
        const om_expr *expr = om_size_of(value, axis).expr;
        if (expr && !om_failed(e->g) && !e->axes[expr->id].value)
            e->axes[expr->id] = (om_emitted_axis){value, axis};
    }
    if (value->expressions && !OM_APPEND(&e->g->arena, &e->varying, value))
        om_out_of_memory(e->g);
}

om_emitted_axis om_find_axis(const om_emitter *e, om_size size)
{
    return size.expr && size.expr->id < e->n_expressions ? e->axes[size.expr->id] : (om_emitted_axis){0};
}

static om_mil_var *shape_of(om_emitter *e, om_value value)
{
    om_digest content = om_digest_add_string(value->digest, "shape");
    om_mil_var *shape = om_recall_var(e, content);
    if (shape)
        return shape;
    e->first_to_compute = e->computes_sizes ? e->first_to_compute : e->g->origin;
    e->computes_sizes = true;
    e->op.type = "shape";
    om_arg_values(e, "x", &value, 1);
    return om_remember_var(e, content, om_finish_step(e, OM_I32, OM_SIZES(om_rank(value))));
}

static om_mil_var *read_axis(om_emitter *e, om_emitted_axis source)
{
    om_mil_var *shape = shape_of(e, source.value);
    e->op.type = "gather";
    om_arg(e, "x", shape);
    om_arg_int(e, "indices", source.axis);
    om_arg_int(e, "axis", 0);
    om_arg_int(e, "batch_dims", 0);
    if (e->function->ios >= 17)
        om_arg_bool(e, "validate_indices", false);
    return om_finish_step(e, OM_I32, SCALAR);
}

static om_mil_var *apply(om_emitter *e, const char *type, om_size x, om_size y)
{
    e->op.type = type;
    om_arg(e, "x", om_emit_size(e, x));
    om_arg(e, "y", om_emit_size(e, y));
    return om_finish_step(e, OM_I32, SCALAR);
}

static om_size size_of_term(om_graph *g, const om_term *term, int first_atom)
{
    om_size size = om_fixed(term->coefficient);
    for (int i = first_atom; i < term->degree; i++)
        size = om_size_mul(size, om_size_of_atom(g, term->atoms[i]));
    return size;
}

/* Takes off one term or one factor, and leaves the rest to om_emit_size, which may find it among the axes. */
static om_mil_var *compute(om_emitter *e, om_size size)
{
    static const char *const types[] = {
        [OM_ATOM_DIV] = "floor_div", [OM_ATOM_MIN] = "minimum", [OM_ATOM_MAX] = "maximum"};
    const om_term *last = &size.expr->terms[size.expr->count - 1];
    if (size.expr->count > 1) {
        om_size term = size_of_term(e->g, last, 0);
        om_size rest = om_size_sub(size, term);
        return last->coefficient < 0 ? apply(e, "sub", rest, om_size_sub(0, term)) : apply(e, "add", rest, term);
    }
    const om_atom *atom = last->atoms[0];
    if (last->degree > 1 || last->coefficient != 1)
        return apply(e, "mul", om_size_of_atom(e->g, atom), size_of_term(e->g, last, 1));
    if (atom->kind != OM_ATOM_SYMBOL)
        return apply(e, types[atom->kind], atom->a, atom->b);
    om_fail(e->g, OM_INTERNAL, "it needs the size '%s', which no feature has; please report this", atom->name);
    return NULL;
}

om_mil_var *om_emit_size(om_emitter *e, om_size size)
{
    if (!om_varies(size) || om_failed(e->g))
        return om_emit_constant(e, om_scalar(e->g, OM_I32, (double)om_pin(size)));
    om_mil_var *var = om_recall_var(e, size.expr->digest);
    if (var)
        return var;
    if (om_size_high(size) > OM_MAX_EXACT_INTEGER || om_size_low(size) < -OM_MAX_EXACT_INTEGER) {
        om_fail(e->g, OM_UNSUPPORTED, "it computes %s, which may pass %d, and Core ML counts exactly only to that",
                om_size_spell(size).text, OM_MAX_EXACT_INTEGER);
        return NULL;
    }
    om_pending_op outer = e->op;
    e->op.n_args = 0;
    om_emitted_axis source = om_find_axis(e, size);
    var = source.value ? read_axis(e, source) : compute(e, size);
    e->op = outer;
    return om_remember_var(e, size.expr->digest, var);
}

void om_begin_size_list(om_emitter *e, om_sizes sizes)
{
    om_mil_var *items[OM_MAX_INTS];
    for (int i = 0; i < sizes.count; i++)
        items[i] = om_emit_size(e, sizes.at[i]);
    e->op.type = "concat";
    om_arg_vars(e, "values", items, sizes.count);
    om_arg_int(e, "axis", 0);
    om_arg_bool(e, "interleave", false);
}

static om_mil_var *size_list(om_emitter *e, om_sizes sizes)
{
    om_digest content = om_digest_add_string(om_digest_add_sizes((om_digest){0}, sizes), "list");
    om_mil_var *list = om_recall_var(e, content);
    if (list)
        return list;
    om_pending_op outer = e->op;
    e->op.n_args = 0;
    om_begin_size_list(e, sizes);
    list = om_finish_step(e, OM_I32, OM_SIZES(sizes.count));
    e->op = outer;
    return om_remember_var(e, content, list);
}

void om_arg_sizes(om_emitter *e, const char *name, om_sizes sizes)
{
    if (om_varying(sizes))
        om_arg(e, name, size_list(e, sizes));
    else
        om_arg_ints(e, name, om_pin_all(sizes));
}
