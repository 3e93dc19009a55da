/* Groups the claimed nodes into the fewest partitions that can run one after another.
 *
 * Each node gets a stage: an even one if it is ours, an odd one on the CPU, and the earliest that its inputs allow.
 * A partition is the nodes of one even stage. A node of stage 2k ends a path that enters our nodes k + 1 times, and no
 * partition can hold two of those visits, so no grouping has fewer.
 *
 * Some rules can only be checked on the groups. Nodes that break one go to the CPU, and the rest is grouped again. */
#include <limits.h>

#include "lower/claim/claim.h"

enum {
    MAX_ROUNDS = 8,  /* of regrouping, which keeps the time linear */
    WORTH_A_CALL = 8 /* the cost from which a fragment repays its hand-over; a network layer costs as much */
};

typedef struct grouping {
    om_claims claims;
    const om_onnx_graph *graph;
    int *producer;    /* by value: its node, or -1 */
    int *stage;       /* by node */
    int *bundle;      /* by node: a union-find forest of nodes joined by values that cannot be handed over */
    bool *exposed;    /* by root of a bundle: such a value is an input or output of the model */
    om_refusal *cuts; /* by node: why an operand from data is waited for rather than counted */
    int *tally;       /* working space, by node or by partition */
    om_arena *scratch;
    bool out_of_memory;
} grouping;

/* The two reasons that are side effects of other nodes' reasons. */
static const om_refusal only_for_cpu = {"its result is used only on the CPU",
                                        "remove the cause that keeps its readers there"};
static const om_refusal too_cheap = {"its part of the model is too cheap to repay a call to Core ML",
                                     "remove what splits the model; this node then joins the rest"};

/* A node reads its inputs and then what its bodies capture. */
static int read_count(const om_onnx_node *node)
{
    return node->n_in + node->n_captured;
}

static int read_value(const om_onnx_node *node, int k)
{
    return k < node->n_in ? node->in[k] : node->captured[k - node->n_in];
}

static int producer_of(const grouping *p, int value)
{
    return value == OM_ONNX_ABSENT ? -1 : p->producer[value];
}

static bool claimed(const grouping *p, int node)
{
    return om_is_claimed(&p->claims, node);
}

static void send_to_cpu(grouping *p, int node, const char *cause, const char *remedy)
{
    p->claims.refusals[node] = (om_refusal){cause, remedy};
    p->claims.reads_data[node] = false;
}

static void fill_tally(grouping *p, int value)
{
    for (int i = 0; i < p->graph->n_nodes; i++)
        p->tally[i] = value;
}

/* ---- Stages ---- */

/* Sequences, optionals and narrowed float64 exist only while lowering, and ONNX Runtime packs four-bit integers. */
static bool stays_inside(const grouping *p, int value)
{
    const om_facts *facts = p->claims.facts;
    return value != OM_ONNX_ABSENT && !facts->model->values.at[value].constant &&
           (facts->forms[value] || (facts->narrowed && facts->narrowed[value]) ||
            om_is_four_bit(facts->elem_types[value]));
}

/* Whether the node must know the value, which another partition then has to compute first. */
static bool is_cut(const grouping *p, int node, int value)
{
    return p->claims.reads_data[node] && claimed(p, producer_of(p, value)) && p->claims.facts->needed[value] &&
           p->claims.levels[value] == OM_LEVEL_DATA;
}

/* The fewest stages between the producer of a value and a node that reads it. */
static int distance(const grouping *p, int node, int value)
{
    return is_cut(p, node, value) ? 2 : claimed(p, node) != claimed(p, p->producer[value]);
}

/* Whether a node costs nothing where its results are used: it folds, or only builds a sequence. One that takes the
 * shape of our own data stays with that data, which would otherwise have to be handed over. */
static bool follows_its_readers(const grouping *p, int index)
{
    const om_onnx_node *node = &p->graph->nodes[index];
    bool all_fold = true, all_inside = true;
    for (int k = 0; k < node->n_out; k++) {
        if (node->out[k] != OM_ONNX_ABSENT) {
            all_fold = all_fold && p->claims.levels[node->out[k]] == OM_LEVEL_FOLDS;
            all_inside = all_inside && stays_inside(p, node->out[k]);
        }
    }
    for (int k = 0; all_fold && k < read_count(node); k++) {
        int value = read_value(node, k);
        all_fold = !claimed(p, producer_of(p, value)) || p->claims.levels[value] != OM_LEVEL_DATA;
    }
    return claimed(p, index) && (all_fold || all_inside);
}

