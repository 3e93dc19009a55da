/* Reads a GraphProto, inlining calls of the model's functions and turning Constant nodes into initializers.
 * All of a graph's names are defined before any node is read, so the nodes may come in any order. */
#include "onnx/reader.h"

#include <string.h>

enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12, GRAPH_INFO = 13, GRAPH_SPARSE = 15 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OP_TYPE = 4, NODE_DOMAIN = 7, NODE_OVERLOAD = 8 };
enum { FUNCTION_INPUT = 4, FUNCTION_OUTPUT = 5, FUNCTION_NODE = 7, INFO_NAME = 1 };

static void read_nodes(om_reader *r, const om_name_scope *names, om_bytes message, uint32_t field, om_node_list *nodes);

/* Pair with `r->nesting--`. */
static void nest(om_reader *r)
{
    if (r->nesting++ > OM_ONNX_MAX_NESTING)
        om_reader_fail(r, OM_UNSUPPORTED, "bodies and function calls nest deeper than the limit of %d; flatten them",
                       OM_ONNX_MAX_NESTING);
}

static void define_outputs(om_reader *r, om_name_scope *names, om_bytes message, uint32_t field,
                           const om_name_scope *results)
{
    for (om_wire w = om_reader_open(r, message); om_reader_seek(r, &w, field);)
        for (om_wire node = om_wire_enter(&w); om_reader_seek(r, &node, NODE_OUTPUT);) {
            om_bytes name = om_wire_bytes(&node);
            int value;
            if (results && om_find_own_value(results, name, &value))
                om_bind_name(r, names, name, value);
            else if (name.size)
                om_define_value(r, names, name);
        }
}

static const int *resolve_names(om_reader *r, const om_name_scope *names, om_bytes message, uint32_t field,
                                const om_onnx_node *node, int *count)
{
    int *values = OM_READER_NEW(r, int, om_reader_count(r, message, field));
    for (om_wire w = om_reader_open(r, message); values && om_reader_seek(r, &w, field);) {
        om_bytes name = om_wire_bytes(&w);
        if (!om_find_value(names, name, &values[(*count)++]) && name.size)
            om_reader_fail(r, OM_INVALID, "%.200s '%.200s' reads '%.*s', which no node, input or initializer defines",
                           node->op_type, node->name, OM_NAME(name));
    }
    return values;
}

static void set_opset(om_reader *r, const om_name_scope *names, om_bytes domain, om_onnx_node *node)
{
    node->opset = names->call ? om_map_get(&names->call->function->opsets, domain.data, domain.size) : -1;
    if (node->opset < 0)
        node->opset = om_map_get(&r->opsets, domain.data, domain.size);
    if (node->opset >= 0)
        return;
    if (!domain.size)
        om_reader_fail(r, OM_INVALID, "the model uses %.200s but names no standard opset; export it again",
                       node->op_type);
    node->opset = 1; /* ONNX Runtime also takes a vendor's operators without an import */
}

static const om_onnx_tensor *constant_of(om_reader *r, const om_onnx_attr *attr)
{
    om_ints shape = attr->type >= OM_ONNX_ATTR_FLOATS ? OM_INTS(attr->count) : (om_ints){0};
    switch (attr->type) {
    case OM_ONNX_ATTR_TENSOR:
        return attr->tensor;
    case OM_ONNX_ATTR_FLOAT:
    case OM_ONNX_ATTR_FLOATS:
        return om_make_tensor(r, om_onnx_elem_type(OM_F32), shape, attr->floats);
    case OM_ONNX_ATTR_INT:
    case OM_ONNX_ATTR_INTS:
        return om_make_tensor(r, om_onnx_elem_type(OM_I64), shape, attr->ints);
    case OM_ONNX_ATTR_STRING:
    case OM_ONNX_ATTR_STRINGS:
        return om_make_tensor(r, OM_ONNX_STRING, shape, NULL);
    default:
        return NULL;
    }
}

static void add_constant(om_reader *r, const om_onnx_node *node)
{
    const om_onnx_tensor *tensor = node->n_attrs == 1 && node->n_out == 1 ? constant_of(r, node->attrs) : NULL;
    if (tensor)
        om_set_constant(r, node->out[0], tensor);
    else
        om_reader_fail(r, OM_INVALID, "Constant '%.200s' needs exactly one value attribute and one output", node->name);
}

