/* The compiler's pipeline, in the steps that `convert`, `explain` and the engines share. */
#ifndef OM_COMPILE_COMPILE_H
#define OM_COMPILE_COMPILE_H

#include "compile/options.h"
#include "coreml/coreml.h"
#include "passes/precision/compress_weights.h"

typedef struct om_recipe {
    om_target target;
    bool half_precision;
    om_names keep_fp32;
    om_scales scales;
    om_compression compression;
    struct om_memo *memo; /* for compiling many variants; may be NULL */
} om_recipe;

/* What the options ask for: not standalone, not compressed, and ios17 unless they name a target. Borrows from them. */
om_recipe om_recipe_of(const om_options *options);

/* Lowers and optimises, for inputs as om_lower takes them. `host` runs the result. `*out` is NULL on failure. */
om_status om_compile_graph(const om_onnx_model *model, const om_tensor *inputs, om_graph **out, om_error *error);

/* The second half of that, for a graph that has been lowered. */
om_status om_compile_optimise(om_graph *g, om_error *error);

/* The part of om_compile_legalise that applies the precision, and all that comes before legalising. */
void om_compile_precision(om_graph *g, const om_recipe *recipe);
void om_compile_forms(om_graph *g, const om_recipe *recipe);

/* Pads an optimised graph that has counts (ir/count.h), and leaves its inputs as they are. om_compile_graph does it. */
om_status om_compile_counts(om_graph *g, om_error *error);

/* Applies the precision and the compression, and legalises. Choose feature names before. */
om_status om_compile_legalise(om_graph *g, const om_recipe *recipe, om_error *error);

#endif
