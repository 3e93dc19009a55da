/* What a recurrent layer does to one sequence's gates in a step. */
#ifndef OM_KERNELS_DENSE_CELL_SIMD_H
#define OM_KERNELS_DENSE_CELL_SIMD_H

#include "kernels/dense/lanes_simd.h"
#include "kernels/simd_math.h"

/* These read the lanes from `i` on of gate `gate`. */
OM_INLINE om_vec gate_of(const om_cell_step *s, const float *gates, int gate, int64_t i)
{
    return load_up_to(gates + gate * s->size + i, s->size - i);
}

OM_INLINE om_vec recurred(const om_cell_step *s, int gate, int64_t i)
{
    return gate_of(s, s->product, gate, i) + gate_of(s, s->bias, gate, i);
}

OM_INLINE om_vec summed(const om_cell_step *s, int gate, int64_t i)
{
    return recurred(s, gate, i) + gate_of(s, s->fed, gate, i);
}

OM_INLINE om_vec activated(const om_cell_step *s, int which, om_vec x)
{
    return om_vec_activation((om_kind)s->attr->activations.at[which], x, (float)s->attr->alpha, (float)s->attr->beta,
                             OM_GELU_EXACT);
}

OM_INLINE om_vec opened(const om_cell_step *s, int gate, int64_t i)
{
    return activated(s, OM_OF_GATES, summed(s, gate, i));
}

OM_INLINE om_vec next_lstm(const om_cell_step *s, int64_t i)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    om_vec news = opened(s, INPUT, i) * activated(s, OM_OF_CANDIDATE, summed(s, CANDIDATE, i));
    om_vec cell = om_vec_fma(opened(s, FORGET, i), gate_of(s, s->cell, 0, i), news);
    store_up_to(s->cell + i, cell, s->size - i);
    return opened(s, OUTPUT, i) * activated(s, OM_OF_CELL, cell);
}

enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

OM_INLINE om_vec next_gru(const om_cell_step *s, int64_t i)
{
    om_vec memory = recurred(s, GRU_CANDIDATE, i);
    if (s->attr->mode == OM_GRU_RESET_AFTER)
        memory *= opened(s, GRU_RESET, i);
    om_vec candidate = activated(s, OM_OF_CANDIDATE, memory + gate_of(s, s->fed, GRU_CANDIDATE, i));
    return om_vec_fma(opened(s, GRU_UPDATE, i), gate_of(s, s->before, 0, i) - candidate, candidate);
}

static void finish_step(const om_cell_step *step)
{
    const om_cell_step s = *step; /* a copy, which the stores cannot alias */
    const int kind = s.attr->mode;
    for (int64_t i = 0; i < s.size; i += OM_LANES) {
        om_vec hidden = kind == OM_LSTM_CELL  ? next_lstm(&s, i)
                        : kind == OM_RNN_CELL ? opened(&s, 0, i)
                                              : next_gru(&s, i);
        store_up_to(s.hidden + i, hidden, s.size - i);
    }
}

static void reset_state(const om_cell_step *s)
{
    for (int64_t i = 0; i < s->size; i += OM_LANES)
        store_up_to(s->hidden + i, opened(s, GRU_RESET, i) * gate_of(s, s->before, 0, i), s->size - i);
}

#endif
