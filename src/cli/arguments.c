#include "cli/arguments.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

static const struct {
    const char *name, *usage, *summary, *example;
    int fewest, most; /* operands */
} verbs[] = {
    [OM_EXPLAIN] = {"explain", "MODEL.onnx", "Show how a model is partitioned, and why any node stays on the CPU",
                    "model.onnx --dim batch=1 --html model.html", 1, 1},
    [OM_CONVERT] = {"convert", "MODEL.onnx -o OUT.mlpackage|OUT.mlmodel", "Write a Core ML model for Xcode",
                    "model.onnx -o Model.mlpackage --dim batch=1 --precision fp16", 1, 1},
    [OM_RUN] = {"run", "MODEL -o OUT_DIR", "Run a .onnx, .mlpackage or .mlmodel on tensors from files",
                "Model.mlpackage --input image=cat.npy -o results", 1, 1},
    [OM_VERIFY] = {"verify", "MODEL.onnx [CONVERTED]",
                   "Compare with ONNX Runtime, and find the first node that differs",
                   "model.onnx Model.mlpackage --data samples", 1, 2},
    [OM_BENCH] = {"bench", "MODEL", "Time a model, beside ONNX Runtime's CPU provider", "model.onnx --threads 4", 1, 1},
    [OM_CACHE] = {"cache", "[list | clear]", "List or clear the cache of compiled programs", "clear", 0, 1},
    [OM_SELFTEST] = {"selftest", "[PROBE]", "Try every op on this machine's Core ML, and write a file for a bug report",
                     "conv -o conv.json", 0, 1},
};

enum {
    EXPLAIN = 1 << OM_EXPLAIN,
    CONVERT = 1 << OM_CONVERT,
    RUN = 1 << OM_RUN,
    VERIFY = 1 << OM_VERIFY,
    BENCH = 1 << OM_BENCH,
    CACHE = 1 << OM_CACHE,
    SELFTEST = 1 << OM_SELFTEST,
    MODELS = EXPLAIN | CONVERT | RUN | VERIFY | BENCH,
    ALL = MODELS | CACHE | SELFTEST | 1 << OM_NO_VERB
};

typedef struct flag {
    char letter;
    const char *name;
    const char *value; /* NULL if it takes none */
    unsigned verbs;
    enum { CONFIG, OUTPUT, HTML, JSON, QUIET, OPTION, HELP, VERSION } effect;
    const char *key; /* for CONFIG */
    const char *help;
} flag;

