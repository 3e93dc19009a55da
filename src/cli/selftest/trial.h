/* A trial is one probe in one setup. It runs in a process of its own, since Core ML may abort, and leaves a record
 * whose lines are written as it goes:
 *
 *     step NAME                   what it does next: convert, compile, run or plan
 *     op TYPE                     the file has such an op
 *     place TYPE ACTUAL EXPECTED  the device for an op in Core ML's plan, and the one that `explain` implies
 *     fail MESSAGE
 *     end */
#ifndef OM_CLI_SELFTEST_TRIAL_H
#define OM_CLI_SELFTEST_TRIAL_H

#include <stdio.h>
#include <string.h>

#include "api/config.h"
#include "cli/selftest/probes.h"

/* Works in the current folder. `config` has the engine and the target, and is changed. */
void om_trial_run(const om_probe *probe, const om_setup *setup, om_config *config, FILE *record);

typedef struct om_trial_op {
    const char *op, *actual, *expected;
} om_trial_op;

typedef struct om_trial {
    const om_probe *probe;
    const om_setup *setup;
    const char *step;
    const char *failure; /* NULL if it passed */
    om_names ops;        /* each once */
    om_names suspects;   /* those that its failure points to */
    OM_LIST(om_trial_op) plan;
} om_trial;

typedef OM_LIST(om_trial) om_trials;

static inline bool om_names_have(const om_names *names, const char *name)
{
    for (int i = 0; i < names->count; i++)
        if (strcmp(names->at[i], name) == 0)
            return true;
    return false;
}

#endif
