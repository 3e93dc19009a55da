/* Core ML computes in float16, float32, int32 and, for a few ops, bool. Every integer is carried as int32.
 * The host keeps integer inputs within OM_MAX_EXACT_INTEGER, and this pass does the same for constants. */
#include "passes/legalise/legalise.h"

#include <math.h>

#include "ir/range.h"

om_dtype om_legal_dtype(om_dtype dtype)
{
    return om_is_integer(dtype) ? OM_I32 : dtype;
}

static om_value too_large(om_graph *g, double value)
{
    return om_fail(g, OM_UNSUPPORTED,
                   "the integer %.0f is beyond %d, above which Core ML may lose low bits; run this node on the CPU",
                   value, OM_MAX_EXACT_INTEGER);
}

/* A constant that only bounds or is compared with run-time integers can be anything beyond their range. */
static om_value narrow_constant(om_graph *g, om_value user, om_value constant)
{
    const double limit = OM_MAX_EXACT_INTEGER;
    if (om_dtype_highest(om_dtype_of(constant)) > limit) {
        om_range range = om_range_of(g, constant);
        bool compared = user->type.dtype == OM_BOOL;
        if (range.high > limit && !compared && user->kind != OM_MINIMUM)
            return too_large(g, range.high);
        if (range.low < -limit && !compared && user->kind != OM_MAXIMUM)
            return too_large(g, range.low);
        if (range.low < -limit || range.high > limit) { /* twice the limit, since float32 rounds one more back to it */
            om_value inside = om_clip(g, constant, -limit, limit);
            constant = om_select(g, om_binary(g, OM_EQUAL, inside, constant), inside, om_add(g, inside, inside));
        }
    }
    return om_cast(g, constant, OM_I32);
}

/* `result` is the int32 value of `op` before it wraps into its own dtype. */
static om_value wrap(om_graph *g, om_value op, om_value result)
{
    om_dtype dtype = op->type.dtype;
    double low = om_dtype_lowest(dtype);
    double high = om_dtype_highest(dtype);
    /* ONNX leaves a float that is out of range undefined. */
    bool may_wrap = op->kind == OM_CAST ? om_is_integer(om_dtype_of(op->in[0])) : om_can_grow(op);
    if (!om_is_integer(dtype) || dtype == OM_I32 || dtype == OM_I64 || !may_wrap)
        return result;
    om_range range = om_unwrapped_range_of(g, op);
    if (range.low >= low && range.high <= high)
        return result;
    if (high < OM_MAX_EXACT_INTEGER) {
        om_value from_zero = om_binary_scalar(g, OM_SUB, result, low);
        return om_binary_scalar(g, OM_ADD, om_floor_mod(g, from_zero, om_like(g, result, high - low + 1)), low);
    }
    if (range.low < 0 && op->kind == OM_SUB) /* compile/overflow.c watches a cast */
        return om_fail(g, OM_UNSUPPORTED, "a negative number would wrap to a %s that Core ML cannot hold; use int64",
                       om_dtype_name(dtype));
    return result;
}

/* The dtype that stands in for the op's data, where Core ML's op does not take the legal one. */
static om_dtype carrier(om_value op)
{
    om_dtype dtype = om_legal_dtype(op->type.dtype);
    if (om_has_flag(op, OM_COREML_NO_INTEGERS))
        return om_is_float(dtype) ? dtype : OM_F32;
    return dtype == OM_BOOL && om_has_flag(op, OM_COREML_NO_BOOLS) ? OM_I32 : dtype;
}

static om_value narrow_input(om_graph *g, om_value op)
{
    om_attrs attr = *op->attr;
    attr.dtype = attr.dtype == OM_BOOL ? OM_I32 : om_legal_dtype(attr.dtype);
    return om_cast(g, om_build(g, OM_INPUT, NULL, 0, &attr), om_legal_dtype(op->type.dtype));
}

static om_value narrow_sizes(om_graph *g, om_value op)
{
    om_sizes elements = OM_ATTR_SIZES(op->attr, size);
    for (int i = 0; i < elements.count; i++) {
        om_size magnitude = om_size_max(elements.at[i], om_size_sub(0, elements.at[i]));
        if (!om_assume_limit(magnitude, om_fixed(OM_MAX_EXACT_INTEGER), OM_COUNTS_EXACTLY))
            return too_large(g, (double)om_pin(elements.at[i]));
    }
    return om_size_tensor(g, om_legal_dtype(om_dtype_of(op)), om_shape(op), elements);
}

static om_value narrow(om_pass *p, om_value op, om_value *in)
{
    om_graph *g = p->g;
    om_dtype dtype = om_legal_dtype(op->type.dtype);
    if (dtype == OM_F64)
        return om_fail(g, OM_UNSUPPORTED, "Core ML has no float64; cast the model to float32");
    if (op->kind == OM_INPUT)
        return narrow_input(g, op);
    if (op->kind == OM_SIZES_VALUE)
        return narrow_sizes(g, op);
    if (op->kind == OM_DEQUANTIZE || op->known)
        return op; /* a known tile is narrowed by its reader, like a leaf */
    if (op->kind == OM_PAD && om_is_integer(dtype) && fabs(op->attr->alpha) > OM_MAX_EXACT_INTEGER)
        return too_large(g, op->attr->alpha);

    for (int i = 0; i < op->n_in; i++) {
        if (in[i]->known && om_is_integer(om_dtype_of(in[i])))
            in[i] = narrow_constant(g, op, in[i]);
        if (carrier(op) != dtype && !om_op_defs[op->kind].operands[i].own_dtype)
            in[i] = om_cast(g, in[i], carrier(op));
    }
    om_value result = op->kind == OM_CAST ? in[0] : om_rebuild(g, op, in);
    return wrap(g, op, om_cast(g, result, dtype));
}

void om_legalise_dtypes(om_graph *g)
{
    om_translate(g, narrow, NULL);
    for (int i = 0; i < g->outputs.count; i++) {
        om_port *port = &g->outputs.at[i];
        if (port->route != OM_ROUTE_PROGRAM)
            continue;
        if (port->value->known && om_is_integer(om_dtype_of(port->value)))
            port->value = narrow_constant(g, port->value, port->value);
        if (om_dtype_of(port->value) == OM_BOOL)
            port->value = om_cast(g, port->value, OM_I32);
        if (om_dtype_of(port->value) == OM_F64)
            om_fail(g, OM_UNSUPPORTED, "output '%s' is float64, which Core ML lacks; cast it to float32", port->name);
    }
}
