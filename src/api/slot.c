#include "api/slot.h"

#include <stdlib.h>
#include <string.h>

#include "api/format.h"

om_slot om_slot_of_value(const om_onnx_value *value)
{
    om_slot slot = {.name = value->name, .type.rank = -1};
    if (value->form != OM_ONNX_TENSOR)
        return slot;
    slot.type.dtype = om_onnx_dtype(value->elem_type);
    if (value->rank > OM_MAX_RANK)
        return slot;
    slot.type.rank = value->rank;
    slot.dim_names = value->dim_name;
    for (int i = 0; i < value->rank; i++)
        slot.type.dim[i] = value->dim[i];
    return slot;
}

static bool list_values(om_arena *arena, const om_onnx_model *model, const int *values, int count, om_slots *out)
{
    om_slot *slots = OM_NEW(arena, om_slot, count);
    for (int i = 0; slots && i < count; i++)
        slots[i] = om_slot_of_value(&model->values.at[values[i]]);
    *out = (om_slots){slots, count};
    return slots;
}

om_status om_signature_of_onnx(om_arena *arena, const om_onnx_model *model, om_signature *out, om_error *error)
{
    const om_onnx_graph *graph = &model->graph, *uncut = &model->uncut;
    *out = (om_signature){0};
    bool listed = list_values(arena, model, graph->inputs, graph->n_inputs, &out->inputs) &&
                  list_values(arena, model, graph->outputs, graph->n_outputs, &out->outputs) &&
                  list_values(arena, model, uncut->inputs, uncut->n_inputs, &out->uncut_inputs) &&
                  list_values(arena, model, uncut->outputs, uncut->n_outputs, &out->uncut_outputs);
    return listed ? OM_OK : om_no_memory(error);
}

static bool axis_varies(const om_feature *feature, int axis)
{
    for (int i = 0; i < feature->n_shapes; i++)
        if (feature->shapes[i].at[axis] != feature->type.dim[axis])
            return true;
    return !feature->n_shapes && (axis >= feature->lower.count || feature->lower.at[axis] != feature->upper.at[axis]);
}

static om_slot slot_of_port(const om_source_port *port, const om_feature *features)
{
    om_slot slot = {
        .name = port->name, .type = port->type, .usual = &port->type, .dropped = port->feature < 0, .role = port->role};
    slot.true_sizes = om_is_padded(port, features) ? port->sizes : NULL;
    for (int axis = 0; slot.true_sizes && !port->is_size && axis < slot.type.rank; axis++)
        if (slot.true_sizes[axis][strspn(slot.true_sizes[axis], "0123456789")])
            slot.type.dim[axis] = -1;
    if (slot.dropped)
        return slot;
    slot.feature = &features[port->feature];
    if (!slot.feature->flexible)
        return slot;
    if (!port->varying && (!om_same_shape(&slot.type, &slot.feature->type) || !slot.type.rank))
        slot.type.rank = -1;
    for (int axis = 0; axis < slot.type.rank; axis++)
        if (port->varying ? om_has_axis(port->varying, axis) : axis_varies(slot.feature, axis))
            slot.type.dim[axis] = -1;
    return slot;
}

static void widen(om_slot *slot, om_slot other, bool output)
{
    slot->dropped &= other.dropped;
    if (output && !slot->feature) /* so that it has one name in every function */
        slot->feature = other.feature;
    if (slot->type.rank != other.type.rank)
        slot->type.rank = -1;
    for (int axis = 0; axis < slot->type.rank; axis++)
        if (slot->type.dim[axis] != other.type.dim[axis])
            slot->type.dim[axis] = -1;
}

static om_slot slot_in(const om_interface *function, bool output, int index)
{
    return output ? slot_of_port(&function->source_outputs[index], function->outputs)
                  : slot_of_port(&function->source_inputs[index], function->inputs);
}

static bool list_ports(om_arena *arena, const om_coreml_file *file, bool outputs, om_slots *out)
{
    const om_interface *usual = om_coreml_interface(file);
    const om_interface *functions;
    int n_functions = om_coreml_candidates(file, &functions);
    int count = outputs ? usual->n_source_outputs : usual->n_source_inputs;
    om_slot *slots = OM_NEW(arena, om_slot, count);
    for (int i = 0; slots && i < count; i++) {
        slots[i] = slot_in(usual, outputs, i);
        for (int k = 0; k < n_functions; k++)
            widen(&slots[i], slot_in(&functions[k], outputs, i), outputs);
    }
    *out = (om_slots){slots, count};
    return slots;
}

