/* A legalised graph's Core ML file, written into the cache unless it is there already. */
#ifndef OM_RUNTIME_ENGINES_PACKAGE_H
#define OM_RUNTIME_ENGINES_PACKAGE_H

#include "runtime/unit.h"

typedef struct om_package {
    const om_unit *unit;
    om_graph *graph;
    const char *label;
    om_digest key; /* of the program, its weights and shapes, the target and our version */
} om_package;

/* Borrows its arguments. */
om_package om_package_of(const om_unit *unit, om_graph *g, const char *label);

/* `file` lies in the entry. Close the entry even after a failure. */
om_status om_package_open(const om_package *package, om_entry *entry, om_path *file, om_error *error);

#endif
