/* NonMaxSuppression, as its definition reads: take the best box that is left, drop those that overlap it, and repeat.
 *
 * Core ML has an op of this name, but it takes boxes by their centres, drops one whose overlap equals the threshold,
 * and is reported wrong for a threshold of 0 and from 1,000 boxes on. So the rounds are unrolled, for all images and
 * classes at once, in the arithmetic of ONNX Runtime's CPU provider. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "ir/range.h"
#include "lower/scope.h"

enum { BOXES, SCORES, MOST_KEPT, IOU_THRESHOLD, SCORE_THRESHOLD };
enum { MOST_ROUNDS = 1024, FARTHEST_READER = 16 };

/* ---- How many rows of the result are read. Exporters ask for all boxes, and then keep the first hundred. ---- */

static int64_t rows_read(const om_onnx_model *model, int value, int depth);

/* The one integer that a constant input holds. */
static bool holds(const om_node *n, int index, double *value)
{
    return om_initializer_scalar(n, index, value) && om_type_count(&om_initializer_input(n, index)->weight.type) == 1;
}

static int64_t rows_read_by(const om_node *n, int index, int depth)
{
    const char *type = n->onnx->domain[0] || !om_wants_output(n, 0) ? "" : n->onnx->op_type;
    double start, end, axis = (double)om_attr_int(NULL, n, "axis", 0), step = 1;
    bool keeps_rows = strcmp(type, "Identity") == 0 || strcmp(type, "Cast") == 0;
    if (strcmp(type, "Gather") == 0)
        keeps_rows = axis == !index;
    if (strcmp(type, "Squeeze") == 0 && !index)
        keeps_rows =
            (holds(n, 1, &axis) && axis == 1) || om_ints_equal(om_attr_ints(NULL, n, "axes", (om_ints){0}), OM_INTS(1));
    if (strcmp(type, "Slice") == 0 && !index && holds(n, 1, &start) && holds(n, 2, &end) &&
        (!om_has_input(n, 3) || holds(n, 3, &axis)) && (!om_has_input(n, 4) || holds(n, 4, &step))) {
        if (axis == 0 && start >= 0 && end >= 0 && step > 0)
            return (int64_t)fmin(end, OM_MAX_ELEMENTS);
        keeps_rows = axis == 1;
    }
    return keeps_rows ? rows_read(n->model, n->onnx->out[0], depth + 1) : OM_MAX_ELEMENTS;
}

/* `branching` is the If that has this graph as a branch, or NULL. */
static int64_t rows_read_in(const om_onnx_model *model, const om_onnx_graph *graph, const om_onnx_node *branching,
                            int value, int depth)
{
    int64_t most = 0;
    for (int k = 0; k < graph->n_outputs; k++)
        if (graph->outputs[k] == value)
            most = OM_MAX(most, branching ? rows_read(model, branching->out[k], depth + 1) : OM_MAX_ELEMENTS);
    for (const om_onnx_node *node = graph->nodes; node < graph->nodes + graph->n_nodes; node++) {
        om_flow flow = om_flow_of(node);
        for (int k = 0; k < node->n_in; k++) {
            int64_t rows = node->in[k] == value ? rows_read_by(&(om_node){model, node}, k, depth) : 0;
            most = OM_MAX(most, rows);
        }
        for (int b = 0; b < flow.n_bodies; b++) {
            int64_t rows = rows_read_in(model, flow.bodies[b], flow.kind == OM_FLOW_IF ? node : NULL, value, depth);
            most = OM_MAX(most, rows);
        }
    }
    return most;
}

static int64_t rows_read(const om_onnx_model *model, int value, int depth)
{
    if (value == OM_ONNX_ABSENT)
        return 0;
    return depth > FARTHEST_READER ? OM_MAX_ELEMENTS : rows_read_in(model, &model->graph, NULL, value, depth);
}

/* ---- The rounds ---- */

/* For each image and box. The low edges are negated, so that one minimum gives the intersection of two boxes. */
typedef struct {
    om_value edges; /* [images, 1, 4, boxes]: the low ones, then the high ones */
    om_value areas; /* [images, 1, boxes] */
} geometry;

