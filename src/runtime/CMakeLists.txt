find_package(FlatBuffers REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/engine_generated.h
  COMMAND flatbuffers::flatc --cpp --scoped-enums -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/engine.fbs
  DEPENDS engine.fbs
  VERBATIM)

tenon_layer(runtime USES backends)
target_sources(tenon_runtime PRIVATE ${generated}/engine_generated.h)
# FlatBuffers is used as headers only.
target_include_directories(tenon_runtime SYSTEM PRIVATE ${generated}
                           $<TARGET_PROPERTY:flatbuffers::flatbuffers,INTERFACE_INCLUDE_DIRECTORIES>)
