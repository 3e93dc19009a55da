/* Prints docs/operators.md from the operator table; with --signatures, what each lowered row knows, for a test. */
#include <stdio.h>
#include <string.h>

#include "lower/scope.h"

enum { OLDEST_OPSET = 7, MASK_BITS = 32 };

static int count_lowered(bool standard)
{
    int count = 0;
    for (const om_op_family *family = om_op_families; family->rows; family++)
        for (const om_onnx_op *row = family->rows; row->name; row++)
            count += !row->unsupported && !row->domain == standard;
    return count;
}

static void print_introduction(void)
{
    printf("# Operators\n\n"
           "<!-- `make operators` writes this page from the table in src/lower. -->\n\n"
           "onemil takes %d operators of the default domain and %d of other domains, in both of Core ML's formats.\n",
           count_lowered(true), count_lowered(false));
    printf(
        "Each is taken with all its attributes and for every valid shape, from the opset shown to opset %d, unless\n"
        "its row says otherwise. `Constant` nodes and local functions are resolved as the model is read.\n\n"
        "A node with an input, output or attribute that onemil does not know stays on the CPU, and `explain` names "
        "it.\n"
        "The inputs under *Known*, counted from 0, must be known when a variant is compiled;\n"
        "[Partitions](partitions.md) says what happens when they are not. [Limits](limits.md) has the bounds on types\n"
        "and sizes that hold for every operator.\n",
        OM_NEWEST_OPSET);
}

static void print_name(const om_onnx_op *row)
{
    printf("| `%s%s%s` |", row->domain ? row->domain : "", row->domain ? "." : "", row->name);
}

static void print_known(unsigned known)
{
    const char *separator = " ";
    for (int i = 0; i < MASK_BITS; i++) {
        if (om_marks(known, i)) {
            printf("%s%d", separator, i);
            separator = ", ";
        }
    }
}

/* Prints the name of a group of dtypes if all of them are among `dtypes`, and takes them out. */
static void print_group(om_dtypes *dtypes, om_dtypes group, const char *name)
{
    if ((*dtypes & group) != group)
        return;
    *dtypes &= ~group;
    printf(" %s%s", name, *dtypes ? "," : "");
}

static void print_dtypes(om_dtypes dtypes)
{
    dtypes &= ~OM_ONLY(OM_F64);
    print_group(&dtypes, OM_FLOATS & ~OM_ONLY(OM_F64), "floats");
    print_group(&dtypes, OM_INTEGERS, "integers");
    print_group(&dtypes, OM_SIGNED, "signed integers");
    for (int dtype = OM_BOOL; dtype <= OM_F64; dtype++)
        print_group(&dtypes, OM_ONLY(dtype), om_dtype_name((om_dtype)dtype));
}

static void print_lowered(const om_onnx_op *row)
{
    print_name(row);
    printf(" %d |", row->domain ? row->since : OM_MAX(row->since, OLDEST_OPSET));
    print_known(row->known);
    printf(" |");
    print_dtypes(row->dtypes);
    printf(" |%s%s", row->note ? " " : "", row->note ? row->note : "");
    printf(" |\n");
}

static void print_unsupported(const om_onnx_op *row)
{
    print_name(row);
    printf(" %s | %s |\n", row->unsupported->cause, row->unsupported->remedy);
}

static void print_family(const om_op_family *family)
{
    printf("\n## %s\n\n", family->title);
    if (family->rows[0].unsupported)
        printf("These stay on the CPU.\n\n| Operator | Cause | Remedy |\n|---|---|---|\n");
    else
        printf(
            "| Operator | From opset | Known | First input, if restricted | Restrictions |\n|---|---|---|---|---|\n");
    for (const om_onnx_op *row = family->rows; row->name; row++)
        (row->unsupported ? print_unsupported : print_lowered)(row);
}

static void print_signatures(const om_op_family *family)
{
    for (const om_onnx_op *row = family->rows; row->name; row++)
        if (row->lower)
            printf("%s,%s,%d,%d,%d,%s\n", row->domain ? row->domain : "", row->name, row->since, row->inputs,
                   OM_MAX(row->outputs, 1), row->attributes ? row->attributes : "");
}

int main(int argc, char **argv)
{
    bool signatures = argc > 1 && strcmp(argv[1], "--signatures") == 0;
    if (!signatures)
        print_introduction();
    for (const om_op_family *family = om_op_families; family->rows; family++)
        (signatures ? print_signatures : print_family)(family);
    return fflush(stdout) != 0 || ferror(stdout);
}
