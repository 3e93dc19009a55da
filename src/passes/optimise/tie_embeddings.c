/* matmul(x, W)  ->  linear(x, E), where the graph also looks up rows of E, and W has the very bytes of E transposed.
 * Exporters write a language model's tied output layer as a second copy of its embedding. */
#include "passes/optimise/optimise.h"

#include <string.h>

enum { BLOCK = 64 };

static bool is_table(om_value x)
{
    return x->weight && om_rank(x) == 2 && om_is_float(om_dtype_of(x));
}

static inline bool same_transposed(const char *a, const char *b, size_t rows, size_t columns, size_t size)
{
    for (size_t first = 0; first < rows; first += BLOCK)
        for (size_t column = 0; column < columns; column++)
            for (size_t row = first; row < OM_MIN(first + BLOCK, rows); row++)
                if (memcmp(a + (row * columns + column) * size, b + (column * rows + row) * size, size) != 0)
                    return false;
    return true;
}

static bool is_transposed(om_value x, om_value table)
{
    if (x->kind == OM_TRANSPOSE)
        return x->in[0] == table;
    if (!is_table(x) || om_dtype_of(x) != om_dtype_of(table) || om_dim(x, 0) != om_dim(table, 1) ||
        om_dim(x, 1) != om_dim(table, 0))
        return false;
    size_t rows = (size_t)om_dim(table, 0), columns = (size_t)om_dim(table, 1), size = om_dtype_size(om_dtype_of(x));
    const char *a = table->weight->data, *b = x->weight->data;
    return size == sizeof(float) ? same_transposed(a, b, rows, columns, sizeof(float))
                                 : same_transposed(a, b, rows, columns, size);
}

static om_value tie(om_pass *p, om_value op)
{
    om_value table = p->context;
    bool is_plain = op->kind == OM_MATMUL && !op->attr->transpose_x && !op->attr->transpose_y;
    return is_plain && is_transposed(op->in[1], table) ? om_linear(p->g, op->in[0], table, NULL) : NULL;
}

void om_tie_embeddings(om_graph *g)
{
    static const om_named_rule rules[] = {{"tie_embeddings", tie}, {0}};
    om_schedule schedule = om_schedule_create(g);
    om_value largest = NULL;
    for (int i = 0; i < schedule.count; i++) {
        om_value op = schedule.at[i];
        if (om_is(op, OM_GATHER) && is_table(op->in[0]) && (!largest || om_count(op->in[0]) > om_count(largest)))
            largest = op->in[0];
    }
    om_schedule_free(&schedule);
    if (largest)
        om_rewrite(g, rules, largest);
}
