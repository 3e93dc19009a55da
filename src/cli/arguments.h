/* The command line: its verbs and flags, their parsing and their help. */
#ifndef OM_CLI_ARGUMENTS_H
#define OM_CLI_ARGUMENTS_H

#include <stdio.h>

#include "onemil.h"

typedef enum { OM_EXPLAIN, OM_CONVERT, OM_RUN, OM_VERIFY, OM_BENCH, OM_CACHE, OM_SELFTEST, OM_NO_VERB } om_verb;

typedef struct om_arguments {
    om_verb verb;
    const char *operands[2], *output, *html; /* NULL where none was given */
    bool json, quiet, help, version;
} om_arguments;

/* Most flags go into `config`. `out->verb` is valid even after an error. */
om_status om_parse_arguments(int argc, char *const *argv, om_config *config, om_arguments *out, om_error *error);

/* "" for OM_NO_VERB. */
const char *om_verb_name(om_verb verb);
/* That of the whole command for OM_NO_VERB. */
void om_print_help(om_verb verb, FILE *out);

#endif
