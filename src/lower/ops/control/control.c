/* If, Loop, Scan and SequenceMap. A program has no control flow: bodies are unrolled, and an If whose condition is not
 * known runs both branches and selects. Likewise a Loop that data may end runs every round. */
#include <string.h>

#include "ir/range.h"
#include "lower/scope.h"

/* The node's flow, whose kind is OM_FLOW_NONE once the graph has failed. */
static om_flow checked_flow(om_graph *g, const om_node *n)
{
    om_flow flow = om_flow_of(n->onnx);
    if (flow.kind == OM_FLOW_NONE)
        om_fail(g, OM_INVALID, "a body is missing, or its inputs and outputs do not match those of the node");
    return om_failed(g) ? (om_flow){0} : flow;
}

/* Lowers a body and copies out its results, since the next round or branch may replace what they are. */
static bool run_body(om_graph *g, om_scope *scope, const om_onnx_graph *body, om_item *results)
{
    om_lower_body(g, scope, body);
    for (int k = 0; k < body->n_outputs && !om_failed(g); k++)
        results[k] = om_item_of(g, scope, body->outputs[k]);
    return !om_failed(g);
}

static om_value as_tensor(om_graph *g, om_item item, const char *what)
{
    return item.kind == OM_ITEM_TENSOR ? item.tensor : om_fail(g, OM_INVALID, "%s must be a tensor", what);
}

/* ---- If ---- */

static void run_unasked(om_graph *g, om_scope *scope, const om_onnx_graph *branch, om_value taken, om_item *results)
{
    om_value outer = g->taken;
    g->taken = outer ? om_binary(g, OM_LOGICAL_AND, outer, taken) : taken;
    g->speculative = true;
    run_body(g, scope, branch, results);
    g->speculative = outer != NULL;
    g->taken = outer;
}

/* Sizes that agree at the hints are likely to be one size under two names. */
static bool have_one_shape(om_value a, om_value b)
{
    bool same = om_type_equal(&a->type, &b->type) && !om_has_count(a) && !om_has_count(b);
    for (int i = 0; same && i < om_rank(a); i++)
        same = om_assume_eq(om_size_of(a, i), om_size_of(b, i));
    return same;
}

static om_item choose(om_graph *g, om_value condition, om_item first, om_item second)
{
    if (first.kind != OM_ITEM_TENSOR || second.kind != OM_ITEM_TENSOR)
        return om_tensor_item(
            om_fail(g, OM_UNSUPPORTED, "data decide which sequence or optional it gives; use tensors"));
    om_value a = first.tensor, b = second.tensor;
    return om_tensor_item(have_one_shape(a, b) ? om_select(g, condition, a, b) : om_either(g, condition, a, b));
}

/* Whether only running the model tells it. */
static bool is_open(om_value x)
{
    return om_is_data(x) || om_has_count(x);
}

static void select_branch(om_graph *g, const om_node *n, const om_flow *flow, om_value condition)
{
    int count = om_output_count(n);
    om_item *results = OM_GRAPH_NEW(g, om_item, 2 * (int64_t)count);
    if (!results)
        return;
    run_unasked(g, n->scope, flow->bodies[0], condition, results);
    run_unasked(g, n->scope, flow->bodies[1], om_unary(g, OM_LOGICAL_NOT, condition), results + count);
    for (int k = 0; k < count && !om_failed(g); k++)
        om_set_output_item(n, k, choose(g, condition, results[k], results[count + k]));
}

static void lower_if(om_graph *g, const om_node *n)
{
    om_value condition = om_reshape(g, om_input(g, n, 0), (om_ints){0});
    om_flow flow = checked_flow(g, n);
    if (flow.kind == OM_FLOW_NONE)
        return;
    if (om_has_count(condition) || (om_is_data(condition) && om_may_select(&n->scope->facts, &flow))) {
        select_branch(g, n, &flow, condition);
        return;
    }
    const om_onnx_graph *branch = flow.bodies[om_input_int(g, n, 0, 0) ? 0 : 1];
    om_lower_body(g, n->scope, branch);
    for (int k = 0; k < branch->n_outputs; k++)
        om_set_output_item(n, k, om_item_of(g, n->scope, branch->outputs[k]));
}

/* ---- What Loop and Scan share ---- */

typedef struct rounds {
    om_scope *scope;
    om_flow flow;
    const om_onnx_graph *body;
    om_item *state;   /* by output of the body: a carried value, or the sequence of what it has been so far */
    om_item *results; /* working space of the same length */
} rounds;

