find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# Not a layer: src/ is off its include path, so it can only use the public API.
tenon_sources(sources *.cpp *.h)
list(FILTER sources EXCLUDE REGEX "/check_page\\.cpp$")
tenon_program(tenon_cli ${sources})
target_link_libraries(tenon_cli PRIVATE tenon CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
set_target_properties(tenon_cli PROPERTIES OUTPUT_NAME tenon)

# Functions are looked up at their first call, so that main can refuse a library that lacks some.
# Taking the address of one would bind it at the start.
if(NOT WIN32)
  target_compile_options(tenon_cli PRIVATE -fplt)
  target_link_options(tenon_cli PRIVATE LINKER:-z,lazy)
endif()
target_link_libraries(tenon_cli PRIVATE tenon_release_header)
set_property(SOURCE release.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

# The page is a library, so that its tests can give it reports that no engine would.
file(GLOB page_parts CONFIGURE_DEPENDS page/*)
set(page_template ${CMAKE_CURRENT_BINARY_DIR}/check_page_template.cpp)
add_custom_command(
  OUTPUT ${page_template}
  COMMAND ${CMAKE_COMMAND} "-DPARTS=${page_parts}" -DOUTPUT=${page_template} -P
          ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake
  DEPENDS ${page_parts} ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake
  VERBATIM)
add_library(tenon_page STATIC check_page.cpp ${page_template})
target_include_directories(tenon_page PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tenon_page PRIVATE nlohmann_json::nlohmann_json)
set_target_properties(tenon_page PROPERTIES UNITY_BUILD OFF)
target_link_libraries(tenon_cli PRIVATE tenon_page)
