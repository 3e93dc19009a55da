#include "cli/selftest/notation.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/wire.h"
#include "onnx/model.h"

/* Field numbers of onnx.proto. */
enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_TYPE = 4, NODE_ATTRIBUTE = 5 };
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_STRING = 4,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_TYPE = 20
};
enum { TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_FLOATS = 4, TENSOR_INTS = 7, TENSOR_NAME = 8 };
enum {
    INFO_NAME = 1,
    INFO_TYPE = 2,
    TYPE_TENSOR = 1,
    TYPE_ELEMENT = 1,
    TYPE_SHAPE = 2,
    SHAPE_DIM = 1,
    DIM_SIZE = 1,
    DIM_NAME = 2
};
enum { IR_VERSION = 10, OPSET = 21, LONGEST_LIST = 8 };

typedef struct parser {
    const char *at;
    om_text *graph;
    int n_values;
    unsigned declared; /* a bit for each input's letter */
    uint64_t random;
    bool failed;
} parser;

typedef struct word {
    char text[48];
} word;

typedef struct numbers {
    bool list, real;
    int count;
    double at[LONGEST_LIST];
} numbers;

int om_next_random(uint64_t *state, int count)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int)((*state >> 33) % (uint64_t)count);
}

static bool accept(parser *p, char c)
{
    bool found = !p->failed && *p->at == c;
    p->at += found;
    return found;
}

static void expect(parser *p, char c)
{
    p->failed = !accept(p, c);
}

static word read_word(parser *p)
{
    word w = {0};
    for (size_t n = 0; n < sizeof w.text - 1 && (isalnum((unsigned char)*p->at) || *p->at == '_'); n++)
        w.text[n] = *p->at++;
    return w;
}

static numbers read_numbers(parser *p)
{
    numbers n = {.list = accept(p, '[')};
    do {
        char *end = NULL;
        n.at[n.count++] = strtod(p->at, &end);
        n.real |= memchr(p->at, '.', (size_t)(end - p->at)) != NULL;
        p->failed |= end == p->at;
        p->at = end;
    } while (n.list && n.count < LONGEST_LIST && accept(p, ','));
    if (n.list)
        expect(p, ']');
    return n;
}

static word new_value(parser *p)
{
    word name;
    (void)snprintf(name.text, sizeof name.text, "v%d", p->n_values++);
    return name;
}

static size_t begin_tensor(parser *p, word name, bool real)
{
    size_t tensor = om_begin_message(p->graph, GRAPH_INITIALIZER);
    om_put_string(p->graph, TENSOR_NAME, name.text);
    om_put_int(p->graph, TENSOR_TYPE, om_onnx_elem_type(real ? OM_F32 : OM_I64));
    return tensor;
}

static word read_constant(parser *p)
{
    word name = new_value(p);
    numbers n = read_numbers(p);
    size_t tensor = begin_tensor(p, name, n.real);
    if (n.list)
        om_put_int(p->graph, TENSOR_DIMS, n.count);
    for (int i = 0; i < n.count; i++) {
        if (n.real)
            om_put_float(p->graph, TENSOR_FLOATS, (float)n.at[i]);
        else
            om_put_int(p->graph, TENSOR_INTS, (int64_t)n.at[i]);
    }
    om_end_message(p->graph, tensor);
    return name;
}

/* -1 is common, so that it sets the scale of every block of a quantised weight. */
static float random_eighth(parser *p)
{
    int eighths = 7 - om_next_random(&p->random, 20);
    return (float)OM_MAX(eighths, -8) / 8;
}

static word read_weight(parser *p, bool picks)
{
    word name = new_value(p);
    numbers shape = read_numbers(p);
    size_t tensor = begin_tensor(p, name, true);
    int row = 1;
    for (int i = 0; i < shape.count; i++) {
        om_put_int(p->graph, TENSOR_DIMS, (int64_t)shape.at[i]);
        row *= i ? (int)shape.at[i] : 1;
    }
    for (int i = 0; i < (int)shape.at[0] && !p->failed; i++)
        for (int k = 0, picked = om_next_random(&p->random, row); k < row; k++)
            om_put_float(p->graph, TENSOR_FLOATS, picks ? (float)(k == picked) : random_eighth(p));
    om_end_message(p->graph, tensor);
    return name;
}

