# Builds the onemil library (which is also the ONNX Runtime plugin), the command and the Python package.
cmake_minimum_required(VERSION 3.21)
project(onemil VERSION 0.1.0 LANGUAGES C DESCRIPTION "Runs ONNX models on Core ML, whole")

option(ONEMIL_TESTS "Build the unit tests, test helpers and examples" OFF)
option(ONEMIL_PINNED "Build with the pinned dependencies, whatever the system has" OFF)
option(ONEMIL_WERROR "Make warnings errors" OFF)
set(ONEMIL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/flags.cmake)
include(cmake/embed.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS src/cli/*.c)
list(REMOVE_ITEM library_sources ${command_sources})
onemil_set_source_flags(${library_sources})
if(APPLE) # The C compiler takes it for Objective-C by its name.
    list(APPEND library_sources src/runtime/apple/catch.m)
    list(APPEND ONEMIL_SYSTEM_LIBRARIES objc)
endif()

# Both libraries are made from one set of objects.
add_library(onemil_objects OBJECT ${library_sources})
target_link_libraries(onemil_objects PRIVATE onemil_flags)

add_library(onemil_static STATIC $<TARGET_OBJECTS:onemil_objects>)
add_library(onemil_shared SHARED $<TARGET_OBJECTS:onemil_objects>)
target_link_libraries(onemil_static PUBLIC ${ONEMIL_SYSTEM_LIBRARIES})
target_link_libraries(onemil_shared PRIVATE ${ONEMIL_SYSTEM_LIBRARIES})
foreach(library onemil_static onemil_shared)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME onemil)
    target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
set_target_properties(onemil_shared PROPERTIES EXPORT_NAME onemil SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(onemil_static PROPERTIES EXPORT_NAME static)
add_library(onemil::onemil ALIAS onemil_shared)
add_library(onemil::static ALIAS onemil_static)
onemil_set_plugin_link_options(onemil_shared)

add_executable(onemil_command ${command_sources})
set_target_properties(onemil_command PROPERTIES OUTPUT_NAME onemil MACOSX_BUNDLE OFF)
target_link_libraries(onemil_command PRIVATE onemil_static onemil_flags)

include(cmake/python.cmake)
include(cmake/install.cmake)
if(ONEMIL_TESTS)
    include(cmake/tests.cmake)
endif()
