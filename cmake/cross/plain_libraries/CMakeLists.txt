# Builds the two dependencies whose own build files, as Debian ships them, do not serve MinGW.
cmake_minimum_required(VERSION 3.25)
project(PlainLibraries LANGUAGES C)

file(GLOB sources ${SOURCES}/zlib/*.c)
list(FILTER sources EXCLUDE REGEX "/gz[a-z]*\\.c$")
add_library(z STATIC ${sources})
install(FILES ${SOURCES}/zlib/zlib.h ${SOURCES}/zlib/zconf.h DESTINATION include)

# Shared, so that users can replace it, as its licence asks.
file(GLOB_RECURSE sources ${SOURCES}/libexif/libexif/*.c)
add_library(exif SHARED ${sources})
file(CONFIGURE OUTPUT config.h CONTENT "#define GETTEXT_PACKAGE \"libexif-12\"\n")
file(CONFIGURE OUTPUT libexif/_stdint.h CONTENT "#include <stdint.h>\n")
target_include_directories(exif PRIVATE ${SOURCES}/libexif ${PROJECT_BINARY_DIR})
target_link_libraries(exif PRIVATE m)
set_target_properties(exif PROPERTIES SOVERSION 12)
install(DIRECTORY ${SOURCES}/libexif/libexif DESTINATION include FILES_MATCHING PATTERN "exif-*.h")
install(FILES ${PROJECT_BINARY_DIR}/libexif/_stdint.h DESTINATION include/libexif)

install(TARGETS z exif)
