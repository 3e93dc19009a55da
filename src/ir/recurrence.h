/* Recurrent layers: the op that runs all the steps, and one step written out in plain ops. */
#ifndef OM_IR_RECURRENCE_H
#define OM_IR_RECURRENCE_H

#include "ir/build.h"

/* Each [..., batch, size]. Only an LSTM reads or changes the cell. */
typedef struct om_recurrent_state {
    om_value hidden, cell;
} om_recurrent_state;

#define OM_USUAL_LSTM_ACTIVATIONS OM_INTS(OM_SIGMOID, OM_TANH, OM_TANH)

/* One direction of a layer. OM_RECURRENT has none of the variations, which come after the gap. */
typedef struct om_recurrence {
    om_recurrence_kind kind;
    int64_t size;
    om_value weight, bias; /* as OM_RECURRENT's; the bias may be NULL */
    om_ints activations;
    double alpha, beta;

    om_value peepholes; /* [3 * size], or NULL */
    bool input_forget;
    /* Each may be NULL. The first takes the place of `activations`, and the second that of the weight. */
    om_value (*activate)(om_graph *g, const void *context, int which, om_value x);
    om_value (*project)(om_graph *g, const void *context, om_value hidden);
    const void *context;
} om_recurrence;

/* Those of an OM_RECURRENT. */
om_recurrence om_recurrence_of(om_value op);
om_recurrent_state om_initial_state(om_graph *g, om_value op);

om_recurrent_state om_recurrent_step(om_graph *g, const om_recurrence *r, om_value fed, om_recurrent_state before);

/* The OM_RECURRENT for a float32 layer without variations. */
om_value om_recur(om_graph *g, const om_recurrence *r, om_value fed, om_recurrent_state initial);
/* Its hidden states, and an LSTM's last cell. */
om_value om_recurrent_result(om_graph *g, om_value op, om_recurrence_kind kind, int index);

/* Where `fed` is the product of [steps, batch, features] with constants, that OM_LINEAR's input in this shape. Else
 * NULL. */
om_value om_projected_input(om_graph *g, om_value fed, om_value *linear);
/* Whether the activation of its gates reaches 0 and 1, which om_pause_lstm needs. An OM_RECURRENT's does. */
bool om_can_pause_lstm(const om_recurrence *r);
/* What to feed an LSTM so that it keeps its cell wherever `running`, which is [steps, batch or 1, 1], is false. */
om_value om_pause_lstm(om_graph *g, om_value fed, om_value running);

#endif
