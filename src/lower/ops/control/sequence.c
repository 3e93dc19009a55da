/* Sequences and optionals. They exist only while a model is lowered: a program has nothing but tensors. */
#include "lower/scope.h"

om_item om_empty_sequence(void)
{
    return (om_item){.kind = OM_ITEM_SEQUENCE};
}

/* The same tensors in a list of their own, which can grow. */
static om_item copy_of(om_graph *g, om_scope *scope, om_item sequence)
{
    om_item copy = om_empty_sequence();
    copy.list = om_unroll(g, scope, sequence.count) ? OM_GRAPH_NEW(g, om_tensor_list, 1) : NULL;
    for (int i = 0; i < sequence.count && !om_failed(g); i++)
        copy = om_sequence_append(g, scope, copy, sequence.list->at[i]);
    return copy;
}

om_item om_sequence_append(om_graph *g, om_scope *scope, om_item sequence, om_value tensor)
{
    if (!sequence.list || sequence.list->count != sequence.count)
        sequence = copy_of(g, scope, sequence);
    if (om_failed(g) || !sequence.list)
        return om_empty_sequence();
    if (!OM_APPEND(&g->arena, sequence.list, tensor))
        om_fail(g, OM_NO_MEMORY, "out of memory for a sequence");
    sequence.count = sequence.list->count;
    return sequence;
}

om_item om_input_sequence(om_graph *g, const om_node *n, int index)
{
    om_item item = om_input_item(g, n, index);
    if (item.kind == OM_ITEM_SEQUENCE)
        return item;
    om_fail(g, OM_INVALID, "input %d must be a sequence", index);
    return om_empty_sequence();
}

om_value om_stack(om_graph *g, om_item sequence, int64_t axis)
{
    om_value *parts = OM_GRAPH_NEW(g, om_value, sequence.count);
    if (!parts || sequence.count == 0)
        return om_fail(g, OM_INVALID, "the sequence is empty");
    int at = om_axis(g, axis, om_rank(sequence.list->at[0]) + 1);
    for (int i = 0; i < sequence.count; i++)
        parts[i] = om_unsqueeze(g, sequence.list->at[i], at);
    return om_concat(g, parts, sequence.count, at);
}

static void lower_sequence_construct(om_graph *g, const om_node *n)
{
    om_item sequence = om_empty_sequence();
    for (int i = 0; i < om_input_count(n); i++)
        sequence = om_sequence_append(g, n->scope, sequence, om_input(g, n, i));
    om_set_output_item(n, 0, sequence);
}

/* Input `index` as a position below `limit` in the sequence; by default the last such. */
static int position_in(om_graph *g, const om_node *n, int index, om_item sequence, int limit)
{
    int64_t given = om_input_int(g, n, index, limit - 1);
    int64_t position = given < 0 ? given + sequence.count : given;
    if (position < 0 || position >= limit)
        om_fail(g, OM_INVALID, "position %lld is out of range for a sequence of %d tensors", (long long)given,
                sequence.count);
    return om_failed(g) ? 0 : (int)position;
}

/* The first `kept` tensors, then `inserted` unless it is NULL, then those from `resumed` on. */
static om_item splice(om_graph *g, om_scope *scope, om_item sequence, int kept, om_value inserted, int resumed)
{
    om_item result = sequence;
    result.count = kept;
    if (inserted)
        result = om_sequence_append(g, scope, result, inserted);
    om_unroll(g, scope, sequence.count - resumed);
    for (int i = resumed; i < sequence.count && !om_failed(g); i++)
        result = om_sequence_append(g, scope, result, sequence.list->at[i]);
    return result;
}

static void lower_sequence_insert(om_graph *g, const om_node *n)
{
    om_item sequence = om_input_sequence(g, n, 0);
    int position = position_in(g, n, 2, sequence, sequence.count + 1);
    om_set_output_item(n, 0, splice(g, n->scope, sequence, position, om_input(g, n, 1), position));
}

static void lower_sequence_erase(om_graph *g, const om_node *n)
{
    om_item sequence = om_input_sequence(g, n, 0);
    int position = position_in(g, n, 1, sequence, sequence.count);
    om_set_output_item(n, 0, splice(g, n->scope, sequence, position, NULL, position + 1));
}

static void lower_sequence_at(om_graph *g, const om_node *n)
{
    om_item sequence = om_input_sequence(g, n, 0);
    om_known_input(g, n, 1);
    int position = position_in(g, n, 1, sequence, sequence.count);
    if (!om_failed(g) && sequence.list)
        om_set_output(g, n, 0, sequence.list->at[position]);
}

static void lower_sequence_length(om_graph *g, const om_node *n)
{
    om_set_output(g, n, 0, om_scalar(g, OM_I64, om_input_sequence(g, n, 0).count));
}

