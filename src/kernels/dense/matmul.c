/* Matmul and linear, as batches of matrix products. */
#include <string.h>

#include "kernels/dense/methods.h"

int64_t om_broadcast_matrix(const om_type *operand, const om_type *out, int64_t index)
{
    int64_t found = 0, inside = 1;
    for (int own = operand->rank - 3, axis = out->rank - 3; own >= 0; own--, axis--) {
        if (operand->dim[own] != 1)
            found += index % out->dim[axis] * inside;
        inside *= operand->dim[own];
        index /= out->dim[axis];
    }
    return found;
}

static bool transposes_x(const om_call *call)
{
    return call->kind == OM_MATMUL && call->attr->transpose_x;
}

static bool transposes_y(const om_call *call)
{
    return call->kind == OM_LINEAR || call->attr->transpose_y;
}

/* The first product of the batch, without its data. */
static om_product describe(const om_call *call)
{
    const om_type *x = &call->in[0].type, *out = &call->out.type;
    om_product p = {.rows = out->rank > 1 ? out->dim[out->rank - 2] : 1,
                    .columns = out->dim[out->rank - 1],
                    .depth = x->dim[x->rank - 1 - transposes_x(call)]};
    p.a = transposes_x(call) ? (om_matrix){NULL, 1, p.rows} : (om_matrix){NULL, p.depth, 1};
    p.b = transposes_y(call) ? (om_matrix){NULL, 1, p.depth} : (om_matrix){NULL, p.columns, 1};
    p.c_row = p.columns;
    return p;
}

static bool has_one_y(const om_call *call, const om_product *p)
{
    return om_type_count(&call->in[1].type) == p->depth * p->columns;
}

bool om_matmul_layout(const om_call *call, om_weight_layout *out)
{
    om_product p = describe(call);
    /* Padding a narrow weight to a panel would multiply its size. */
    if (!has_one_y(call, &p) || p.columns < 4 ||
        om_suits_sgemm(call, om_type_count(&call->out.type) / p.columns, p.columns, p.depth))
        return false;
    out->form = transposes_y(call) ? OM_PANELS_TRANSPOSED : OM_PANELS;
    out->outputs = (int32_t)p.columns;
    out->inputs = (int32_t)p.depth;
    return true;
}

/* Rewrites the epilogue for a batch that is taken as one tall matrix, if its operands allow that. */
static bool stack_epilogue(const om_epilogue *epilogue, int64_t rows, om_epilogue *stacked)
{
    stacked->count = epilogue->count;
    for (int i = 0; i < epilogue->count; i++) {
        om_step step = epilogue->step[i];
        if (rows == 1)
            step.stride[1] = step.stride[0];
        if (step.stride[0] != rows * step.stride[1])
            return false;
        stacked->step[i] = step;
    }
    return true;
}

static void locate(const void *context, int64_t index, om_product *p)
{
    const om_call *call = context;
    p->a.data += om_broadcast_matrix(&call->in[0].type, &call->out.type, index) * p->rows * p->depth;
    p->b.data += om_broadcast_matrix(&call->in[1].type, &call->out.type, index) * p->depth * p->columns;
    p->c += index * p->rows * p->columns;
    p->batch = index;
}

void om_finish_stacked(const om_call *call, const om_inner *inner, const om_epilogue *epilogue, int64_t row,
                       int64_t rows, int64_t column, int64_t columns)
{
    const om_type *out = &call->out.type;
    const int64_t height = out->rank > 1 ? out->dim[out->rank - 2] : 1, width = out->dim[out->rank - 1];
    for (int64_t end = row + rows, lines; epilogue->count > 0 && row < end; row += lines) {
        lines = OM_MIN(height - row % height, end - row);
        float *data = (float *)call->out.data + row * width + column;
        inner->finish(epilogue, &(om_patch){data, lines, columns, width, {row / height, row % height, column}});
    }
}

