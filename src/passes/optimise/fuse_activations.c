/* x * sigmoid(x)                                         -> silu(x)
 * x * (1 + erf(x / sqrt(2))) / 2                         -> gelu(x)
 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2  -> gelu(x), in its tanh form
 * Exporters group these products and spell the cubic in many ways, so scales are peeled off the two factors and the
 * argument is compared as a polynomial. */
#include "passes/optimise/optimise.h"

#include <math.h>

#include "passes/scaling.h"

enum { TERMS = 4, DEEPEST = 6 };

typedef struct {
    double at[TERMS]; /* by power */
} polynomial;

static bool multiply(polynomial a, polynomial b, polynomial *out)
{
    *out = (polynomial){{0}};
    for (int i = 0; i < TERMS; i++) {
        for (int k = 0; k < TERMS; k++) {
            if (i + k < TERMS)
                out->at[i + k] += a.at[i] * b.at[k];
            else if (a.at[i] != 0 && b.at[k] != 0)
                return false;
        }
    }
    return true;
}

static bool combine(om_kind kind, polynomial a, polynomial b, polynomial *out)
{
    bool by_constant = b.at[1] == 0 && b.at[2] == 0 && b.at[3] == 0;
    switch (kind) {
    case OM_ADD:
        for (int i = 0; i < TERMS; i++)
            out->at[i] = a.at[i] + b.at[i];
        return true;
    case OM_MUL:
        return multiply(a, b, out);
    case OM_REAL_DIV:
        return by_constant && b.at[0] != 0 && multiply(a, (polynomial){{1 / b.at[0]}}, out);
    case OM_POW:
        return by_constant && multiply(a, a, out) && (b.at[0] == 2 || (b.at[0] == 3 && multiply(*out, a, out)));
    default:
        return false;
    }
}

static bool as_polynomial(om_graph *g, om_value value, om_value x, int depth, polynomial *out)
{
    polynomial a;
    polynomial b;
    *out = (polynomial){{0, value == x}};
    if (value == x || om_is_splat(g, value, &out->at[0]))
        return true;
    return depth < DEEPEST && value->n_in == 2 && om_is_elementwise(value) &&
           as_polynomial(g, value->in[0], x, depth + 1, &a) && as_polynomial(g, value->in[1], x, depth + 1, &b) &&
           combine(value->kind, a, b, out);
}

/* x * gate, where gate = c * (1 + f(u)). If u is as for k * x, that is 2 c gelu(k x) / k. */
static om_value as_gelu(om_graph *g, om_value x, om_value gate, double factor)
{
    om_dtype dtype = om_dtype_of(x);
    double offset = 0;
    double height = 1;
    polynomial u;
    if (!om_is_scalar_op(g, gate, OM_ADD, &offset))
        return NULL;
    om_value curve = om_unscaled(g, gate->in[0], &height);
    bool exact = om_is(curve, OM_ERF);
    if ((!exact && !om_is(curve, OM_TANH)) || height != offset || !as_polynomial(g, curve->in[0], x, 0, &u))
        return NULL;
    double k = u.at[1] / (exact ? M_SQRT1_2 : sqrt(M_2_PI));
    k = om_is_near(dtype, k, 1) ? 1 : k;
    double cubic = exact ? 0 : 0.044715 * sqrt(M_2_PI) * k * k * k;
    if (!(fabs(k) > 0.01 && fabs(k) < 100) || u.at[0] != 0 || u.at[2] != 0 || !om_is_near(dtype, u.at[3], cubic))
        return NULL;
    return om_scaled(g, om_gelu(g, om_scaled(g, x, k), exact ? OM_GELU_EXACT : OM_GELU_TANH), 2 * offset * factor / k);
}

static om_value as_gated(om_graph *g, om_value x, om_value gate)
{
    if (om_is(gate, OM_SIGMOID) && gate->in[0] == x)
        return om_unary(g, OM_SILU, x);
    double factor = 1;
    x = om_unscaled(g, x, &factor);
    gate = om_unscaled(g, gate, &factor);
    return om_same_sizes(x, gate) ? as_gelu(g, x, gate, factor) : NULL;
}

om_value om_fuse_activations(om_pass *p, om_value op)
{
    if (op->kind != OM_MUL || op->in[1]->known || !om_is_float(op->type.dtype))
        return NULL;
    om_value fused = as_gated(p->g, op->in[0], op->in[1]);
    return fused ? fused : as_gated(p->g, op->in[1], op->in[0]);
}
