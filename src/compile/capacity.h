/* Capacity programs: static, and exact for every size in a family's ranges. */
#ifndef OM_COMPILE_CAPACITY_H
#define OM_COMPILE_CAPACITY_H

#include "compile/contract.h"

/* For a file. It is legalised, assumes nothing of its padding, and is proved to serve every size that the model takes;
 * else this is OM_UNSUPPORTED. A range also takes 0 where that costs nothing, and starts later where it must. `*lower`
 * gets the least size of each dimension. `*out` is NULL on failure. */
om_status om_capacity_for_file(const om_family *f, om_graph **out, om_ints *lower, om_error *error);

/* For a host that pads with zeros and reads the contract at each call, which admits at least the usual sizes. The graph
 * is optimised, and NULL on failure. Free the contract even then. */
om_status om_capacity_for_host(const om_family *f, om_graph **out, om_contract *contract, om_error *error);

#endif
