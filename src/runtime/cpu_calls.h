/* The calls that no engine can serve, and that the plugin hands to ONNX Runtime's CPU provider. */
#ifndef OM_RUNTIME_CPU_CALLS_H
#define OM_RUNTIME_CPU_CALLS_H

#include <stdatomic.h>

#include "runtime/unit.h"

enum { OM_REMEMBERED_REFUSALS = 8 };

/* Starts as {0}. It is under the unit's lock, which only om_cpu_calls_describe wants held. */
typedef struct om_cpu_calls {
    int64_t count;
    om_error cause; /* the first, which has been warned of */
    /* The latest variants that passed a limit. Finding that out again could take longer than the call. */
    struct {
        om_digest key;
        om_error error;
    } refusals[OM_REMEMBERED_REFUSALS];
    _Atomic int64_t n_refusals;
} om_cpu_calls;

/* Counts `count` calls, and warns of the first cause. */
void om_cpu_calls_add(om_cpu_calls *calls, om_unit *unit, int count, const om_error *cause);

void om_cpu_calls_remember(om_cpu_calls *calls, om_unit *unit, const om_tensor *inputs, const om_error *refusal);
/* Fails as these inputs did before, if that is remembered. */
om_status om_cpu_calls_recall(om_cpu_calls *calls, om_unit *unit, const om_tensor *inputs, om_error *error);

/* Appends members to the partition's JSON. */
void om_cpu_calls_describe(const om_cpu_calls *calls, om_text *out);

#endif
