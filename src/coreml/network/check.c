/* The rules for a NeuralNetwork. docs/fidelity.md says which of them Apple's validator has. */
#include <stdlib.h>

#include "coreml/network/weights.h"

typedef struct {
    int rank; /* 0 if it is not known */
    bool defined, computed, read;
} blob;

typedef struct {
    om_checker *checker;
    const om_network *network;
    const om_interface *interface;
    int spec_version;
    blob *blobs;
    const om_layer *layer;
    om_params params;
} subject;

static bool is(const subject *s, uint32_t kind)
{
    return s->layer->kind->field == kind;
}

static int input_rank(const subject *s, int index)
{
    return index < s->layer->in.count ? s->blobs[s->layer->in.at[index]].rank : 0;
}

static int output_rank(const subject *s)
{
    int rank = input_rank(s, 0);
    int listed = s->layer->kind->rank == OM_RANK_LISTED || s->layer->kind->rank == OM_RANK_REDUCED
                     ? om_list_param(s->params, PARAM_LIST).count
                     : 0;
    for (int i = 0; i < s->layer->in.count && s->layer->kind->rank != OM_RANK_LISTED; i++)
        if (!input_rank(s, i))
            return 0;
    switch (s->layer->kind->rank) {
    case OM_RANK_KEPT:
        return rank;
    case OM_RANK_WIDEST:
        for (int i = 1; i < s->layer->in.count; i++)
            rank = OM_MAX(rank, input_rank(s, i));
        return rank;
    case OM_RANK_LISTED:
        return listed;
    case OM_RANK_REDUCED:
        if (om_int_param(s->params, REDUCE_KEEP_DIMS))
            return rank;
        return om_int_param(s->params, REDUCE_ALL) ? 1 : OM_MAX(rank - listed, 1);
    case OM_RANK_SLICED:
        return om_ints_find(om_list_param(s->params, SLICE_SQUEEZE), true) < 0 ? rank : 0;
    case OM_RANK_GATHERED:
        return OM_MIN(rank + input_rank(s, 1) - 1, OM_MAX_INTS);
    default:
        return 0;
    }
}

static void check_operands(const subject *s)
{
    if (!om_layer_has_its_operands(s->layer))
        om_violate(s->checker, "%s cannot have %d inputs and %d outputs", s->layer->kind->name, s->layer->in.count,
                   s->layer->out.count);
}

static void check_order(const subject *s)
{
    for (int i = 0; i < s->layer->in.count; i++)
        if (!s->blobs[s->layer->in.at[i]].defined)
            om_violate(s->checker, "it reads '%s', which nothing before it gives",
                       s->network->blobs.at[s->layer->in.at[i]]);
    for (int i = 0; i < s->layer->out.count && !is(s, LAYER_COPY); i++)
        if (s->blobs[s->layer->out.at[i]].defined)
            om_violate(s->checker, "it writes '%s' a second time", s->network->blobs.at[s->layer->out.at[i]]);
}

static void check_version(const subject *s)
{
    static const struct {
        uint32_t kind, field;
    } additions[] = {{LAYER_UPSAMPLE, UPSAMPLE_GRID},
                     {LAYER_CONCAT_ND, CONCAT_INTERLEAVE},
                     {LAYER_INNER_PRODUCT, DENSE_INT8},
                     {LAYER_MATMUL, MATMUL_INT8}};
    uint32_t kind = s->layer->kind->field;
    int needed = kind >= FIRST_KIND_OF_SPEC_5 ? 5 : kind >= FIRST_KIND_OF_SPEC_4 || s->network->exact_arrays ? 4 : 1;
    for (int i = 0; i < OM_COUNT(additions); i++)
        if (kind == additions[i].kind && om_int_param(s->params, additions[i].field))
            needed = 5;
    if (s->spec_version < needed)
        om_violate(s->checker, "it needs specification version %d, and the model has %d", needed, s->spec_version);
}

