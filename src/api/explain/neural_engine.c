/* What is expected to keep a program's ops off the Neural Engine, from what Apple and others have published. */
#include "api/explain/survey.h"
#include "ir/compressed.h"
#include "passes/precision/layers.h"

enum { LONGEST_AXIS = 16384, MOST_CHANNELS = 65536, WIDEST_KERNEL = 13, MOST_WEIGHT_BYTES = 1000000000 };

/* Where an op lies among the float16 layers. */
typedef struct place {
    int segments;      /* the most on a path to it */
    bool open;         /* and the last of them has not ended */
    bool before_layer; /* a float16 layer is computed from it */
    bool ends_segment; /* it is the op that leaves float16, or the first to compute after that cast */
} place;

typedef struct site {
    om_value op;
    const place *place;
    const om_recipe *recipe;
    const om_part *part;
} site;

static bool is_half_layer(om_value op)
{
    return om_dtype_of(op) == OM_F16 && om_is_layer(op);
}

static bool is_between_layers(const site *s)
{
    return s->place->segments > 0 && s->place->before_layer;
}

static bool is_float32(const site *s)
{
    return s->recipe->target.format == OM_ML_PROGRAM && om_dtype_of(s->op) == OM_F32 && s->op->kind != OM_CAST;
}

static bool lacks_half_precision(const site *s)
{
    return is_float32(s) && !s->recipe->half_precision;
}

static bool ends_segment(const site *s)
{
    return s->recipe->half_precision && s->place->ends_segment && s->place->before_layer;
}

static bool is_float32_layer(const site *s)
{
    return is_float32(s) && s->recipe->half_precision && om_is_layer(s->op);
}

static bool has_computed_weights(const site *s)
{
    return (s->op->kind == OM_CONV || s->op->kind == OM_CONV_TRANSPOSE) && !s->op->in[1]->known;
}

static bool is_among(om_value op, const om_kind *kinds)
{
    while (*kinds != OM_INPUT && *kinds != op->kind)
        kinds++;
    return *kinds != OM_INPUT;
}

/* These two lists are what the sources name, and end in OM_INPUT. */
static bool is_never_placed(const site *s)
{
    static const om_kind kinds[] = {OM_SCATTER,     OM_SCATTER_ALONG_AXIS, OM_REDUCE_PROD,
                                    OM_LOGICAL_AND, OM_LOGICAL_OR,         OM_LOGICAL_XOR,
                                    OM_LSTM,        OM_RECURRENT,          OM_INPUT};
    return is_among(s->op, kinds) && (is_between_layers(s) || om_op_defs[s->op->kind].half & OM_HALF_LAYER);
}

static bool is_seen_on_the_cpu(const site *s)
{
    static const om_kind kinds[] = {OM_GATHER, OM_GATHER_ALONG_AXIS, OM_GATHER_ND, OM_SIN, OM_COS, OM_FLOOR,
                                    OM_SIGN,   OM_ARGSORT,           OM_INPUT};
    return is_among(s->op, kinds) && is_between_layers(s);
}

static bool has_long_axis(const site *s)
{
    bool found = false;
    for (int i = 0; i < om_rank(s->op) && (is_half_layer(s->op) || is_between_layers(s)); i++)
        found |= om_size_low(om_size_of(s->op, i)) > (i == 1 && om_rank(s->op) >= 4 ? MOST_CHANNELS : LONGEST_AXIS);
    return found;
}

static bool has_odd_stride(const site *s)
{
    bool found = false;
    for (int i = 0; s->op->kind == OM_CONV && i < s->op->attr->strides.count; i++) {
        int64_t rest = s->op->attr->strides.at[i];
        while (rest % 2 == 0 || rest % 3 == 0)
            rest /= rest % 2 ? 3 : 2;
        found |= rest > 1 || (s->op->in[1]->kind == OM_LUT_TO_DENSE && s->op->attr->strides.at[i] > 2);
    }
    return found;
}

/* A kernel as wide as its stride cuts an image into patches, and such models are reported to be placed there. */
static bool has_wide_kernel(const site *s)
{
    if (s->op->kind != OM_CONV)
        return false;
    int64_t width = om_size_low(om_size_of(s->op->in[1], -1));
    return width > WIDEST_KERNEL && width != s->op->attr->strides.at[s->op->attr->strides.count - 1];
}

static bool has_weight_in_blocks(const site *s)
{
    om_value weight = om_is_layer(s->op) ? s->op->in[1] : s->op;
    if (weight == s->op || weight->kind != OM_DEQUANTIZE || om_is_leaf(weight))
        return false;
    int64_t longest = 0;
    for (int i = 0; i < om_rank(weight); i++)
        longest = om_dim(weight->in[1], i) == om_dim(weight, i) ? OM_MAX(longest, om_dim(weight, i)) : longest;
    return om_count(weight->in[1]) > OM_MAX(longest, 1);
}

static bool is_fused_attention(const site *s)
{
    return s->op->kind == OM_ATTENTION;
}

static bool is_in_too_large_a_program(const site *s)
{
    return s->part->weight_bytes > MOST_WEIGHT_BYTES && is_half_layer(s->op);
}

