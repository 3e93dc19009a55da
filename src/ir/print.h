/* A graph as text, one op a line, for tests and for looking at a pass. */
#ifndef OM_IR_PRINT_H
#define OM_IR_PRINT_H

#include "base/text.h"
#include "ir/graph.h"

/*     %0: float32[2,3] = input "x"
 *     %1: float32[3,2] = transpose(%0, perm=[1,0])
 *     %2: float32[3,2] = mul(%1, 0.5)
 *     output "y" = %2
 * A constant appears where it is used: by value if it is small, else by type. Any guards follow. */
void om_graph_print(om_graph *g, om_text *out);

/* Prints the graph on standard error if the environment's ONEMIL_DUMP is "all", or has `pass` among its names, which
 * have commas between them. */
void om_graph_dump(om_graph *g, const char *pass);

#endif
