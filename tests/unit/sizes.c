/* Sizes that vary, held to plain integer arithmetic at every value of their symbols: normal forms, bounds, text,
 * guards, the search and solving. */
#include "support/graphs.h"
#include "support/samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/guard.h"

enum { A_VALUES = 13, B_VALUES = 6, POINTS = A_VALUES * B_VALUES, ROUNDS = 1500, POOL = 8 };

/* a is from 0 to 12, and b from 1 to 6. */
static int64_t symbol_at(int point, int symbol)
{
    return symbol ? 1 + point / A_VALUES : point % A_VALUES;
}

/* A size, and what C computes for it. */
typedef struct {
    om_size size;
    int64_t at[POINTS];
} tabulated;

typedef struct {
    sampler *s;
    om_graph *g;
    tabulated pool[POOL];
    om_point points[POINTS];
} experiment;

static int64_t floor_quotient(int64_t a, int64_t b)
{
    return b > 0 ? (int64_t)floor((double)a / (double)b) : 0;
}

static tabulated combined(int how, const tabulated *x, const tabulated *y)
{
    static om_size (*const symbolic[])(om_size, om_size) = {om_size_add, om_size_sub,      om_size_mul,
                                                            om_size_div, om_size_ceil_div, om_size_mod,
                                                            om_size_min, om_size_max,      om_size_at_most};
    tabulated out = {symbolic[how](x->size, y->size)};
    for (int i = 0; i < POINTS; i++) {
        int64_t a = x->at[i], b = y->at[i];
        const int64_t plain[] = {a + b,
                                 a - b,
                                 a * b,
                                 floor_quotient(a, b),
                                 -floor_quotient(-a, b),
                                 a - b * floor_quotient(a, b),
                                 OM_MIN(a, b),
                                 OM_MAX(a, b),
                                 a <= b};
        out.at[i] = plain[how];
    }
    return out;
}

static tabulated number(int64_t value)
{
    tabulated out = {om_fixed(value)};
    for (int i = 0; i < POINTS; i++)
        out.at[i] = value;
    return out;
}

/* Two symbols, and then random arithmetic on what there is. */
static void begin(experiment *e, sampler *s)
{
    *e = (experiment){s};
    assert_int_equal(om_graph_create(&e->g, NULL), OM_OK);
    e->pool[0].size = om_add_symbol(e->g, "a", 0, A_VALUES - 1, sample_int(s, 0, A_VALUES - 1));
    e->pool[1].size = om_add_symbol(e->g, "b", 1, B_VALUES, sample_int(s, 1, B_VALUES));
    for (int i = 0; i < 2 * POINTS; i++)
        e->pool[i % 2].at[i / 2] = symbol_at(i / 2, i % 2);
    for (int k = 2; k < POOL; k++) {
        tabulated other = sample_int(s, 0, 1) ? number(sample_int(s, -2, 8)) : e->pool[sample_int(s, 0, k / 2)];
        const tabulated *recent = &e->pool[sample_int(s, k - 2, k - 1)];
        bool turn = sample_int(s, 0, 3) == 0;
        e->pool[k] = combined((int)sample_int(s, 0, 8), turn ? &other : recent, turn ? recent : &other);
    }
    assert_int_equal(om_guards_of(e->g).count, 0);
}

/* After the last expression has been made. */
static void make_points(experiment *e)
{
    for (int i = 0; i < POINTS; i++)
        assert_int_equal(om_point_create(e->g, (int64_t[]){symbol_at(i, 0), symbol_at(i, 1)}, &e->points[i], NULL),
                         OM_OK);
}

static void end(experiment *e)
{
    for (int i = 0; i < POINTS; i++)
        om_point_free(&e->points[i]);
    om_graph_destroy(e->g);
}

static int point_of(const int64_t *symbols)
{
    return (int)(symbols[0] + (symbols[1] - 1) * A_VALUES);
}

static bool find_symbol(void *context, const char *name, size_t length, om_size *out)
{
    *out = om_fixed(symbol_at(*(int *)context, *name == 'b'));
    return length == 1;
}