/* The carried values start as the node's inputs. False if the graph has failed. */
static bool start_rounds(om_graph *g, const om_node *n, rounds *r)
{
    *r = (rounds){.scope = n->scope, .flow = checked_flow(g, n)};
    if (r->flow.kind == OM_FLOW_NONE)
        return false;
    r->body = r->flow.bodies[0];
    r->state = OM_GRAPH_NEW(g, om_item, r->body->n_outputs);
    r->results = OM_GRAPH_NEW(g, om_item, r->body->n_outputs);
    if (!r->state || !r->results)
        return false;
    for (int k = 0; k < r->body->n_outputs; k++) {
        int index = r->flow.first_carried + k + r->flow.input_shift;
        if (k >= r->flow.n_carried)
            r->state[k] = om_empty_sequence();
        else if (r->flow.kind == OM_FLOW_LOOP && k == 0 && !om_has_input(n, index))
            r->state[k] = om_tensor_item(om_scalar(g, OM_BOOL, 1));
        else
            r->state[k] = om_input_item(g, n, index);
    }
    return !om_failed(g);
}

/* The caller has set the body's other inputs. `taken` is NULL if the round is sure to run. */
static void run_round(om_graph *g, rounds *r, om_value taken)
{
    for (int k = 0; k < r->flow.n_carried; k++)
        r->scope->items[r->body->inputs[r->flow.first_carried + k]] = r->state[k];
    if (taken)
        run_unasked(g, r->scope, r->body, taken, r->results);
    else
        run_body(g, r->scope, r->body, r->results);
    for (int k = 0; k < r->body->n_outputs && !om_failed(g); k++)
        r->state[k] = k < r->flow.n_carried
                          ? r->results[k]
                          : om_sequence_append(g, r->scope, r->state[k], as_tensor(g, r->results[k], "a scan output"));
}

/* The rounds of a scan output, along `axis`. If there were none, only the body's declaration tells their shape. */
static om_value stack_rounds(om_graph *g, const rounds *r, int k, int64_t axis)
{
    if (r->state[k].count > 0)
        return om_stack(g, r->state[k], axis);
    int value = r->body->outputs[k];
    const om_onnx_value *declared = &r->scope->facts.model->values.at[value];
    om_dtype dtype = om_onnx_dtype(r->scope->facts.elem_types[value]);
    if (dtype == OM_NO_DTYPE)
        return om_fail(g, OM_INVALID, "there are no rounds, and scan output '%s' declares no type", declared->name);
    om_ints shape = OM_INTS(0);
    for (int i = 0; i < declared->rank; i++)
        om_push(&shape, OM_MAX(declared->dim[i], 0));
    int at = om_axis(g, axis, shape.count);
    return om_move_axis(g, om_fill(g, dtype, shape, 0), 0, at);
}

/* ---- Loop ---- */

/* Whether the body hands its condition on unchanged or gives a constant, as that of a `for` loop does. */
static bool keeps_condition(const om_onnx_model *model, const om_onnx_graph *body)
{
    int condition = body->outputs[0];
    for (int i = body->n_nodes - 1; i >= 0; i--) {
        const om_onnx_node *node = &body->nodes[i];
        if (strcmp(node->op_type, "Identity") == 0 && node->n_in == 1 && node->n_out == 1 && node->out[0] == condition)
            condition = node->in[0];
    }
    return condition == body->inputs[1] || (condition != OM_ONNX_ABSENT && model->values.at[condition].constant);
}

static const char *refuse_loop(const om_node *n)
{
    om_flow flow = om_flow_of(n->onnx);
    double trips = 0;
    if (flow.kind == OM_FLOW_NONE || !om_initializer_scalar(n, 0, &trips))
        return NULL;
    bool too_long = trips * OM_MAX(flow.bodies[0]->n_nodes, 1) > OM_MAX_UNROLLED;
    return too_long && keeps_condition(n->model, flow.bodies[0]) ? "the loop is too long to unroll" : NULL;
}

enum { MOST_OPEN_ROUNDS = 1024, DEEPEST_TEST = 8 };

/* Whether x follows in a few steps from sizes that are no larger than a loop may be long. */
static bool is_of_short_sizes(om_value x, int depth)
{
    if (x->known)
        return true;
    bool is_short = x->from_sizes && depth < DEEPEST_TEST && !x->expressions;
    om_sizes held = x->kind == OM_SIZES_VALUE ? OM_ATTR_SIZES(x->attr, size) : (om_sizes){0};
    for (int i = 0; i < held.count; i++)
        is_short &= !om_varies(held.at[i]) || om_size_high(held.at[i]) <= MOST_OPEN_ROUNDS;
    for (int i = 0; is_short && i < x->n_in; i++)
        is_short = is_of_short_sizes(x->in[i], depth + 1);
    return is_short;
}