/* What folds and is read only on the CPU would put those readers after a partition for nothing. */
static void release_unshared_constants(grouping *p)
{
    enum { BY_CPU = 1, BY_US = 2 };
    int *read = p->tally;
    fill_tally(p, 0);
    for (int i = p->graph->n_nodes - 1; i >= 0; i--) {
        const om_onnx_node *node = &p->graph->nodes[i];
        if (read[i] == BY_CPU && follows_its_readers(p, i))
            send_to_cpu(p, i, only_for_cpu.cause, only_for_cpu.remedy);
        for (int k = 0; k < read_count(node); k++) {
            int producer = producer_of(p, read_value(node, k));
            if (producer >= 0)
                read[producer] |= claimed(p, i) ? BY_US : BY_CPU;
        }
    }
}

static void place_early(grouping *p)
{
    for (int i = 0; i < p->graph->n_nodes; i++) {
        const om_onnx_node *node = &p->graph->nodes[i];
        p->stage[i] = claimed(p, i) ? 0 : -1;
        for (int k = 0; k < read_count(node); k++) {
            int value = read_value(node, k);
            if (producer_of(p, value) >= 0)
                p->stage[i] = OM_MAX(p->stage[i], p->stage[p->producer[value]] + distance(p, i, value));
        }
    }
}

/* Without this, a dequantised weight would be made in the first partition and handed to its layer at every call. */
static void sink_to_readers(grouping *p)
{
    int *latest = p->tally;
    fill_tally(p, INT_MAX);
    for (int i = p->graph->n_nodes - 1; i >= 0; i--) {
        const om_onnx_node *node = &p->graph->nodes[i];
        if (latest[i] != INT_MAX && follows_its_readers(p, i))
            p->stage[i] = latest[i];
        for (int k = 0; k < read_count(node); k++) {
            int value = read_value(node, k), producer = producer_of(p, value);
            if (producer >= 0)
                latest[producer] = OM_MIN(latest[producer], p->stage[i] - distance(p, i, value));
        }
    }
}

/* ---- Values that cannot be handed over ---- */

static int bundle_of(grouping *p, int node)
{
    while (p->bundle[node] != node)
        node = p->bundle[node] = p->bundle[p->bundle[node]];
    return node;
}

static void find_bundles(grouping *p)
{
    for (int i = 0; i < p->graph->n_nodes; i++) {
        const om_onnx_node *node = &p->graph->nodes[i];
        p->bundle[i] = i; /* and it stays the root of what it joins */
        for (int k = 0; k < read_count(node); k++) {
            int value = read_value(node, k);
            if (!stays_inside(p, value))
                continue;
            int other = p->producer[value] < 0 ? i : bundle_of(p, p->producer[value]);
            p->exposed[i] = p->exposed[i] || p->exposed[other] || p->producer[value] < 0;
            p->bundle[other] = i;
        }
    }
    for (int k = 0; k < p->graph->n_outputs; k++) {
        int value = p->graph->outputs[k];
        if (stays_inside(p, value) && p->producer[value] >= 0)
            p->exposed[bundle_of(p, p->producer[value])] = true;
    }
}

/* With `all`, every bundle of several nodes counts as torn. */
static bool release_torn_bundles(grouping *p, bool all)
{
    int *torn = p->tally;
    fill_tally(p, false);
    for (int i = 0; i < p->graph->n_nodes; i++) {
        int root = bundle_of(p, i);
        torn[root] |= p->exposed[root] || p->stage[i] != p->stage[root] || (all && root != i);
    }
    bool released = false;
    for (int i = 0; i < p->graph->n_nodes; i++) {
        if (!claimed(p, i) || !torn[bundle_of(p, i)])
            continue;
        send_to_cpu(
            p, i, "a sequence, optional, float64 or four-bit tensor that it uses would have to enter or leave Core ML",
            "pass plain tensors in and out of the model, and between its parts");
        released = true;
    }
    return released;
}

/* ---- Captured values ---- */

typedef struct reading {
    int value, stage;
} reading;

static om_map find_readings(grouping *p)
{
    om_map readings = {0};
    for (int i = 0; i < p->graph->n_nodes; i++) {
        const om_onnx_node *node = &p->graph->nodes[i];
        for (int k = 0; claimed(p, i) && k < node->n_in; k++) {
            const reading *key = om_arena_copy(p->scratch, &(reading){node->in[k], p->stage[i]}, sizeof *key);
            p->out_of_memory |= !key || !om_map_put(p->scratch, &readings, key, sizeof *key, i);
        }
    }
    return readings;
}