/* A function may return one of its inputs, or one value twice. Such a result needs a node of its own. */
static void add_identity(om_reader *r, const om_onnx_node *call, int from, int to, om_node_list *nodes)
{
    int *ends = OM_READER_NEW(r, int, 2);
    if (!ends)
        return;
    ends[0] = from;
    ends[1] = to;
    om_onnx_node node = {.name = r->model->values.at[to].name, .domain = "", .op_type = "Identity", .n_in = 1};
    node.opset = OM_MAX(om_map_get(&r->opsets, "", 0), 1);
    node.n_out = 1;
    node.in = ends;
    node.out = ends + 1;
    if (from == OM_ONNX_ABSENT)
        om_reader_fail(r, OM_INVALID, "the function %.200s does not compute '%.200s'", call->op_type, node.name);
    om_reader_got(r, OM_APPEND(&r->scratch, nodes, node));
}

/* Binds the function's inputs and outputs to the values of `node`, and defines the rest of its names. */
static void bind_call(om_reader *r, om_name_scope *names, const om_onnx_node *node, om_node_list *nodes)
{
    om_bytes function = names->call->function->message;
    int n_in = 0, n_out = 0, value;
    for (om_wire w = om_reader_open(r, function); om_reader_seek(r, &w, FUNCTION_INPUT); n_in++)
        om_bind_name(r, names, om_wire_bytes(&w), n_in < node->n_in ? node->in[n_in] : OM_ONNX_ABSENT);

    om_name_scope results = {0};
    for (om_wire w = om_reader_open(r, function); om_reader_seek(r, &w, FUNCTION_OUTPUT); n_out++)
        if (n_out < node->n_out && node->out[n_out] != OM_ONNX_ABSENT &&
            !om_find_own_value(&results, om_wire_bytes(&w), &value))
            om_bind_name(r, &results, w.bytes, node->out[n_out]);
    if (node->n_in > n_in || node->n_out > n_out)
        om_reader_fail(r, OM_INVALID, "'%.200s' has %d inputs and %d outputs, but the function %.200s has %d and %d",
                       node->name, node->n_in, node->n_out, node->op_type, n_in, n_out);
    define_outputs(r, names, function, FUNCTION_NODE, &results);

    om_wire w = om_reader_open(r, function);
    for (int i = 0; i < node->n_out && om_reader_seek(r, &w, FUNCTION_OUTPUT); i++) {
        om_find_own_value(names, w.bytes, &value);
        if (node->out[i] != OM_ONNX_ABSENT && node->out[i] != value)
            add_identity(r, node, value, node->out[i], nodes);
    }
}

static void inline_call(om_reader *r, om_onnx_function *function, om_function_call call, const om_onnx_node *node,
                        om_node_list *nodes)
{
    if (function->running) {
        om_reader_fail(r, OM_INVALID, "the function '%.*s' calls itself, and ONNX does not allow recursion",
                       OM_NAME(function->name));
        return;
    }
    /* The end of a long name tells more than its start. */
    size_t length = strlen(node->name);
    call.prefix = node->name + (length - OM_MIN(length, (size_t)OM_ONNX_SHOWN_NAME));
    om_name_scope names = {.call = &call};
    function->running = true;
    nest(r);
    om_reader_expand(r, function->message.size);
    bind_call(r, &names, node, nodes);
    read_nodes(r, &names, function->message, FUNCTION_NODE, nodes);
    r->nesting--;
    function->running = false;
}

typedef struct node_header {
    om_bytes name, op_type, domain, overload, first_output;
} node_header;

static node_header read_header(om_reader *r, om_bytes message)
{
    node_header header = {0};
    for (om_wire w = om_reader_open(r, message); om_wire_next(&w);) {
        if (w.field == NODE_NAME)
            header.name = om_wire_bytes(&w);
        else if (w.field == NODE_OP_TYPE)
            header.op_type = om_wire_bytes(&w);
        else if (w.field == NODE_DOMAIN)
            header.domain = om_wire_bytes(&w);
        else if (w.field == NODE_OVERLOAD)
            header.overload = om_wire_bytes(&w);
        else if (w.field == NODE_OUTPUT && !header.first_output.size)
            header.first_output = om_wire_bytes(&w);
    }
    header.domain = om_reader_domain(header.domain);
    if (!header.name.size)
        header.name = header.first_output.size ? header.first_output : header.op_type;
    if (!header.op_type.size)
        om_reader_fail(r, OM_INVALID, "node '%.*s' names no operator; export the model again", OM_NAME(header.name));
    return header;
}

