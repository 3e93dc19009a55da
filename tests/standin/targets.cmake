# The program that prints the bridge's tables, and the stand-in for Core ML where GNUstep is installed.
onemil_add_programs(tests/standin/list_selectors.c standin onemil_flags)

find_program(ONEMIL_GNUSTEP_CONFIG gnustep-config)
if(APPLE OR NOT ONEMIL_GNUSTEP_CONFIG)
    return()
endif()

foreach(kind objc-flags base-libs)
    execute_process(COMMAND ${ONEMIL_GNUSTEP_CONFIG} --${kind} OUTPUT_VARIABLE ${kind})
    separate_arguments(${kind} UNIX_COMMAND "${${kind}}")
endforeach()
list(FILTER objc-flags INCLUDE REGEX "^(-D|-f|-I/)")
list(TRANSFORM objc-flags REPLACE "^-I" -isystem)
list(FILTER base-libs INCLUDE REGEX "^-[Ll]")

# The C compiler must do, so that one sanitizer serves both languages.
execute_process(COMMAND ${CMAKE_C_COMPILER} -x objective-c ${objc-flags} -fsyntax-only
                        -include Foundation/NSObject.h /dev/null RESULT_VARIABLE failed ERROR_QUIET)
if(failed)
    message(WARNING "${CMAKE_C_COMPILER} cannot compile for GNUstep, so the stand-in for Core ML is not built")
    return()
endif()
set(CMAKE_OBJC_COMPILER ${CMAKE_C_COMPILER})
enable_language(OBJC)

file(GLOB standin_sources CONFIGURE_DEPENDS tests/standin/*.m)
add_library(standin MODULE ${standin_sources} src/runtime/apple/catch.m)
set_target_properties(standin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standin)
target_compile_options(standin PRIVATE -std=gnu11 ${objc-flags})
target_link_libraries(standin PRIVATE onemil_static onemil_flags ${base-libs})
# It is loaded globally, and its copy of onemil must not take the place of the one under test.
target_link_options(standin PRIVATE LINKER:--exclude-libs,ALL)
