# Clients of the public API, as the command is, whose plumbing they share.
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

set(cli ${PROJECT_SOURCE_DIR}/src/cli)
tenon_sources(sources common/*.cpp common/*.h ${cli}/system_calls_*.cpp)
add_library(tenon_dropin STATIC ${sources} ${cli}/console.cpp ${cli}/files.cpp ${cli}/release.cpp ${cli}/syntax.cpp)
target_include_directories(tenon_dropin PUBLIC common ${cli})
target_link_libraries(tenon_dropin PUBLIC tenon fmt::fmt tenon_release_header)
if(NOT WIN32)
  # As for the command: a library of another release must be refused before any of its functions is looked up.
  target_compile_options(tenon_dropin PUBLIC -fplt)
  target_link_options(tenon_dropin PUBLIC LINKER:-z,lazy)
endif()
target_compile_options(tenon_dropin PUBLIC $<$<CONFIG:Release>:-Os>)
set_property(SOURCE ${cli}/release.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB sources CONFIGURE_DEPENDS trtexec/*.cpp trtexec/*.h)
tenon_program(tenon_trtexec ${sources})
target_link_libraries(tenon_trtexec PRIVATE tenon_dropin nlohmann_json::nlohmann_json)
set_target_properties(tenon_trtexec PROPERTIES OUTPUT_NAME tenon-trtexec)
add_custom_target(integrations DEPENDS tenon_trtexec)

# The provider is for Linux alone.
if(WIN32)
  return()
endif()

find_path(TENON_ORT_INCLUDE_DIR onnxruntime_ep_c_api.h NO_DEFAULT_PATH
          PATHS ${ORT_ROOT} $ENV{ORT_ROOT} ${PROJECT_SOURCE_DIR}/build/onnxruntime
          PATH_SUFFIXES include include/onnxruntime include/onnxruntime/core/session
          DOC "The folder with the headers of ONNX Runtime 1.24 or later")
if(NOT TENON_ORT_INCLUDE_DIR)
  message(WARNING "The ONNX Runtime provider is left out, since onnxruntime_ep_c_api.h was not found. "
                  "Run `make`, which fetches it, or set ORT_ROOT to an ONNX Runtime of version 1.24 or later")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS onnxruntime/*.cpp onnxruntime/*.h)
find_package(FlatBuffers REQUIRED)
set(schema ${CMAKE_CURRENT_SOURCE_DIR}/onnxruntime/calibration_table.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/calibration_table_generated.h
  COMMAND flatbuffers::flatc --cpp -o ${generated} ${schema}
  DEPENDS ${schema}
  VERBATIM)
add_library(tenon_onnxruntime MODULE ${sources} ${generated}/calibration_table_generated.h)
target_include_directories(tenon_onnxruntime SYSTEM PRIVATE ${TENON_ORT_INCLUDE_DIR} ${XXHASH_INCLUDE_DIR} ${generated}
                           $<TARGET_PROPERTY:flatbuffers::flatbuffers,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(tenon_onnxruntime PRIVATE tenon_dropin)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/onnxruntime/exports.map)
target_link_options(tenon_onnxruntime PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
# ONNX Runtime unloads a provider while threads and tensors may still need Tenon.
target_link_options(tenon_onnxruntime PRIVATE LINKER:-z,nodelete)
set_target_properties(tenon_onnxruntime PROPERTIES LINK_DEPENDS ${exports})
add_dependencies(integrations tenon_onnxruntime)
