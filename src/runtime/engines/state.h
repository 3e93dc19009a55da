/* What a stateful model keeps between calls: the contents of each of its states, in our memory or in Core ML's.
 * It borrows nothing, so it serves any function, of any open file, whose states have the same names and types. */
#ifndef OM_RUNTIME_ENGINES_STATE_H
#define OM_RUNTIME_ENGINES_STATE_H

#include <pthread.h>
#include <sys/types.h>

#include "runtime/device.h"

typedef struct om_state {
    om_arena arena;
    int count;
    om_binding *contents;    /* they have no data if Core ML holds them */
    om_device_state *device; /* may be NULL */
    pid_t process;           /* which made that */
    pthread_mutex_t lock;    /* held by whoever uses the contents */
} om_state;

/* With zeros. `model` is the function as the device has loaded it, or NULL to keep them in our memory. */
om_status om_state_create(const om_interface *function, om_device_model *model, om_state **out, om_error *error);
/* Takes NULL. */
void om_state_free(om_state *state);

/* Refuses a state that does not serve the function. NULL serves one that has no states. */
om_status om_state_check(const om_state *state, const om_interface *function, bool on_device, om_error *error);

/* NULL if it has none of that name. */
const om_binding *om_state_find(const om_state *state, const char *name);
/* The same for a name that a user gives, with an error that lists the right ones. */
om_status om_state_lookup(const om_state *state, const char *name, const om_binding **out, om_error *error);
/* Copies one of the contents from `theirs` or into it, converting the dtype. The two have one shape. */
om_status om_state_exchange(om_state *state, const om_binding *held, const om_tensor *theirs, bool writes,
                            om_error *error);

#endif
