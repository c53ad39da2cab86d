if(TENON_WINDOWS_PYTHON)
  # FindPython would give the builder's headers, since it asks an interpreter that it can run.
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
  set(Python_INCLUDE_DIRS ${TENON_WINDOWS_PYTHON}/include)
  add_library(Python::Module INTERFACE IMPORTED)
  target_link_libraries(Python::Module INTERFACE ${TENON_WINDOWS_PYTHON}/python311.dll)
  target_compile_definitions(Python::Module INTERFACE MS_WIN64) # pyconfig.h defines it only for MSVC.
  set(NB_SUFFIX .cp311-win_amd64.pyd)
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED NO_CMAKE_FIND_ROOT_PATH)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp native/*.h)
nanobind_add_module(tenon_python NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(tenon_python PRIVATE tenon)

# With links to the Python files beside the module, PYTHONPATH=build/release/python needs no installing.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tenon)
set_target_properties(tenon_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                                              INSTALL_RPATH "$ORIGIN/lib")
file(MAKE_DIRECTORY ${package})
file(GLOB python_files CONFIGURE_DEPENDS tenon/*.py tenon/ray tenon/tensorrt)
foreach(python_file IN LISTS python_files)
  cmake_path(GET python_file FILENAME name)
  file(CREATE_LINK ${python_file} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)
# PyTorch finds the back end by an entry point, as pyproject.toml declares it for an installed package.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/tenon_rt-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: tenon-rt\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\ntenon = tenon.torch_backend:compile_graph\n")
# It stands for the native module, and so changes only with that.
add_custom_command(TARGET tenon_python POST_BUILD
                   COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_BINARY_DIR}/release/release.txt ${package})

# Only a wheel holds these.
if(NOT SKBUILD)
  set(on_request COMPONENT python EXCLUDE_FROM_ALL)
endif()
install(TARGETS tenon_python LIBRARY DESTINATION . ${on_request})
install(FILES ${package}/release.txt DESTINATION . ${on_request})