static void a_size_has_the_value_hint_bounds_and_text_of_its_arithmetic(void **state)
{
    for (int round = 0; round < ROUNDS; round++) {
        experiment e;
        begin(&e, *state);
        make_points(&e);
        int hinted = point_of((int64_t[]){e.pool[0].size.hint, e.pool[1].size.hint});
        for (const tabulated *x = e.pool; x < e.pool + POOL; x++) {
            assert_int_equal(x->size.hint, x->at[hinted]);
            for (int i = 0; i < POINTS; i++) {
                assert_int_equal(om_size_at(e.points[i], x->size), x->at[i]);
                assert_true(om_size_low(x->size) <= x->at[i] && x->at[i] <= om_size_high(x->size));
            }
            int i = round % POINTS;
            om_spelling text = om_size_spell(x->size);
            om_size parsed;
            assert_true(strstr(text.text, "...") ||
                        (om_size_parse(text.text, find_symbol, &i, &parsed) && om_same(parsed, x->at[i])));
            assert_true(om_same(om_substitute(x->size, OM_SIZES(symbol_at(i, 0), symbol_at(i, 1)).at), x->at[i]));
        }
        end(&e);
    }
}

static void what_is_sure_holds_everywhere(void **state)
{
    int ordered = 0, divisible = 0;
    for (int round = 0; round < ROUNDS; round++) {
        experiment e;
        begin(&e, *state);
        const tabulated *x = &e.pool[sample_int(e.s, 0, POOL - 1)], *y = &e.pool[sample_int(e.s, 2, POOL - 1)];
        om_size quotient = {0};
        bool below = om_surely_le(x->size, y->size), divides = om_divides(x->size, y->size, &quotient);
        make_points(&e);
        for (int i = 0; i < POINTS; i++) {
            assert_true(!below || x->at[i] <= y->at[i]);
            assert_true(!divides || om_size_at(e.points[i], quotient) * x->at[i] == y->at[i]);
        }
        ordered += below;
        divisible += divides;
        end(&e);
    }
    assert_true(ordered > ROUNDS / 10 && divisible > ROUNDS / 10);
}

static bool relates(int64_t a, om_relation relation, int64_t b)
{
    return relation == OM_IS_AT_MOST ? a <= b : (a == b) == (relation == OM_IS_EQUAL);
}

/* Reads comparisons that are joined by one kind of word. */
static bool text_holds(om_spelling text, int point)
{
    bool any = strstr(text.text, " or ");
    const char *word = any ? " or " : " and ";
    for (char *part = text.text, *next; part; part = next ? next + strlen(word) : NULL) {
        next = strstr(part, word);
        if (next)
            *next = '\0';
        om_condition read;
        assert_true(om_condition_parse(part, find_symbol, &point, &read));
        if (om_holds_at((om_point){0}, &read) == any)
            return any;
    }
    return !any;
}

static void a_condition_its_negation_and_its_texts_agree(void **state)
{
    for (int round = 0; round < 2 * ROUNDS; round++) {
        experiment e;
        begin(&e, *state);
        const tabulated *x = &e.pool[sample_int(e.s, 2, POOL - 1)];
        tabulated y = round % 2 ? number(x->at[sample_int(e.s, 0, POINTS - 1)]) : e.pool[sample_int(e.s, 0, 4)];
        om_relation relation = (om_relation)sample_int(e.s, OM_IS_EQUAL, OM_IS_AT_MOST);
        om_condition condition = om_condition_of(x->size, relation, y.size), opposite = om_negated(condition);
        om_spelling texts[] = {om_condition_spell(&condition), om_condition_describe(&condition)};
        make_points(&e);
        for (int i = 0; i < POINTS; i++) {
            bool holds = relates(x->at[i], relation, y.at[i]);
            assert_true(om_holds_at(e.points[i], &condition) == holds && om_holds_at(e.points[i], &opposite) != holds);
            for (int k = 0; k < OM_COUNT(texts); k++)
                assert_true(strstr(texts[k].text, "...") || text_holds(texts[k], i) == holds);
        }
        end(&e);
    }
}

