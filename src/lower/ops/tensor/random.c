/* Operators that draw random numbers. One with a seed promises ONNX Runtime's own sequence, and stays on the CPU. */
#include "lower/scope.h"

static om_value draw(om_graph *g, const om_node *n, om_distribution distribution, om_sizes shape)
{
    om_attrs attr = {.dtype = OM_F32, .mode = (int)distribution, .index = n->scope->draws++};
    OM_SET_SIZES(g, &attr, shape, shape);
    return om_build(g, OM_RANDOM, NULL, 0, &attr);
}

static void set_result(om_graph *g, const om_node *n, om_value y, om_dtype usual)
{
    om_dtype dtype = om_onnx_dtype(om_attr_elem_type(g, n, "dtype", om_onnx_elem_type(usual)));
    if (OM_REQUIRE(g, dtype != OM_NO_DTYPE, "attribute 'dtype' must name an element type"))
        om_set_output(g, n, 0, om_cast(g, y, dtype));
}

static void lower_random(om_graph *g, const om_node *n)
{
    om_value like = om_optional_input(g, n, 0);
    bool is_normal = n->variant == OM_STANDARD_NORMAL;
    double offset = om_attr_real(g, n, is_normal ? "mean" : "low", 0);
    double scale = is_normal ? om_attr_real(g, n, "scale", 1) : om_attr_real(g, n, "high", 1) - offset;
    om_value y = draw(g, n, (om_distribution)n->variant,
                      like ? om_sizes_of(like) : om_fixed_sizes(om_attr_ints(g, n, "shape", (om_ints){0})));
    set_result(g, n, om_plus(g, om_times(g, y, scale), offset), like ? om_dtype_of(like) : OM_F32);
}

static void lower_bernoulli(om_graph *g, const om_node *n)
{
    om_value chances = om_input(g, n, 0);
    set_result(g, n, om_binary(g, OM_LESS, draw(g, n, OM_UNIT_UNIFORM, om_sizes_of(chances)), om_as_f32(g, chances)),
               om_dtype_of(chances));
}

/* The largest of the logits, each plus Gumbel noise, is a sample of their softmax. */
static void lower_multinomial(om_graph *g, const om_node *n)
{
    om_value logits = om_as_f32(g, om_ranked_input(g, n, 0, 2, 2));
    om_value u = draw(g, n, OM_UNIT_UNIFORM,
                      OM_SIZES(om_size_of(logits, 0), om_attr_size(g, n, "sample_size", 1), om_size_of(logits, 1)));
    om_value noisy = om_sub(g, om_unsqueeze(g, logits, 1), om_unary(g, OM_LOG, om_neg(g, om_unary(g, OM_LOG, u))));
    set_result(g, n, om_arg_reduce(g, OM_REDUCE_ARGMAX, noisy, 2, false), OM_I32);
}

static int multinomial_result(const om_node *n, const int *in, int output)
{
    (void)in, (void)output;
    return om_attr_elem_type(NULL, n, "dtype", om_onnx_elem_type(OM_I32));
}

static const char *refuse_seed(const om_node *n)
{
    return om_has_attr(n, "seed") ? "it draws random numbers from a seed, which only ONNX Runtime reproduces" : NULL;
}

#define DRAWS .draws = true, .refuse = refuse_seed, .note = "without a seed"
#define LIKE .unread = OM_OPERAND(0), .result = om_yields_dtype_or_first, .inputs = 1

const om_onnx_op om_random_ops[] = {
    {"Bernoulli", 15, lower_bernoulli, DRAWS, .result = om_yields_dtype_or_first, .inputs = 1,
     .attributes = "dtype seed"},
    {"Multinomial", 7, lower_multinomial, DRAWS, .result = multinomial_result, .inputs = 1,
     .attributes = "dtype sample_size seed"},
    {"RandomNormal", 1, lower_random, OM_STANDARD_NORMAL, DRAWS, .result = om_yields_dtype_or_float,
     .attributes = "dtype mean scale seed shape"},
    {"RandomNormalLike", 1, lower_random, OM_STANDARD_NORMAL, DRAWS, LIKE, .attributes = "dtype mean scale seed"},
    {"RandomUniform", 1, lower_random, OM_UNIT_UNIFORM, DRAWS, .result = om_yields_dtype_or_float,
     .attributes = "dtype high low seed shape"},
    {"RandomUniformLike", 1, lower_random, OM_UNIT_UNIFORM, DRAWS, LIKE, .attributes = "dtype high low seed"},
    {0},
};
