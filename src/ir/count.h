/* Sizes that come from data.
 *
 * A count is an atom of a size, like a symbol, whose value is the result of an op: its *witness*. It has a bound, so
 * the padding pass can give it room, and a graph with counts runs only once that has made it static.
 *
 * Nothing can be asked of a count before the call. So what would be a guard becomes a check that the program makes as
 * it runs, and code that would freeze one fails. */
#ifndef OM_IR_COUNT_H
#define OM_IR_COUNT_H

#include "ir/guard.h"

/* The size that the single integer `value` holds, which lies from 0 to `most`. Its hint is `most`. */
om_size om_size_from_data(om_graph *g, om_value value, om_size most);
/* The same as a count, even if an expression over other sizes is known for it. */
om_size om_new_count(om_graph *g, om_value value, om_size most);
/* The int32 positions at which a bool vector is true. */
om_value om_non_zero(om_graph *g, om_value mask);

/* Fails the call, with the node's name and `message`, where the single bool `broken` is true. */
void om_fail_at_run_time(om_graph *g, om_value broken, const char *message);

/* A node in a branch or round that runs unasked may have any sizes when that is not taken. Its origin keeps the
 * condition, so that what passes ask of its ops is checked only then. Call this whenever the origin has been set. */
void om_note_taken(om_graph *g);
/* An op that nodes under different conditions share must hold to its checks always. */
void om_note_shared(om_graph *g, om_value op);
/* The witness of the current origin's condition, or -1. */
int om_taken_witness(const om_graph *g);

/* The call fails unless the condition holds, provided that the witness numbered `when` is true or that is -1. */
typedef struct om_run_time_check {
    om_condition condition;
    int when;
    const char *message;
} om_run_time_check;

int om_check_count(const om_graph *g);
om_run_time_check om_check_at(const om_graph *g, int index);

/* Passes keep only what outputs reach, so after lowering the witnesses become the last outputs, in order. None depends
 * on a later one. The padding pass takes them away. */
void om_add_witness_outputs(om_graph *g);
int om_witness_count(const om_graph *g);
om_value om_witness(const om_graph *g, int number);
void om_forget_witnesses(om_graph *g);

/* Whether one of its sizes comes from data, or it holds such a size. */
bool om_has_count(om_value value);

#endif
