/* Whether a process lives, and how state passes to a forked child. */
#ifndef OM_BASE_PROCESS_H
#define OM_BASE_PROCESS_H

#include <stdatomic.h>
#include <sys/types.h>

#include "base/error.h"

/* A process in another container looks dead, and ids are reused. */
bool om_process_lives(pid_t process);

/* The process whose threads some state belongs to. A forked child has the state but only the thread that forked, so
 * locks may stay held for ever, and work stay half done. */
typedef _Atomic pid_t om_owner;

typedef om_status om_repair(void *context, om_error *error);

/* Unless `process` is the owner already, one thread repairs the state and makes it so, while the others wait. */
om_status om_take_over(om_owner *owner, pid_t process, om_repair *repair, void *context, om_error *error);

#endif
