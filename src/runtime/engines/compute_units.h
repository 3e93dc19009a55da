/* Which of the device's compute units a legalised graph may use, and how precisely they compute it. */
#ifndef OM_RUNTIME_ENGINES_COMPUTE_UNITS_H
#define OM_RUNTIME_ENGINES_COMPUTE_UNITS_H

#include "runtime/unit.h"

/* Those that the options ask for, unless they would round the graph's integers. Notes the choice. */
om_compute_units om_choose_compute_units(om_unit *unit, om_graph *g, om_notes *notes);

bool om_computes_in_half(const om_unit *unit, om_graph *g, om_compute_units units);

/* Those to try when `units` fail and `asked` were asked for. False if none are left. */
bool om_fewer_compute_units(om_compute_units asked, om_compute_units units, om_compute_units *out);

/* For a flexible program. */
om_reshape_hint om_choose_reshape_hint(om_compute_units units, bool half_precision);

#endif