/* For `loses_captures`. With `all`, no capture counts as safe. */
static bool release_lost_captures(grouping *p, bool all)
{
    om_map readings = {0};
    bool released = false, have_readings = false;
    for (int i = 0; i < p->graph->n_nodes; i++) {
        const om_onnx_node *node = &p->graph->nodes[i];
        for (int k = 0; claimed(p, i) && k < node->n_captured; k++) {
            const reading key = {node->captured[k], p->stage[i]};
            int producer = p->producer[key.value];
            bool made_here = producer >= 0 && p->stage[producer] == key.stage;
            if (p->claims.facts->model->values.at[key.value].constant || (made_here && !all))
                continue;
            if (!have_readings)
                readings = find_readings(p);
            have_readings = true;
            if (!all && om_map_get(&readings, &key, sizeof key) >= 0)
                continue;
            send_to_cpu(p, i, "its body reads a value that this ONNX Runtime would not pass to the partition",
                        "update ONNX Runtime to 1.27 or later");
            released = true;
        }
    }
    return released;
}

/* ---- Cheap fragments ---- */

static int cost_of_graph(const om_claims *claims, const om_onnx_graph *graph);

static int cost_of_node(const om_claims *claims, const om_onnx_node *node)
{
    static const int by_role[] = {
        [OM_ROLE_MOVES] = 0, [OM_ROLE_ELEMENTWISE] = 1, [OM_ROLE_COMPUTES] = 2, [OM_ROLE_LAYER] = WORTH_A_CALL};
    bool on_data = false;
    for (int k = 0; k < node->n_out; k++)
        on_data = on_data || (node->out[k] != OM_ONNX_ABSENT && claims->levels[node->out[k]] != OM_LEVEL_FOLDS);
    if (!on_data)
        return 0;
    int cost = by_role[om_find_operator(&claims->facts->operators, node).role];
    om_flow flow = om_flow_of(node);
    for (int b = 0; b < flow.n_bodies; b++)
        cost += cost_of_graph(claims, flow.bodies[b]);
    return cost;
}

/* Counts no further than WORTH_A_CALL. */
static int cost_of_graph(const om_claims *claims, const om_onnx_graph *graph)
{
    int cost = 0;
    for (int i = 0; i < graph->n_nodes && cost < WORTH_A_CALL; i++)
        cost += cost_of_node(claims, &graph->nodes[i]);
    return OM_MIN(cost, WORTH_A_CALL);
}

static bool release_cheap_fragments(grouping *p)
{
    int *cost = p->tally;
    bool whole = true;
    fill_tally(p, 0);
    for (int i = 0; i < p->graph->n_nodes; i++) {
        whole = whole && claimed(p, i) && p->stage[i] == p->stage[0];
        if (claimed(p, i) && cost[p->stage[i] / 2] < WORTH_A_CALL)
            cost[p->stage[i] / 2] += cost_of_node(&p->claims, &p->graph->nodes[i]);
    }
    bool released = false;
    for (int i = 0; !whole && i < p->graph->n_nodes; i++) {
        if (!claimed(p, i) || cost[p->stage[i] / 2] >= WORTH_A_CALL)
            continue;
        send_to_cpu(p, i, too_cheap.cause, too_cheap.remedy);
        released = true;
    }
    return released;
}

/* ---- Sizes from data ---- */

/* A node that is not to count stays on the CPU, unless a cut before it can make its operands known. */
static om_status weigh_counts(grouping *p, om_facts *facts, om_error *error)
{
    OM_TRY(om_claim(&p->claims, error));
    OM_TRY(om_try_counts(&p->claims, p->cuts, error));
    bool changed = false;
    for (int i = 0; i < p->graph->n_nodes; i++) {
        const om_onnx_node *node = &p->graph->nodes[i];
        const om_onnx_op *row = p->cuts[i].cause ? om_find_operator(&facts->operators, node).row : NULL;
        if (row && (row->selecting || om_flow_of(node).kind != OM_FLOW_NONE))
            send_to_cpu(p, i, p->cuts[i].cause, p->cuts[i].remedy);
        for (int k = 0; row && claimed(p, i) && k < node->n_in; k++)
            if (om_marks(row->counted, k) && node->in[k] != OM_ONNX_ABSENT)
                facts->is_measured[node->in[k]] = false;
        changed |= row != NULL;
    }
    return changed ? om_find_needs(facts, p->scratch, false, error) : OM_OK;
}

/* ---- The whole ---- */

