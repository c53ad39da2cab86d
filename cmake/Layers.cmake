# tenon_layer(NAME [USES layer...] [LINKS library...])
#
# Makes the static library tenon_NAME from the sources in the current folder. Including a header of a layer
# that USES does not reach stops the configuration, which keeps dependencies pointing one way.
function(tenon_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;LINKS")
  tenon_sources(sources *.cpp *.h)
  add_library(tenon_${name} STATIC ${sources})
  target_include_directories(tenon_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(tenon_${name} PUBLIC ${layer_LINKS})

  file(RELATIVE_PATH reachable ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
  foreach(used IN LISTS layer_USES)
    target_link_libraries(tenon_${name} PUBLIC tenon_${used})
    get_target_property(folders tenon_${used} TENON_FOLDERS)
    list(APPEND reachable ${folders})
  endforeach()
  set_target_properties(tenon_${name} PROPERTIES TENON_FOLDERS "${reachable}")

  foreach(source IN LISTS sources)
    file(STRINGS ${source} includes REGEX "^#include \".*/")
    foreach(line IN LISTS includes)
      string(REGEX REPLACE "^#include \"(.*)/[^/]*\".*" "\\1" folder "${line}")
      if(NOT folder IN_LIST reachable AND IS_DIRECTORY ${PROJECT_SOURCE_DIR}/src/${folder})
        message(FATAL_ERROR "${source} includes from src/${folder}, which the layer ${name} may not use")
      endif()
    endforeach()
  endforeach()
endfunction()