static void the_search_finds_unserved_sizes_exactly_if_there_are_some(void **state)
{
    int found_some = 0;
    for (int round = 0; round < ROUNDS; round++) {
        experiment e;
        begin(&e, *state);
        const tabulated *in[4];
        for (int k = 0; k < OM_COUNT(in); k++)
            in[k] = &e.pool[sample_int(e.s, 0, POOL - 1)];
        om_relation relation = round % 2 ? OM_IS_EQUAL : OM_IS_AT_MOST;
        bool valid = om_require_le(in[0]->size, in[1]->size);
        bool answer = round % 2 ? om_assume_eq(in[2]->size, in[3]->size) : om_assume_le(in[2]->size, in[3]->size);
        om_domain domain = om_domain_of(e.g);
        int guard;
        int64_t found[OM_MAX_SYMBOLS];
        om_search_result result = om_find_unserved_sizes(e.g, &domain, &guard, found);
        make_points(&e);
        bool unserved[POINTS], any = false;
        for (int i = 0; valid && i < POINTS; i++) {
            bool taken = in[0]->at[i] <= in[1]->at[i];
            any |= unserved[i] = taken && relates(in[2]->at[i], relation, in[3]->at[i]) != answer;
            const om_guard *failed = om_failed_guard(e.g, e.points[i]);
            assert_int_equal(failed != NULL, !taken || unserved[i]);
            assert_true(!failed || om_is_models_own(failed, e.points[i]) == !taken);
        }
        assert_true(!valid || result == (any ? OM_SIZES_FOUND : OM_NO_SUCH_SIZES));
        assert_true(!any || unserved[point_of(found)]);
        found_some += any;
        end(&e);
    }
    assert_in_range(found_some, ROUNDS / 10, ROUNDS * 9 / 10);
}

static void a_solution_makes_the_size_zero(void **state)
{
    int solved = 0;
    for (int round = 0; round < ROUNDS; round++) {
        experiment e;
        begin(&e, *state);
        const tabulated *zero = &e.pool[sample_int(e.s, 2, POOL - 1)];
        om_size a;
        if (om_varies(zero->size) && om_solve_for(e.g, zero->size, 0, &a)) {
            make_points(&e);
            for (int i = 0; i < POINTS; i++)
                assert_int_equal(zero->at[i] == 0, om_size_at(e.points[i], a) == symbol_at(i, 0));
            solved++;
        }
        end(&e);
    }
    assert_true(solved > ROUNDS / 50);
}

static bool find_name(void *context, const char *name, size_t length, om_size *out)
{
    om_graph *g = context;
    *out = om_size_of_atom(g, om_symbol(g, *name == 'w'));
    return length == 1;
}

/* Of h and w, each from 1 to 1000. */
static om_size parsed(om_graph *g, const char *text)
{
    if (!om_symbol_count(g)) {
        om_add_symbol(g, "h", 1, 1000, 64);
        om_add_symbol(g, "w", 1, 1000, 128);
    }
    om_size size;
    assert_true(om_size_parse(text, find_name, g, &size));
    return size;
}

static void equal_sizes_have_one_form(om_graph *g)
{
    static const char *const pairs[][2] = {
        {"(h + w) * (h - w)", "h * h - w * w"},
        {"(2 * h + 1) / 2", "h"},
        {"(((h - 1) / 2 + 1) - 1) / 2 + 1", "(h + 3) / 4"},
        {"6 * h / 4", "h + h / 2"},
        {"h * w * 3 / w", "3 * h"},
        {"min(w, h)", "min(h, w)"},
        {"min(h, h + w) + max(h, 1)", "2 * h"},
        {"h + (7 - h % 7) % 7", "7 * ((h + 6) / 7)"},
        {"0 - (0 - h) / 4", "(h + 3) / 4"},
    };
    for (int i = 0; i < OM_COUNT(pairs); i++)
        assert_string_equal(om_size_spell(parsed(g, pairs[i][0])).text, om_size_spell(parsed(g, pairs[i][1])).text);
    assert_int_equal(om_guards_of(g).count, 0);
}

static void bounds_see_the_same_symbol_twice(om_graph *g)
{
    om_size remainder = parsed(g, "h % 8"), rest = parsed(g, "h - min(h, 5)");
    assert_true(om_size_low(remainder) == 0 && om_size_high(remainder) == 7);
    assert_true(om_size_low(rest) == 0 && om_size_high(rest) == 995);
}

static void assert_reads(om_size a, om_relation relation, om_size b, const char *expected)
{
    om_condition condition = om_condition_of(a, relation, b);
    assert_string_equal(om_condition_describe(&condition).text, expected);
}