static void check_mapping(const subject *s)
{
    uint32_t kind = s->layer->kind->field;
    bool computed_weights = kind == LAYER_CONVOLUTION && s->layer->in.count > 1;
    if (s->network->exact_arrays || (kind < FIRST_KIND_OF_SPEC_4 && !computed_weights))
        return;
    for (int i = 0; i < s->interface->n_inputs; i++)
        if (s->interface->inputs[i].kind == OM_FEATURE_ARRAY)
            om_violate(s->checker, "%s needs the exact mapping of input '%s'", s->layer->kind->name,
                       s->interface->inputs[i].name);
}

static void check_rank(const subject *s)
{
    int rank = input_rank(s, 0);
    if (rank && rank < s->layer->kind->least_rank)
        om_violate(s->checker, "%s needs an input of %d axes or more, not %d", s->layer->kind->name,
                   s->layer->kind->least_rank, rank);
    if (output_rank(s) > OM_COREML_MAX_RANK)
        om_violate(s->checker, "its output has %d axes, and the limit is %d", output_rank(s), OM_COREML_MAX_RANK);
}

static void check_axis(const subject *s)
{
    static const uint32_t kinds[] = {LAYER_CONCAT_ND, LAYER_SOFTMAX_ND,         LAYER_GATHER, LAYER_GATHER_ALONG_AXIS,
                                     LAYER_SCATTER,   LAYER_SCATTER_ALONG_AXIS, LAYER_CUMSUM, LAYER_ARGSORT};
    om_ints axes = s->layer->kind->rank == OM_RANK_REDUCED ? om_list_param(s->params, PARAM_LIST) : (om_ints){0};
    for (int i = 0; i < OM_COUNT(kinds); i++)
        if (is(s, kinds[i]))
            axes = om_param_run(s->params, PARAM_AXIS, 1);
    int rank = input_rank(s, 0);
    for (int i = 0; rank && i < axes.count; i++)
        if (axes.at[i] >= rank || axes.at[i] < (is(s, LAYER_ARGSORT) ? 0 : -rank))
            om_violate(s->checker, "it cannot take axis %d of an input of %d axes", (int)axes.at[i], rank);
}

static void check_weights(const subject *s)
{
    om_weight_slot slots[OM_MAX_WEIGHT_SLOTS];
    int count = om_weight_slots(s->params.reader, s->layer, slots);
    bool singles = false;
    bool halves = false;
    for (int i = 0; i < count; i++) {
        uint32_t storage = om_weight_storage(slots[i].params);
        const char *fault = om_weight_fault(&slots[i]);
        singles |= storage == WEIGHTS_FLOAT32;
        halves |= storage == WEIGHTS_FLOAT16;
        if (!fault && storage != WEIGHTS_FLOAT32 && is(s, LAYER_NORMALIZATION))
            fault = "must be float32";
        if (!fault && storage >= WEIGHTS_UNSIGNED && is(s, LAYER_CONVOLUTION_3D))
            fault = "cannot be quantised";
        if (fault)
            om_violate(s->checker, "the values of its %s %s", slots[i].name, fault);
    }
    if (singles && halves)
        om_violate(s->checker, "it mixes float32 and float16 weights");
}

/* One of the fields from `first` to `last` must be set. */
static void check_required(const subject *s)
{
    static const struct {
        uint32_t kind, first, last;
        const char *name;
    } required[] = {
        {LAYER_CONVOLUTION, CONV_VALID, CONV_SAME, "kind of padding"},
        {LAYER_POOLING, POOL_VALID, POOL_COMPLETE, "kind of padding"},
        {LAYER_PADDING, PADDING_CONSTANT, PADDING_REPLICATION, "kind of padding"},
        {LAYER_ACTIVATION, ACTIVATION_LINEAR, ACTIVATION_PARAMETRIC_SOFTPLUS, "function"},
        {LAYER_TRANSPOSE, PARAM_LIST, PARAM_LIST, "axes"},
        {LAYER_RESHAPE, PARAM_LIST, PARAM_LIST, "shape"},
        {LAYER_SLICE, SLICE_BEGIN, SLICE_BEGIN, "beginnings"},
        {LAYER_SLICE, SLICE_BEGIN_MASK, SLICE_BEGIN_MASK, "masks for its beginnings"},
        {LAYER_SLICE, SLICE_END, SLICE_END, "ends"},
        {LAYER_SLICE, SLICE_END_MASK, SLICE_END_MASK, "masks for its ends"},
        {LAYER_SLICE, SLICE_STRIDES, SLICE_STRIDES, "strides"},
    };
    for (int i = 0; i < OM_COUNT(required); i++)
        if (is(s, required[i].kind) && !om_chosen_param(s->params, required[i].first, required[i].last))
            om_violate(s->checker, "it has no %s", required[i].name);
}

