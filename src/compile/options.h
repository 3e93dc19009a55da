/* The options that the plugin, the C API and the command share. docs/provider.md says what each means. */
#ifndef OM_COMPILE_OPTIONS_H
#define OM_COMPILE_OPTIONS_H

#include "compile/dims.h"
#include "ir/target.h"
#include "passes/precision/rescale.h"

typedef enum { OM_UNITS_ALL, OM_UNITS_CPU_ONLY, OM_UNITS_CPU_AND_GPU, OM_UNITS_CPU_AND_NEURAL_ENGINE } om_compute_units;
typedef enum { OM_ENGINE_AUTO, OM_ENGINE_COREML, OM_ENGINE_SIMULATOR, OM_ENGINE_HOST } om_engine;

enum { OM_OPTION_COUNT = 22 };
enum { OM_OLDEST_IOS = 16, OM_NEWEST_IOS = 18 }; /* the ML Program opsets */

typedef OM_LIST(const char *) om_names;

/* Appends a name, which it borrows, unless it is there. False if memory ran out. */
bool om_add_name(om_arena *arena, om_names *names, const char *name);
/* Whether the name would come back whole from an option that takes a list. */
bool om_is_listable(const char *name);

typedef struct om_options {
    om_format format;
    om_compute_units compute_units;
    bool require_static_shapes, enable_on_subgraphs;
    bool fast_prediction, profile_compute_plan, low_precision_accumulation;
    const char *cache_folder; /* "" for the user's */
    uint64_t cache_limit;
    om_engine engine;
    bool strict;
    bool half_precision;
    om_names keep_fp32;
    om_scales scales;
    bool leave_overflow, fuse_attention;
    int ios; /* 0 for that of the running system, else 17 */
    om_dims dims;
    om_names pad_dims;
    bool background_warmup;
    int threads;             /* 0 for all cores */
    const char *report_file; /* "" for none */

    const char *given[OM_OPTION_COUNT]; /* each value as it was set, or NULL */
    om_arena arena;
} om_options;

/* The defaults. Allocates nothing. */
void om_options_init(om_options *options);
void om_options_free(om_options *options);

/* Replaces one option's value. Names and enumerated values match in any letter case. An unknown name or a wrong value
 * is OM_BAD_OPTION, lists the valid ones and changes nothing. */
om_status om_options_set(om_options *options, const char *name, const char *value, om_error *error);
/* Sets those in the variable ONEMIL_OPTIONS: Name=Value pairs with spaces between them, quoted as in a shell. */
om_status om_options_read_environment(om_options *options, om_error *error);
/* Sets in `options` all that was set in `from`. */
om_status om_options_merge(om_options *options, const om_options *from, om_error *error);
/* Refuses options that contradict each other. */
om_status om_options_check(const om_options *options, om_error *error);
/* The value that was set, or NULL. */
const char *om_options_given(const om_options *options, const char *name);

/* `index` is below OM_OPTION_COUNT. */
const char *om_option_name(int index);
/* Whether the option decides which programs are compiled, so that a precompiled model remembers it. */
bool om_option_shapes_programs(int index);

const char *om_engine_name(om_engine engine);
const char *om_format_name(om_format format);
const char *om_compute_units_name(om_compute_units compute_units);

#endif
