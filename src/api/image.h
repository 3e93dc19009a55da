/* The Image option: INPUT[:rgb|bgr|grey][:scale=S][:bias=B or R,G,B]. */
#ifndef OM_API_IMAGE_H
#define OM_API_IMAGE_H

#include "api/job.h"
#include "api/slot.h"

typedef OM_LIST(om_image_input) om_images;

/* `tensors` give the inputs' types. */
om_status om_parse_images(om_job *job, om_slots inputs, const om_tensor *tensors, om_images *out, om_error *error);

#endif