static bool has_item_below(om_ints list, int64_t least)
{
    for (int i = 0; i < list.count; i++)
        if (list.at[i] < least)
            return true;
    return false;
}

static const char *window_3d_fault(om_params p, bool pool)
{
    om_ints sizes = om_ints_join(om_param_run(p, pool ? POOL3_KERNEL : CONV3_KERNEL, 3),
                                 om_param_run(p, pool ? POOL3_STRIDES : CONV3_STRIDES, 3));
    if (!pool)
        sizes = om_ints_join(sizes, om_ints_join(om_param_run(p, CONV3_DILATIONS, 3), om_param_run(p, CONV_GROUPS, 1)));
    om_ints pad = om_param_run(p, pool ? POOL3_PAD : CONV3_PAD, 6);
    if (has_item_below(sizes, 1) || has_item_below(pad, 0))
        return "its kernel, strides, dilations and groups must be positive, and its padding not negative";
    if (pool && om_int_param(p, POOL3_PADDING) != PADDING3_CUSTOM && !om_ints_equal(pad, om_ints_fill(6, 0)))
        return "it has amounts of padding, which need the custom kind";
    int sizes_given = pool ? 0 : om_list_param(p, CONV3_OUTPUT_SHAPE).count;
    if (sizes_given && (sizes_given != 3 || !om_int_param(p, CONV3_TRANSPOSED)))
        return "an output shape has three sizes, and is for a deconvolution";
    return NULL;
}

static const char *constant_pad_fault(om_params p)
{
    om_ints amounts = om_list_param(p, CONSTANT_PAD_AMOUNTS);
    if (amounts.count == 0 || amounts.count % 2)
        return "it needs two amounts for each axis";
    for (int i = 0; i < amounts.count && om_int_param(p, CONSTANT_PAD_TO_SIZE); i += 2)
        if (amounts.at[i] && amounts.at[i + 1])
            return "it can pad to a size on only one side of an axis";
    return NULL;
}

static const char *upsample_fault(om_params p)
{
    int whole = om_list_param(p, PARAM_LIST).count;
    int fractional = (int)(om_floats_param(p, UPSAMPLE_FRACTIONS).size / sizeof(float));
    if ((whole && fractional) || (whole + fractional != 0 && whole + fractional != 2))
        return "it needs two factors, whole or else fractional";
    if (om_int_param(p, UPSAMPLE_GRID) == GRID_DEFAULT)
        return fractional ? "fractional factors need a grid other than the default" : NULL;
    return om_int_param(p, UPSAMPLE_MODE) == UPSAMPLE_NEAREST ? "only the bilinear mode takes a grid" : NULL;
}

static bool is_dilated(om_params p)
{
    return om_ints_product(om_pair_param(p, CONV_DILATIONS, 1)) > 1;
}

