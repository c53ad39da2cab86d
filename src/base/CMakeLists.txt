find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

tenon_layer(base LINKS fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(tenon_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
set_property(SOURCE version.cpp PROPERTY COMPILE_DEFINITIONS TENON_VERSION="${PROJECT_VERSION}")
