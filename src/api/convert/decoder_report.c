/* What `convert` says of a decoder: a summary, and a generation loop in Swift. */
#include <inttypes.h>
#include <string.h>

#include "api/convert/conversion.h"
#include "api/convert/swift.h"
#include "api/format.h"

static bool is_pack(const om_port *port)
{
    return strcmp(port->name, OM_KEY_CACHE) == 0 || strcmp(port->name, OM_VALUE_CACHE) == 0;
}

static bool is_further_input(const om_port *port)
{
    return port->route == OM_ROUTE_PROGRAM && !is_pack(port) && !port->below && strcmp(port->name, OM_TOKENS) != 0;
}

static void print_ports(om_text *out, const om_port *ports, int count)
{
    enum { MOST_SHOWN = 5 };
    int shown = 0, left = 0;
    for (const om_port *port = ports; port < ports + count; port++) {
        if (port->route != OM_ROUTE_PROGRAM || port->is_state)
            continue;
        if (shown >= MOST_SHOWN && !port->below && !is_pack(port)) {
            left++;
            continue;
        }
        om_type type = port->type;
        type.dtype = om_dtype_of(port->value);
        om_say(out, shown++ ? ",\n         " : "", port->feature, " ");
        om_text_puts(out, om_type_spell(&type).text);
        if (port->below)
            om_text_printf(out, " from 0 to %" PRId64, port->below - 1);
    }
    if (left)
        om_text_printf(out, ",\n         and %d more", left);
    om_text_puts(out, "\n");
}

static void print_functions(om_job *job, const om_conversion *p)
{
    om_emit_open(&job->json, "functions", '[');
    for (const om_named_graph *f = p->functions.at; f < OM_END(p->functions); f++) {
        om_emit_string(&job->json, NULL, f->name);
        om_text_printf(&job->text, "\nFunction %s\n  takes  ", f->name);
        print_ports(&job->text, f->graph->inputs.at, f->graph->inputs.count);
        om_text_puts(&job->text, "  gives  ");
        print_ports(&job->text, f->graph->outputs.at, f->graph->outputs.count);
    }
    om_emit_close(&job->json, ']');
}

/* NULL if there is none. */
static const om_graph *find_function(const om_conversion *p, const char *name)
{
    for (int i = 0; i < p->functions.count; i++)
        if (strcmp(p->functions.at[i].name, name) == 0)
            return p->functions.at[i].graph;
    return NULL;
}

static bool gives(const om_graph *g, const char *name)
{
    for (const om_port *port = g->outputs.at; port < OM_END(g->outputs); port++)
        if (strcmp(port->name, name) == 0)
            return true;
    return false;
}

static const char *feature_of(const om_graph *g, const char *name)
{
    for (const om_port *port = g->inputs.at; port < OM_END(g->inputs); port++)
        if (strcmp(port->name, name) == 0 && port->feature)
            return port->feature;
    return name;
}

static void print_loading(om_text *out, const char *path, const om_conversion *p)
{
    om_text_puts(out, "\nIn Swift\n  func load(_ function: String) throws -> MLModel {\n"
                      "      let configuration = MLModelConfiguration()\n"
                      "      configuration.functionName = function\n"
                      "      return try MLModel(contentsOf: ");
    om_print_swift_class(out, path);
    om_text_puts(out, ".urlOfModelInThisBundle, configuration: configuration)\n  }\n"
                      "  let decode = try load(\"" OM_DECODE "\")\n");
    if (find_function(p, OM_PREFILL))
        om_text_puts(out, "  let prefill = try load(\"" OM_PREFILL "\")\n");
    om_text_puts(out, "  let state = decode.makeState()\n  var inputs: [String: MLTensor] = ");
    const om_graph *encode = find_function(p, OM_ENCODE);
    bool has_more = false;
    for (const om_port *port = p->graph->inputs.at; port < OM_END(p->graph->inputs); port++)
        has_more |= is_further_input(port) && !(encode && gives(encode, port->name));
    om_text_puts(out, has_more ? "otherInputs\n" : "[:]\n");
    if (encode)
        om_text_puts(out,
                     "  inputs.merge(try await load(\"" OM_ENCODE "\").prediction(from: encoderOutputs)) { $1 }\n");
}

