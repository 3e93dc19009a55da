/* What becomes of a runtime in a forked child.
 *
 * The child's first use starts new threads. If no other thread was inside the runtime at the fork, the child goes on
 * with the parent's programs and shares their memory. Otherwise anything that can change may be locked or half changed,
 * so it is abandoned, neither used nor freed, and is built again. So is all that touches Core ML, which does not
 * survive a fork: the host takes over. */
#ifndef OM_RUNTIME_FORK_H
#define OM_RUNTIME_FORK_H

#include "base/process.h"
#include "runtime/runtime.h"

/* They bracket each use of a runtime or of its runners, after creation. They nest. Leave only after a success. */
om_status om_runtime_enter(om_runtime *runtime, om_error *error);
void om_runtime_leave(om_runtime *runtime);

/* om_runtime_enter for a runner, whose state `owner` starts as om_runtime_state_owner. If that state has been
 * abandoned, `rebuild` replaces it. */
om_status om_runtime_enter_runner(om_runtime *runtime, om_owner *owner, om_repair *rebuild, void *runner,
                                  om_error *error);
pid_t om_runtime_state_owner(const om_runtime *runtime);

/* om_runtime_enter for destroying a runner. False, and not entered, if its state has been abandoned. */
bool om_runtime_enter_if_intact(om_runtime *runtime, const om_owner *owner);

#endif