/* A trip count or a condition. One that sizes decide stays open, so that a sequence may be padded, unless the rounds
 * could be very many or carry something that cannot be selected. */
static om_value open_or_frozen(om_graph *g, const rounds *r, om_value x)
{
    bool may_stay_open = is_of_short_sizes(x, 0);
    for (int k = 0; k < r->flow.n_carried; k++)
        may_stay_open &= r->state[k].kind == OM_ITEM_TENSOR;
    return is_open(x) || (may_stay_open && !x->known) ? x : om_freeze(g, x);
}

/* Whether ranges rule a condition out, as once a counter has passed all that its limit can be. */
static bool is_ruled_out(om_graph *g, om_value x, int depth)
{
    if (om_range_of(g, x).high == 0)
        return true;
    if (x->known || depth == DEEPEST_TEST)
        return false;
    if (x->kind == OM_RESHAPE || x->kind == OM_LOGICAL_AND)
        return is_ruled_out(g, x->in[0], depth + 1) || (x->n_in > 1 && is_ruled_out(g, x->in[1], depth + 1));
    bool is_strict = x->kind == OM_LESS || x->kind == OM_GREATER;
    int smaller = x->kind == OM_GREATER || x->kind == OM_GREATER_EQUAL;
    if (!is_strict && !smaller && x->kind != OM_LESS_EQUAL)
        return false;
    double low = om_range_of(g, x->in[smaller]).low, high = om_range_of(g, x->in[!smaller]).high;
    return is_strict ? low >= high : low > high;
}

/* Whether the loop reaches a round, if it has reached the one before: a constant, unless that is open. */
static om_value goes_on(om_graph *g, const rounds *r, om_value trips, int64_t round)
{
    om_value x = as_tensor(g, r->state[0], "the condition");
    if (om_count(x) != 1 || om_count(trips) != 1)
        return om_fail(g, OM_INVALID, "the condition is %s and the trip count %s, but each must be one element",
                       om_value_spell(x).text, om_value_spell(trips).text);
    x = om_reshape(g, open_or_frozen(g, r, x), (om_ints){0});
    om_range range = om_range_of(g, trips);
    if ((double)round >= range.high || is_ruled_out(g, x, 0))
        return om_scalar(g, OM_BOOL, 0);
    return (double)round < range.low
               ? x
               : om_binary(g, OM_LOGICAL_AND, x,
                           om_reshape(g, om_binary_scalar(g, OM_GREATER, trips, (double)round), (om_ints){0}));
}

/* How many of the `unrolled` rounds are run. `trips` is NULL unless it alone decides that. */
static om_size count_rounds(om_graph *g, om_value trips, om_item reached, int64_t unrolled)
{
    om_sizes held;
    if (!reached.count)
        return om_fixed(unrolled);
    if (trips && om_holds_sizes(g, trips, &held))
        return om_size_min(om_size_max(held.at[0], 0), unrolled);
    om_value more = om_reduce(g, OM_REDUCE_SUM, om_cast(g, om_stack(g, reached, 0), OM_I32), OM_INTS(0), false);
    return om_new_count(g, om_plus(g, more, (double)(unrolled - reached.count)), om_fixed(unrolled));
}

