#include "base/process.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>

bool om_process_lives(pid_t process)
{
    return process > 0 && (kill(process, 0) == 0 || errno != ESRCH);
}

/* A mutex could itself be inherited locked, so a repair in progress is marked by the negated id. */
om_status om_take_over(om_owner *owner, pid_t process, om_repair *repair, void *context, om_error *error)
{
    for (pid_t previous = *owner; previous != process; previous = *owner) {
        if (previous != -process && atomic_compare_exchange_strong(owner, &previous, -process)) {
            om_status status = repair(context, error);
            *owner = status == OM_OK ? process : previous;
            return status;
        }
        sched_yield();
    }
    return OM_OK;
}
