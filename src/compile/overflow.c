#include "compile/overflow.h"

#include <stdio.h>
#include <stdlib.h>

#include "ir/build.h"
#include "ir/table.h"
#include "ir/target.h"

enum { ORDINARY_INTEGER = 1 << 16 };

typedef enum { STEP_FIXED, STEP_INPUT, STEP_FLOAT, STEP_COMPUTED } step_kind;

/* An integer or bool op, or what one reads. */
typedef struct {
    om_op op; /* its id is its position, and its operands are steps */
    step_kind kind;
    int source;     /* the input's position, or the float's in the witness */
    om_range range; /* for any inputs */
    double need;    /* see `bounds`; as far as readers that are not steps, and readers of indices, decide it */
    bool counted;   /* an input that is summed, and not for the sake of an output: a mask */
    bool feeds_risk;
} step;

struct om_overflow_check {
    OM_LIST(step *) steps;
};

/* An index that is out of range is an error, so in a valid call an element that serves only to make an index is no
 * larger than some `need`, or else is unused. That bounds  row * width + column  whatever the ranges of the two. */
typedef struct {
    om_range exact, settled;
    double need;
} bounds;

typedef struct {
    om_ranges ranges;
    const om_overflow_check *check;
    bounds *at; /* by step */
} analysis;

static om_range settled(om_ranges *ranges, om_value value)
{
    return ((analysis *)ranges)->at[value->id].settled;
}

static bool is_index(om_value op, int operand)
{
    return operand == 1 && om_op_defs[op->kind].operands[1].own_dtype && om_is_integer(om_dtype_of(op->in[1]));
}

static bool is_sum(om_value op)
{
    return op->kind == OM_REDUCE_SUM || op->kind == OM_CUMSUM;
}

/* Whether an element that nothing needs can be wrong without harm to the others. */
static bool confines_errors(const analysis *a, om_value op)
{
    om_range exact = a->at[op->id].exact;
    bool wraps = om_dtype_of(op) != OM_I64 && om_magnitude(exact) > om_dtype_highest(om_dtype_of(op));
    return !wraps && (om_is_elementwise(op) || (op->kind == OM_REDUCE_SUM && exact.low >= 0));
}

static double need_of_operand(const analysis *a, om_value op, int operand)
{
    double need = a->at[op->id].need;
    if (om_has_flag(op, OM_MOVES))
        return need;
    if (!confines_errors(a, op) || om_dtype_of(op) == OM_BOOL)
        return INFINITY;
    if (op->kind == OM_ADD || op->kind == OM_SUB)
        return need + om_magnitude(a->at[op->in[1 - operand]->id].settled);
    return op->kind == OM_MUL || op->kind == OM_SELECT || op->kind == OM_CAST || is_sum(op) ? need : INFINITY;
}

/* The sources' ranges are in place. */
static void analyse(analysis *a)
{
    int count = a->check->steps.count;
    for (int i = 0; i < count; i++) {
        const step *s = a->check->steps.at[i];
        bounds *b = &a->at[i];
        if (s->kind == STEP_COMPUTED)
            b->exact = om_op_defs[s->op.kind].range(&a->ranges, &s->op);
        b->settled = om_settle_range(&s->op, b->exact);
        b->need = s->need;
    }
    for (int i = count - 1; i >= 0; i--) {
        om_value op = &a->check->steps.at[i]->op;
        for (int k = 0; k < op->n_in; k++)
            if (!is_index(op, k))
                a->at[op->in[k]->id].need = fmax(a->at[op->in[k]->id].need, need_of_operand(a, op, k));
    }
}

/* A negative number comes out of such a cast as a very large one. */
static bool drops_sign(om_value op)
{
    return op->kind == OM_CAST && om_dtype_in(om_dtype_of(op), OM_ONLY(OM_U32) | OM_ONLY(OM_U64)) &&
           om_dtype_in(om_dtype_of(op->in[0]), OM_SIGNED);
}

