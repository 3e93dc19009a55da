/* `bench` for a package that `convert --kv-cache` wrote: the time to the first token, and tokens a second. */
#ifndef OM_API_BENCH_DECODER_H
#define OM_API_BENCH_DECODER_H

#include "api/model.h"

/* Writes the whole report. `opening_ms` is what opening the model took. */
om_status om_bench_decoder(om_job *job, om_model *model, double opening_ms, om_error *error);

#endif
