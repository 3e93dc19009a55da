"""The bridge's tables agree with Apple's SDK, and with the methods that the tests call."""

import ctypes
import re
import sys

import pytest

import sdk_metadata
from support import BUILD, ROOT, run_native

# Our C types in Objective-C's encoding, as the metadata spells it.
ENCODINGS = {
    "void": "v",
    "om_id": "@",
    "om_id *": "^@",
    "const om_id *": "^@",
    "om_sel": ":",
    "om_block *": "@?",
    "om_yes_no": "Z",
    "long": "q",
    "long long": "q",
    "unsigned long": "Q",
    "size_t": "Q",
    "uint64_t": "Q",
    "int32_t": "i",
    "uint32_t": "I",
    "double": "d",
    "void *": "^v",
    "const void *": "^v",
    "const char *": "^c",
    "om_pixel_buffer *": "^{__CVBuffer=}",
    "om_pixel_buffer **": "^^{__CVBuffer=}",
}
# The metadata's spellings of what we pass as a list of objects, an object, and NULL.
SYNONYMS = {"^?": "^@", "?": "@", "^{__CFAllocator=}": "^v", "^{__CFDictionary=}": "^v"}


def rows(kind):
    lines = run_native(BUILD / "standin/list_selectors").stdout.splitlines()
    found = [line.split("\t")[1:] for line in lines if line.startswith(f"{kind}\t")]
    assert found
    return found


def encode(c_types):
    return [ENCODINGS[name] for name in c_types.split(", ")]


def declared_types(declaration):
    spellings = [part["typestr"] for part in (declaration["retval"], *declaration["args"])]
    return [SYNONYMS.get(spelling, spelling) for spelling in spellings]


def version(declaration):
    major, minor = declaration.get("introduced", "0.0").split(".")[:2]
    return 100 * int(major) + int(minor)


@pytest.fixture(scope="module", params=["arm64", "x86_64"])
def sdk(request):
    try:
        frameworks = [sdk_metadata.definitions(name, request.param) for name in sdk_metadata.SOURCES]
    except sdk_metadata.FetchError as error:
        pytest.skip(f"the metadata of Apple's SDK could not be fetched: {error}")
    merged = {"classes": {}, "formal_protocols": {}, "functions": {}, "enum": {}}
    for framework in reversed(frameworks):
        for part, names in merged.items():
            names.update(framework[part])
    return merged


def declaration_of(sdk, owner, selector):
    methods = (sdk["classes"].get(owner) or sdk["formal_protocols"][owner])["methods"]
    matches = [m for m in methods if "-+"[m["class_method"]] + m["selector"] == selector]
    assert matches, f"{owner} has no {selector}"
    return matches[0]


def test_selectors_are_the_sdks(sdk):
    assert {name for (name,) in rows("class")} <= set(sdk["classes"])
    for _, owner, selector, since, types in rows("selector"):
        if owner != "NSObject":  # It is the runtime's, not a framework's. The last test here covers it.
            declaration = declaration_of(sdk, owner, selector)
            assert (selector, encode(types), int(since)) == (
                selector,
                declared_types(declaration),
                version(declaration),
            )


def test_blocks_are_the_sdks(sdk):
    takers = {name: (owner, selector) for name, owner, selector, _, types in rows("selector") if "om_block" in types}
    assert set(takers) == {name for name, *_ in rows("block")}
    for name, signature, types in rows("block"):
        block = declaration_of(sdk, *takers[name])["args"][-1]["callable"]
        arguments = [argument["type"] for _, argument in sorted(block["arguments"].items())][1:]
        assert (block["retval"]["type"], arguments) == ("v", encode(types))
        offsets = "".join(f"{code}{8 * n}" for n, code in enumerate(["@?", *arguments]))
        assert signature.replace("r", "") == f"v{8 * (len(arguments) + 1)}{offsets}"


def test_functions_and_constants_are_the_sdks(sdk):
    for name, types in rows("function"):
        assert (name, encode(types)) == (name, declared_types(sdk["functions"][name]))
        assert version(sdk["functions"][name]) <= 1015
    for name, value in rows("constant"):
        assert (name, int(value, 0)) == (name, sdk["enum"][name]["value"])


def test_every_selector_is_used_and_each_newer_one_is_guarded():
    source = "".join(file.read_text() for file in (ROOT / "src/runtime/apple").glob("*.c"))
    for name, owner, _, since, _ in rows("selector"):
        assert re.search(rf"(, |OM_SEL_){name}[,)]", source), f"{name} is not used"
        comes_from_a_plan = owner.startswith(("MLComputePlan", "MLModelStructure")) and since == "1404"
        needs_a_state = name in ("predict_with_state", "state_array")  # Which only the guarded `new_state` makes.
        if int(since) > 1015 and not comes_from_a_plan and not needs_a_state:
            assert re.search(rf"om_objc_can\(.*OM_SEL_{name}\)", source), f"{name} is not guarded"


def passing_of(encoding):
    """How each value of a method's or our encoding travels: as a pointer, a byte, a 64-bit integer or a double."""
    encoding = re.sub(r"[rnNoORV](?![a-z]*[=}])", "", re.sub(r"\{.*?\}+(?=\d|$)", "v", encoding))
    codes = [code for code in re.split(r"\d+", encoding) if code]
    kinds = {"v": "void", "d": "double"} | dict.fromkeys("ZBcC", "byte") | dict.fromkeys("qQlL", "integer")
    return ["pointer" if code[0] in "^@#:*" else kinds[code] for code in codes]


def test_the_running_classes_have_these_methods(coreml):
    if sys.platform == "darwin":
        ctypes.CDLL("/System/Library/Frameworks/CoreML.framework/CoreML", ctypes.RTLD_GLOBAL)

    def call(name, *arguments, result=ctypes.c_void_p):
        function = getattr(ctypes.CDLL(None), name)
        function.restype = result
        return function(*(ctypes.c_void_p(a) if isinstance(a, int) else a for a in arguments))

    for _, owner, selector, since, types in rows("selector"):
        class_ = call("objc_getClass", owner.replace("MLFeatureProvider", "MLDictionaryFeatureProvider").encode())
        finder = "class_getClassMethod" if selector[0] == "+" else "class_getInstanceMethod"
        method = class_ and call(finder, class_, call("sel_registerName", selector[1:].encode()))
        if not method and sys.platform == "darwin" and int(since) > 1300:
            continue
        assert method, f"{owner} has no {selector}"
        result, _, _, *arguments = passing_of(call("method_getTypeEncoding", method, result=ctypes.c_char_p).decode())
        assert (selector, [result, *arguments]) == (selector, passing_of("0".join(encode(types))))