static om_value area_within(om_graph *g, om_value edges, bool clamp)
{
    om_value sides = om_add(g, om_narrow(g, edges, 2, 2, 2), om_narrow(g, edges, 2, 0, 2));
    return om_reduce(g, OM_REDUCE_PROD, clamp ? om_unary(g, OM_RELU, sides) : sides, OM_INTS(2), false);
}

static geometry geometry_of(om_graph *g, om_value boxes, bool by_centre)
{
    boxes = om_unsqueeze(g, om_swap_axes(g, boxes, 1, 2), 1);
    om_value a = om_narrow(g, boxes, 2, 0, 2), b = om_narrow(g, boxes, 2, 2, 2);
    om_value low = by_centre ? om_sub(g, a, om_times(g, b, 0.5)) : om_binary(g, OM_MINIMUM, a, b);
    om_value high = by_centre ? om_add(g, a, om_times(g, b, 0.5)) : om_binary(g, OM_MAXIMUM, a, b);
    om_value edges = om_concat2(g, om_neg(g, low), high, 2);
    return (geometry){edges,
                      by_centre ? om_reduce(g, OM_REDUCE_PROD, b, OM_INTS(2), false) : area_within(g, edges, false)};
}

/* Whether each box overlaps the one that `chosen` [images, classes, 1] names by more than the threshold. */
static om_value overlaps(om_graph *g, geometry all, om_value chosen, om_value threshold)
{
    om_size images = om_size_of(chosen, 0), classes = om_size_of(chosen, 1);
    int64_t boxes = om_dim(all.areas, 2);
    om_value table = om_swap_axes(g, om_concat2(g, om_squeeze(g, all.edges, 1), all.areas, 1), 1, 2);
    om_value starts = om_along(g, om_times(g, om_iota(g, OM_I32, images), (double)boxes), 0, 3);
    om_value own =
        om_gather(g, om_reshape(g, table, OM_SIZES(om_size_mul(images, boxes), 5)), om_add(g, chosen, starts), 0);
    own = om_reshape(g, own, OM_SIZES(images, classes, 5, 1));
    om_value common = area_within(g, om_binary(g, OM_MINIMUM, all.edges, om_narrow(g, own, 2, 0, 4)), true);
    om_value either = om_sub(g, om_add(g, all.areas, om_squeeze(g, om_narrow(g, own, 2, 4, 1), 2)), common);
    return om_binary(g, OM_GREATER, om_div(g, common, either), threshold);
}

static om_value scalar_input(om_graph *g, const om_node *n, int index, double if_absent)
{
    return om_has_input(n, index) ? om_reshape(g, om_input(g, n, index), (om_ints){0})
                                  : om_scalar(g, OM_F32, if_absent);
}

/* A box that is out of the running scores -inf. */
static om_value starting_scores(om_graph *g, const om_node *n, om_value scores)
{
    om_kind test = om_has_input(n, SCORE_THRESHOLD) ? OM_GREATER : OM_GREATER_EQUAL;
    om_value runs = om_binary(g, test, scores, scalar_input(g, n, SCORE_THRESHOLD, -INFINITY));
    return om_select(g, runs, om_binary_scalar(g, OM_MAXIMUM, scores, -FLT_MAX), om_like(g, scores, -INFINITY));
}

/* The rows [image, class, box] for the rounds that found a box. Both operands are [images, classes, rounds]. */
static om_value list_kept(om_graph *g, om_value chosen, om_value found)
{
    om_sizes shape = om_sizes_of(chosen);
    om_value columns[] = {om_positions(g, OM_I32, shape, 0), om_positions(g, OM_I32, shape, 1), chosen};
    for (int i = 0; i < 3; i++)
        columns[i] = om_reshape(g, om_broadcast(g, columns[i], shape), OM_SIZES(om_total(chosen), 1));
    om_value rows = om_concat(g, columns, 3, 1), kept = om_non_zero(g, om_reshape(g, found, OM_SIZES(om_total(found))));
    bool kept_come_first = om_is_unit(chosen, 0) && om_is_unit(chosen, 1);
    return om_cast(g, kept_come_first ? om_narrow(g, rows, 0, 0, om_size_of(kept, 0)) : om_gather(g, rows, kept, 0),
                   OM_I64);
}

