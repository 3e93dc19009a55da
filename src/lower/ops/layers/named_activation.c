/* The activations that recurrent and fused operators name in an attribute. */
#include "lower/ops/layers/layers.h"

#include <math.h>
#include <strings.h>

static om_value affine(om_graph *g, om_value x, const om_activation *a)
{
    return om_plus(g, om_times(g, x, a->alpha), a->beta);
}

static om_value clip(om_graph *g, om_value x, const om_activation *a)
{
    return om_clip(g, x, a->alpha, a->beta);
}

static om_value elu(om_graph *g, om_value x, const om_activation *a)
{
    return om_exponential_unit(g, x, a->alpha, 1);
}

static om_value selu(om_graph *g, om_value x, const om_activation *a)
{
    return om_times(g, elu(g, x, a), a->beta);
}

static om_value scaled_tanh(om_graph *g, om_value x, const om_activation *a)
{
    return om_times(g, om_unary(g, OM_TANH, om_times(g, x, a->beta)), a->alpha);
}

static om_value softplus(om_graph *g, om_value x, const om_activation *a)
{
    return om_times(g, om_softplus(g, om_times(g, x, a->beta)), a->alpha);
}

static om_value softsign(om_graph *g, om_value x, const om_activation *a)
{
    (void)a;
    return om_softsign(g, x);
}

static om_value thresholded_relu(om_graph *g, om_value x, const om_activation *a)
{
    return om_thresholded_relu(g, x, a->alpha);
}

static const om_activation activations[] = {
    {"Relu", .kind = OM_RELU},
    {"Sigmoid", .kind = OM_SIGMOID},
    {"Tanh", .kind = OM_TANH},
    {"Affine", 2, 1, 0, .apply = affine},
    {"Clip", 2, -INFINITY, INFINITY, .apply = clip},
    {"Elu", 1, 1, 0, .apply = elu},
    {"HardSigmoid", 2, 0.2, 0.5, .kind = OM_SIGMOID_HARD},
    {"LeakyRelu", 1, 0.01, 0, .kind = OM_LEAKY_RELU},
    {"ParametricSoftplus", 2, 1, 1, .apply = softplus},
    {"ScaledTanh", 2, 1, 1, .apply = scaled_tanh},
    {"Selu", 2, OM_SELU_ALPHA, OM_SELU_GAMMA, .apply = selu},
    {"Softplus", 0, 1, 1, .apply = softplus},
    {"Softsign", .apply = softsign},
    {"ThresholdedRelu", 1, 1, 0, .apply = thresholded_relu},
};

const om_activation *om_find_activation(const char *name)
{
    for (int i = 0; i < OM_COUNT(activations); i++)
        if (strcasecmp(name, activations[i].name) == 0)
            return &activations[i];
    return NULL;
}

om_value om_activate(om_graph *g, om_value x, const om_activation *activation)
{
    if (activation->apply)
        return activation->apply(g, x, activation);
    return om_build(g, activation->kind, &x, 1, &(om_attrs){.alpha = activation->alpha, .beta = activation->beta});
}
