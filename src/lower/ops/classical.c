/* The operators of ai.onnx.ml that are arithmetic on tensors. Scikit-learn's pipelines put them around a network. */
#include <math.h>
#include <string.h>

#include "lower/lowering.h"

static om_value integers(om_graph *g, const om_node *n, const char *name)
{
    const om_onnx_attr *attr = om_attr(g, n, name, OM_ONNX_ATTR_INTS);
    return attr ? om_const_ints(g, OM_I64, OM_INTS(attr->count), attr->ints) : NULL;
}

static om_value required(om_graph *g, om_value list, const char *name)
{
    return list && om_count(list) ? list : om_fail(g, OM_INVALID, "the attribute '%s' is missing or empty", name);
}

static om_value reals(om_graph *g, const om_node *n, const char *name)
{
    return required(g, om_attr_vector(g, n, name), name);
}

/* The first input as [samples, features]. */
static om_value samples(om_graph *g, const om_node *n)
{
    return om_as_f32(g, om_with_rank(g, om_ranked_input(g, n, 0, 1, 2), 2));
}

static void lower_scaler(om_graph *g, const om_node *n)
{
    om_value y = om_mul(g, om_sub(g, samples(g, n), reals(g, n, "offset")), reals(g, n, "scale"));
    om_set_output(g, n, 0, om_reshape(g, y, om_sizes_of(om_input(g, n, 0))));
}

/* As in ONNX Runtime, MAX divides by the largest element and not the largest magnitude. */
static void lower_normalizer(om_graph *g, const om_node *n)
{
    enum { MAX, L1, L2 };
    static const char *const norms[] = {"MAX", "L1", "L2", NULL};
    int kind = om_attr_choice(g, n, "norm", norms);
    om_value x = om_as_f32(g, om_ranked_input(g, n, 0, 1, 2));
    om_value terms = kind == MAX ? x : kind == L1 ? om_unary(g, OM_ABS, x) : om_mul(g, x, x);
    om_value norm = om_reduce(g, kind == MAX ? OM_REDUCE_MAX : OM_REDUCE_SUM, terms, OM_INTS(-1), true);
    norm = kind == L2 ? om_unary(g, OM_SQRT, norm) : norm;
    om_set_output(g, n, 0, om_div(g, x, om_select(g, om_binary_scalar(g, OM_EQUAL, norm, 0), om_like(g, x, 1), norm)));
}

static void lower_binarizer(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    om_value above = om_binary_scalar(g, OM_GREATER, om_as_f32(g, x), om_attr_real(g, n, "threshold", 0));
    om_set_output(g, n, 0, om_cast(g, above, om_dtype_of(x)));
}

static void lower_imputer(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 1, 2);
    bool on_floats = om_is_float(om_dtype_of(x));
    const char *name = on_floats ? "imputed_value_floats" : "imputed_value_int64s";
    om_value values = required(g, on_floats ? om_attr_vector(g, n, name) : integers(g, n, name), name);
    double gap = on_floats ? om_attr_real(g, n, "replaced_value_float", 0)
                           : (double)om_attr_int(g, n, "replaced_value_int64", 0);
    om_value is_gap = isnan(gap) ? om_binary(g, OM_NOT_EQUAL, x, x) : om_binary_scalar(g, OM_EQUAL, x, gap);
    om_set_output(g, n, 0, om_select(g, is_gap, om_cast(g, values, om_dtype_of(x)), x));
}

static void lower_feature_extractor(om_graph *g, const om_node *n)
{
    om_value x = om_ranked_input(g, n, 0, 1, OM_MAX_RANK), indices = om_input(g, n, 1);
    om_value y = om_gather(g, x, om_reshape(g, indices, OM_SIZES(om_total(indices))), -1);
    om_set_output(g, n, 0, om_with_rank(g, y, OM_MAX(om_rank(x), 2)));
}