/* docs/precision.md gives the sources. */
static const struct {
    bool (*applies)(const site *s);
    const char *cause, *remedy;
} rules[OM_HINDRANCE_COUNT] = {
    {lacks_half_precision, "an ML Program's fp32 ops run only on the CPU and GPU",
     "use --precision fp16, and check it with verify"},
    {ends_segment, "an op that is not fp16 ends a segment, and each return is reported to cost 0.1 to 0.25 ms",
     "take it out of --keep-fp32 if it is there; else move this step before the first layer or after the last"},
    {is_float32_layer, "a layer that is kept in fp32 runs only on the CPU and GPU",
     "unless it is small, let `convert --precision auto --data DIR` look for a scale instead"},
    {has_computed_weights, "a convolution with computed weights leaves the accelerators", "make the weights constant"},
    {is_never_placed, "scatters, products along an axis, logical ops and long recurrences are never placed there",
     "keep them before the first layer or after the last"},
    {is_seen_on_the_cpu, "gathers, sines, roundings and sorts have been seen to stay on the CPU",
     "keep them before the first layer or after the last, or pass their results in"},
    {has_long_axis, "an axis may have 16384 elements at most, and the channels 65536",
     "use a smaller size, or split the layer along that axis; a last layer on the CPU may be acceptable"},
    {has_odd_stride, "a convolution's stride must be a product of 2s and 3s, and with a palette 2 at most",
     "a first layer on the CPU may be acceptable; else change the stride, or use --weights int8"},
    {has_wide_kernel, "a kernel wider than 13 is reported not to fit the M1's",
     "check on the device before changing the model"},
    {has_weight_in_blocks, "weights with a scale for each block have run there seven times slower, or not at all",
     "use --weights palette4 or int8, from a model whose weights are floats"},
    {is_fused_attention, "fused attention has failed to compile there, and is meant for the GPU",
     "use -O FuseAttention=0"},
    {is_in_too_large_a_program, "beyond 1 GB of weights the whole model leaves it",
     "compress them with --weights palette6 or palette4, or cut the model with --outputs"},
};

int om_node_of_part(const om_part *part, int index)
{
    return index >= 0 && index < part->nodes.count ? part->nodes.at[index] : -1;
}

static bool note_hindrances(om_arena *arena, om_survey *survey, const site *s, unsigned *noted)
{
    om_value op = s->op;
    int node = op->origin ? om_node_of_part(s->part, op->origin->index) : -1;
    for (int i = 0; i < OM_HINDRANCE_COUNT; i++) {
        om_hindrance *hindrance = &survey->hindrances[i];
        if (!rules[i].applies(s))
            continue;
        hindrance->cause = rules[i].cause;
        hindrance->remedy = rules[i].remedy;
        hindrance->ops++;
        if (node < 0 || noted[op->origin->index] & (1U << i))
            continue;
        noted[op->origin->index] |= 1U << i;
        if (!OM_APPEND(arena, &hindrance->nodes, node))
            return false;
    }
    return true;
}

static void find_place(om_value op, place *places)
{
    place *here = &places[op->id];
    bool leaves = om_dtype_of(op) != OM_F16, reads_open = false;
    for (int i = 0; i < op->n_in; i++) {
        const place *from = &places[op->in[i]->id];
        if (from->segments > here->segments || (from->segments == here->segments && !from->open))
            *here = (place){.segments = from->segments, .open = from->open};
        reads_open |= from->open || (op->in[i]->kind == OM_CAST && places[op->in[i]->in[0]->id].open);
    }
    here->ends_segment = leaves && reads_open && op->kind != OM_CAST;
    here->segments += is_half_layer(op) && !here->open;
    here->open = !leaves && (here->open || is_half_layer(op));
}

static int find_places(const om_schedule *schedule, place *places)
{
    int most = 0;
    for (int i = 0; i < schedule->count; i++) {
        if (!schedule->at[i]->known)
            find_place(schedule->at[i], places);
        most = OM_MAX(most, places[schedule->at[i]->id].segments);
    }
    for (int i = schedule->count - 1; i >= 0; i--) {
        om_value op = schedule->at[i];
        for (int k = 0; k < op->n_in && !op->known; k++)
            places[op->in[k]->id].before_layer |= places[op->id].before_layer || is_half_layer(op);
    }
    return most;
}

static bool is_executed(om_value op)
{
    return !om_is_leaf(op) && op->kind != OM_INPUT && !om_is_compressed(op);
}

static void count_ops(const om_schedule *schedule, om_part *part)
{
    part->ops = 0;
    part->weight_bytes = 0;
    for (int i = 0; i < schedule->count; i++) {
        om_value op = schedule->at[i];
        if (om_is_leaf(op))
            part->weight_bytes += (int64_t)om_type_bytes(&op->type);
        else if (is_executed(op))
            part->ops++;
        else if (op->kind != OM_INPUT) /* its codes were counted as a byte each */
            part->weight_bytes -= om_count(op) * (8 - op->attr->bits) / 8;
    }
}

om_status om_find_hindrances(om_arena *arena, om_survey *survey, om_part *part, om_graph *g, om_error *error)
{
    unsigned *noted = OM_NEW(arena, unsigned, part->nodes.count); /* by node: a bit for each rule */
    om_schedule schedule = om_schedule_create(g);
    place *places = OM_GRAPH_NEW(g, place, schedule.id_count);
    bool complete = noted && places;
    count_ops(&schedule, part);
    part->segments = complete ? find_places(&schedule, places) : 0;
    for (int i = 0; complete && i < schedule.count; i++) {
        om_value op = schedule.at[i];
        if (is_executed(op))
            complete = note_hindrances(arena, survey, &(site){op, &places[op->id], &survey->recipe, part}, noted);
    }
    om_schedule_free(&schedule);
    OM_TRY(om_graph_status(g, error));
    return complete ? OM_OK : om_no_memory(error);
}