static void conditions_read_as_comparisons(om_graph *g)
{
    om_size h = parsed(g, "h"), w = parsed(g, "w"), one = om_fixed(1), zero = om_fixed(0);
    om_size square = om_size_min(om_size_at_most(h, w), om_size_at_most(w, h));
    assert_reads(square, OM_IS_EQUAL, one, "h == w");
    assert_reads(square, OM_IS_EQUAL, zero, "h != w");
    assert_reads(om_size_sub(1, square), OM_IS_UNEQUAL, zero, "h != w");
    assert_reads(om_size_at_most(h, 9), OM_IS_EQUAL, zero, "h >= 10");
    assert_reads(om_size_max(om_size_at_most(h, 9), om_size_at_most(w, 9)), OM_IS_EQUAL, one, "w <= 9 or h <= 9");
    assert_reads(one, OM_IS_AT_MOST, parsed(g, "h - min(h, 2)"), "h >= 3");
    assert_reads(one, OM_IS_AT_MOST, parsed(g, "(h + 1) / 2 - 1"), "h >= 3");
    assert_reads(zero, OM_IS_AT_MOST, parsed(g, "1025 - 2 * h"), "h <= 512");
    assert_reads(parsed(g, "32 * (h / 32)"), OM_IS_EQUAL, h, "h % 32 == 0");
}

static void each_way_of_asking_records_its_guard(om_graph *g)
{
    om_size h = parsed(g, "h"), w = parsed(g, "w");
    assert_true(!om_surely_le(h, w) && om_assume_le(h, 1000) && om_assume_eq(h, h) && !om_guards_of(g).count);
    om_set_origin(g, "Reshape", "r", 0);
    assert_true(om_require_le(h, 512) && !om_assume_eq(h, w) && !om_assume_eq(w, h) && om_pin(w) == 128);
    static const char *const texts[] = {"h <= 512", "h != w", "w == 128"};
    om_guards guards = om_guards_of(g);
    assert_int_equal(guards.count, OM_COUNT(texts));
    for (int i = 0; i < OM_COUNT(texts); i++) {
        assert_string_equal(om_condition_spell(&guards.at[i].condition).text, texts[i]);
        assert_int_equal(guards.at[i].kind, i ? OM_ASSUMED : OM_REQUIRED);
        assert_string_equal(guards.at[i].origin->name, "r");
    }
}

static void a_broadcast_is_unserved_where_one_side_is_1(om_graph *g)
{
    om_size h = parsed(g, "h");
    om_require_broadcast(h, parsed(g, "w"));
    om_domain domain = om_domain_of(g);
    int guard;
    int64_t found[OM_MAX_SYMBOLS];
    assert_int_equal(om_find_unserved_sizes(g, &domain, &guard, found), OM_SIZES_FOUND);
    assert_true((found[0] == 1) != (found[1] == 1));
    domain.symbols[0].low = domain.symbols[1].low = 2;
    assert_int_equal(om_find_unserved_sizes(g, &domain, &guard, found), OM_NO_SUCH_SIZES);
}

static void an_expression_that_grows_too_large_is_pinned(om_graph *g)
{
    om_size h = parsed(g, "h % 3 + 1"), power = h;
    for (int degree = 1; degree <= OM_MAX_DEGREE; degree++)
        power = om_size_mul(power, h);
    assert_int_equal(power.hint, 2 << OM_MAX_DEGREE);
    assert_true(om_guards_of(g).count == 1 && om_guards_of(g).at[0].kind == OM_ASSUMED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SAMPLER_TEST(a_size_has_the_value_hint_bounds_and_text_of_its_arithmetic),
        SAMPLER_TEST(what_is_sure_holds_everywhere),
        SAMPLER_TEST(a_condition_its_negation_and_its_texts_agree),
        SAMPLER_TEST(the_search_finds_unserved_sizes_exactly_if_there_are_some),
        SAMPLER_TEST(a_solution_makes_the_size_zero),
        GRAPH_TEST(equal_sizes_have_one_form),
        GRAPH_TEST(bounds_see_the_same_symbol_twice),
        GRAPH_TEST(conditions_read_as_comparisons),
        GRAPH_TEST(each_way_of_asking_records_its_guard),
        GRAPH_TEST(a_broadcast_is_unserved_where_one_side_is_1),
        GRAPH_TEST(an_expression_that_grows_too_large_is_pinned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