static void lower_feature_vectorizer(om_graph *g, const om_node *n)
{
    const om_onnx_attr *widths = om_attr(g, n, "inputdimensions", OM_ONNX_ATTR_INTS);
    om_value *parts = OM_GRAPH_NEW(g, om_value, om_input_count(n));
    if (!parts || !OM_REQUIRE(g, widths && widths->count == om_input_count(n),
                              "'inputdimensions' must have an entry for each input"))
        return;
    for (int k = 0; k < widths->count; k++) {
        om_value x = om_as_f32(g, om_ranked_input(g, n, k, 1, OM_MAX_RANK));
        x = om_with_rank(g, x, OM_MAX(om_rank(x), 2));
        om_size given = om_sizes_product(om_sizes_from(x, 1)),
                kept = om_size_min(given, om_checked_size(g, "inputdimensions", widths->ints[k]));
        x = om_narrow(g, om_reshape(g, x, OM_SIZES(om_size_of(x, 0), given)), 1, 0, kept);
        parts[k] = om_pad_axis(g, x, 1, 0, om_size_sub(widths->ints[k], kept), 0);
    }
    om_set_output(g, n, 0, om_concat(g, parts, widths->count, 1));
}

/* For each element of the first input, whether it is each of the keys. */
static om_value matches(om_graph *g, const om_node *n, const char *keys)
{
    om_value x = om_unsqueeze(g, om_cast(g, om_input(g, n, 0), OM_I64), -1);
    return om_binary(g, OM_EQUAL, x, required(g, integers(g, n, keys), keys));
}

static void lower_one_hot_encoder(om_graph *g, const om_node *n)
{
    om_set_output(g, n, 0, om_cast(g, matches(g, n, "cats_int64s"), OM_F32));
}

static const char *refuse_one_hot_encoder(const om_node *n)
{
    return om_attr_int(NULL, n, "zeros", 1)
               ? NULL
               : "with zeros=0 an unknown category is an error, which Core ML cannot raise";
}

static int label_encoder_result(const om_node *n, const int *in, int output)
{
    (void)in, (void)output;
    return om_has_attr(n, "values_strings") ? OM_ONNX_STRING
                                            : om_onnx_elem_type(om_has_attr(n, "values_floats") ? OM_F32 : OM_I64);
}

static const char *refuse_label_encoder(const om_node *n)
{
    return om_has_attr(n, "keys_int64s") && !om_has_attr(n, "values_tensor") && !om_has_attr(n, "default_tensor")
               ? NULL
               : "only lists of integer keys and of numbers are taken";
}

static void lower_label_encoder(om_graph *g, const om_node *n)
{
    bool gives_floats = om_has_attr(n, "values_floats");
    om_value values =
        gives_floats ? reals(g, n, "values_floats") : required(g, integers(g, n, "values_int64s"), "values_int64s");
    double otherwise =
        gives_floats ? om_attr_real(g, n, "default_float", 0) : (double)om_attr_int(g, n, "default_int64", -1);
    om_value found = om_cast(g, matches(g, n, "keys_int64s"), OM_F32);
    if (!OM_REQUIRE(g, om_dim(found, -1) == om_count(values), "there must be a value for each key"))
        return;
    om_value first = om_arg_reduce(g, OM_REDUCE_ARGMAX, om_pad_axis(g, found, -1, 0, 1, 1), -1, false);
    om_set_output(g, n, 0, om_gather(g, om_pad_axis(g, values, 0, 0, 1, otherwise), first, 0));
}

static om_value linear_scores(om_graph *g, const om_node *n, int64_t targets, om_value intercepts)
{
    return om_linear(g, samples(g, n), om_reshape(g, reals(g, n, "coefficients"), OM_INTS(targets, -1)), intercepts);
}

static void lower_linear_regressor(om_graph *g, const om_node *n)
{
    int64_t targets = om_attr_size(g, n, "targets", 1);
    om_value intercepts = om_attr_vector(g, n, "intercepts");
    om_set_output(g, n, 0,
                  linear_scores(g, n, targets, intercepts && om_count(intercepts) == targets ? intercepts : NULL));
}