static bool is_at_risk(const analysis *a, const step *s)
{
    const bounds *b = &a->at[s->op.id];
    if (s->kind == STEP_COMPUTED && drops_sign(&s->op))
        return a->at[s->op.in[0]->id].settled.low < 0;
    if (s->kind != STEP_COMPUTED || !om_can_grow(&s->op) || om_magnitude(b->exact) <= OM_MAX_EXACT_INTEGER)
        return false;
    /* ONNX leaves a float that is beyond an integer type undefined. */
    if (s->op.kind == OM_CAST && om_magnitude(b->settled) <= OM_MAX_EXACT_INTEGER)
        return false;
    return b->need > OM_MAX_EXACT_INTEGER || !(s->op.kind == OM_CAST || confines_errors(a, &s->op));
}

static const step *first_at_risk(analysis *a)
{
    analyse(a);
    for (int i = 0; i < a->check->steps.count; i++)
        if (is_at_risk(a, a->check->steps.at[i]))
            return a->check->steps.at[i];
    return NULL;
}

/* As far as the range allows: it never becomes empty. */
static om_range within(om_range range, double magnitude)
{
    return (om_range){fmin(fmax(range.low, -magnitude), range.high), fmax(fmin(range.high, magnitude), range.low),
                      range.integral};
}

/* Takes inputs and floats to be as large as given. `a->at` is from malloc, and NULL if memory ran out. */
static void assume(analysis *a, double input, double real)
{
    const om_overflow_check *check = a->check;
    a->at = a->at ? a->at : calloc((size_t)check->steps.count + 1, sizeof *a->at);
    for (int i = 0; a->at && i < check->steps.count; i++) {
        const step *s = check->steps.at[i];
        a->at[i].exact = within(s->range, s->kind == STEP_INPUT ? input : s->kind == STEP_FLOAT ? real : INFINITY);
    }
}

/* Copying the arithmetic. */

typedef struct {
    om_graph *g;
    om_arena *arena;
    om_overflow_check *check;
    step **steps;                /* by id in the graph */
    OM_LIST(om_value) originals; /* by step */
} copier;

static bool is_arithmetic(om_value op)
{
    return !op->known && !om_is_float(om_dtype_of(op));
}

static void *need(copier *c, void *allocated)
{
    if (!allocated)
        om_out_of_memory(c->g);
    return allocated;
}

static step *add_step(copier *c, om_value op, step_kind kind)
{
    step *s = c->steps[op->id] = need(c, OM_NEW(c->arena, step, 1));
    if (!s || !OM_APPEND(c->arena, &c->check->steps, s) || !OM_APPEND(&c->g->arena, &c->originals, op))
        return need(c, NULL);
    *s = (step){.op = *op, .kind = kind, .range = om_dtype_range(om_dtype_of(op))};
    s->op.id = c->check->steps.count - 1;
    s->op.n_in = 0;
    s->op.origin = NULL;
    return s;
}

static om_value copy_operand(copier *c, om_value op, int index)
{
    om_value operand = op->in[index];
    step *s = c->steps[operand->id] ? c->steps[operand->id] : add_step(c, operand, STEP_FIXED);
    if (!s)
        return NULL;
    bool cast = op->kind == OM_CAST && om_can_grow(op);
    if (s->kind == STEP_FIXED && (cast || !om_is_float(om_dtype_of(operand))))
        s->range = om_range_of(c->g, operand);
    if (cast && om_magnitude(s->range) > ORDINARY_INTEGER)
        s->kind = STEP_FLOAT;
    return &s->op;
}

static const om_origin *copy_origin(copier *c, const om_origin *origin)
{
    om_origin copy = {om_arena_printf(c->arena, "%s", origin->op_type), om_arena_printf(c->arena, "%s", origin->name)};
    return need(c, copy.op_type && copy.name ? om_arena_copy(c->arena, &copy, sizeof copy) : NULL);
}

static void copy_op(copier *c, om_value op)
{
    om_value *in = need(c, OM_NEW(c->arena, om_value, op->n_in));
    for (int i = 0; in && i < op->n_in; i++)
        in[i] = copy_operand(c, op, i);
    step *s = add_step(c, op, op->kind == OM_INPUT ? STEP_INPUT : STEP_COMPUTED);
    if (!s)
        return;
    s->op.in = in;
    s->op.n_in = op->n_in;
    s->op.attr = need(c, om_arena_copy(c->arena, op->attr, sizeof *op->attr));
    s->op.origin = op->origin && (om_can_grow(op) || drops_sign(op)) ? copy_origin(c, op->origin) : NULL;
    s->source = op->attr->index;
}