static const flag flags[] = {
    {'o', "output", "PATH", CONVERT, OUTPUT, NULL, "a .mlpackage (ML Program) or .mlmodel (NeuralNetwork)"},
    {'o', "output", "DIR", RUN, OUTPUT, NULL, "the folder for output_0.npy, output_1.npy, ..."},
    {'o', "output", "FILE", SELFTEST, OUTPUT, NULL, "the report (by default, onemil-selftest.json)"},
    {'f', "force", NULL, CONVERT, CONFIG, "Force", "replace the output if it is a Core ML model"},
    {'f', "force", NULL, RUN, CONFIG, "Force", "replace the outputs of an earlier run"},
    {0, "html", "FILE", EXPLAIN, HTML, NULL, "also write a page with the graph, coloured by partition"},
    {0, "dim", "NAME=SIZES", MODELS, CONFIG, "Dims", "a named dimension: N, a list A,B,C or a range MIN:MAX"},
    {0, "capacity", "NAME=SIZES", EXPLAIN | CONVERT | VERIFY, CONFIG, "Capacity",
     "static programs for every size up to N, or up to A,B,C"},
    {0, "kv-cache", "N", CONVERT, CONFIG, "KvCache", "make a decoder that keeps up to N tokens in its cache"},
    {0, "prefill", "P", CONVERT, CONFIG, "Prefill", "the tokens in each call for a prompt (64); 0 for none"},
    {0, "decoder", "FORM", CONVERT, CONFIG, "Decoder", "state (the default), stateless or swift-transformers"},
    {0, "function", "NAME", CONVERT, CONFIG, "Function", "write only this function of a decoder"},
    {0, "bound", "[NODE=]N", CONVERT, CONFIG, "Bound", "the most that a size which comes from data may be"},
    {0, "shape", "INPUT=SHAPE", MODELS, CONFIG, "Shape", "an input's shape, such as 1x3x224x224 or 1:6x3x48x32:320"},
    {'i', "input", "NAME=FILE", MODELS, CONFIG, "Input", "an input from a .npy, ONNX .pb, PNG or JPEG file"},
    {0, "data", "DIR", MODELS, CONFIG, "Data", "a folder of input_K (and output_K) files, or of pictures"},
    {0, "precision", "fp32|fp16|auto", CONVERT, CONFIG, "Precision",
     "the Neural Engine needs fp16; auto makes it safe for --data"},
    {0, "precision", "fp32|fp16", MODELS & ~CONVERT, CONFIG, "Precision", "the Neural Engine needs fp16"},
    {0, "keep-fp32", "NAMES", MODELS, CONFIG, "KeepFp32", "nodes or operator types that stay fp32; * is a wildcard"},
    {0, "scale-fp16", "NODE=N,...", MODELS, CONFIG, "ScaleFp16", "hold a node's result divided by a power of two"},
    {0, "tolerance", "T", CONVERT | VERIFY, CONFIG, "Tolerance", "the relative error allowed (fp32 0.001, fp16 0.05)"},
    {0, "weights", "FORMAT", EXPLAIN | CONVERT, CONFIG, "Weights",
     "compress to int8, int4, palette8, palette6 or palette4"},
    {0, "rename", "OLD=NEW", CONVERT, CONFIG, "Rename", "the name of an input or output in Swift"},
    {0, "outputs", "NAMES", MODELS, CONFIG, "Outputs", "cut the ONNX model down to what these values need"},
    {0, "io-precision", "fp32|fp16", CONVERT, CONFIG, "IoPrecision",
     "the type of the inputs and outputs that are floats"},
    {0, "image", "INPUT[:...]", MODELS, CONFIG, "Image",
     "an image: x:rgb:mean=M,M,M:std=S,S,S or x:bgr:scale=S:bias=B"},
    {0, "image-output", "OUTPUT[:...]", CONVERT | VERIFY, CONFIG, "ImageOutput",
     "make it an image of 0 to 255: y:rgb:scale=S:bias=B"},
    {0, "labels", "FILE", CONVERT | VERIFY, CONFIG, "Labels",
     "make a classifier: a label on each line, or a config.json"},
    {0, "detector", "yolo|...", CONVERT, CONFIG, "Detector",
     "make a detector for Vision; also BOXES,SCORES:xyxy:pixels"},
    {0, "segmenter", NULL, CONVERT | VERIFY, CONFIG, "Segmenter", "give the class of each pixel, for Xcode's preview"},
    {0, "format", "FORMAT", MODELS, CONFIG, "ModelFormat", "MLProgram (the default) or NeuralNetwork"},
    {0, "target", "OS", MODELS, CONFIG, "Target", "the oldest system: ios16, ios17 (the default) or ios18"},
    {0, "target", "OS", SELFTEST, CONFIG, "Target", "ios16, ios17 or ios18 (by default, the newest that runs here)"},
    {0, "engine", "ENGINE", SELFTEST, CONFIG, "Engine", "auto (the default), coreml or simulator"},
    {0, "engine", "ENGINE", MODELS, CONFIG, "Engine", "auto (the default), coreml, simulator or host"},
    {0, "compute-units", "UNITS", MODELS, CONFIG, "MLComputeUnits", "ALL, CPUOnly, CPUAndGPU or CPUAndNeuralEngine"},
    {0, "threads", "N", MODELS, CONFIG, "Threads", "for the simulator, the host and ONNX Runtime"},
    {0, "function", "NAME", RUN | VERIFY | BENCH, CONFIG, "Function", "one function of a multifunction package"},
    {0, "prompt-tokens", "N", VERIFY | BENCH, CONFIG, "PromptTokens", "for a decoder: the length of the prompt (100)"},
    {0, "new-tokens", "N", VERIFY | BENCH, CONFIG, "NewTokens", "for a decoder: the steps after the prompt (32)"},
    {0, "runs", "N", BENCH, CONFIG, "Runs", "the calls to time (by default, 10 to 1000 in about 3 seconds)"},
    {0, "ort", "LIBRARY", RUN | VERIFY | BENCH, CONFIG, "OrtLibrary", "ONNX Runtime's shared library"},
    {0, "cache-dir", "DIR", RUN | VERIFY | BENCH | CACHE, CONFIG, "ModelCacheDirectory", "instead of the user's cache"},
    {'O', "option", "KEY=VALUE", MODELS | CACHE, OPTION, NULL, "any provider option, such as Strict=1"},
    {0, "json", NULL, MODELS | CACHE | SELFTEST, JSON, NULL, "print the result as JSON"},
    {'q', "quiet", NULL, MODELS | CACHE | SELFTEST, QUIET, NULL, "print only warnings and errors"},
    {'h', "help", NULL, ALL, HELP, NULL, "print this help"},
    {0, "version", NULL, 1 << OM_NO_VERB, VERSION, NULL, "print the version"},
};

