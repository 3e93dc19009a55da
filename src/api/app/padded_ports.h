/* The ports of a program with capacities or counts, whose padding an app's finishing must not take for data. */
#ifndef OM_API_APP_PADDED_PORTS_H
#define OM_API_APP_PADDED_PORTS_H

#include "ir/graph.h"

/* Records an error that names `option` if the port has padding along one of its first `axes` axes. */
bool om_require_unpadded(om_graph *g, const om_port *port, int axes, const char *option);

/* om_replace_output for a value that has the output's height and width as its last axes. Only those may be padded. */
void om_replace_picture(om_graph *g, om_port *output, om_value value, const char *option);

#endif
