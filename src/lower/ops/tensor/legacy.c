/* The experimental operators that left ONNX in opset 10. Models from the Caffe2 and Core ML converters of the time hold
 * them, and ONNX Runtime still runs them. */
#include "lower/ops/image/window.h"

static void lower_named_activation(om_graph *g, const om_node *n)
{
    om_activation a = *om_find_activation(n->onnx->op_type);
    a.alpha = om_attr_real(g, n, "alpha", a.alpha);
    a.beta = om_attr_real(g, n, "beta", a.beta);
    om_set_output(g, n, 0, om_activate(g, om_input(g, n, 0), &a));
}

/* Scale is ImageScaler with no bias. */
static void lower_scale(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0), y = om_times(g, x, om_attr_real(g, n, "scale", 1));
    om_value bias = om_attr_vector(g, n, "bias");
    if (bias && OM_REQUIRE(g, om_rank(x) == 4 && om_count(bias) == om_dim(x, 1),
                           "'bias' must have an entry for each channel of an image, and the input is %s",
                           om_value_spell(x).text))
        y = om_add(g, y, om_per_channel(g, om_cast(g, bias, om_dtype_of(x)), 4));
    om_set_output(g, n, 0, y);
}

/* `border` is left, top, right and bottom. `scale` is a height and a width, which replace the last two. */
static void lower_crop(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 4, 4);
    om_ints border = om_attr_counts(g, n, "border", 4, 0), size = om_attr_counts(g, n, "scale", 2, 0);
    for (int i = 0; i < 2; i++) {
        int64_t begin = border.at[1 - i];
        om_size inside = om_size_sub(om_size_of(x, 2 + i), begin + border.at[3 - i]);
        x = om_narrow(g, x, 2 + i, begin, om_has_attr(n, "scale") ? om_fixed(size.at[i]) : inside);
    }
    om_set_output(g, n, 0, x);
}

const om_onnx_op om_legacy_ops[] = {
    {"Affine", 1, lower_named_activation, .dtypes = OM_FLOATS, .inputs = 1, .attributes = "alpha beta"},
    {"Crop", 1, lower_crop, .dtypes = OM_FLOATS, .inputs = 1, .attributes = "border scale"},
    {"ImageScaler", 1, lower_scale, .dtypes = OM_FLOATS, .inputs = 1, .attributes = "bias scale"},
    {"ParametricSoftplus", 1, lower_named_activation, .dtypes = OM_FLOATS, .inputs = 1, .attributes = "alpha beta"},
    {"Scale", 1, lower_scale, .dtypes = OM_FLOATS, .inputs = 1, .attributes = "scale"},
    {"ScaledTanh", 1, lower_named_activation, .dtypes = OM_FLOATS, .inputs = 1, .attributes = "alpha beta"},
    {0},
};
