# Stages the Python package in BUILD/python, laid out as in the wheel, so that PYTHONPATH is all that it takes to use.
set(package ${PROJECT_BINARY_DIR}/python/onemil)
set(staged)

function(onemil_stage source name dependency)
    add_custom_command(OUTPUT ${package}/${name} DEPENDS ${dependency} VERBATIM
                       COMMAND ${CMAKE_COMMAND} -E rm -f ${package}/${name} # It may be loaded or running.
                       COMMAND ${CMAKE_COMMAND} -E copy ${source} ${package}/${name})
    set(staged ${staged} ${package}/${name} PARENT_SCOPE)
endfunction()

file(CONFIGURE OUTPUT ${package}/_version.py CONTENT "__version__ = \"@PROJECT_VERSION@\"\n")
file(GLOB_RECURSE modules CONFIGURE_DEPENDS python/onemil/*.py python/onemil/*.pyi python/onemil/py.typed)
foreach(module ${modules})
    cmake_path(RELATIVE_PATH module BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/python/onemil OUTPUT_VARIABLE name)
    onemil_stage(${module} ${name} ${module})
endforeach()
onemil_stage($<TARGET_FILE:onemil_shared> lib/libonemil${CMAKE_SHARED_LIBRARY_SUFFIX} onemil_shared)
onemil_stage($<TARGET_FILE:onemil_command> bin/onemil onemil_command)
add_custom_target(onemil_python ALL DEPENDS ${staged})

# The wheel is this component.
install(DIRECTORY ${package} DESTINATION . COMPONENT python EXCLUDE_FROM_ALL USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE)
