/* TfIdfVectorizer on token numbers. Each window of the input is compared with every n-gram of the pool. */
#include <math.h>

#include "lower/lowering.h"

enum { LARGEST_POOL = 4096, LONGEST_SKIP = 16, LONGEST_GRAM = 16 }; /* beyond which the CPU's hash table is cheaper */

static const om_onnx_attr *list(om_graph *g, const om_node *n, const char *name)
{
    const om_onnx_attr *attr = om_attr(g, n, name, OM_ONNX_ATTR_INTS);
    return OM_REQUIRE(g, attr && attr->count, "the attribute '%s' is missing or empty", name) ? attr : NULL;
}

/* How often each of `grams` [count, length] occurs in each row of x, with its tokens `step` apart. */
static om_value occurrences(om_graph *g, om_value x, om_value grams, int64_t step, double foreign)
{
    int64_t length = om_dim(grams, 1);
    om_value padded = om_unsqueeze(g, om_pad_axis(g, x, 1, 0, step * (length - 1), foreign), 2), found = NULL;
    for (int64_t k = 0; k < length; k++) {
        om_value same = om_binary(g, OM_EQUAL, om_narrow(g, padded, 1, k * step, om_size_of(x, 1)),
                                  om_squeeze(g, om_narrow(g, grams, 1, k, 1), 1));
        found = k ? om_binary(g, OM_LOGICAL_AND, found, same) : same;
    }
    return om_reduce(g, OM_REDUCE_SUM, om_cast(g, found, OM_I32), OM_INTS(1), false);
}

/* [rows, n-grams], in the order of the pool. */
static om_value count_grams(om_graph *g, const om_node *n, om_value x)
{
    const om_onnx_attr *pool = list(g, n, "pool_int64s"), *starts = list(g, n, "ngram_counts");
    int64_t shortest = om_attr_size(g, n, "min_gram_length", 0), longest = om_attr_size(g, n, "max_gram_length", 0);
    int64_t skips = om_attr_int(g, n, "max_skip_count", 0), foreign = 0;
    for (int i = 0; pool && i < pool->count; i++)
        foreign = OM_MIN(foreign, pool->ints[i] - 1);
    om_value all = om_fill(g, OM_I32, OM_SIZES(om_size_of(x, 0), 0), 0);
    for (int length = 1; pool && starts && length <= starts->count; length++) {
        int64_t begin = starts->ints[length - 1], end = length < starts->count ? starts->ints[length] : pool->count;
        if (!OM_REQUIRE(g, begin >= 0 && begin <= end && end <= pool->count && (end - begin) % length == 0,
                        "'ngram_counts' does not divide the pool into whole %d-grams", length))
            break;
        int64_t count = (end - begin) / length;
        om_value grams = om_const_ints(g, om_dtype_of(x), OM_INTS(count, length), pool->ints + begin);
        om_value total = om_fill(g, OM_I32, OM_SIZES(om_size_of(x, 0), count), 0);
        for (int64_t skip = 0; length >= shortest && length <= longest && skip <= (length > 1 ? skips : 0); skip++)
            total = om_add(g, total, occurrences(g, x, grams, skip + 1, (double)foreign));
        all = om_concat2(g, all, total, 1);
    }
    return all;
}

static void lower_tf_idf(om_graph *g, const om_node *n)
{
    enum { TF, IDF, TF_IDF };
    static const char *const modes[] = {"TF", "IDF", "TFIDF", NULL};
    int mode = om_attr_choice(g, n, "mode", modes);
    om_value x = om_ranked_input(g, n, 0, 0, 2), weights = mode == TF ? NULL : om_attr_vector(g, n, "weights");
    om_value counts = count_grams(g, n, om_with_rank(g, x, 2));
    const om_onnx_attr *columns = list(g, n, "ngram_indexes");
    int64_t last = 0;
    for (int i = 0; columns && i < columns->count; i++)
        if (OM_REQUIRE(g, columns->ints[i] >= 0 && columns->ints[i] < OM_MAX_EXACT_INTEGER,
                       "'ngram_indexes' holds a column that is out of range"))
            last = OM_MAX(last, columns->ints[i]);
    if (!columns || om_failed(g))
        return;
    om_value y =
        om_scatter(g, om_fill(g, OM_I32, OM_SIZES(om_size_of(counts, 0), last + 1), 0),
                   om_const_ints(g, OM_I32, OM_INTS(columns->count), columns->ints), counts, 1, OM_SCATTER_ADD);
    y = om_cast(g, mode == IDF ? om_binary_scalar(g, OM_MINIMUM, y, 1) : y, OM_F32);
    y = weights && om_count(weights) ? om_mul(g, y, om_narrow(g, weights, 0, 0, last + 1)) : y;
    om_set_output(g, n, 0, om_rank(x) < 2 ? om_squeeze(g, y, 0) : y);
}

/* ONNX's reference gives each column a weight, and ONNX Runtime 1.32 each n-gram of the pool. */
static bool weights_are_ambiguous(const om_node *n)
{
    const om_onnx_attr *weights = om_attr(NULL, n, "weights", OM_ONNX_ATTR_FLOATS);
    const om_onnx_attr *columns = om_attr(NULL, n, "ngram_indexes", OM_ONNX_ATTR_INTS);
    for (int i = 0; weights && columns && i < OM_MIN(weights->count, columns->count); i++) {
        int64_t column = columns->ints[i];
        if (column < 0 || column >= weights->count || weights->floats[column] != weights->floats[i])
            return true;
    }
    return false;
}

static const char *refuse_tf_idf(const om_node *n)
{
    const om_onnx_attr *pool = om_attr(NULL, n, "pool_int64s", OM_ONNX_ATTR_INTS);
    if (!pool || om_has_attr(n, "pool_strings"))
        return "Core ML has no operators on text";
    for (int i = 0; i < pool->count; i++)
        if (fabs((double)pool->ints[i]) >= OM_MAX_EXACT_INTEGER)
            return "its pool holds an integer beyond 2^24, which Core ML would round";
    if (weights_are_ambiguous(n))
        return "runtimes disagree on whether its weights follow the pool or 'ngram_indexes'";
    bool is_small = pool->count <= LARGEST_POOL && om_attr_int(NULL, n, "max_skip_count", 0) <= LONGEST_SKIP &&
                    om_attr_int(NULL, n, "max_gram_length", 0) <= LONGEST_GRAM;
    return is_small ? NULL : "comparing each token with so many n-grams would cost more than the cut";
}

const om_onnx_op om_ngram_ops[] = {
    {"TfIdfVectorizer", 9, lower_tf_idf, .refuse = refuse_tf_idf, .result = om_yields_dtype_or_float,
     .note = "integer tokens, up to 4,096 in the pool; n-grams and skips of up to 16", .inputs = 1,
     .attributes = "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s "
                   "pool_strings weights"},
    {0},
};