/* Rounds past the exit go on from their own results, so that a counter stays known. `kept` is what the loop gives. */
static void lower_loop(om_graph *g, const om_node *n)
{
    om_value trips = om_has_input(n, 0) ? om_input(g, n, 0) : om_scalar(g, OM_I64, INFINITY);
    rounds r;
    om_item *kept = start_rounds(g, n, &r) ? OM_GRAPH_NEW(g, om_item, r.flow.n_carried) : NULL;
    if (!kept)
        return;
    trips = open_or_frozen(g, &r, trips);
    memcpy(kept, r.state, (size_t)r.flow.n_carried * sizeof *kept);
    /* ONNX Runtime gives the round's number the rank that the body declares, and exporters rely on both. */
    int number = r.body->inputs[0];
    om_ints shape = n->model->values.at[number].rank == 1 ? OM_INTS(1) : (om_ints){0};
    om_value running = om_scalar(g, OM_BOOL, 1);
    om_item reached = om_empty_sequence(); /* for each round that may not be reached, whether it is */
    bool has_exit = false;
    int64_t round = 0, bound = om_bound_of(n, om_range_of(g, trips).high > MOST_OPEN_ROUNDS);
    for (;; round++) {
        has_exit |= r.state[0].kind != OM_ITEM_TENSOR || !om_is_all(g, r.state[0].tensor, 1);
        om_value goes = goes_on(g, &r, trips, round);
        running = om_is_all(g, goes, 0) ? goes : om_binary(g, OM_LOGICAL_AND, running, goes);
        if (om_failed(g) || om_is_all(g, running, 0))
            break;
        if (!running->known && round >= (bound < 0 ? MOST_OPEN_ROUNDS : bound)) {
            om_fail_for_bound(g, n, "the number of rounds", bound < 0 ? NULL : running);
            break;
        }
        r.scope->items[number] = om_tensor_item(om_const_ints(g, OM_I64, shape, &round));
        r.state[0] = om_tensor_item(om_fill(g, OM_BOOL, om_sizes_of(r.state[0].tensor), 1));
        run_round(g, &r, running->known ? NULL : running);
        reached = running->known ? reached : om_sequence_append(g, r.scope, reached, running);
        for (int k = 1; k < r.flow.n_carried; k++)
            kept[k] = running->known              ? r.state[k]
                      : om_wants_output(n, k - 1) ? choose(g, running, r.state[k], kept[k])
                                                  : kept[k];
    }
    for (int k = 1; k <= om_output_count(n); k++) {
        if (k < r.flow.n_carried)
            om_set_output_item(n, k - 1, kept[k]);
        else if (om_wants_output(n, k - 1))
            om_set_output(g, n, k - 1,
                          om_narrow(g, stack_rounds(g, &r, k, 0), 0, 0,
                                    count_rounds(g, has_exit ? NULL : trips, reached, round)));
    }
}

/* ---- Scan ---- */

/* Entry `index` of a list that has one for each scan input or output, and is all 0 if it is left out. */
static int64_t scan_setting(om_graph *g, const om_node *n, const char *name, int index)
{
    const om_onnx_attr *attr = om_attr(g, n, name, OM_ONNX_ATTR_INTS);
    if (attr && index >= attr->count)
        om_fail(g, OM_INVALID, "attribute '%s' has too few entries", name);
    return attr && index < attr->count ? attr->ints[index] : 0;
}

/* Runs a round for each of the first `length` entries along the first axis of the `scanned` tensors. */
static void scan(om_graph *g, const om_node *n, rounds *r, const om_value *scanned, int64_t length)
{
    const char *directions = n->opset < 9 ? "directions" : "scan_input_directions";
    for (int64_t round = 0; round < length && !om_failed(g); round++) {
        for (int k = r->flow.n_carried; k < r->body->n_inputs; k++) {
            int64_t at = scan_setting(g, n, directions, k - r->flow.n_carried) ? length - 1 - round : round;
            om_value entry = om_squeeze(g, om_narrow(g, scanned[k], 0, at, 1), 0);
            r->scope->items[r->body->inputs[k]] = om_tensor_item(entry);
        }
        run_round(g, r, NULL);
    }
}

/* The length of the first axis, on which tensors [begin, end) must agree. */
static int64_t common_length(om_graph *g, const om_value *tensors, int begin, int end)
{
    for (int k = begin; k < end; k++)
        if (om_rank(tensors[k]) == 0 || om_dim(tensors[k], 0) != om_dim(tensors[begin], 0))
            om_fail(g, OM_INVALID, "inputs %s and %s must have a leading axis of one length",
                    om_value_spell(tensors[begin]).text, om_value_spell(tensors[k]).text);
    return om_dim(tensors[begin], 0);
}

static void scan_once(om_graph *g, const om_node *n, rounds *r, om_value *inputs)
{
    int carried = r->flow.n_carried, count = r->body->n_inputs;
    for (int k = carried; k < count; k++) {
        int axis = om_axis(g, scan_setting(g, n, "scan_input_axes", k - carried), om_rank(inputs[k]));
        inputs[k] = om_move_axis(g, inputs[k], axis, 0);
    }
    scan(g, n, r, inputs, common_length(g, inputs, carried, count));
    for (int k = 0; k < OM_MIN(carried, om_output_count(n)); k++)
        om_set_output_item(n, k, r->state[k]);
    for (int k = carried; k < om_output_count(n); k++) {
        int64_t axis = scan_setting(g, n, "scan_output_axes", k - carried);
        om_value y = stack_rounds(g, r, k, axis);
        int at = om_axis(g, axis, om_rank(y));
        om_set_output(g, n, k, scan_setting(g, n, "scan_output_directions", k - carried) ? om_flip(g, y, at) : y);
    }
}

