/* Einsum, as matrix products of its operands from left to right. */
#include "lower/ops/layers/layers.h"

#include <inttypes.h>
#include <string.h>

/* A label is a letter's code. The axes that an ellipsis stands for are labelled from the right: 0, 1, ... */
enum { LABEL_COUNT = 128 };

typedef struct term {
    om_value value;
    om_ints labels; /* one for each axis */
} term;

typedef struct equation {
    om_size size[LABEL_COUNT];
    int pending[LABEL_COUNT]; /* how often a label occurs in the operands not yet taken, and in the result */
    int ellipsis_rank;
} equation;

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static void push_ellipsis(om_ints *labels, int rank)
{
    for (int i = rank - 1; i >= 0; i--)
        om_push(labels, i);
}

/* Reads up to a comma, an arrow or the end. An ellipsis stands for `ellipsis_rank` axes. */
static om_ints parse_labels(om_graph *g, const char **cursor, int ellipsis_rank)
{
    om_ints labels = {0};
    bool seen_ellipsis = false;
    const char *p = *cursor;
    for (; *p && *p != ',' && *p != '-'; p++) {
        if (is_letter(*p)) {
            om_push(&labels, *p);
        } else if (strncmp(p, "...", 3) == 0 && !seen_ellipsis) {
            push_ellipsis(&labels, ellipsis_rank);
            seen_ellipsis = true;
            p += 2;
        } else if (*p != ' ') {
            om_fail(g, OM_INVALID, "a term of the equation holds something other than letters and one '...'");
        }
    }
    *cursor = p;
    return labels;
}

static term parse_operand(om_graph *g, equation *e, const char **cursor, om_value value)
{
    const char *start = *cursor;
    int ellipsis_rank = om_rank(value) - parse_labels(g, &start, 0).count;
    term t = {value, parse_labels(g, cursor, ellipsis_rank)};
    if (!OM_REQUIRE(g, t.labels.count == om_rank(value), "the equation gives %d labels to an operand that is %s",
                    t.labels.count, om_value_spell(value).text))
        return t;
    e->ellipsis_rank = OM_MAX(e->ellipsis_rank, ellipsis_rank);
    for (int i = 0; i < t.labels.count; i++) {
        int64_t label = t.labels.at[i];
        om_size size = om_size_of(value, i), known = e->pending[label]++ ? e->size[label] : size;
        om_sizes both = OM_SIZES(size);
        if (!om_broadcast_sizes(OM_SIZES(known), OM_SIZES(size), &both))
            om_fail(g, OM_INVALID, "one label of the equation has the sizes %s and %s", om_size_spell(known).text,
                    om_size_spell(size).text);
        e->size[label] = both.at[0];
    }
    return t;
}

static om_ints parse_result(om_graph *g, equation *e, const char *rest)
{
    om_ints labels = {0};
    if (strncmp(rest, "->", 2) == 0) {
        rest += 2;
        labels = parse_labels(g, &rest, e->ellipsis_rank);
    } else {
        push_ellipsis(&labels, e->ellipsis_rank);
        for (int c = 'A'; c <= 'z'; c++)
            if (e->pending[c] == 1)
                om_push(&labels, c);
    }
    if (*rest)
        om_fail(g, OM_INVALID, "the equation must have a term for each input, and may end in '->' and one more");
    for (int i = 0; i < labels.count; i++)
        if (e->pending[labels.at[i]]++ == 0 || om_ints_find(labels, labels.at[i]) != i)
            om_fail(g, OM_INVALID, "the equation's result repeats a label, or has one that no input has");
    return labels;
}

static om_sizes sizes_of(const equation *e, om_ints labels)
{
    om_sizes sizes = {0};
    for (int i = 0; i < labels.count; i++)
        om_sizes_push(&sizes, e->size[labels.at[i]]);
    return sizes;
}

static om_ints without(om_ints list, int index)
{
    return om_ints_join(om_ints_part(list, 0, index), om_ints_part(list, index + 1, list.count));
}

/* Drops the axes of size 1, so that nothing is left to broadcast. */
static term squeezed(om_graph *g, const equation *e, term t)
{
    for (int i = t.labels.count - 1; i >= 0; i--)
        if (om_is_unit(t.value, i))
            t.labels = without(t.labels, i);
    t.value = om_reshape(g, t.value, sizes_of(e, t.labels));
    return t;
}

