/* Number conversion, the wire format, JSON, escaping, staging and the thread pool. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/lock.h"
#include "base/pool.h"
#include "base/stage.h"
#include "base/tensor.h"
#include "base/wire.h"

static void halves_round_to_nearest_even(void **state)
{
    (void)state;
    for (uint16_t bits = 0; bits < 0x7BFF; bits++) {
        float low = om_half_to_float(bits);
        float middle = (low + om_half_to_float(bits + 1)) / 2;
        assert_int_equal(om_float_to_half(-low), bits | 0x8000);
        assert_int_equal(om_float_to_half(nextafterf(middle, 0)), bits);
        assert_int_equal(om_float_to_half(middle), bits + (bits & 1));
        assert_int_equal(om_float_to_half(nextafterf(middle, INFINITY)), bits + 1);
    }
    assert_true(om_half_to_float(1) == 0x1p-24F && om_half_to_float(0x3C00) == 1 && om_half_to_float(0x7BFF) == 65504);
    assert_true(isinf(om_half_to_float(om_float_to_half(65520))) && isnan(om_half_to_float(om_float_to_half(NAN))));
}

static void casts_truncate_and_wrap(void **state)
{
    (void)state;
    int64_t wide[4];
    int8_t narrow[2];
    om_convert_elements(OM_I64, wide, OM_F32, (float[]){-2.9F, NAN, INFINITY, -1e30F}, 4);
    assert_memory_equal(wide, ((int64_t[]){-2, 0, INT64_MAX, INT64_MIN}), sizeof wide);
    om_convert_elements(OM_I8, narrow, OM_I64, (int64_t[]){200, -129}, 2);
    assert_memory_equal(narrow, ((int8_t[]){-56, 127}), sizeof narrow);
}

static void an_empty_tensor_cannot_hide_an_overflow(void **state)
{
    (void)state;
    om_type type = om_type_make(OM_F32, OM_INTS(0, INT32_MAX, INT32_MAX, INT32_MAX));
    assert_int_equal(om_type_check(&type, NULL), OM_UNSUPPORTED);
}

static void a_long_nested_message_reads_back_and_a_cut_one_does_not(void **state)
{
    (void)state;
    int64_t values[100];
    for (int i = 0; i < OM_COUNT(values); i++)
        values[i] = 50 - i;
    om_text out = {0};
    size_t begun = om_begin_message(&out, 500);
    om_put_packed_ints(&out, 1, values, OM_COUNT(values));
    om_put_int(&out, 1, 7);
    om_end_message(&out, begun);

    om_wire_fault fault = OM_WIRE_SOUND;
    om_wire outer = om_wire_open((om_bytes){(uint8_t *)out.data, out.size}, &fault);
    assert_true(om_wire_next(&outer) && outer.field == 500);
    int64_t sum = 0;
    for (om_wire inner = om_wire_enter(&outer); om_wire_next(&inner);)
        for (om_wire_items items = om_wire_repeated(&inner, OM_WIRE_VARINT); om_wire_item(&items);)
            sum += (int64_t)items.number;
    assert_true(sum == 57 && !om_wire_next(&outer) && fault == OM_WIRE_SOUND);

    outer = om_wire_open((om_bytes){(uint8_t *)out.data, out.size - 1}, &fault);
    assert_true(!om_wire_next(&outer) && fault == OM_WIRE_TRUNCATED);
    om_text_free(&out);
}

static void json_reads_back_what_is_escaped(void **state)
{
    (void)state;
    const char *name = "</script>\"\\\n\xC3\xA9\xF0\x9F\x98\x80";
    om_text text = {0};
    om_text_puts(&text, "{\"n\": -12.5e-1, \"pair\": \"\\ud83d\\ude00\", \"list\": [true, null], \"name\": ");
    om_text_json(&text, name);
    om_text_puts(&text, "}\n");
    assert_null(strchr(text.data, '<'));

    om_arena arena = {0};
    const om_json *root = NULL;
    assert_int_equal(om_json_parse(&arena, text.data, text.size, &root, NULL), OM_OK);
    assert_string_equal(om_json_string(root, "name"), name);
    assert_string_equal(om_json_string(root, "pair"), "\xF0\x9F\x98\x80");
    assert_true(om_json_get(root, "n", OM_JSON_NUMBER)->number == -1.25);
    for (size_t size = 0; size < text.size - 1; size++)
        assert_int_equal(om_json_parse(&arena, text.data, size, &root, NULL), OM_INVALID);
    om_arena_free(&arena);
    om_text_free(&text);
}

static void json_is_written_with_its_commas(void **state)
{
    (void)state;
    om_text text = {0};
    om_emit_open(&text, NULL, '{');
    om_emit_string(&text, "a \"key", "b \\");
    om_emit_open(&text, "list", '[');
    for (int i = -1; i < 1; i++) {
        om_emit_line(&text, 1);
        om_emit_count(&text, NULL, i);
    }
    om_emit_real(&text, NULL, 0.5);
    om_emit_close(&text, ']');
    om_emit_close(&text, '}');
    assert_string_equal(text.data, "{\"a \\\"key\": \"b \\\\\", \"list\": [\n null,\n 0, 0.5]}");
    om_compact_json(&text);
    assert_string_equal(text.data, "{\"a \\\"key\":\"b \\\\\",\"list\":[null,0,0.5]}");
    om_text_free(&text);
}

static void a_terminal_gets_no_control_bytes(void **state)
{
    (void)state;
    om_text text = {0};
    om_text_printable(&text, "\x1b[2J\xC2\x9B\xFF\xC3\xA9");
    assert_string_equal(text.data, "\\x1b[2J\\xc2\\x9b\\xff\xC3\xA9");
    om_text_free(&text);
}

static om_status count_entry(void *context, const char *path, const char *name, om_error *error)
{
    (void)path, (void)name, (void)error;
    ++*(int *)context;
    return OM_OK;
}

static om_status publish_folder(const char *path, bool replace)
{
    om_stage stage;
    assert_int_equal(om_stage_begin(&stage, path, NULL), OM_OK);
    assert_int_equal(om_make_folders(stage.path.text, NULL), OM_OK);
    return om_stage_publish(&stage, replace, NULL);
}

static void a_stage_replaces_only_when_told_and_leaves_nothing(void **state)
{
    (void)state;
    om_path root;
    om_path path;
    om_path_format(&root, NULL, "%s/onemil-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    assert_non_null(mkdtemp(root.text));
    om_path_format(&path, NULL, "%s/out", root.text);
    assert_int_equal(om_publish_file(path.text, "old", 3, NULL), OM_OK);
    assert_int_equal(publish_folder(path.text, false), OM_IO_ERROR);
    assert_false(om_is_folder(path.text));
    assert_int_equal(publish_folder(path.text, true), OM_OK);
    assert_true(om_is_folder(path.text));
    int entries = 0;
    assert_int_equal(om_list_folder(root.text, count_entry, &entries, NULL), OM_OK);
    assert_int_equal(entries, 1);
    assert_int_equal(om_remove_tree(root.text, NULL), OM_OK);
}

/* Neither its age nor a process id that means nothing here makes a locked stage an orphan. */
static void only_stages_without_an_owner_are_swept(void **state)
{
    (void)state;
    om_stage root;
    om_stage stage;
    om_path foreign;
    assert_int_equal(om_stage_temporary(&root, "out", NULL), OM_OK);
    assert_int_equal(om_stage_begin(&stage, root.path.text, NULL), OM_OK);
    assert_int_equal(utimensat(AT_FDCWD, stage.folder.text, (struct timespec[2]){{0}}, 0), 0);
    om_sweep_stages(root.folder.text);
    om_path_format(&foreign, NULL, "%s/" OM_STAGE_PREFIX "2147483647-abcdef", root.folder.text);
    assert_int_equal(rename(stage.folder.text, foreign.text), 0);
    om_sweep_stages(root.folder.text);
    assert_true(om_exists(foreign.text));
    om_unlock(&stage.lock);
    om_sweep_stages(root.folder.text);
    assert_false(om_exists(foreign.text));
    om_stage_discard(&root);
}