static double longest_axis(om_value x)
{
    int64_t longest = 1;
    for (int i = 0; i < om_rank(x); i++)
        longest = OM_MAX(longest, om_size_high(om_size_of(x, i)));
    return (double)longest;
}

static void note_outer_reader(const copier *c, om_value op)
{
    for (int i = 0; i < op->n_in; i++) {
        step *operand = c->steps[op->in[i]->id];
        if (operand && is_index(op, i))
            operand->need = fmax(operand->need, longest_axis(op->in[0]));
        else if (operand && !is_arithmetic(op))
            operand->need = INFINITY;
    }
}

static void mark_counted(om_value sum)
{
    om_value x = sum->in[0];
    while (x->n_in && (om_has_flag(x, OM_MOVES) || x->kind == OM_CAST))
        x = x->in[0];
    ((step *)x)->counted = om_dtype_size(om_dtype_of(x)) >= sizeof(int32_t);
}

static void note_outputs(const copier *c)
{
    bool *shown = OM_GRAPH_NEW(c->g, bool, c->check->steps.count);
    for (int i = 0; shown && i < c->g->outputs.count; i++) {
        step *s = c->steps[c->g->outputs.at[i].value->id];
        if (s) {
            s->need = INFINITY;
            shown[s->op.id] = true;
        }
    }
    for (int i = c->check->steps.count - 1; shown && i >= 0; i--) {
        om_value op = &c->check->steps.at[i]->op;
        for (int k = 0; k < op->n_in; k++)
            shown[op->in[k]->id] |= shown[i] && om_dtype_of(op) != OM_BOOL && !is_index(op, k);
        if (op->n_in && is_sum(op) && !shown[i])
            mark_counted(op);
    }
}

static void copy_arithmetic(copier *c, const om_schedule *schedule)
{
    for (int i = 0; i < schedule->count && !om_failed(c->g); i++)
        if (is_arithmetic(schedule->at[i]))
            copy_op(c, schedule->at[i]);
    for (int i = 0; i < schedule->count && !om_failed(c->g); i++)
        if (!schedule->at[i]->known)
            note_outer_reader(c, schedule->at[i]);
    note_outputs(c);
}

/* Marks what the ops at risk are computed from, and tells whether there are any. */
static bool trace_risks(om_graph *g, om_overflow_check *check)
{
    analysis a = {{settled}, check, NULL};
    assume(&a, OM_MAX_EXACT_INTEGER, INFINITY);
    if (!a.at)
        om_out_of_memory(g);
    bool found = a.at && first_at_risk(&a);
    for (int i = check->steps.count - 1; found && i >= 0; i--) {
        step *s = check->steps.at[i];
        s->feeds_risk |= is_at_risk(&a, s);
        for (int k = 0; k < s->op.n_in; k++)
            ((step *)s->op.in[k])->feeds_risk |= s->feeds_risk;
    }
    free(a.at);
    return found;
}

static void add_witness(const copier *c)
{
    om_graph *g = c->g;
    om_value *peaks = OM_GRAPH_NEW(g, om_value, c->originals.count);
    int count = 0;
    for (int i = 0; peaks && i < c->originals.count; i++) {
        step *s = c->check->steps.at[i];
        om_value x = c->originals.at[i];
        if (s->kind != STEP_FLOAT || !s->feeds_risk)
            continue;
        g->origin = x->origin;
        om_value peak = om_reduce(g, OM_REDUCE_MAX, om_unary(g, OM_ABS, x), om_ints_iota(om_rank(x)), true);
        s->source = count;
        peaks[count++] = om_cast(g, om_reshape(g, peak, OM_INTS(1)), OM_F32);
    }
    if (count)
        om_add_hidden_output(g, "largest_cast_floats", om_concat(g, peaks, count, 0));
    g->origin = NULL;
}

static bool can_any_grow(const om_schedule *schedule)
{
    for (int i = 0; i < schedule->count; i++)
        if (!schedule->at[i]->known && (om_can_grow(schedule->at[i]) || drops_sign(schedule->at[i])))
            return true;
    return false;
}

