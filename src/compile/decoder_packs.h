/* What the forms of a decoder's step share: its caches, packed into two arrays. Attention reads a pack as it was,
 * beside the new rows, and one write at the end stores the rows of all layers. So no op reads what has just been
 * written, which the Neural Engine has refused. */
#ifndef OM_COMPILE_DECODER_PACKS_H
#define OM_COMPILE_DECODER_PACKS_H

#include "compile/decoder.h"
#include "passes/pass.h"

enum { OM_USUAL_PAST = 11 };

/* One cache, seen as [heads, slots, width]. */
typedef struct om_packed_cache {
    int input, axis; /* its port, and its axis of slots there */
    int64_t heads, width, first_head;
} om_packed_cache;

/* A step while it is being built. */
typedef struct om_decoder_build {
    om_graph *g;
    om_decoder_form form;
    int64_t slots;
    int n_caches;
    om_packed_cache *caches;
    int64_t heads, width;              /* of each row of a pack */
    int64_t all_heads[OM_CACHE_PACKS]; /* in each pack */
    om_value packs[OM_CACHE_PACKS];
    om_value *replacements; /* by the index of an earlier input */
} om_decoder_build;

/* The stages, in order. The first leaves the outputs that an app can use, followed by the new rows of each cache. */
om_status om_lower_step(om_decoder_build *s, const om_decoder *d, om_size past, om_size tokens, om_error *error);
/* Starts the inputs afresh with those that are no cache. Returns the earlier ones. */
const om_port *om_keep_plain_inputs(om_decoder_build *s, const om_decoder *d, const char *tokens);
void om_add_packs(om_decoder_build *s);
/* The first slots of a cache, in the layout and dtype of `like`. */
om_value om_unpack_cache(const om_decoder_build *s, int index, om_value like, om_size slots);
/* For om_translate, with the build as its context. */
om_value om_replace_input(om_pass *p, om_value op, om_value *in);
/* Replaces the outputs with the new rows by one for each pack. */
void om_store_rows(const om_decoder_build *s, om_value start);
/* Destroys the graph unless `status` is OM_OK, and returns that. */
om_status om_end_decoder_graph(om_status status, om_graph **g);

/* The index of the cache at an earlier input, or -1. */
int om_cache_at_port(const om_decoder_build *s, int input);
/* Empty if the model takes embeddings. */
const char *om_tokens_name(const om_decoder *d);

#endif