om_status om_signature_of_file(om_arena *arena, const om_coreml_file *file, om_signature *out, om_error *error)
{
    const om_interface *usual = om_coreml_interface(file);
    om_slot *extras = OM_NEW(arena, om_slot, usual->n_extra_inputs + usual->n_extra_outputs);
    if (!extras)
        return om_no_memory(error);
    *out = (om_signature){.extra_inputs = {extras, usual->n_extra_inputs}};
    out->extra_outputs = (om_slots){extras + usual->n_extra_inputs, usual->n_extra_outputs};
    for (int i = 0; i < usual->n_extra_inputs; i++)
        *extras++ = slot_in(usual, false, usual->n_source_inputs + i);
    for (int i = 0; i < usual->n_extra_outputs; i++)
        *extras++ = slot_in(usual, true, usual->n_source_outputs + i);
    om_slot *states = OM_NEW(arena, om_slot, usual->n_states);
    for (int i = 0; states && i < usual->n_states; i++)
        states[i] = (om_slot){usual->states[i].name, usual->states[i].type, .feature = &usual->states[i]};
    out->states = (om_slots){states, usual->n_states};
    bool listed =
        states && list_ports(arena, file, false, &out->inputs) && list_ports(arena, file, true, &out->outputs);
    return listed ? OM_OK : om_no_memory(error);
}

int om_slot_index(om_slots slots, const char *name)
{
    for (int i = 0; i < slots.count; i++)
        if (strcmp(slots.at[i].name, name) == 0)
            return i;
    for (int i = 0; i < slots.count; i++)
        if (slots.at[i].feature && strcmp(slots.at[i].feature->name, name) == 0)
            return i;
    return -1;
}

om_status om_refuse_name(om_slots slots, const char *name, const char *option, const char *role, om_error *error)
{
    om_text names = {0};
    for (int i = 0; i < slots.count; i++)
        om_text_printf(&names, "%s'%s'", i ? ", " : "", slots.at[i].name);
    om_error_format(error, OM_BAD_OPTION, "%s names '%s', which is no %s; the model has %s", option, name, role,
                    slots.count ? om_text_string(&names) : "none");
    om_text_free(&names);
    return OM_BAD_OPTION;
}

om_status om_find_input(om_slots inputs, const char *name, const char *option, int *index, om_error *error)
{
    *index = om_slot_index(inputs, name);
    return *index >= 0 ? OM_OK : om_refuse_name(inputs, name, option, "input", error);
}

bool om_slot_is_image(const om_slot *slot)
{
    om_feature_kind kind = slot->feature ? slot->feature->kind : OM_FEATURE_ARRAY;
    return kind == OM_FEATURE_RGB || kind == OM_FEATURE_BGR || kind == OM_FEATURE_GREY;
}

bool om_slot_is_optional(const om_slot *slot)
{
    return slot->feature && slot->feature->kind == OM_FEATURE_NUMBER;
}

bool om_slot_takes(const om_slot *slot, const om_type *type)
{
    if (om_slot_is_optional(slot) && type->rank == 0)
        return true;
    if (slot->type.rank < 0 || slot->dropped || (slot->feature && om_same_shape(&slot->feature->type, type)))
        return true;
    for (int i = 0; i < slot->type.rank && i < type->rank; i++)
        if (slot->type.dim[i] >= 0 && slot->type.dim[i] != type->dim[i])
            return false;
    return slot->type.rank == type->rank;
}

static om_status convert_dtype(const om_slot *slot, const om_tensor *in, om_tensor *out, om_error *error)
{
    om_type type = in->type;
    type.dtype = slot->type.dtype;
    int64_t count = om_type_count(&type);
    for (int64_t i = 0; i < count; i++)
        if (!om_dtype_holds(type.dtype, om_element_double(in, i)))
            return om_error_set(error, OM_INVALID, "input '%s' needs %s, which cannot hold the value %.10g of this %s",
                                slot->name, om_dtype_name(type.dtype), om_element_double(in, i),
                                om_type_spell(&in->type).text);
    OM_TRY(om_tensor_alloc(&type, out, error));
    om_convert_elements(type.dtype, out->data, in->type.dtype, in->data, (size_t)count);
    return OM_OK;
}

static om_status check_shape(const om_slot *slot, const om_type *type, const om_type *given, om_error *error)
{
    if (om_slot_takes(slot, type))
        return OM_OK;
    return om_error_set(error, OM_INVALID, "input '%s' needs %s, but was given %s", slot->name,
                        om_spell_open_type(&slot->type, slot->dim_names).text, om_type_spell(given).text);
}