static const char *parameter_fault(const subject *s)
{
    om_params p = s->params;
    bool one_input = s->layer->in.count == 1;
    switch (s->layer->kind->field) {
    case LAYER_CLIP:
        return om_float_param(p, PARAM_ALPHA) > om_float_param(p, PARAM_BETA) ? "its bounds are reversed" : NULL;
    case LAYER_PADDING:
        return om_borders_param(p, PADDING_BORDERS).count != 4 ? "it must pad a height and a width" : NULL;
    case LAYER_CONSTANT_PAD:
        return one_input ? constant_pad_fault(p) : NULL;
    case LAYER_UPSAMPLE:
        return upsample_fault(p);
    case LAYER_CONVOLUTION:
        if (one_input || !(om_int_param(p, CONV_TRANSPOSED) || is_dilated(p)))
            return NULL;
        return "with computed weights it cannot be transposed or dilated";
    case LAYER_POOLING_3D:
    case LAYER_CONVOLUTION_3D:
        return window_3d_fault(p, is(s, LAYER_POOLING_3D));
    case LAYER_MATMUL:
        if (one_input || !(om_int_param(p, MATMUL_HAS_BIAS) || om_int_param(p, MATMUL_INT8)))
            return NULL;
        return "a product of two inputs has no bias and no dynamic quantisation";
    default:
        return NULL;
    }
}

static void check_parameters(const subject *s)
{
    const char *fault = parameter_fault(s);
    if (fault)
        om_violate(s->checker, "%s", fault);
}

static void check_computed_weights(const subject *s)
{
    if (is(s, LAYER_CONVOLUTION) && s->layer->in.count > 1 &&
        (om_int_param(s->params, CONV_GROUPS) > 1 || om_int_param(s->params, CONV_HAS_BIAS)))
        om_violate(s->checker, "with computed weights it cannot have groups or a bias");
}

static void check_deconvolution(const subject *s)
{
    if (is(s, LAYER_CONVOLUTION) && om_int_param(s->params, CONV_TRANSPOSED) &&
        (is_dilated(s->params) || om_has_param(s->params, CONV_OUTPUT_SHAPE)))
        om_violate(s->checker, "a deconvolution may ignore its dilation, and miscomputes with an output shape");
}

static void check_epsilon(const subject *s)
{
    om_params p = s->params;
    int64_t function = is(s, LAYER_UNARY) ? om_int_param(p, PARAM_MODE) : UNARY_ABS;
    bool guarded = function == UNARY_RSQRT || function == UNARY_INVERSE || function == UNARY_LOG;
    if (guarded &&
        (om_float_param(p, UNARY_EPSILON) == 0 || om_float_param(p, UNARY_EPSILON) != -om_float_param(p, UNARY_SHIFT)))
        om_violate(s->checker, "it adds an epsilon, which is 1e-6 if 0 is written, and no shift cancels that");
    if (is(s, LAYER_BATCHNORM) && om_float_param(p, BATCHNORM_EPSILON) == 0)
        om_violate(s->checker, "its epsilon of 0 means 1e-5");
}

static void check_inner_product(const subject *s)
{
    if (is(s, LAYER_INNER_PRODUCT) && input_rank(s, 0) > 3)
        om_violate(s->checker, "above three axes, an inner product merges the last three");
}

static void check_scatter(const subject *s)
{
    int rank = input_rank(s, 0);
    if (is(s, LAYER_SCATTER) && (input_rank(s, 1) > 1 || (rank && input_rank(s, 2) && input_rank(s, 2) != rank)))
        om_violate(s->checker, "its indices need one axis, and its updates as many as its data");
}

/* This comes last, when the other rules have read the parameters. */
static void check_encoding(const subject *s)
{
    if (s->params.reader->fault != OM_WIRE_SOUND)
        om_violate(s->checker, "its parameters are damaged");
}

static const struct {
    const char *name;
    om_rule_level level;
    void (*check)(const subject *s);
} layer_rules[] = {
    {"layer-operands", OM_RULE_DEVICE, check_operands},
    {"layer-order", OM_RULE_DEVICE, check_order},
    {"layer-version", OM_RULE_HOUSE, check_version},
    {"exact-mapping", OM_RULE_DEVICE, check_mapping},
    {"layer-rank", OM_RULE_DEVICE, check_rank},
    {"layer-axis", OM_RULE_DEVICE, check_axis},
    {"layer-weights", OM_RULE_DEVICE, check_weights},
    {"layer-required", OM_RULE_DEVICE, check_required},
    {"layer-parameters", OM_RULE_DEVICE, check_parameters},
    {"plain-computed-weights", OM_RULE_HOUSE, check_computed_weights},
    {"plain-deconvolution", OM_RULE_HOUSE, check_deconvolution},
    {"layer-epsilon", OM_RULE_HOUSE, check_epsilon},
    {"inner-product-rank", OM_RULE_HOUSE, check_inner_product},
    {"scatter-ranks", OM_RULE_HOUSE, check_scatter},
    {"layer-encoding", OM_RULE_DEVICE, check_encoding},
};

