# A toolchain that cross-compiles for macOS with zig, which brings the system's C headers and needs no Apple SDK.
# ONEMIL_ARCHITECTURE is arm64 or x86_64, and the environment variable ONEMIL_ZIG is the path of zig.
set(ONEMIL_ZIG $ENV{ONEMIL_ZIG} CACHE FILEPATH "The zig command")
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ONEMIL_ARCHITECTURE ONEMIL_ZIG)

set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_VERSION 22) # macOS 13, the first to run the ios16 target
set(CMAKE_SYSTEM_PROCESSOR ${ONEMIL_ARCHITECTURE})
string(REPLACE arm64 aarch64 zig_architecture ${ONEMIL_ARCHITECTURE})

set(CMAKE_C_COMPILER ${ONEMIL_ZIG} cc -target ${zig_architecture}-macos.13.0)
set(ONEMIL_MORE_AVX512_FLAGS -mevex512) # which clang implies and zig does not
set(CMAKE_C_ARCHIVE_CREATE "\"${ONEMIL_ZIG}\" ar --format=darwin rcs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_FINISH "")
set(CMAKE_LINK_DEPENDS_USE_LINKER OFF)
link_directories(${CMAKE_CURRENT_LIST_DIR}/macos-stubs)
# The libraries are linked with their final names, so that Apple's install_name_tool is never needed.
set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)
set(CMAKE_INSTALL_NAME_TOOL false)

# The host's include folders would bring its C library's headers with them.
set(CMAKE_FIND_ROOT_PATH ${CMAKE_BINARY_DIR})
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