const om_overflow_check *om_overflow_check_create(om_graph *g, om_arena *arena, bool witness)
{
    om_schedule schedule = om_schedule_create(g);
    copier c = {g, arena};
    if (can_any_grow(&schedule)) {
        c.check = need(&c, OM_NEW(arena, om_overflow_check, 1));
        c.steps = OM_GRAPH_NEW(g, step *, schedule.id_count);
    }
    if (c.steps)
        copy_arithmetic(&c, &schedule);
    om_schedule_free(&schedule);
    if (!c.steps || om_failed(g) || !trace_risks(g, c.check))
        return NULL;
    if (witness)
        add_witness(&c);
    return om_failed(g) ? NULL : c.check;
}

/* Checking. */

static om_status name_node(const step *s, om_error *error)
{
    if (s->op.origin)
        om_error_prefix(error, "%s '%s'", s->op.origin->op_type, s->op.origin->name);
    return OM_UNSUPPORTED;
}

om_status om_overflow_check_call(const om_overflow_check *check, const om_tensor *inputs, const float *witness,
                                 om_error *error)
{
    analysis a = {{settled}, check, NULL};
    assume(&a, OM_MAX_EXACT_INTEGER, INFINITY);
    if (!a.at)
        return om_no_memory(error);
    for (int i = 0; i < check->steps.count; i++) {
        const step *s = check->steps.at[i];
        if (s->kind == STEP_INPUT && s->feeds_risk)
            a.at[i].exact = om_tensor_range(&inputs[s->source]);
        else if (s->kind == STEP_FLOAT && s->feeds_risk) /* the witness may have been rounded to float16 */
            a.at[i].exact = within(s->range, witness ? witness[s->source] * (1 + 0x1p-9) : 0);
    }
    const step *risk = first_at_risk(&a);
    double reach = risk ? om_magnitude(drops_sign(&risk->op) ? a.at[risk->op.id].settled : a.at[risk->op.id].exact) : 0;
    free(a.at);
    if (!risk)
        return OM_OK;
    om_error_format(error, OM_UNSUPPORTED,
                    "with these inputs it may reach %.10g, and Core ML is exact only for integers up to %d", reach,
                    OM_MAX_EXACT_INTEGER);
    return name_node(risk, error);
}

/* The greatest magnitude of the sources at which nothing is at risk, or 0. */
static int largest_safe_source(analysis *a)
{
    int safe = 0;
    for (int step_size = ORDINARY_INTEGER; step_size; step_size /= 2) {
        assume(a, safe + step_size, safe + step_size);
        safe += first_at_risk(a) ? 0 : step_size;
    }
    return safe;
}

om_status om_overflow_check_file(const om_overflow_check *check, om_error *error)
{
    analysis a = {{settled}, check, NULL};
    assume(&a, ORDINARY_INTEGER, ORDINARY_INTEGER);
    if (!a.at)
        return om_no_memory(error);
    for (int i = 0; i < check->steps.count; i++)
        if (check->steps.at[i]->counted && check->steps.at[i]->kind == STEP_INPUT)
            a.at[i].exact = (om_range){0, 1, true};
    const step *risk = first_at_risk(&a);
    int safe = risk ? largest_safe_source(&a) : 0;
    free(a.at);
    if (!risk)
        return OM_OK;
    char inputs[80] = "whatever the inputs";
    if (drops_sign(&risk->op))
        (void)snprintf(inputs, sizeof inputs, "if the number that it makes unsigned is negative");
    else if (safe)
        (void)snprintf(inputs, sizeof inputs, "unless the numbers that it starts from lie between -%d and %d", safe,
                       safe);
    om_error_format(error, OM_UNSUPPORTED,
                    "it may pass %d, %s, and Core ML then rounds or wraps integers without a word. Keep the inputs "
                    "that small, do this arithmetic in the app, or use the ONNX Runtime plugin, which checks each call",
                    OM_MAX_EXACT_INTEGER, inputs);
    return name_node(risk, error);
}

bool om_has_wide_integers(om_graph *g)
{
    om_schedule schedule = om_schedule_create(g);
    bool wide = false;
    for (int i = 0; i < schedule.count && !wide; i++)
        wide =
            om_dtype_of(schedule.at[i]) == OM_I32 && om_magnitude(om_range_of(g, schedule.at[i])) > OM_MAX_HALF_INTEGER;
    om_schedule_free(&schedule);
    return wide;
}
