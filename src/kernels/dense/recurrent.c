/* Recurrent layers. Each step is a product of the hidden state and the packed weight, and one pass over its result. */
#include <string.h>

#include "kernels/dense/methods.h"

/* A step with fewer multiply-adds is over before another thread could join in. */
enum { SHARED_STEP = 1 << 20 };

typedef struct recurrence {
    const om_inner *inner;
    const om_packed *packed;
    om_pool *pool;
    int64_t batch, size, width; /* the last is that of all the gates */
    float *product;             /* [batch, width] */
    const float *state;         /* [batch, size]: what is being multiplied, */
    int64_t group;              /* and by which group of the weight */
    bool backward;              /* every other step starts with the panels that the last one left in the cache */
} recurrence;

/* A GRU that resets the state before it is multiplied takes its gates one by one. */
bool om_recurrent_layout(const om_call *call, om_weight_layout *out)
{
    out->form = OM_PANELS_TRANSPOSED;
    out->groups = call->attr->mode == OM_GRU_RESET_BEFORE ? om_gate_count(OM_GRU_RESET_BEFORE) : 1;
    out->outputs = (int32_t)(call->in[1].type.dim[0] / out->groups);
    out->inputs = (int32_t)call->in[1].type.dim[1];
    return true;
}

static void multiply_panels(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    const recurrence *r = context;
    const int64_t panel = r->inner->panel, outputs = r->packed->layout.outputs;
    om_strip s = {.b_row = panel, .c_row = r->width, .depth = r->size};
    for (int64_t i = begin; i < end; i++) {
        const int64_t column = (r->backward ? begin + end - 1 - i : i) * panel;
        s.b = r->packed->data + r->group * r->packed->pitch + column * r->size;
        s.columns = OM_MIN(panel, outputs - column);
        s.ahead.address = (uintptr_t)r->state;
        for (int64_t row = 0; row < r->batch; row += OM_STRIP) {
            s.a = (om_matrix){r->state + row * r->size, r->size, 1};
            s.c = r->product + row * r->width + r->group * outputs + column;
            s.rows = OM_MIN(OM_STRIP, r->batch - row);
            r->inner->multiply(&s);
        }
    }
}

static void multiply(recurrence *r, const float *state, int64_t group)
{
    r->state = state;
    r->group = group;
    om_parallel_for(r->pool, om_divide_up(r->packed->layout.outputs, r->inner->panel), 1, multiply_panels, r);
}

static void for_each_sequence(const recurrence *r, om_cell_step s, void (*apply)(const om_cell_step *))
{
    for (int64_t b = 0; b < r->batch; b++) {
        apply(&s);
        s.product += r->width;
        s.fed += r->width;
        s.before += r->size;
        s.hidden += r->size;
        s.cell = s.cell ? s.cell + r->size : NULL;
    }
}

static om_status recur(const om_call *call, const om_packed *packed)
{
    const om_type *fed = &call->in[0].type;
    recurrence r = {
        om_inner_for((om_isa)packed->layout.isa), packed, NULL, fed->dim[1], packed->layout.inputs, fed->dim[2]};
    r.pool = OM_MAX(r.batch, OM_STRIP) * r.width >= SHARED_STEP / r.size ? call->pool : NULL;
    r.product = om_scratch_get(call->scratch, (size_t)(r.batch * r.width) * sizeof(float));
    if (!r.product)
        return om_no_memory(call->error);

    const int64_t count = r.batch * r.size;
    om_cell_step s = {call->attr,       r.size,           r.product,     call->in[0].data,
                      call->in[2].data, call->in[3].data, call->out.data};
    if (call->attr->mode == OM_LSTM_CELL)
        s.cell = memcpy(s.hidden + fed->dim[0] * count, s.before + count, (size_t)count * sizeof(float));
    for (int64_t t = 0; t < fed->dim[0]; t++) {
        multiply(&r, s.before, 0);
        if (call->attr->mode == OM_GRU_RESET_BEFORE) {
            multiply(&r, s.before, 1);
            for_each_sequence(&r, s, r.inner->reset_state);
            multiply(&r, s.hidden, 2);
        }
        for_each_sequence(&r, s, r.inner->finish_step);
        r.backward = !r.backward;
        s.before = s.hidden;
        s.hidden += count;
        s.fed += r.batch * r.width;
    }
    return OM_OK;
}

om_status om_run_recurrent(const om_call *call)
{
    if (call->packed)
        return recur(call, call->packed);
    om_weight_layout layout;
    om_packed *packed = NULL;
    om_dense_layout(call, &layout);
    OM_TRY(om_pack(&layout, &call->in[1], call->pool, &packed, call->error));
    om_status status = recur(call, packed);
    om_packed_destroy(packed);
    return status;
}

om_status om_run_result(const om_call *call)
{
    size_t size = om_type_bytes(&call->out.type);
    size_t offset = call->attr->index ? om_type_bytes(&call->in[0].type) - size : 0;
    memcpy(call->out.data, (const char *)call->in[0].data + offset, size);
    return OM_OK;
}