static om_status split_channels(const om_slot *slot, const om_tensor *in, om_tensor *out, om_error *error)
{
    int64_t channels = in->type.rank == 3 ? in->type.dim[2] : 1, pixels = in->type.dim[0] * in->type.dim[1];
    om_type type = om_type_make(slot->type.dtype, OM_INTS(1, channels, in->type.dim[0], in->type.dim[1]));
    OM_TRY(check_shape(slot, &type, &in->type, error));
    OM_TRY(om_tensor_alloc(&type, out, error));
    char *next = out->data;
    for (int64_t plane = 0; plane < channels; plane++) {
        int64_t channel = slot->feature->kind == OM_FEATURE_BGR ? channels - 1 - plane : plane;
        for (int64_t pixel = 0; pixel < pixels; pixel++, next += om_dtype_size(type.dtype)) {
            double value = om_element_double(in, pixel * channels + channel);
            om_convert_elements(type.dtype, next, OM_F64, &value, 1);
        }
    }
    return OM_OK;
}

om_status om_fit_input(const om_slot *slot, const om_tensor *in, om_tensor *out, om_error *error)
{
    *out = *in;
    if (slot->dropped)
        return OM_OK;
    if (om_slot_is_optional(slot) && !in->data) {
        OM_TRY(om_tensor_alloc(&slot->feature->type, out, error));
        *(double *)out->data = slot->feature->usual_number;
        return OM_OK;
    }
    om_status status = om_type_check(&in->type, error);
    if (status == OM_OK && !in->data && om_type_count(&in->type))
        status = om_error_set(error, OM_INVALID, "its data is NULL");
    if (status != OM_OK) {
        om_error_prefix(error, "input '%s'", slot->name);
        return status;
    }
    if (om_slot_is_image(slot) && (in->type.rank == 2 || in->type.rank == 3))
        return split_channels(slot, in, out, error);
    OM_TRY(check_shape(slot, &in->type, &in->type, error));
    bool as_it_is = slot->type.dtype == OM_NO_DTYPE || slot->type.dtype == in->type.dtype;
    return as_it_is ? OM_OK : convert_dtype(slot, in, out, error);
}

static void emit_slots(om_text *json, const char *key, om_slots slots)
{
    static const char *const kinds[] = {
        [OM_FEATURE_ARRAY] = "array",   [OM_FEATURE_RGB] = "rgb",     [OM_FEATURE_BGR] = "bgr",
        [OM_FEATURE_GREY] = "grey",     [OM_FEATURE_LABEL] = "label", [OM_FEATURE_SCORES] = "scores",
        [OM_FEATURE_NUMBER] = "number", [OM_FEATURE_STATE] = "state"};
    om_emit_open(json, key, '[');
    for (int i = 0; i < slots.count; i++) {
        const om_slot *slot = &slots.at[i];
        om_emit_open(json, NULL, '{');
        om_emit_string(json, "name", slot->name);
        om_emit_type(json, &slot->type);
        om_emit_bool(json, "dropped", slot->dropped);
        if (om_slot_is_optional(slot))
            om_emit_real(json, "default", slot->feature->usual_number);
        if (slot->feature && slot->feature->below)
            om_emit_count(json, "below", slot->feature->below);
        if (slot->feature) {
            om_emit_open(json, "feature", '{');
            om_emit_string(json, "name", slot->feature->name);
            om_emit_string(json, "kind", kinds[slot->feature->kind]);
            om_emit_type(json, &slot->feature->type);
            om_emit_close(json, '}');
        }
        om_emit_close(json, '}');
    }
    om_emit_close(json, ']');
}

void om_emit_signature(om_text *json, const om_signature *signature)
{
    emit_slots(json, "inputs", signature->inputs);
    emit_slots(json, "outputs", signature->outputs);
    om_slots sizes = signature->extra_inputs;
    while (sizes.count && om_is_noise(sizes.at[sizes.count - 1].role))
        sizes.count--;
    if (sizes.count)
        emit_slots(json, "sizes", sizes);
    if (sizes.count < signature->extra_inputs.count)
        emit_slots(json, "noise", (om_slots){sizes.at + sizes.count, signature->extra_inputs.count - sizes.count});
    if (signature->extra_outputs.count)
        emit_slots(json, "counts", signature->extra_outputs);
    if (signature->states.count)
        emit_slots(json, "states", signature->states);
}
