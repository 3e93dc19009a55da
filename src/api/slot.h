/* A model's inputs and outputs as its user sees them, whether it is an ONNX model or a Core ML file. */
#ifndef OM_API_SLOT_H
#define OM_API_SLOT_H

#include "base/text.h"
#include "coreml/coreml.h"
#include "onnx/model.h"

typedef struct om_slot {
    const char *name;
    om_type type;                  /* -1 for a dimension or rank that is open; OM_NO_DTYPE if we have none for it */
    const char *const *dim_names;  /* may be NULL */
    const om_feature *feature;     /* in a Core ML file */
    const om_type *usual;          /* there, its type by default */
    const char *const *true_sizes; /* by axis, if it is padded to a capacity; for one of `sizes`, what it holds */
    bool dropped;                  /* a Core ML file has no feature for it */
    om_port_role role;
} om_slot;

typedef struct om_slots {
    const om_slot *at;
    int count;
} om_slots;

typedef struct om_signature {
    om_slots inputs, outputs;
    /* Sizes and noise, and counts and the fault. Our runtime fills and reads them by itself. */
    om_slots extra_inputs, extra_outputs;
    om_slots states;
    om_slots uncut_inputs, uncut_outputs; /* if Outputs has cut an ONNX model, those of its file */
} om_signature;

/* These borrow from the model. */
om_slot om_slot_of_value(const om_onnx_value *value);
om_status om_signature_of_onnx(om_arena *arena, const om_onnx_model *model, om_signature *out, om_error *error);
/* Where shapes choose among several functions, it is open in what they do not agree on. */
om_status om_signature_of_file(om_arena *arena, const om_coreml_file *file, om_signature *out, om_error *error);

/* By its own name or its feature's; -1 if there is none. */
int om_slot_index(om_slots slots, const char *name);
/* The same for an input that `option` names. A wrong name is an error that lists the right ones. */
om_status om_find_input(om_slots inputs, const char *name, const char *option, int *index, om_error *error);
/* That error. `role` is "input" or "output". */
om_status om_refuse_name(om_slots slots, const char *name, const char *option, const char *role, om_error *error);

bool om_slot_is_image(const om_slot *slot);
/* A detector's threshold, which a tensor without data leaves as the file has it. */
bool om_slot_is_optional(const om_slot *slot);
/* Whether the slot allows the shape of `type`. */
bool om_slot_takes(const om_slot *slot, const om_type *type);

/* Gives `in` the slot's dtype if its values fit, and an image's layout if it is [height, width, channels] in RGB order.
 * Errors name the input and what it needs. If `out->data` differs from `in->data`, the caller frees it. */
om_status om_fit_input(const om_slot *slot, const om_tensor *in, om_tensor *out, om_error *error);

/* The members "inputs" and "outputs". */
void om_emit_signature(om_text *json, const om_signature *signature);

#endif