static om_status group(grouping *p, om_error *error)
{
    bool standalone = p->claims.options->standalone, released = true;
    for (int round = 0; released; round++) {
        OM_TRY(om_claim(&p->claims, error));
        if (!standalone)
            release_unshared_constants(p);
        place_early(p);
        sink_to_readers(p);
        /* Once patience has run out, one round releases all that could ever be torn or lost, and the next ends. */
        bool blunt = round >= MAX_ROUNDS;
        released = release_torn_bundles(p, blunt);
        if (p->claims.options->loses_captures)
            released |= release_lost_captures(p, blunt);
        if (!standalone && !released && round < MAX_ROUNDS / 2)
            released = release_cheap_fragments(p);
    }
    return p->out_of_memory ? om_no_memory(error) : OM_OK;
}

static bool starts_after_cut(const grouping *p, int index)
{
    const om_onnx_node *node = &p->graph->nodes[index];
    for (int k = 0; k < read_count(node); k++)
        if (is_cut(p, index, read_value(node, k)))
            return true;
    return false;
}

/* Sinking can empty a stage, so the partitions are numbered afresh. */
static void describe(grouping *p, om_partitioning *out)
{
    static const om_refusal cut = {"an operand that decides shapes or control flow is computed from data",
                                   "export with that operand constant, or make it an input of the model"};
    int *number = p->tally;
    fill_tally(p, false);
    for (int i = 0; i < p->graph->n_nodes; i++)
        if (claimed(p, i))
            number[p->stage[i] / 2] = true;
    for (int i = 0; i < p->graph->n_nodes; i++)
        number[i] = number[i] ? out->count++ : -1;
    for (int i = 0; i < p->graph->n_nodes; i++) {
        om_refusal why = !starts_after_cut(p, i) ? p->claims.refusals[i] : p->cuts[i].cause ? p->cuts[i] : cut;
        out->nodes[i] = (om_placement){claimed(p, i) ? number[p->stage[i] / 2] : -1, why.cause, why.remedy,
                                       why.cause == only_for_cpu.cause || why.cause == too_cheap.cause,
                                       claimed(p, i) && om_is_narrowed(p->claims.facts, &p->graph->nodes[i])};
    }
}

static bool prepare(grouping *p, int n_values)
{
    int n_nodes = p->graph->n_nodes;
    p->claims.refusals = OM_NEW(p->scratch, om_refusal, n_nodes);
    p->claims.reads_data = OM_NEW(p->scratch, bool, n_nodes);
    p->claims.counts = OM_NEW(p->scratch, bool, n_nodes);
    p->cuts = OM_NEW(p->scratch, om_refusal, n_nodes);
    p->claims.levels = OM_NEW(p->scratch, om_level, n_values);
    p->producer = OM_NEW(p->scratch, int, n_values);
    p->stage = OM_NEW(p->scratch, int, n_nodes);
    p->bundle = OM_NEW(p->scratch, int, n_nodes);
    p->exposed = OM_NEW(p->scratch, bool, n_nodes);
    p->tally = OM_NEW(p->scratch, int, n_nodes);
    if (!p->claims.counts || !p->cuts || !p->claims.refusals || !p->claims.reads_data || !p->claims.levels ||
        !p->producer || !p->stage || !p->bundle || !p->exposed || !p->tally)
        return false;
    for (int i = 0; i < n_values; i++)
        p->producer[i] = -1;
    for (int i = 0; i < n_nodes; i++)
        for (int k = 0; k < p->graph->nodes[i].n_out; k++)
            if (p->graph->nodes[i].out[k] != OM_ONNX_ABSENT)
                p->producer[p->graph->nodes[i].out[k]] = i;
    find_bundles(p);
    return true;
}

static om_status partition(const om_onnx_model *model, const om_claim_options *options, om_arena *arena,
                           om_arena *scratch, om_partitioning *out, om_error *error)
{
    om_facts facts;
    OM_TRY(om_infer_facts(model, scratch, &facts, error));
    OM_TRY(om_find_needs(&facts, scratch, false, error));
    grouping p = {
        .claims = {.facts = &facts, .options = options, .arena = arena}, .graph = &model->graph, .scratch = scratch};
    out->nodes = OM_NEW(arena, om_placement, model->graph.n_nodes);
    out->elem_types = om_arena_copy(arena, facts.elem_types, (size_t)model->values.count * sizeof(int));
    if (!out->nodes || !out->elem_types || !prepare(&p, model->values.count))
        return om_no_memory(error);
    if (!options->standalone)
        OM_TRY(weigh_counts(&p, &facts, error));
    OM_TRY(group(&p, error));
    describe(&p, out);
    return OM_OK;
}

om_status om_partition(const om_onnx_model *model, const om_claim_options *options, om_arena *arena,
                       om_partitioning *out, om_error *error)
{
    om_arena scratch = {0};
    *out = (om_partitioning){0};
    om_status status = partition(model, options, arena, &scratch, out, error);
    om_arena_free(&scratch);
    return status;
}