/* Scans one row of the batch, and appends its results to `rows`. */
static void scan_row(om_graph *g, const om_node *n, rounds *r, const om_value *row, const int64_t *given_length,
                     om_item *rows)
{
    int carried = r->flow.n_carried;
    for (int k = 0; k < r->body->n_outputs; k++)
        r->state[k] = k < carried ? om_tensor_item(row[k]) : om_empty_sequence();
    int64_t longest = common_length(g, row, carried, r->body->n_inputs);
    int64_t length = given_length ? *given_length : longest;
    if (length < 0 || length > longest) {
        om_fail(g, OM_INVALID, "'sequence_lens' holds %lld, but the inputs have %lld steps", (long long)length,
                (long long)longest);
        return;
    }
    scan(g, n, r, row, length);
    for (int k = 0; k < om_output_count(n); k++) {
        om_value y = k < carried ? as_tensor(g, r->state[k], "a state")
                                 : om_pad_axis(g, stack_rounds(g, r, k, 0), 0, 0, longest - length, 0);
        rows[k] = om_sequence_append(g, r->scope, rows[k], y);
    }
}

/* In opset 8 every tensor has a batch axis first, and each row may have a length of its own. */
static void scan_batch(om_graph *g, const om_node *n, rounds *r, const om_value *inputs)
{
    int64_t batch = common_length(g, inputs, 0, r->body->n_inputs);
    const int64_t *lengths = NULL;
    if (om_has_input(n, 0))
        lengths = om_force_ints(g, om_reshape(g, om_known_input(g, n, 0), OM_INTS(batch)));
    om_value *row = OM_GRAPH_NEW(g, om_value, r->body->n_inputs);
    om_item *rows = OM_GRAPH_NEW(g, om_item, om_output_count(n));
    if (!row || !rows)
        return;
    for (int64_t b = 0; b < batch && om_unroll(g, r->scope, 1); b++) {
        for (int k = 0; k < r->body->n_inputs; k++)
            row[k] = om_squeeze(g, om_narrow(g, inputs[k], 0, b, 1), 0);
        scan_row(g, n, r, row, lengths ? &lengths[b] : NULL, rows);
    }
    for (int k = 0; k < om_output_count(n); k++)
        om_set_output(g, n, k, om_stack(g, rows[k], 0));
}

static void lower_scan(om_graph *g, const om_node *n)
{
    rounds r;
    om_value *inputs = start_rounds(g, n, &r) ? OM_GRAPH_NEW(g, om_value, r.body->n_inputs) : NULL;
    if (!inputs)
        return;
    for (int k = 0; k < r.body->n_inputs; k++)
        inputs[k] = om_input(g, n, k + r.flow.input_shift);
    if (n->opset < 9)
        scan_batch(g, n, &r, inputs);
    else
        scan_once(g, n, &r, inputs);
}

/* ---- SequenceMap ---- */

static void lower_sequence_map(om_graph *g, const om_node *n)
{
    int length = om_input_sequence(g, n, 0).count;
    rounds r;
    if (!start_rounds(g, n, &r))
        return;
    for (int round = 0; round < length && !om_failed(g); round++) {
        for (int k = 0; k < r.body->n_inputs; k++) {
            om_item item = om_input_item(g, n, k);
            if (item.kind == OM_ITEM_SEQUENCE && item.count != length)
                om_fail(g, OM_INVALID, "input %d has %d tensors, but the first has %d", k, item.count, length);
            else if (item.kind == OM_ITEM_SEQUENCE)
                item = om_tensor_item(item.list->at[round]);
            r.scope->items[r.body->inputs[k]] = item;
        }
        run_round(g, &r, NULL);
    }
    for (int k = 0; k < om_output_count(n); k++)
        om_set_output_item(n, k, r.state[k]);
}

const om_onnx_op om_control_ops[] = {
    {"If", 1, .lower = lower_if, .known = OM_OPERAND(0),
     .note = "the condition need not be known where the branches agree in shape", .inputs = 1, .outputs = OM_VARIADIC,
     .attributes = "else_branch then_branch"},
    {"Loop", 1, .lower = lower_loop, .known = OM_OPERAND(0) | OM_OPERAND(1), .counted = OM_OPERAND(0) | OM_OPERAND(1),
     .refuse = refuse_loop, .note = "unrolled; if data or a varying size may end it, for up to 1,024 rounds",
     .inputs = OM_VARIADIC, .outputs = OM_VARIADIC, .attributes = "body"},
    {"Scan", 8, .lower = lower_scan, .note = "unrolled", .inputs = OM_VARIADIC, .outputs = OM_VARIADIC,
     .attributes = "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
                   "scan_output_directions"},
    {"SequenceMap", 17, .lower = lower_sequence_map, .note = "unrolled", .inputs = OM_VARIADIC, .outputs = OM_VARIADIC,
     .attributes = "body"},
    {0},
};