om_status om_dense_matmul(const om_call *call, const om_packed *packed, const om_epilogue *epilogue)
{
    const bool quantised = packed && packed->layout.bits;
    if (quantised && om_suits_bytes(call, packed))
        return om_dense_bytes(call, NULL, packed, epilogue);
    if (quantised && om_dense_digits(call, packed, epilogue))
        return OM_OK;

    om_product p = describe(call);
    p.inner = om_inner_for(packed ? (om_isa)packed->layout.isa : call->isa);
    p.a.data = om_floats_of(&call->in[0]);
    p.b.data = packed ? packed->data : om_floats_of(&call->in[1]);
    p.b_packed = packed && !quantised;
    p.codes = quantised ? &packed->codes : NULL;
    p.loops = quantised ? om_code_loops_for((om_isa)packed->layout.isa) : NULL;
    p.c = call->out.data;
    p.epilogue = epilogue;

    int64_t count = om_type_count(&call->out.type) / (p.rows * p.columns);
    om_epilogue stacked;
    if (count > 1 && has_one_y(call, &p) && !transposes_x(call) && stack_epilogue(epilogue, p.rows, &stacked)) {
        p.rows *= count;
        p.epilogue = &stacked;
        count = 1;
    }
    return om_multiply_batch(call, &p, count, locate, call);
}

/* Integers of every width are multiplied as uint64, whose low bits are the wrapped result. */
typedef struct integer_job {
    const om_call *call;
    om_product p;
    const uint64_t *x, *y;
    uint64_t *sums; /* a row for each thread */
} integer_job;

static void multiply_integer_rows(void *context, int64_t begin, int64_t end, int thread)
{
    const integer_job *job = context;
    const om_product p = job->p;
    const om_tensor *in = job->call->in, *out = &job->call->out;
    uint64_t *sums = job->sums + thread * p.columns;
    for (int64_t row = begin; row < end; row++) {
        const uint64_t *x = job->x + om_broadcast_matrix(&in[0].type, &out->type, row / p.rows) * p.rows * p.depth;
        const uint64_t *y = job->y + om_broadcast_matrix(&in[1].type, &out->type, row / p.rows) * p.depth * p.columns;
        memset(sums, 0, (size_t)p.columns * sizeof *sums);
        for (int64_t k = 0; k < p.depth; k++) {
            uint64_t left = x[row % p.rows * p.a.row + k * p.a.column];
            for (int64_t j = 0; j < p.columns; j++)
                sums[j] += left * y[k * p.b.row + j * p.b.column];
        }
        char *to = (char *)out->data + (size_t)(row * p.columns) * om_dtype_size(out->type.dtype);
        om_convert_elements(out->type.dtype, to, OM_U64, sums, (size_t)p.columns);
    }
}

om_status om_dense_integer_matmul(const om_call *call)
{
    integer_job job = {.call = call, .p = describe(call)};
    const int64_t count = om_type_count(&call->out.type);
    om_pool *pool = om_pool_for(call, (double)count * (double)job.p.depth);
    size_t n_x = (size_t)om_type_count(&call->in[0].type), n_y = (size_t)om_type_count(&call->in[1].type);
    size_t n_sums = (size_t)(om_pool_threads(pool) * job.p.columns);
    uint64_t *wide = om_scratch_get(call->scratch, (n_x + n_y + n_sums) * sizeof *wide);
    if (!wide)
        return om_no_memory(call->error);
    if (job.p.depth > 0) {
        om_convert_elements(OM_U64, wide, call->in[0].type.dtype, call->in[0].data, n_x);
        om_convert_elements(OM_U64, wide + n_x, call->in[1].type.dtype, call->in[1].data, n_y);
    }
    job.x = wide;
    job.y = wide + n_x;
    job.sums = wide + n_x + n_y;
    om_parallel_for(pool, count / job.p.columns, 1, multiply_integer_rows, &job);
    return OM_OK;
}
