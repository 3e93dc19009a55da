/* Recurrent layers. The weight is packed once, and each step is one small product and a few passes over its result. */
#include <stdlib.h>
#include <string.h>

#include "kernels/dense.h"
#include "kernels/rows.h"

/* Some of the gates, as a linear layer on the hidden state. */
typedef struct {
    om_tensor in[3];
    om_call call;
    om_packed *packed;
} projection;

typedef struct {
    const om_float_rows *rows;
    int64_t batch, size;
    projection first, second; /* the second is for a GRU that resets before it multiplies */
    float *gates, *more, *reset, *cell;
} recurrence;

static om_status prepare(projection *p, const om_call *call, int first_gate, int gates, float *out)
{
    int64_t batch = call->out.type.dim[1], size = call->out.type.dim[2], width = gates * size;
    p->in[0].type = om_type_make(OM_F32, OM_INTS(batch, size));
    p->in[1] =
        (om_tensor){om_type_make(OM_F32, OM_INTS(width, size)), (float *)call->in[1].data + first_gate * size * size};
    p->in[2] = (om_tensor){om_type_make(OM_F32, OM_INTS(width)), (float *)call->in[2].data + first_gate * size};
    p->call = *call;
    p->call.kind = OM_LINEAR;
    p->call.in = p->in;
    p->call.n_in = OM_COUNT(p->in);
    p->call.out = (om_tensor){om_type_make(OM_F32, OM_INTS(batch, width)), out};
    om_weight_layout layout;
    return om_dense_layout(&p->call, &layout) ? om_pack(&layout, &p->in[1], call->pool, &p->packed, call->error)
                                              : OM_OK;
}

static om_status project(projection *p, const float *hidden)
{
    p->in[0].data = (float *)hidden;
    return om_run_dense(&p->call, p->packed, NULL);
}

static void zip(const recurrence *r, om_kind kind, float *out, const float *x, const float *y, int gates)
{
    r->rows->zip(kind, out, (om_row[]){{x, OM_F32, 1}, {y, OM_F32, 1}}, gates * r->size);
}

static void map(const recurrence *r, om_kind kind, float *out, const float *x, int gates)
{
    static const om_attrs none;
    r->rows->map(kind, &none, out, x, gates * r->size);
}

static void finish_lstm(const recurrence *r, float *gates, const float *fed, float *cell, float *hidden)
{
    float *admit = gates, *emit = admit + r->size, *keep = emit + r->size, *news = keep + r->size;
    zip(r, OM_ADD, gates, gates, fed, 4);
    map(r, OM_SIGMOID, gates, gates, 3);
    map(r, OM_TANH, news, news, 1);
    for (int64_t i = 0; i < r->size; i++)
        cell[i] = keep[i] * cell[i] + admit[i] * news[i];
    map(r, OM_TANH, hidden, cell, 1);
    zip(r, OM_MUL, hidden, hidden, emit, 1);
}

static om_status finish_gru(recurrence *r, const float *fed, const float *before, float *hidden)
{
    bool after = !r->second.call.kind;
    int64_t size = r->size, pitch = (2 + after) * size;
    for (int64_t b = 0; b < r->batch; b++) {
        float *gates = r->gates + b * pitch;
        zip(r, OM_ADD, gates, gates, fed + 3 * b * size, 2);
        map(r, OM_SIGMOID, gates, gates, 2);
        zip(r, OM_MUL, (after ? r->more : r->reset) + b * size, gates + size,
            after ? gates + 2 * size : before + b * size, 1);
    }
    if (!after)
        OM_TRY(project(&r->second, r->reset));
    for (int64_t b = 0; b < r->batch; b++) {
        float *candidate = r->more + b * size;
        zip(r, OM_ADD, candidate, candidate, fed + (3 * b + 2) * size, 1);
        map(r, OM_TANH, candidate, candidate, 1);
        for (int64_t i = 0; i < size; i++)
            hidden[b * size + i] = candidate[i] + r->gates[b * pitch + i] * (before[b * size + i] - candidate[i]);
    }
    return OM_OK;
}

static om_status step(recurrence *r, om_recurrence_kind kind, const float *fed, const float *before, float *hidden)
{
    OM_TRY(project(&r->first, before));
    if (kind == OM_GRU_RESET_BEFORE || kind == OM_GRU_RESET_AFTER)
        return finish_gru(r, fed, before, hidden);
    for (int64_t at = 0; at < r->batch * r->size; at += r->size) {
        if (kind == OM_LSTM_CELL) {
            finish_lstm(r, r->gates + 4 * at, fed + 4 * at, r->cell + at, hidden + at);
        } else {
            zip(r, OM_ADD, hidden + at, r->gates + at, fed + at, 1);
            map(r, kind == OM_RNN_TANH ? OM_TANH : OM_RELU, hidden + at, hidden + at, 1);
        }
    }
    return OM_OK;
}

static om_status recur(recurrence *r, const om_call *call)
{
    om_recurrence_kind kind = (om_recurrence_kind)call->attr->mode;
    int64_t steps = call->in[0].type.dim[0], count = r->batch * r->size;
    int gates = om_gate_count(kind);
    const float *fed = call->in[0].data, *before = call->in[3].data;
    float *out = call->out.data;
    r->more = r->gates + gates * count;
    r->reset = r->more + count;
    r->cell = out + steps * count;
    OM_TRY(prepare(&r->first, call, 0, gates - (kind == OM_GRU_RESET_BEFORE), r->gates));
    if (kind == OM_GRU_RESET_BEFORE)
        OM_TRY(prepare(&r->second, call, 2, 1, r->more));
    if (kind == OM_LSTM_CELL)
        memcpy(r->cell, before + count, (size_t)count * sizeof *out);
    for (int64_t t = 0; t < steps; before = out + t * count, t++)
        OM_TRY(step(r, kind, fed + t * gates * count, before, out + t * count));
    return OM_OK;
}

om_status om_run_recurrent(const om_call *call)
{
    recurrence r = {OM_FOR_ISA(om_float_rows, call->isa), call->out.type.dim[1], call->out.type.dim[2]};
    r.gates =
        malloc((size_t)((om_gate_count((om_recurrence_kind)call->attr->mode) + 2) * r.batch * r.size) * sizeof(float));
    om_status status = r.gates ? recur(&r, call) : om_no_memory(call->error);
    om_packed_destroy(r.first.packed);
    om_packed_destroy(r.second.packed);
    free(r.gates);
    return status;
}

om_status om_run_result(const om_call *call)
{
    size_t size = om_type_bytes(&call->out.type);
    size_t offset = call->attr->index ? om_type_bytes(&call->in[0].type) - size : 0;
    memcpy(call->out.data, (const char *)call->in[0].data + offset, size);
    return OM_OK;
}
