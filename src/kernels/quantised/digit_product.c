/* A few rows of floats times a quantised weight, which is what decoding a token is. The time goes into reading the
 * weight, so it is read once, as codes, and multiplied in integers by the digits of the floats. Each float is rounded
 * to within 2^-23 of the largest in its run, which is as much as a float32 sum of that run would lose. */
#include "kernels/dense/methods.h"

enum { FEW_ROWS = 4, TASK_WORDS = 1 << 14 };

typedef struct digit_product {
    const om_call *call;
    const om_inner *inner;
    const om_code_loops *loops;
    const om_packed *packed;
    const om_epilogue *epilogue;
    int64_t rows;
    om_digits a[FEW_ROWS];
} digit_product;

static void multiply_panels(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    const digit_product *p = context;
    const int64_t panel = p->inner->panel, outputs = p->packed->layout.outputs;
    const int64_t first = begin * panel, last = OM_MIN(end * panel, outputs);
    for (int64_t column = first; column < last; column += panel)
        for (int64_t row = 0; row < p->rows; row++)
            p->loops->multiply_digits((float *)p->call->out.data + row * outputs + column, &p->a[row],
                                      &p->packed->codes, column, OM_MIN(panel, last - column));
    om_finish_stacked(p->call, p->inner, p->epilogue, 0, p->rows, first, last - first);
}

bool om_dense_digits(const om_call *call, const om_packed *packed, const om_epilogue *epilogue)
{
    const om_isa isa = (om_isa)packed->layout.isa;
    const int64_t depth = packed->layout.inputs, outputs = packed->layout.outputs;
    digit_product p = {call, om_inner_for(isa), om_code_loops_for(isa), packed, epilogue};
    p.rows = om_type_count(&call->out.type) / outputs;
    const int64_t run = OM_MIN(packed->codes.block, OM_LONGEST_DIGIT_RUN), runs = om_divide_up(depth, run);
    const int64_t pitch = om_round_up(depth, OM_MAX_LANES) + OM_MAX_LANES;
    const int64_t row_size = runs * (int64_t)sizeof(om_digit_run) + OM_DIGITS * pitch;
    char *memory = p.rows <= FEW_ROWS ? om_scratch_get(call->scratch, (size_t)(p.rows * row_size)) : NULL;
    for (int64_t row = 0; memory && row < p.rows; row++) {
        om_digit_run *own = (om_digit_run *)(memory + row * row_size);
        p.a[row] = (om_digits){run, pitch, (int8_t *)(own + runs), own};
        if (!p.loops->to_digits(&p.a[row], (const float *)call->in[0].data + row * depth, depth))
            return false;
    }
    if (memory)
        om_parallel_for(call->pool, om_divide_up(outputs, p.inner->panel),
                        om_divide_up(TASK_WORDS, p.inner->panel * packed->codes.words), multiply_panels, &p);
    return memory != NULL;
}
