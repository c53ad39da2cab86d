find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

tenon_layer(base LINKS fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
if(WIN32)
  target_link_libraries(tenon_base PUBLIC synchronization)
endif()
target_include_directories(tenon_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
set_property(SOURCE version.cpp PROPERTY COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}")

# The fingerprint is made at build time, so that editing a source recompiles one file and reconfigures nothing.
file(GLOB_RECURSE fingerprinted CONFIGURE_DEPENDS
     ${PROJECT_SOURCE_DIR}/include/*.h ${PROJECT_SOURCE_DIR}/src/*.h ${PROJECT_SOURCE_DIR}/src/*.cpp
     ${PROJECT_SOURCE_DIR}/src/*.cuh)
list(FILTER fingerprinted EXCLUDE REGEX "/src/cli/[^/]*$")
set(fingerprint_source ${CMAKE_CURRENT_BINARY_DIR}/fingerprint.cpp)
add_custom_command(
  OUTPUT ${fingerprint_source}
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${fingerprinted}" -DOUTPUT=${fingerprint_source} -P
          ${PROJECT_SOURCE_DIR}/cmake/Fingerprint.cmake
  DEPENDS ${fingerprinted} ${PROJECT_SOURCE_DIR}/cmake/Fingerprint.cmake
  COMMENT "Fingerprinting the sources"
  VERBATIM)
target_sources(tenon_base PRIVATE ${fingerprint_source})