static const char *refuse_linear_regressor(const om_node *n)
{
    return strcmp(om_attr_string(NULL, n, "post_transform", "NONE"), "NONE") == 0 ? NULL : "it has a post_transform";
}

enum { AS_THEY_ARE, LOGISTIC, SOFTMAX };
static const char *const transforms[] = {"NONE", "LOGISTIC", "SOFTMAX", NULL};

static void lower_linear_classifier(om_graph *g, const om_node *n)
{
    om_value labels = required(g, integers(g, n, "classlabels_ints"), "classlabels_ints");
    om_value scores = linear_scores(g, n, om_count(labels), reals(g, n, "intercepts"));
    int transform = om_attr_choice(g, n, "post_transform", transforms);
    om_set_output(g, n, 0, om_gather(g, labels, om_arg_reduce(g, OM_REDUCE_ARGMAX, scores, 1, false), 0));
    om_set_output(g, n, 1,
                  transform == SOFTMAX    ? om_softmax(g, scores, 1)
                  : transform == LOGISTIC ? om_unary(g, OM_SIGMOID, scores)
                                          : scores);
}

static const char *refuse_linear_classifier(const om_node *n)
{
    const om_onnx_attr *intercepts = om_attr(NULL, n, "intercepts", OM_ONNX_ATTR_FLOATS);
    if (!intercepts || intercepts->count < 2)
        return "it has no score for each class";
    const char *transform = om_attr_string(NULL, n, "post_transform", "NONE");
    return strcmp(transform, transforms[om_attr_choice(NULL, n, "post_transform", transforms)]) == 0
               ? NULL
               : "its post_transform is not NONE, LOGISTIC or SOFTMAX";
}

static int linear_classifier_result(const om_node *n, const int *in, int output)
{
    (void)in;
    return !output && om_has_attr(n, "classlabels_strings") ? OM_ONNX_STRING
                                                            : om_onnx_elem_type(output ? OM_F32 : OM_I64);
}

#define ML .domain = OM_MACHINE_LEARNING
#define TO_FLOAT ML, .result = om_yields_dtype_or_float

const om_onnx_op om_classical_ops[] = {
    {"ArrayFeatureExtractor", 1, lower_feature_extractor, ML, .conditioning = OM_PICKS, .indices = OM_OPERAND(1),
     .inputs = 2},
    {"Binarizer", 1, lower_binarizer, ML, .inputs = 1, .attributes = "threshold"},
    {"FeatureVectorizer", 1, lower_feature_vectorizer, TO_FLOAT, .inputs = OM_VARIADIC,
     .attributes = "inputdimensions"},
    {"Imputer", 1, lower_imputer, ML, .inputs = 1,
     .attributes = "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
    {"LabelEncoder", 2, lower_label_encoder, ML, .result = label_encoder_result, .refuse = refuse_label_encoder,
     .note = "from integers to numbers", .inputs = 1,
     .attributes = "default_float default_int64 default_string default_tensor keys_floats keys_int64s keys_strings "
                   "keys_tensor values_floats values_int64s values_strings values_tensor"},
    {"LinearClassifier", 1, lower_linear_classifier, ML, .result = linear_classifier_result,
     .refuse = refuse_linear_classifier, .note = "integer labels, a score for each, and no PROBIT or SOFTMAX_ZERO",
     .inputs = 1, .outputs = 2,
     .attributes = "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform"},
    {"LinearRegressor", 1, lower_linear_regressor, TO_FLOAT, .refuse = refuse_linear_regressor,
     .note = "no post_transform", .inputs = 1, .attributes = "coefficients intercepts post_transform targets"},
    {"Normalizer", 1, lower_normalizer, TO_FLOAT, .inputs = 1, .attributes = "norm"},
    {"OneHotEncoder", 1, lower_one_hot_encoder, TO_FLOAT, .refuse = refuse_one_hot_encoder,
     .note = "integer categories, and zeros=1", .inputs = 1, .attributes = "cats_int64s cats_strings zeros"},
    {"Scaler", 1, lower_scaler, TO_FLOAT, .inputs = 1, .attributes = "offset scale"},
    {0},
};
