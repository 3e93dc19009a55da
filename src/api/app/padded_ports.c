#include "api/app/padded_ports.h"

#include <string.h>

enum { PICTURE_AXES = 2 };

bool om_require_unpadded(om_graph *g, const om_port *port, int axes, const char *option)
{
    for (int axis = 0; port->true_sizes && axis < axes; axis++) {
        const char *size = port->true_sizes[axis];
        if (port->counted_by[axis])
            om_fail(g, OM_BAD_OPTION,
                    "%s needs one size for axis %d of '%s', but that comes from data; leave it out, or choose an "
                    "earlier value with --outputs",
                    option, axis, port->name);
        else if (size[strspn(size, "0123456789")])
            om_fail(g, OM_BAD_OPTION,
                    "%s needs one size for axis %d of '%s', but that is %s; give it with --dim instead of --capacity",
                    option, axis, port->name, size);
    }
    return !om_failed(g);
}

void om_replace_picture(om_graph *g, om_port *output, om_value value, const char *option)
{
    const om_port old = *output;
    om_require_unpadded(g, &old, old.type.rank - PICTURE_AXES, option);
    om_replace_output(output, value);
    const char **sizes = old.true_sizes && !om_failed(g) ? OM_GRAPH_NEW(g, const char *, om_rank(value)) : NULL;
    output->true_sizes = sizes;
    memset(output->counted_by, 0, sizeof output->counted_by);
    for (int axis = 0; sizes && axis < om_rank(value); axis++) {
        const int was = axis - om_rank(value) + old.type.rank;
        sizes[axis] = was < 0 ? "1" : old.true_sizes[was];
        output->counted_by[axis] = was < 0 ? 0 : old.counted_by[was];
    }
}