static void print_loop(om_text *out, const om_conversion *p, int slots)
{
    om_text_printf(out, "  var tokens: [Int32] = prompt\n  var start = 0\n  while tokens.count <= %d {\n", slots);
    if (find_function(p, OM_PREFILL))
        om_text_printf(out, "      let width = tokens.count - start > 1 && start <= %" PRId64 " ? %" PRId64 " : 1\n",
                       slots - p->prefill, p->prefill);
    else
        om_text_puts(out, "      let width = 1\n");
    om_text_printf(
        out,
        "      let count = min(width, tokens.count - start)\n"
        "      let ids = Array(tokens[start..<start + count]) + Array(repeating: 0, count: width - count)\n"
        "      inputs[\"%s\"] = MLTensor(shape: [1, width], scalars: ids)\n"
        "      inputs[\"%s\"] = MLTensor([Int32(start)])\n"
        "      let outputs = try await %s.prediction(from: inputs, using: state)\n"
        "      start += count\n"
        "      if start < tokens.count { continue }\n"
        "      let next = await outputs[\"%s\"]![0, count - 1].argmax().shapedArray(of: Int32.self).scalars[0]\n"
        "      if next == endOfText { break }\n"
        "      tokens.append(next)\n"
        "  }\n",
        feature_of(p->graph, OM_TOKENS), feature_of(p->graph, OM_START),
        find_function(p, OM_PREFILL) ? "(width > 1 ? prefill : decode)" : "decode", p->graph->outputs.at[0].feature);
}

void om_decoder_report(om_job *job, const om_conversion *p, const char *path)
{
    int slots = job->config->kv_cache;
    int64_t bytes = 0;
    for (const om_port *port = p->graph->inputs.at; port < OM_END(p->graph->inputs); port++)
        bytes += is_pack(port) ? (int64_t)om_type_bytes(&port->type) : 0;
    om_emit_open(&job->json, "shapes", '{');
    om_emit_string(&job->json, "kind", "decoder");
    om_emit_string(&job->json, "form", om_decoder_forms[p->form]);
    om_emit_count(&job->json, "slots", slots);
    om_emit_count(&job->json, "caches", p->decoder->n_caches);
    om_emit_count(&job->json, "cache_bytes", bytes);
    om_text_printf(&job->text, "A decoder with room for %d tokens. Its %d caches are packed into %s of float16, %s.\n",
                   slots, p->decoder->n_caches, p->form == OM_DECODER_STATELESS ? "inputs" : "states",
                   om_spell_bytes((uint64_t)bytes).text);
    print_functions(job, p);
    om_emit_close(&job->json, '}');
    if (p->form == OM_DECODER_SWIFT_TRANSFORMERS) {
        om_text_puts(&job->text, "It is flexible, so it suits the CPU and the GPU.\n\nIn Swift, with "
                                 "swift-transformers\n  let model = try LanguageModel.loadCompiled(url: ");
        om_print_swift_class(&job->text, path);
        om_text_puts(&job->text, ".urlOfModelInThisBundle, tokenizer: tokenizer)\n");
    } else if (p->form == OM_DECODER_STATELESS) {
        om_text_puts(&job->text, "\nFill the caches with zeros at first. After each call, copy the new rows into them "
                                 "along axis 2, from slot `" OM_START "`.\n");
        if (p->functions.count == 1 && p->prefill && !job->config->function)
            om_text_puts(
                &job->text,
                "Before ios18 a package has one function. For prompts, convert again with --function " OM_PREFILL
                ".\n");
        if (p->functions.count == 1 && p->encodes && !job->config->function)
            om_text_puts(&job->text,
                         "For the encoder's keys and values, convert again with --function " OM_ENCODE ".\n");
    } else if (find_function(p, OM_DECODE)) {
        print_loading(&job->text, path, p);
        print_loop(&job->text, p, slots);
    }
}