static void lower_concat_from_sequence(om_graph *g, const om_node *n)
{
    om_item sequence = om_input_sequence(g, n, 0);
    if (!om_has_attr(n, "axis"))
        om_fail(g, OM_INVALID, "attribute 'axis' is missing");
    int64_t axis = om_attr_int(g, n, "axis", 0);
    if (om_attr_flag(g, n, "new_axis") || sequence.count == 0) {
        om_set_output(g, n, 0, om_stack(g, sequence, axis));
        return;
    }
    int at = om_axis(g, axis, om_rank(sequence.list->at[0]));
    om_set_output(g, n, 0, om_concat(g, sequence.list->at, sequence.count, at));
}

static void lower_split_to_sequence(om_graph *g, const om_node *n)
{
    om_value x = om_input(g, n, 0);
    int axis = om_attr_axis(g, n, "axis", 0, om_rank(x));
    om_value split = om_has_input(n, 1) ? om_known_input(g, n, 1) : NULL;
    const int64_t *sizes = split && om_rank(split) > 0 ? om_force_ints(g, split) : NULL;
    int64_t even = sizes ? 1 : om_input_int(g, n, 1, 1), length = om_dim(x, axis), begin = 0;
    if (even < 1) {
        om_fail(g, OM_INVALID, "'split' is %lld, but must be positive", (long long)even);
        return;
    }
    /* ONNX ignores `keepdims` beside `split`, but PyTorch exports unbind with both, and ONNX Runtime heeds it. */
    bool drops_axis = !sizes && even == 1 && !om_attr_int(g, n, "keepdims", 1), fits = true;
    int64_t count = sizes ? om_count(split) : length / even + (length % even != 0);
    om_item sequence = om_empty_sequence();
    for (int64_t i = 0; i < count && om_unroll(g, n->scope, 1); i++) {
        int64_t size = sizes ? sizes[i] : OM_MIN(even, length - begin);
        fits = size >= 0 && size <= length - begin;
        if (!fits)
            break;
        om_value part = om_narrow(g, x, axis, begin, size);
        sequence = om_sequence_append(g, n->scope, sequence, drops_axis ? om_squeeze(g, part, axis) : part);
        begin += size;
    }
    if (!fits || begin != length)
        om_fail(g, OM_INVALID, "the sizes in 'split' must not be negative, and must add up to %lld", (long long)length);
    om_set_output_item(n, 0, sequence);
}

static om_item optional_input(om_graph *g, const om_node *n)
{
    return om_has_input(n, 0) ? om_input_item(g, n, 0) : (om_item){.kind = OM_ITEM_NOTHING};
}

static void lower_optional(om_graph *g, const om_node *n)
{
    om_set_output_item(n, 0, optional_input(g, n));
}

static void lower_optional_has_element(om_graph *g, const om_node *n)
{
    om_set_output(g, n, 0, om_scalar(g, OM_BOOL, optional_input(g, n).kind != OM_ITEM_NOTHING));
}

static void lower_optional_get_element(om_graph *g, const om_node *n)
{
    om_item item = optional_input(g, n);
    if (item.kind == OM_ITEM_NOTHING)
        om_fail(g, OM_INVALID, "the optional is empty");
    om_set_output_item(n, 0, item);
}

static unsigned gives_sequence(unsigned first)
{
    (void)first;
    return OM_FORM_SEQUENCE;
}

static unsigned gives_optional(unsigned first)
{
    return first | OM_FORM_OPTIONAL;
}

static unsigned gives_content(unsigned first)
{
    return first & ~(unsigned)OM_FORM_OPTIONAL;
}

const om_onnx_op om_sequence_ops[] = {
    {"ConcatFromSequence", 11, .lower = lower_concat_from_sequence, .inputs = 1, .attributes = "axis new_axis"},
    {"Optional", 15, .lower = lower_optional, .form = gives_optional, .inputs = 1, .attributes = "type"},
    {"OptionalGetElement", 15, .lower = lower_optional_get_element, .form = gives_content, .inputs = 1},
    {"OptionalHasElement", 15, .lower = lower_optional_has_element, .unread = OM_OPERAND(0), .result = om_yields_bool,
     .inputs = 1},
    {"SequenceAt", 11, .lower = lower_sequence_at, .known = OM_OPERAND(1), .inputs = 2},
    {"SequenceConstruct", 11, .lower = lower_sequence_construct, .form = gives_sequence, .inputs = OM_VARIADIC},
    {"SequenceEmpty", 11, .lower = lower_sequence_construct, .result = om_yields_dtype_or_float, .form = gives_sequence,
     .inputs = 0, .attributes = "dtype"},
    {"SequenceErase", 11, .lower = lower_sequence_erase, .known = OM_OPERAND(1), .form = gives_sequence, .inputs = 2},
    {"SequenceInsert", 11, .lower = lower_sequence_insert, .known = OM_OPERAND(2), .form = gives_sequence, .inputs = 3},
    {"SequenceLength", 11, .lower = lower_sequence_length, .unread = OM_OPERAND(0), .result = om_yields_int64,
     .inputs = 1},
    {"SplitToSequence", 11, .lower = lower_split_to_sequence, .known = OM_OPERAND(1), .form = gives_sequence,
     .inputs = 2, .attributes = "axis keepdims"},
    {0},
};
