"""What the tables in src/coreml hold, read from their source."""

import re

from harness.fixtures import ROOT

COREML = ROOT / "src/coreml"


def row_names(source, table):
    """The string that opens each row of a C table."""
    rows = re.search(rf"\b{table}\[\] = \{{\n(.*?)\n\}};", (COREML / source).read_text(), re.S).group(1)
    return set(re.findall(r'(?:^ {4}|\}, +)\{"([\w-]+)", [^\n]', rows, re.M))


def rules_outside_tables(source):
    return set(re.findall(r'om_look_at\(.*"([\w-]+)", OM_RULE', (COREML / source).read_text()))


def emitted_layers():
    """The schema's name for each kind that the writer mentions."""
    mentioned = set(re.findall(r"\bLAYER_\w+", (COREML / "network/emit_layers.c").read_text()))
    readers = "".join(file.read_text() for file in (COREML / "network/raise").glob("*.c"))
    names = dict(re.findall(r'\{(LAYER_\w+), +"(\w+)"', readers))
    return {names[kind] for kind in mentioned}


# The checker lets no other op into an ML Program of ours.
EMITTED = {"MLProgram": row_names("program/signature.c", "om_mil_signatures"), "NeuralNetwork": emitted_layers()}
FEATURE_RULES = row_names("checker.c", "feature_rules") | rules_outside_tables("checker.c")
PROGRAM_RULES = (
    row_names("program/rules_form.c", "om_form_rules")
    | row_names("program/rules_faults.c", "om_fault_rules")
    | rules_outside_tables("program/check.c")
    | rules_outside_tables("program/rules_state.c")
)
NETWORK_RULES = row_names("network/check.c", "layer_rules") | rules_outside_tables("network/check.c")
