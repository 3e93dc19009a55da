/* Matrix products, cut into blocks that fit the caches. Every element is summed in an order that depends on the
 * shapes alone, so the number of threads never changes a result. */
#ifndef OM_KERNELS_DENSE_PRODUCT_H
#define OM_KERNELS_DENSE_PRODUCT_H

#include "kernels/quantised/codes.h"

/* C [rows, columns] = A [rows, depth] B [depth, columns], then the epilogue. */
typedef struct om_product {
    const om_inner *inner;
    int64_t rows, columns, depth;
    om_matrix a, b;
    bool a_packed, b_packed;          /* in strips or panels of the whole depth; the strides are then unused */
    const om_window_geometry *window; /* if set, b.data is an image, to be unfolded */
    const om_codes *codes;            /* if set, these are B, which `loops` expands a block at a time */
    const om_code_loops *loops;
    float *c;
    int64_t c_row;
    const om_epilogue *epilogue; /* may be NULL */
    int64_t batch, first_row;    /* where C lies in the result, for the epilogue */
} om_product;

/* The floats of working memory that one thread needs. */
#define OM_PRODUCT_WORK ((int64_t)256 * 128)

/* Computes it all on this thread. `work` may be NULL if B is packed. */
void om_multiply(const om_product *product, float *work);

/* Moves a copy of the first product of a batch to product `index`. */
typedef void om_product_locator(const void *context, int64_t index, om_product *product);

om_status om_multiply_batch(const om_call *call, const om_product *first, int64_t count, om_product_locator *locate,
                            const void *context);

/* Whether a product of plain matrices of this size is handed to call->sgemm. */
bool om_suits_sgemm(const om_call *call, int64_t rows, int64_t columns, int64_t depth);

/* The call's pool, or NULL if so many multiply-adds would not repay waking it. */
static inline om_pool *om_pool_for(const om_call *call, double work)
{
    return work < 200000 ? NULL : call->pool;
}

/* Where part `index` starts, when `size` items are cut into `parts` nearly equal multiples of `unit`. */
static inline int64_t om_part_start(int64_t size, int64_t unit, int64_t parts, int64_t index)
{
    return OM_MIN(size, om_divide_up(size, unit) * index / parts * unit);
}

/* Whether threads would sit idle for a good share of a loop over `tasks` equal tasks. */
static inline bool om_is_lopsided(int64_t tasks, int64_t threads)
{
    return tasks % threads != 0 && tasks < 8 * threads;
}

#endif
