/* Decoders: models that take a cache of earlier tokens, and return it with the rows of the new tokens appended.
 *
 * A *step* is such a model for a batch of one, with its masks and positions made inside, and its caches packed into two
 * float16 arrays of [rows, heads, slots, width]. It is exact for every number of cached tokens that it has room for. */
#ifndef OM_COMPILE_DECODER_H
#define OM_COMPILE_DECODER_H

#include "compile/dims.h"
#include "coreml/coreml.h"

#define OM_DECODE "decode"
#define OM_PREFILL "prefill"
#define OM_ENCODE "encode"
#define OM_TOKENS "input_ids"
#define OM_START "start"
#define OM_KEY_CACHE "keyCache"
#define OM_VALUE_CACHE "valueCache"
#define OM_FLEXIBLE_TOKENS "inputIds"
#define OM_FLEXIBLE_MASK "causalMask"

enum { OM_CACHE_PACKS = 2, OM_SLOT_AXIS = 2 };

/* Caches alternate between the packs. Without state, each pack has an output for its new rows. */
extern const char *const om_pack_names[OM_CACHE_PACKS], *const om_new_row_names[OM_CACHE_PACKS];

typedef enum {
    OM_ROLE_PLAIN,     /* stays an input */
    OM_ROLE_TOKENS,    /* likewise: the new tokens, or their embeddings */
    OM_ROLE_MASK,      /* all ones */
    OM_ROLE_POSITIONS, /* of the new tokens, along its last axis */
    OM_ROLE_BRANCH,    /* true, for a merged model to take the branch that has a cache */
    OM_ROLE_CACHE
} om_decoder_role;

typedef enum {
    OM_AXIS_FIXED,
    OM_AXIS_PAST,
    OM_AXIS_NEW,
    OM_AXIS_TOTAL,
    OM_AXIS_WIDTH /* of a cache, until the graph has told it */
} om_decoder_axis;

typedef struct om_decoder_input {
    om_decoder_role role;
    om_tensor usual; /* for one new token and one cached, as om_lower takes it */
    om_ints axes;    /* an om_decoder_axis for each */
    int output;      /* for a cache: the output that it returns as */
} om_decoder_input;

typedef struct om_decoder {
    const om_onnx_model *model;
    om_decoder_input *inputs;
    int n_caches;
    bool is_causal; /* it hides later tokens of a call from earlier ones */
} om_decoder;

/* decoder_roles.c. `given` has a tensor for each input; those with a dtype stay as they are. The result is in `arena`.
 */
om_status om_decoder_find(om_arena *arena, const om_onnx_model *model, const om_dims *dims, const om_tensor *given,
                          om_decoder *out, om_error *error);
om_sizes om_decoder_shape(const om_decoder_input *input, om_size past, om_size tokens);
/* Into a graph without ports. Its inputs are then the plain ones, the tokens and the caches, in the model's order. */
void om_decoder_lower(om_graph *g, const om_decoder *d, om_size past, om_size tokens, bool has_cache);
/* The rows that an output appends to an input along the axis that varies, or NULL. */
om_value om_appended_rows(om_graph *g, om_value output);

typedef enum {
    OM_DECODER_STATE,     /* static, with the cache as state */
    OM_DECODER_STATELESS, /* static: the cache goes in, and the new rows come out */
    OM_DECODER_SWIFT_TRANSFORMERS
} om_decoder_form;

/* Their names, and then NULL. */
extern const char *const om_decoder_forms[];

/* Each of these gives an optimised graph, or NULL on failure. */

/* A static step for `tokens` at a time, which takes OM_START. */
om_status om_decoder_step(const om_decoder *d, om_decoder_form form, int64_t slots, int64_t tokens, om_graph **out,
                          om_error *error);

enum { OM_FLEXIBLE_STEP_INPUTS = 4 };

/* A flexible step, which reads the number of tokens so far from the length of a mask. Legalise it, then prove it. */
om_status om_decoder_flexible_step(const om_decoder *d, int64_t slots, om_graph **out, om_shape_set *shapes,
                                   om_error *error);
om_status om_decoder_prove(om_graph *g, om_error *error);

/* What a merged model computes once from an encoder's output, under the names by which `decode` takes it. `*out` is
 * also NULL if there is no such thing. */
om_status om_decoder_encode(const om_decoder *d, om_graph *decode, om_graph **out, om_error *error);

#endif
