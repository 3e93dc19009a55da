# Finds what the build needs on the system, unless ONEMIL_PINNED is on, and fetches the rest with fetch.py.

# Sets `result` to the folder of the unpacked package `name`.
function(onemil_fetch name result)
    find_package(Python 3.10 COMPONENTS Interpreter)
    if(Python_FOUND)
        execute_process(COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/cmake/fetch.py ${name}
                        OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE status)
    endif()
    if(NOT status EQUAL 0)
        message(FATAL_ERROR "${name} could not be fetched, which takes Python 3.10 or later and a network. To use an "
                            "installed one, run CMake with ONEMIL_PINNED off and its location in CMAKE_PREFIX_PATH.")
    endif()
    set(${result} ${folder} PARENT_SCOPE)
endfunction()

# Sets the cache entry `variable` to the folder that holds `header`. The header must match the regular expression
# `wanted`, which tells a recent enough version. `subfolder` is where the package keeps it.
function(onemil_find_header variable header wanted package subfolder)
    if(NOT ONEMIL_PINNED)
        find_path(${variable} ${header} PATH_SUFFIXES onnxruntime stb ${subfolder})
        if(EXISTS "${${variable}}/${header}")
            file(STRINGS ${${variable}}/${header} found REGEX "${wanted}")
        endif()
    endif()
    if(NOT found)
        onemil_fetch(${package} folder)
        cmake_path(APPEND folder include ${subfolder})
        set(${variable} ${folder} CACHE PATH "The folder of ${header}" FORCE)
    endif()
endfunction()

onemil_find_header(ONEMIL_ORT_INCLUDE_DIR onnxruntime_c_api.h "define ORT_API_VERSION (2[4-9]|[3-9][0-9])"
                   onnxruntime-cpp onnxruntime/core/session)
onemil_find_header(ONEMIL_XXHASH_INCLUDE_DIR xxhash.h "define XXH_VERSION_MINOR +(8|9)" xxhash "")
onemil_find_header(ONEMIL_STB_INCLUDE_DIR stb_image_resize2.h "stb_image_resize2 - v2" mlpack mlpack/core/stb/bundled)

set(ONEMIL_SYSTEM_LIBRARIES m pthread ${CMAKE_DL_LIBS})