static void check_layer(subject s, const om_layer *layer)
{
    om_message_reader reader = {0};
    s.layer = layer;
    s.params = om_params_of(&reader, layer);
    for (int i = 0; i < OM_COUNT(layer_rules); i++) {
        om_look_at(s.checker, "layer", layer->name, layer_rules[i].name, layer_rules[i].level);
        layer_rules[i].check(&s);
    }
    int rank = output_rank(&s);
    for (int i = 0; i < layer->in.count; i++)
        s.blobs[layer->in.at[i]].read = true;
    for (int i = 0; i < layer->out.count; i++)
        s.blobs[layer->out.at[i]] = (blob){rank, true, true, s.blobs[layer->out.at[i]].read};
}

/* A feature that no layer names gets the spare entry before the first. */
static blob *blob_of(const subject *s, const om_feature *feature)
{
    s->blobs[-1] = (blob){0};
    return &s->blobs[om_map_get_name(&s->network->blob_numbers, feature->name)];
}

static void define_input(const subject *s, const om_feature *input)
{
    bool image = om_is_image(input->kind);
    bool exact = image ? s->network->exact_images : s->network->exact_arrays;
    *blob_of(s, input) = (blob){.rank = exact ? input->type.rank : OM_COREML_MAX_RANK, .defined = true};
    om_look_at(s->checker, "input", input->name, "exact-mapping", OM_RULE_DEVICE);
    if (!exact && !image && input->type.rank != 1 && input->type.rank != 3)
        om_violate(s->checker, "without the exact mapping an array has 1 or 3 axes");
    if (!exact && !image && s->network->exact_images)
        om_violate(s->checker, "it needs the exact mapping, since images have it");
}

static void check_ports(const subject *s)
{
    for (const om_feature *f = s->interface->inputs; f < s->interface->inputs + s->interface->n_inputs; f++) {
        om_look_at(s->checker, "input", f->name, "inputs-read", OM_RULE_DEVICE);
        if (!blob_of(s, f)->read)
            om_violate(s->checker, "no layer reads it");
    }
    for (const om_feature *f = s->interface->outputs; f < s->interface->outputs + s->interface->n_outputs; f++) {
        om_look_at(s->checker, "output", f->name, "outputs-computed", OM_RULE_DEVICE);
        if (f->kind != OM_FEATURE_LABEL && f->kind != OM_FEATURE_SCORES && !blob_of(s, f)->computed)
            om_violate(s->checker, "no layer gives it");
        om_look_at(s->checker, "output", f->name, "description-agrees", OM_RULE_HOUSE);
        int rank = blob_of(s, f)->rank;
        if (rank && rank != f->type.rank && f->kind != OM_FEATURE_SCORES)
            om_violate(s->checker, "the description gives it %d axes, but its layer %d", f->type.rank, rank);
    }
}

void om_network_check(om_checker *checker, const om_coreml_file *file)
{
    const om_network *network = file->body;
    blob *blobs = calloc((size_t)network->blobs.count + 1, sizeof *blobs);
    if (!blobs) {
        checker->out_of_memory = true;
        return;
    }
    subject s = {checker, network, om_default_function(&file->description), file->description.spec_version,
                 .blobs = blobs + 1};
    for (int i = 0; i < s.interface->n_inputs; i++)
        define_input(&s, &s.interface->inputs[i]);
    for (int i = 0; i < network->layers.count && !checker->stopped; i++)
        check_layer(s, &network->layers.at[i]);
    check_ports(&s);
    free(blobs);
}