static void lower_suppression(om_graph *g, const om_node *n)
{
    om_value scores = om_ranked_input(g, n, SCORES, 3, 3);
    om_size count = om_size_of(scores, 2);
    om_value boxes = om_required_input(g, n, BOXES, OM_SIZES(om_size_of(scores, 0), count, 4));
    om_value wanted = om_has_input(n, MOST_KEPT) ? om_input(g, n, MOST_KEPT) : om_scalar(g, OM_I64, 0);
    if (om_failed(g))
        return;
    int64_t room = om_size_high(count), read = om_wants_output(n, 0) ? rows_read(n->model, n->onnx->out[0], 0) : 0;
    wanted = om_clip(g, om_reshape(g, wanted, (om_ints){0}), 0, (double)OM_MIN(room, read));
    int64_t rounds = (int64_t)om_range_of(g, wanted).high, bound = om_bound_of(n, rounds > MOST_ROUNDS);
    if (bound < 0 && rounds > MOST_ROUNDS)
        om_fail_for_bound(g, n, "the number of boxes that it keeps", NULL);
    bool is_bounded = bound >= 0 && bound < rounds;
    rounds = is_bounded ? bound : rounds;
    om_value *chosen = om_unroll(g, n->scope, 16 * rounds) ? OM_GRAPH_NEW(g, om_value, 2 * rounds) : NULL;
    if (!rounds || !chosen) {
        om_set_output(g, n, 0, om_fill(g, OM_I64, OM_INTS(0, 3), 0));
        return;
    }

    om_size spare = om_size_sub(room, count);
    geometry all = geometry_of(g, om_pad_axis(g, boxes, 1, 0, spare, 0), om_attr_flag(g, n, "center_point_box"));
    scores = om_pad_axis(g, starting_scores(g, n, scores), 2, 0, spare, -INFINITY);
    om_value threshold = scalar_input(g, n, IOU_THRESHOLD, 0), numbers = om_iota(g, OM_I32, room),
             *best = chosen + rounds;
    for (int64_t round = 0; round < rounds; round++) {
        best[round] = om_reduce(g, OM_REDUCE_MAX, scores, OM_INTS(2), true);
        chosen[round] = om_arg_reduce(g, OM_REDUCE_ARGMAX, scores, 2, true);
        om_value is_out = om_binary(g, OM_LOGICAL_OR, overlaps(g, all, chosen[round], threshold),
                                    om_binary(g, OM_EQUAL, numbers, chosen[round]));
        scores = om_select(g, is_out, om_like(g, scores, -INFINITY), scores);
    }
    if (is_bounded) {
        om_value is_left =
            om_binary_scalar(g, OM_GREATER, om_reduce(g, OM_REDUCE_MAX, scores, OM_INTS(0, 1, 2), false), -INFINITY);
        om_fail_for_bound(
            g, n, "the number of boxes that it keeps",
            om_binary(g, OM_LOGICAL_AND, is_left, om_binary_scalar(g, OM_GREATER, wanted, (double)rounds)));
    }
    om_value found = om_binary_scalar(g, OM_GREATER, om_concat(g, best, (int)rounds, 2), -INFINITY);
    found = om_binary(g, OM_LOGICAL_AND, found, om_binary(g, OM_LESS, om_iota(g, OM_I64, rounds), wanted));
    om_set_output(g, n, 0, list_kept(g, om_concat(g, chosen, (int)rounds, 2), found));
}

const om_onnx_op om_suppression_ops[] = {
    {"NonMaxSuppression", 10, .lower = lower_suppression, .known = OM_OPERAND(MOST_KEPT),
     .counted = OM_OPERAND(MOST_KEPT), .selecting = OM_OPERAND(BOXES) | OM_OPERAND(SCORES), .result = om_yields_int64,
     .note = "unrolled, for up to 1,024 boxes of a class", .inputs = 5, .attributes = "center_point_box"},
    {0},
};
