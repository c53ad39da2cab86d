# For the toolchain file of `cross_system`.
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../..)
set(CMAKE_CROSSCOMPILING_EMULATOR ${root}scripts/emulate.sh ${cross_system})

# Libraries and packages come from scripts/cross_dependencies.sh alone, and programs from the builder.
set(TENON_CROSS_DEPENDENCIES ${root}build/${cross_system}-dependencies)
set(CMAKE_FIND_ROOT_PATH ${TENON_CROSS_DEPENDENCIES})
set(CMAKE_PREFIX_PATH ${TENON_CROSS_DEPENDENCIES})
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
# Every unit must see the corrected header of the standard library that is there.
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${TENON_CROSS_DEPENDENCIES}/include)
# FindProtobuf insists on the full runtime, which Tenon does not link.
set(Protobuf_LIBRARY ${TENON_CROSS_DEPENDENCIES}/lib/libprotobuf-lite.a)