const char *om_verb_name(om_verb verb)
{
    return verb == OM_NO_VERB ? "" : verbs[verb].name;
}

static void print_flags(om_verb verb, FILE *out)
{
    enum { HELP_COLUMN = 34 };
    fputs("\nOptions:\n", out);
    for (const flag *f = flags; f < flags + OM_COUNT(flags); f++) {
        if (!(f->verbs & (1U << verb)))
            continue;
        int width = f->letter ? fprintf(out, "  -%c, ", f->letter) : fprintf(out, "      ");
        width += fprintf(out, "--%s %s", f->name, f->value ? f->value : "");
        fprintf(out, "%*s%s\n", OM_MAX(HELP_COLUMN - width, 1), "", f->help);
    }
}

void om_print_help(om_verb verb, FILE *out)
{
    if (verb != OM_NO_VERB) {
        fprintf(out, "usage: onemil %s %s [OPTIONS]\n\n%s.\n", verbs[verb].name, verbs[verb].usage,
                verbs[verb].summary);
        print_flags(verb, out);
        fprintf(out, "\nExample:\n  onemil %s %s\n", verbs[verb].name, verbs[verb].example);
        return;
    }
    fputs("usage: onemil COMMAND [ARGUMENTS]\n\nRuns ONNX models on Apple's Core ML, whole.\n\nCommands:\n", out);
    for (int i = 0; i < OM_COUNT(verbs); i++)
        fprintf(out, "  %-9s %s\n", verbs[i].name, verbs[i].summary);
    fputs("  exec      Run an unchanged Python program on onemil (with the Python package)\n", out);
    print_flags(verb, out);
    fputs("\n`onemil COMMAND --help` lists a command's options.\n"
          "Exit status: 0 done; 1 refused, failed or different; 2 wrong usage.\n",
          out);
}

static om_status find_verb(const char *word, om_verb *out, om_error *error)
{
    for (int i = 0; i < OM_COUNT(verbs); i++)
        if (strcmp(word, verbs[i].name) == 0) {
            *out = (om_verb)i;
            return OM_OK;
        }
    return om_error_set(
        error, OM_BAD_OPTION,
        "there is no command '%s'; the commands are explain, convert, run, verify, bench, cache and selftest", word);
}

/* `attached` receives the value of "--name=VALUE" or "-oVALUE", or NULL. */
static om_status find_flag(const char *word, om_verb verb, const flag **out, const char **attached, om_error *error)
{
    bool is_long = word[1] == '-', exists = false;
    size_t length = is_long ? strcspn(word, "=") : 2;
    *attached = word[length] ? word + length + (word[length] == '=') : NULL;
    for (const flag *f = flags; f < flags + OM_COUNT(flags); f++) {
        bool named = is_long ? strlen(f->name) == length - 2 && strncmp(word + 2, f->name, length - 2) == 0
                             : f->letter == word[1];
        exists |= named;
        if (named && f->verbs & (1U << verb)) {
            *out = f;
            return OM_OK;
        }
    }
    if (exists && verb == OM_NO_VERB)
        return om_error_set(error, OM_BAD_OPTION, "name the command before %.*s", (int)length, word);
    if (exists)
        return om_error_set(error, OM_BAD_OPTION, "%s does not take %.*s", verbs[verb].name, (int)length, word);
    return om_error_set(error, OM_BAD_OPTION, "there is no option %.*s", (int)length, word);
}

