/* Reports broken rules, and holds the rules for features, which are the same in both formats. */
#include "coreml/checker.h"

enum { MAX_ENUMERATED_SHAPES = 128, FIRST_SPEC_WITH_HALF = 7, SPEC_IOS18 = 9, FIRST_SPEC_WITH_INT8 = 10 };

void om_look_at(om_checker *checker, const char *kind, const char *name, const char *rule, om_rule_level level)
{
    checker->place_kind = kind;
    checker->place_name = name;
    checker->rule = rule;
    checker->level = level;
}

void om_violate(om_checker *checker, const char *format, ...)
{
    if (checker->stopped || (checker->level == OM_RULE_HOUSE && !checker->ours))
        return;
    om_error message;
    va_list args;
    va_start(args, format);
    om_error_vformat(&message, OM_UNSUPPORTED, format, args);
    va_end(args);
    om_error_prefix(&message, "%s '%s'", checker->place_kind, checker->place_name);
    om_violation violation = {checker->rule, message.message, checker->level == OM_RULE_CAUTION};
    checker->stopped = !checker->visit(checker->context, &violation);
}

static bool keep_first(void *context, const om_violation *violation)
{
    if (!violation->caution)
        om_error_format(context, OM_UNSUPPORTED, "%s (Core ML rule '%s')", violation->message, violation->rule);
    return violation->caution;
}

om_status om_check_strictly(om_check_job *check, const void *subject, bool ours, om_error *error)
{
    om_checker checker = {.visit = keep_first, .context = error, .ours = ours};
    check(&checker, subject);
    if (checker.out_of_memory)
        return om_no_memory(error);
    return checker.stopped ? OM_UNSUPPORTED : OM_OK;
}

typedef struct {
    const om_feature *feature;
    bool is_input;
    int spec_version;
    const om_interface *interface;
} subject;

static void check_dtype(om_checker *c, const subject *s)
{
    om_dtypes allowed = OM_ONLY(OM_F32) | OM_ONLY(OM_F64) | OM_ONLY(OM_I32);
    allowed |= s->spec_version >= FIRST_SPEC_WITH_HALF ? OM_ONLY(OM_F16) : 0;
    allowed |= s->spec_version >= FIRST_SPEC_WITH_INT8 ? OM_ONLY(OM_I8) : 0;
    if (s->feature->kind == OM_FEATURE_ARRAY && !om_dtype_in(s->feature->type.dtype, allowed))
        om_violate(c, "specification version %d has no %s arrays", s->spec_version,
                   om_dtype_name(s->feature->type.dtype));
}

static void check_shape(om_checker *c, const subject *s)
{
    const om_type *type = &s->feature->type;
    if (!s->is_input && s->feature->flexible)
        return;
    if (type->rank == 0 || type->rank > OM_COREML_MAX_RANK || om_type_count(type) == 0)
        om_violate(c, "it is %s, but a feature has 1 to 5 axes and at least one element", om_type_spell(type).text);
}

static void check_default_shape(om_checker *c, const subject *s)
{
    if (s->is_input && !om_feature_takes(s->feature, om_type_shape(&s->feature->type)))
        om_violate(c, "its default shape is not among those that it takes");
}

static void check_bounds(om_checker *c, const subject *s)
{
    for (int i = 0; s->is_input && i < s->feature->upper.count; i++)
        if (s->feature->upper.at[i] < 0 || s->feature->lower.at[i] < 1)
            om_violate(c, "axis %d may be empty or has no upper bound", i);
}

static void check_enumeration(om_checker *c, const subject *s)
{
    int count = s->is_input ? s->feature->n_shapes : 0;
    if (count > MAX_ENUMERATED_SHAPES)
        om_violate(c, "it lists %d shapes, and the limit is %d", count, MAX_ENUMERATED_SHAPES);
    for (int i = 0; count > 0 && i < s->interface->n_inputs; i++) {
        const om_feature *other = &s->interface->inputs[i];
        if (other != s->feature && other->flexible && (s->spec_version < SPEC_IOS18 || other->n_shapes != count)) {
            om_violate(c, "it lists shapes, so '%s' must be fixed or, from ios18, list as many", other->name);
            return;
        }
    }
}

static const struct {
    const char *name;
    void (*check)(om_checker *c, const subject *s);
} feature_rules[] = {
    {"feature-dtype", check_dtype}, {"feature-shape", check_shape},           {"default-shape", check_default_shape},
    {"finite-range", check_bounds}, {"enumerated-shapes", check_enumeration},
};

static void check_feature(om_checker *c, const subject *s)
{
    for (int i = 0; i < OM_COUNT(feature_rules); i++) {
        om_look_at(c, s->is_input ? "input" : "output", s->feature->name, feature_rules[i].name, OM_RULE_DEVICE);
        feature_rules[i].check(c, s);
    }
}

static void check_state(om_checker *c, const om_feature *state, int spec_version)
{
    om_look_at(c, "state", state->name, "state-feature", OM_RULE_DEVICE);
    if (spec_version < SPEC_IOS18)
        om_violate(c, "a state needs ios18");
    if (state->type.dtype != OM_F16 || state->type.rank > OM_COREML_MAX_RANK)
        om_violate(c, "it is %s, but a state is float16 with at most 5 axes", om_type_spell(&state->type).text);
}

void om_check_features(om_checker *checker, const om_description *description)
{
    for (const om_interface *f = description->functions; f < description->functions + description->n_functions; f++) {
        om_look_at(checker, "function", f->function, "has-features", OM_RULE_DEVICE);
        if (f->n_inputs + f->n_states == 0 || f->n_outputs == 0)
            om_violate(checker, "Core ML needs a model that reads an input and computes an output");
        for (int i = 0; i < f->n_inputs; i++)
            check_feature(checker, &(subject){&f->inputs[i], true, description->spec_version, f});
        for (int i = 0; i < f->n_outputs; i++)
            check_feature(checker, &(subject){&f->outputs[i], false, description->spec_version, f});
        for (int i = 0; i < f->n_states; i++)
            check_state(checker, &f->states[i], description->spec_version);
    }
}