/* Takes the diagonal for each label that occurs twice. */
static term distinct(om_graph *g, const equation *e, term t)
{
    for (int i = t.labels.count - 1; i > 0; i--) {
        int first = om_ints_find(t.labels, t.labels.at[i]);
        if (first == i)
            continue;
        om_size size = e->size[t.labels.at[i]];
        t.labels = without(t.labels, i);
        om_sizes merged = sizes_of(e, t.labels);
        merged.at[first] = om_size_mul(size, size);
        om_value square = om_reshape(g, om_move_axis(g, t.value, i, first + 1), merged);
        t.value = om_slice_axis(g, square, first, 0, size, om_pin(size) + 1);
    }
    return t;
}

/* Sums over the labels that neither `partner` nor anything later has. */
static term summed(om_graph *g, const equation *e, term t, om_ints partner)
{
    om_ints axes = {0}, kept = {0};
    for (int i = 0; i < t.labels.count; i++) {
        if (e->pending[t.labels.at[i]] || om_ints_find(partner, t.labels.at[i]) >= 0)
            om_push(&kept, t.labels.at[i]);
        else
            om_push(&axes, i);
    }
    return (term){om_reduce(g, OM_REDUCE_SUM, t.value, axes, false), kept};
}

/* With its axes in the order of `labels`, which may have others too, and then reshaped. */
static om_value arranged(om_graph *g, term t, om_ints labels, om_sizes shape)
{
    om_ints perm = {0};
    for (int i = 0; i < labels.count; i++)
        if (om_ints_find(t.labels, labels.at[i]) >= 0)
            om_push(&perm, om_ints_find(t.labels, labels.at[i]));
    return om_reshape(g, om_transpose(g, t.value, perm), shape);
}

static om_value as_matrices(om_graph *g, const equation *e, term t, om_ints batch, om_ints rows, om_ints columns)
{
    om_sizes shape = batch.count ? OM_SIZES(om_sizes_product(sizes_of(e, batch))) : (om_sizes){0};
    om_sizes_push(&shape, om_sizes_product(sizes_of(e, rows)));
    om_sizes_push(&shape, om_sizes_product(sizes_of(e, columns)));
    return arranged(g, t, om_ints_join(batch, om_ints_join(rows, columns)), shape);
}

static term contracted(om_graph *g, const equation *e, term a, term b)
{
    a = summed(g, e, a, b.labels);
    b = summed(g, e, b, a.labels);
    om_ints batch = {0}, rows = {0}, inner = {0}, columns = {0};
    for (int i = 0; i < a.labels.count; i++) {
        int64_t label = a.labels.at[i];
        om_push(om_ints_find(b.labels, label) < 0 ? &rows : e->pending[label] ? &batch : &inner, label);
    }
    for (int i = 0; i < b.labels.count; i++)
        if (om_ints_find(a.labels, b.labels.at[i]) < 0)
            om_push(&columns, b.labels.at[i]);
    om_value left = as_matrices(g, e, a, batch, rows, inner), right = as_matrices(g, e, b, batch, inner, columns);
    om_value product = inner.count ? om_matmul(g, left, right) : om_mul(g, left, right);
    om_ints labels = om_ints_join(batch, om_ints_join(rows, columns));
    return (term){om_reshape(g, product, sizes_of(e, labels)), labels};
}

static term take(om_graph *g, equation *e, term t)
{
    for (int i = 0; i < t.labels.count; i++)
        e->pending[t.labels.at[i]]--;
    return distinct(g, e, squeezed(g, e, t));
}

static void lower_einsum(om_graph *g, const om_node *n)
{
    const char *cursor = om_attr_string(g, n, "equation", "");
    int count = OM_MAX(om_input_count(n), 1);
    term *terms = OM_GRAPH_NEW(g, term, count);
    equation e = {0};
    for (int i = 0; i < count && !om_failed(g); i++) {
        if (i > 0 && OM_REQUIRE(g, *cursor == ',', "the equation has fewer terms than the %d inputs", count))
            cursor++;
        terms[i] = parse_operand(g, &e, &cursor, om_input(g, n, i));
    }
    om_ints result = parse_result(g, &e, cursor);
    if (!terms || om_failed(g))
        return;
    term product = take(g, &e, terms[0]);
    for (int i = 1; i < count && !om_failed(g); i++)
        product = contracted(g, &e, product, take(g, &e, terms[i]));
    om_set_output(g, n, 0, arranged(g, summed(g, &e, product, (om_ints){0}), result, sizes_of(&e, result)));
}

const om_onnx_op om_einsum_ops[] = {
    {"Einsum", 12, lower_einsum, .dtypes = OM_NUMERIC, .inputs = OM_VARIADIC, .attributes = "equation"},
    {0},
};