static void count_visits(void *context, int64_t begin, int64_t end, int thread)
{
    (void)thread;
    for (int64_t i = begin; i < end; i++)
        ((int *)context)[i]++;
}

static void a_parallel_loop_visits_each_item_once(void **state)
{
    (void)state;
    enum { LOOPS = 500 };
    int visits[LOOPS] = {0};
    om_pool *pool = NULL;
    assert_int_equal(om_pool_create(4, &pool, NULL), OM_OK);
    for (int count = 1; count <= LOOPS; count++)
        om_parallel_for(pool, count, count % 5, count_visits, visits);
    om_pool_destroy(pool);
    for (int i = 0; i < LOOPS; i++)
        assert_int_equal(visits[i], LOOPS - i);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(halves_round_to_nearest_even),
        cmocka_unit_test(casts_truncate_and_wrap),
        cmocka_unit_test(an_empty_tensor_cannot_hide_an_overflow),
        cmocka_unit_test(a_long_nested_message_reads_back_and_a_cut_one_does_not),
        cmocka_unit_test(json_reads_back_what_is_escaped),
        cmocka_unit_test(json_is_written_with_its_commas),
        cmocka_unit_test(a_terminal_gets_no_control_bytes),
        cmocka_unit_test(a_stage_replaces_only_when_told_and_leaves_nothing),
        cmocka_unit_test(only_stages_without_an_owner_are_swept),
        cmocka_unit_test(a_parallel_loop_visits_each_item_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
