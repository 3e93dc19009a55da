# How onemil's C is compiled and linked. Code that uses the internal headers links to `onemil_flags`.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_library(onemil_flags INTERFACE)
target_include_directories(onemil_flags INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_include_directories(onemil_flags SYSTEM INTERFACE ${ONEMIL_ORT_INCLUDE_DIR}
    ${ONEMIL_XXHASH_INCLUDE_DIR} ${ONEMIL_STB_INCLUDE_DIR})
target_compile_definitions(onemil_flags INTERFACE
    ONEMIL_VERSION="${PROJECT_VERSION}" XXH_INLINE_ALL _FILE_OFFSET_BITS=64 $<IF:$<BOOL:${APPLE}>,_DARWIN_C_SOURCE,_GNU_SOURCE>)
# The rows of tables leave their last fields zero on purpose.
# Without contraction, constants that the compiler computes are the same bytes on every machine.
target_compile_options(onemil_flags INTERFACE
    -Wall -Wextra -Wno-missing-field-initializers -Werror=implicit-function-declaration $<$<BOOL:${ONEMIL_WERROR}>:-Werror>
    -fno-math-errno -ffp-contract=off -ffunction-sections -fdata-sections)

# gcc would copy and clear lists of sizes with string instructions, which are slow to start.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    target_compile_options(onemil_flags INTERFACE -mstringop-strategy=libcall)
endif()

if(CMAKE_C_COMPILER_ID STREQUAL "AppleClang") # zig's linker can crash on this option.
    add_link_options(LINKER:-dead_strip)
elseif(NOT APPLE)
    add_link_options(LINKER:--gc-sections)
endif()

if(ONEMIL_SANITIZE)
    add_compile_options(-fsanitize=${ONEMIL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${ONEMIL_SANITIZE})
endif()

# Kernels may fuse multiplies and adds. Only the files named for an instruction set are compiled for it, and the
# kernels choose among those at run time, so one binary runs on every processor of its architecture.
function(onemil_set_source_flags)
    set(avx2 -mavx2 -mfma -mf16c)
    set(avx512 ${avx2} -mavx512f -mavx512bw ${ONEMIL_MORE_AVX512_FLAGS})
    set(dot ${avx512} -mavx512vnni)
    foreach(source ${ARGN})
        file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
        if(name MATCHES "^src/kernels/")
            set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=fast $<$<CONFIG:Debug>:-O2>)
        endif()
        if(name MATCHES "/stb\\.c$") # It reads unaligned words on purpose, and allocates otherwise under a sanitizer.
            set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -O1 -w -fno-sanitize=all)
        endif()
        if(name MATCHES "_dot\\.c$" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64" AND NOT APPLE)
            set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)
        elseif(name MATCHES "_(avx2|avx512|dot)\\.c$")
            set(flags ${${CMAKE_MATCH_1}})
            if(CMAKE_OSX_ARCHITECTURES AND CMAKE_C_COMPILER_ID STREQUAL "AppleClang")
                # One command may compile for several architectures.
                list(TRANSFORM flags PREPEND "-Xarch_x86_64 ")
                list(JOIN flags " " flags)
                if("x86_64" IN_LIST CMAKE_OSX_ARCHITECTURES)
                    set_property(SOURCE ${source} PROPERTY COMPILE_FLAGS "${flags}")
                endif()
            elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
                set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS ${flags})
            endif()
        endif()
    endforeach()
endfunction()

# ONNX Runtime closes a plugin when it is unregistered, which can be before its threads and sessions have ended,
# so the library stays loaded. Apple's loader has no such flag at link time.
function(onemil_set_plugin_link_options target)
    if(NOT APPLE)
        set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
        target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:--version-script=${exports})
        set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${exports})
        if(ONEMIL_WERROR AND NOT ONEMIL_SANITIZE)
            target_link_options(${target} PRIVATE LINKER:-z,defs)
        endif()
    endif()
endfunction()