static void read_node(om_reader *r, const om_name_scope *names, om_bytes message, om_node_list *nodes)
{
    if (r->node_count++ == OM_ONNX_MAX_NODES)
        om_reader_fail(r, OM_UNSUPPORTED, "the model has more nodes than the limit of %d", OM_ONNX_MAX_NODES);
    node_header header = read_header(r, message);
    om_onnx_node node = {0};
    node.name = om_reader_string(r, names->call ? names->call->prefix : NULL, header.name);
    node.domain = om_reader_string(r, NULL, header.domain);
    node.op_type = om_reader_string(r, NULL, header.op_type);
    node.in = resolve_names(r, names, message, NODE_INPUT, &node, &node.n_in);
    node.out = resolve_names(r, names, message, NODE_OUTPUT, &node, &node.n_out);
    if (!node.in || !node.out || !om_reader_ok(r))
        return;

    om_onnx_function *function = om_reader_function(r, header.domain, header.op_type, header.overload);
    if (function) {
        inline_call(r, function, (om_function_call){.function = function, .node = message, .caller = names}, &node,
                    nodes);
        return;
    }
    int first_inner = r->model->values.count;
    set_opset(r, names, header.domain, &node);
    om_read_attrs(r, names, message, &node);
    if (!om_reader_ok(r))
        return;
    om_find_captures(r, &node, first_inner);
    if (!header.domain.size && om_bytes_equal(header.op_type, "Constant"))
        add_constant(r, &node);
    else
        om_reader_got(r, OM_APPEND(&r->scratch, nodes, node));
}

static void read_nodes(om_reader *r, const om_name_scope *names, om_bytes message, uint32_t field, om_node_list *nodes)
{
    for (om_wire w = om_reader_open(r, message); om_reader_seek(r, &w, field);)
        read_node(r, names, om_wire_bytes(&w), nodes);
}

static void read_initializers(om_reader *r, om_name_scope *names, om_bytes message)
{
    for (om_wire w = om_reader_open(r, message); om_wire_next(&w); om_reader_leave_behind(r, message.data, &w)) {
        if (w.field != GRAPH_INITIALIZER && w.field != GRAPH_SPARSE)
            continue;
        om_bytes name;
        const om_onnx_tensor *tensor = w.field == GRAPH_SPARSE ? om_read_sparse_tensor(r, om_wire_bytes(&w), &name)
                                                               : om_read_tensor(r, om_wire_bytes(&w), &name);
        /* Files that repeat an initializer are about, and ONNX Runtime takes the last. */
        int value;
        if (!om_find_own_value(names, name, &value))
            value = om_define_value(r, names, name);
        om_set_constant(r, value, tensor);
    }
}

static void read_inputs(om_reader *r, om_name_scope *names, om_bytes message, om_onnx_graph *graph)
{
    int *inputs = OM_READER_NEW(r, int, om_reader_count(r, message, GRAPH_INPUT));
    graph->inputs = inputs;
    for (om_wire w = om_reader_open(r, message); inputs && om_reader_seek(r, &w, GRAPH_INPUT);) {
        om_bytes name = om_reader_field(r, om_wire_bytes(&w), INFO_NAME);
        int value;
        if (om_find_own_value(names, name, &value) && r->model->values.at[value].constant)
            continue;
        value = om_define_value(r, names, name);
        om_declare_value(r, value, w.bytes);
        inputs[graph->n_inputs++] = value;
    }
}

static void read_outputs(om_reader *r, const om_name_scope *names, om_bytes message, om_onnx_graph *graph)
{
    int *outputs = OM_READER_NEW(r, int, om_reader_count(r, message, GRAPH_OUTPUT));
    graph->outputs = outputs;
    for (om_wire w = om_reader_open(r, message); outputs && om_reader_seek(r, &w, GRAPH_OUTPUT);) {
        om_bytes name = om_reader_field(r, om_wire_bytes(&w), INFO_NAME);
        int *value = &outputs[graph->n_outputs++];
        if (om_find_own_value(names, name, value))
            om_declare_value(r, *value, w.bytes);
        else if (!om_find_value(names, name, value) || *value == OM_ONNX_ABSENT)
            om_reader_fail(r, OM_INVALID, "no node, input or initializer defines the output '%.*s'", OM_NAME(name));
    }
}

static void read_hints(om_reader *r, const om_name_scope *names, om_bytes message)
{
    for (om_wire w = om_reader_open(r, message); om_reader_seek(r, &w, GRAPH_INFO);) {
        int value;
        if (om_find_own_value(names, om_reader_field(r, om_wire_bytes(&w), INFO_NAME), &value))
            om_declare_value(r, value, w.bytes);
    }
}

void om_read_graph(om_reader *r, om_name_scope *names, om_bytes message, om_onnx_graph *out)
{
    int first_value = r->model->values.count;
    om_node_list nodes = {0};
    nest(r);
    read_initializers(r, names, message);
    read_inputs(r, names, message, out);
    define_outputs(r, names, message, GRAPH_NODE, NULL);
    read_nodes(r, names, message, GRAPH_NODE, &nodes);
    read_outputs(r, names, message, out);
    read_hints(r, names, message);
    om_order_nodes(r, &nodes, first_value, out);
    r->nesting--;
}