static void read_input(parser *p, word name)
{
    om_text info = {0};
    om_put_string(&info, INFO_NAME, name.text);
    size_t type = om_begin_message(&info, INFO_TYPE), tensor = om_begin_message(&info, TYPE_TENSOR);
    om_put_int(&info, TYPE_ELEMENT, om_onnx_elem_type(strchr("ijk", name.text[0]) ? OM_I64 : OM_F32));
    size_t shape = om_begin_message(&info, TYPE_SHAPE);
    do {
        size_t dim = om_begin_message(&info, SHAPE_DIM);
        if (isalpha((unsigned char)*p->at))
            om_put_string(&info, DIM_NAME, read_word(p).text);
        else
            om_put_int(&info, DIM_SIZE, (int64_t)read_numbers(p).at[0]);
        om_end_message(&info, dim);
    } while (accept(p, ','));
    expect(p, ']');
    om_end_message(&info, shape);
    om_end_message(&info, tensor);
    om_end_message(&info, type);
    unsigned bit = 1U << (name.text[0] & 31);
    if (!(p->declared & bit))
        om_put_bytes(p->graph, GRAPH_INPUT, info.data, info.size);
    p->declared |= bit;
    p->graph->failed |= info.failed;
    om_text_free(&info);
}

static void read_attribute(parser *p, word name, om_text *node)
{
    size_t attribute = om_begin_message(node, NODE_ATTRIBUTE);
    om_put_string(node, ATTRIBUTE_NAME, name.text);
    om_onnx_attr_type type = OM_ONNX_ATTR_STRING;
    if (isalpha((unsigned char)*p->at)) {
        om_put_string(node, ATTRIBUTE_STRING, read_word(p).text);
    } else {
        numbers n = read_numbers(p);
        type = n.list ? OM_ONNX_ATTR_INTS : n.real ? OM_ONNX_ATTR_FLOAT : OM_ONNX_ATTR_INT;
        if (type == OM_ONNX_ATTR_FLOAT)
            om_put_float(node, ATTRIBUTE_FLOAT, (float)n.at[0]);
        for (int i = 0; i < n.count && type != OM_ONNX_ATTR_FLOAT; i++)
            om_put_int(node, n.list ? ATTRIBUTE_INTS : ATTRIBUTE_INT, (int64_t)n.at[i]);
    }
    om_put_int(node, ATTRIBUTE_TYPE, type);
    om_end_message(node, attribute);
}

static word read_operand(parser *p);

static word read_node(parser *p, word type)
{
    om_text node = {0};
    om_put_string(&node, NODE_TYPE, type.text);
    do {
        const char *start = p->at;
        word name = read_word(p);
        if (accept(p, '=')) {
            read_attribute(p, name, &node);
        } else {
            p->at = start;
            om_put_string(&node, NODE_INPUT, read_operand(p).text);
        }
    } while (accept(p, ','));
    expect(p, ')');
    word result = {0};
    for (int i = 0, wanted = accept(p, '#') ? (int)read_numbers(p).at[0] : 0; i <= wanted; i++) {
        result = new_value(p);
        om_put_string(&node, NODE_OUTPUT, result.text);
    }
    om_put_bytes(p->graph, GRAPH_NODE, node.data, node.size);
    p->graph->failed |= node.failed;
    om_text_free(&node);
    return result;
}

static word add_output(parser *p, word value)
{
    size_t output = om_begin_message(p->graph, GRAPH_OUTPUT);
    om_put_string(p->graph, INFO_NAME, value.text);
    om_end_message(p->graph, output);
    return value;
}

/* Gives the name of its value. */
static word read_operand(parser *p)
{
    if (accept(p, '_'))
        return (word){0};
    if (accept(p, '^'))
        return add_output(p, read_operand(p));
    if (*p->at == '?' || *p->at == '!')
        return read_weight(p, *p->at++ == '!');
    if (!isalpha((unsigned char)*p->at))
        return read_constant(p);
    word name = read_word(p);
    if (accept(p, '('))
        return read_node(p, name);
    expect(p, '[');
    read_input(p, name);
    return name;
}

om_status om_model_from_notation(const char *expression, om_text *out, om_error *error)
{
    om_put_int(out, MODEL_IR_VERSION, IR_VERSION);
    size_t opset = om_begin_message(out, MODEL_OPSET);
    om_put_int(out, OPSET_VERSION, OPSET);
    om_end_message(out, opset);
    size_t graph = om_begin_message(out, MODEL_GRAPH);
    parser p = {.at = expression, .graph = out};
    add_output(&p, read_operand(&p));
    om_end_message(out, graph);
    if (p.failed || *p.at)
        return om_error_set(error, OM_INTERNAL, "the probe cannot be read from '%.40s' on", p.at);
    return out->failed ? om_no_memory(error) : OM_OK;
}