static om_status set_option(om_config *config, const char *assignment, om_error *error)
{
    const char *equals = strchr(assignment, '=');
    if (!equals)
        return om_error_set(error, OM_BAD_OPTION, "'%s' is not KEY=VALUE", assignment);
    char *key = strndup(assignment, (size_t)(equals - assignment));
    om_status status = key ? om_config_set(config, key, equals + 1, error) : om_no_memory(error);
    free(key);
    return status;
}

static om_status apply(const flag *f, const char *value, om_config *config, om_arguments *out, om_error *error)
{
    out->json |= f->effect == JSON;
    out->quiet |= f->effect == QUIET;
    out->help |= f->effect == HELP;
    out->version |= f->effect == VERSION;
    if (f->effect == OUTPUT)
        out->output = value;
    if (f->effect == HTML)
        out->html = value;
    om_status status = f->effect == CONFIG   ? om_config_set(config, f->key, value, error)
                       : f->effect == OPTION ? set_option(config, value, error)
                                             : OM_OK;
    if (status != OM_OK)
        om_error_prefix(error, "--%s", f->name);
    return status;
}

/* Moves `*at` past the flag's value, if that is a word of its own. */
static om_status take_flag(char *const **at, om_config *config, om_arguments *out, om_error *error)
{
    const flag *f;
    const char *value;
    OM_TRY(find_flag(**at, out->verb, &f, &value, error));
    if (!f->value && value)
        return om_error_set(error, OM_BAD_OPTION, "--%s takes no value", f->name);
    if (f->value && !value && (*at)[1] && strncmp((*at)[1], "--", 2) != 0)
        value = *++*at;
    if (f->value && (!value || !*value))
        return om_error_set(error, OM_BAD_OPTION, "--%s needs a value: %s", f->name, f->value);
    return apply(f, value ? value : "1", config, out, error);
}

static om_status take_word(const char *word, int *count, om_arguments *out, om_error *error)
{
    if (out->verb == OM_NO_VERB && strcmp(word, "help") == 0) {
        out->help = true;
        return OM_OK;
    }
    if (out->verb == OM_NO_VERB)
        return find_verb(word, &out->verb, error);
    if (*count == verbs[out->verb].most)
        return om_error_set(error, OM_BAD_OPTION, "'%s' is one argument too many for: onemil %s %s", word,
                            verbs[out->verb].name, verbs[out->verb].usage);
    out->operands[(*count)++] = word;
    return OM_OK;
}

om_status om_parse_arguments(int argc, char *const *argv, om_config *config, om_arguments *out, om_error *error)
{
    *out = (om_arguments){.verb = OM_NO_VERB};
    int count = 0;
    bool flags_ended = false;
    for (char *const *at = argv + 1; at < argv + argc; at++) {
        if (!flags_ended && strcmp(*at, "--") == 0)
            flags_ended = true;
        else if (!flags_ended && (*at)[0] == '-' && (*at)[1])
            OM_TRY(take_flag(&at, config, out, error));
        else
            OM_TRY(take_word(*at, &count, out, error));
    }
    if (out->help || out->version || out->verb == OM_NO_VERB)
        return OM_OK;
    bool lacks_output = (out->verb == OM_CONVERT || out->verb == OM_RUN) && !out->output;
    if (count < verbs[out->verb].fewest || lacks_output)
        return om_error_set(error, OM_BAD_OPTION, "%s is missing from: onemil %s %s", count ? "-o" : "the model",
                            verbs[out->verb].name, verbs[out->verb].usage);
    return OM_OK;
}
