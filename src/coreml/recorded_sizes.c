/* Evaluates what a file of ours records of its sizes. A name stands for the first axis of an input that has it alone.
 */
#include <inttypes.h>
#include <string.h>

#include "coreml/coreml.h"
#include "ir/guard.h"

typedef struct {
    const om_interface *function;
    const om_tensor *inputs, *results;
} call;

/* An input that the program does not read may be left out. */
static bool is_given(const call *c, int input)
{
    const om_source_port *port = &c->function->source_inputs[input];
    return port->sizes && c->inputs[input].type.dtype && c->inputs[input].type.rank == port->type.rank;
}

static bool find_size(void *context, const char *name, size_t length, om_size *out)
{
    const call *c = context;
    for (int i = 0; c->results && i < c->function->n_extra_outputs; i++) {
        const om_source_port *port = &c->function->source_outputs[c->function->n_source_outputs + i];
        if (strlen(port->name) == length && memcmp(port->name, name, length) == 0) {
            *out = om_fixed((int64_t)om_element_double(&c->results[port->feature], 0));
            return true;
        }
    }
    for (int unread = 0; unread < 2; unread++) {
        for (int i = 0; i < c->function->n_source_inputs; i++) {
            const om_source_port *port = &c->function->source_inputs[i];
            for (int axis = 0; (port->feature < 0) == unread && is_given(c, i) && axis < port->type.rank; axis++) {
                *out = om_fixed(c->inputs[i].type.dim[axis]);
                if (strlen(port->sizes[axis]) == length && memcmp(port->sizes[axis], name, length) == 0)
                    return true;
            }
        }
    }
    return false;
}

bool om_is_padded(const om_source_port *port, const om_feature *features)
{
    return port->sizes && !port->varying && (port->feature < 0 || !features[port->feature].flexible);
}

bool om_coreml_shape_of(const om_interface *function, const om_source_port *port, const om_tensor *source_inputs,
                        const om_tensor *results, om_ints *out)
{
    *out = (om_ints){0};
    for (int axis = 0; port->sizes && axis < port->type.rank; axis++) {
        om_size size;
        if (!om_size_parse(port->sizes[axis], find_size, &(call){function, source_inputs, results}, &size))
            return false;
        om_push(out, om_pin(size));
    }
    return port->sizes != NULL;
}

om_status om_coreml_check_sizes(const om_interface *function, const om_tensor *source_inputs, om_error *error)
{
    call c = {function, source_inputs};
    for (int i = 0; i < function->n_source_inputs; i++) {
        const om_source_port *port = &function->source_inputs[i];
        om_ints shape;
        /* An input that is left out of the program may still decide a size, through those that it is tied to. */
        if (!is_given(&c, i) || !om_coreml_shape_of(function, port, source_inputs, NULL, &shape))
            continue;
        if (port->feature >= 0 && om_is_padded(port, function->inputs) &&
            !om_fits_within(&source_inputs[i].type, &port->type))
            return om_error_set(error, OM_INVALID,
                                "input '%s' is %s, but there is room for %s at most; convert with a larger --capacity",
                                port->name, om_type_spell(&source_inputs[i].type).text,
                                om_ints_spell(om_type_shape(&port->type)).text);
        for (int axis = 0; axis < shape.count; axis++)
            if (shape.at[axis] != source_inputs[i].type.dim[axis])
                return om_error_set(
                    error, OM_INVALID,
                    "input '%s' is %s, but its axis %d must be %s, which is %" PRId64 " for the other inputs",
                    port->name, om_type_spell(&source_inputs[i].type).text, axis, port->sizes[axis], shape.at[axis]);
    }
    for (int i = 0; i < function->n_conditions; i++) {
        om_condition condition;
        if (om_condition_parse(function->conditions[i], find_size, &c, &condition) &&
            !om_holds_at((om_point){0}, &condition))
            return om_error_set(
                error, OM_INVALID,
                "the model takes only sizes for which %s, where / rounds down; pad or resize the inputs",
                function->conditions[i]);
    }
    return OM_OK;
}
