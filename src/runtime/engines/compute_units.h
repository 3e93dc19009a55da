/* Which of the device's compute units a legalised graph may use, and how precisely they compute it. */
#ifndef OM_RUNTIME_ENGINES_COMPUTE_UNITS_H
#define OM_RUNTIME_ENGINES_COMPUTE_UNITS_H

#include "runtime/unit.h"

/* Those that the options ask for, unless they would round the graph's integers. Notes the choice. */
om_compute_units om_choose_compute_units(om_unit *unit, om_graph *g, om_notes *notes);

bool om_computes_in_half(const om_unit *unit, om_graph *g, om_compute_units units);

#endif
