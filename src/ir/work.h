/* What an op costs: an estimate in multiply-adds, with a charge for memory that is read and for the op itself. */
#ifndef OM_IR_WORK_H
#define OM_IR_WORK_H

#include "ir/graph.h"

/* It is `fixed` + `elements` * `each`. */
typedef struct om_op_work {
    double fixed;
    om_size elements, each;
} om_op_work;

om_op_work om_work_of(om_value op);
/* At the largest sizes. */
double om_most_work(om_value op);

#endif
