#include "api/verify/tolerance.h"

#include <math.h>

double om_tolerance_of(om_graph *g)
{
    double tolerance = OM_FP32_TOLERANCE;
    om_schedule schedule = om_schedule_create(g);
    for (int i = 0; i < schedule.count; i++) {
        if (schedule.at[i]->kind == OM_DEQUANTIZE)
            tolerance = OM_INT8_TOLERANCE;
        else if (om_dtype_of(schedule.at[i]) == OM_F16)
            tolerance = fmax(tolerance, OM_FP16_TOLERANCE);
    }
    om_schedule_free(&schedule);
    return tolerance;
}
