/* The options Image and ImageOutput, which say how pixels and the model's values relate. */
#ifndef OM_API_APP_IMAGE_H
#define OM_API_APP_IMAGE_H

#include "api/job.h"
#include "api/slot.h"

typedef OM_LIST(om_image) om_images;

/* `tensors` give the inputs' types. If that is NULL, the slots do, and their shapes are not checked. */
om_status om_parse_images(om_job *job, om_slots inputs, const om_tensor *tensors, om_images *out, om_error *error);
/* An output's kind is OM_FEATURE_ARRAY if the option leaves it to the channels. */
om_status om_parse_image_outputs(om_job *job, om_slots outputs, om_images *out, om_error *error);

/* NULL if there is none of that name. */
const om_image *om_find_image(om_images images, const char *name);

/* The pixels that `value` gives, as float32 [1, channels, height, width]. Settles the image's kind. */
om_value om_to_pixels(om_graph *g, om_value value, om_image *image);

#endif
