# The unit tests and examples, and the targets that folders under tests/ and tools/ declare for themselves.
if(NOT ONEMIL_PINNED)
    find_path(ONEMIL_CMOCKA_INCLUDE_DIR cmocka.h)
    find_library(ONEMIL_CMOCKA_LIBRARY cmocka)
endif()
if(ONEMIL_PINNED OR NOT ONEMIL_CMOCKA_INCLUDE_DIR OR NOT ONEMIL_CMOCKA_LIBRARY)
    onemil_fetch(cmocka folder)
    set(ONEMIL_CMOCKA_INCLUDE_DIR ${folder}/include)
    set(ONEMIL_CMOCKA_LIBRARY ${folder}/lib/libcmocka${CMAKE_SHARED_LIBRARY_SUFFIX})
    if(APPLE AND NOT CMAKE_HOST_APPLE) # The fetched library is the host's, so its symbols are left unbound.
        set(ONEMIL_CMOCKA_LIBRARY -Wl,-undefined,dynamic_lookup)
    endif()
endif()

add_library(onemil_unit INTERFACE)
target_include_directories(onemil_unit INTERFACE ${PROJECT_SOURCE_DIR}/tests/unit)
target_include_directories(onemil_unit SYSTEM INTERFACE ${ONEMIL_CMOCKA_INCLUDE_DIR})
# cmocka 1.1 and 2 must both serve. Its 2.0.1 misspells the switch.
target_compile_definitions(onemil_unit INTERFACE CMOCKA_DISABLE_DEPRECATION_WARNINGS CMOCKA_DISABLE_DEPRECTATION_WARNINGS)
target_link_libraries(onemil_unit INTERFACE onemil_static onemil_flags ${ONEMIL_CMOCKA_LIBRARY})

file(GLOB support_sources CONFIGURE_DEPENDS tests/unit/support/*.c)
if(support_sources)
    add_library(onemil_unit_support STATIC ${support_sources})
    target_link_libraries(onemil_unit_support PUBLIC onemil_unit)
endif()

# Makes each file that matches `pattern` the program BUILD/`folder`/NAME, whose target is `folder`_NAME.
function(onemil_add_programs pattern folder)
    file(GLOB sources CONFIGURE_DEPENDS ${pattern})
    foreach(source ${sources})
        cmake_path(GET source STEM name)
        add_executable(${folder}_${name} ${source})
        target_link_libraries(${folder}_${name} PRIVATE ${ARGN})
        set_target_properties(${folder}_${name} PROPERTIES
                              OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
    endforeach()
endfunction()

onemil_add_programs(tests/unit/*.c unit $<TARGET_NAME_IF_EXISTS:onemil_unit_support> onemil_unit)
onemil_add_programs(examples/*.c examples onemil_static onemil_flags)

file(GLOB target_files CONFIGURE_DEPENDS tests/*/targets.cmake tools/*/targets.cmake)
foreach(file ${target_files})
    include(${file})
endforeach()
