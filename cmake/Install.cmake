# Installs bin/, lib/ and include/ as a tree that works from any folder. A wheel holds this tree beside the
# Python package.

set(clients tenon_cli tenon_trtexec)
if(TARGET tenon_onnxruntime)
  list(APPEND clients tenon_onnxruntime)
endif()

if(WIN32)
  install(TARGETS tenon EXPORT Tenon RUNTIME DESTINATION bin ARCHIVE DESTINATION lib INCLUDES DESTINATION include)
  install(TARGETS ${clients} RUNTIME DESTINATION bin)
  include(windows/Runtime)
else()
  # Unlike RUNPATH, an RPATH also serves the libraries that the bundled libraries need.
  # The build tree has the same layout. A path of its own would end in an empty entry, meaning the current folder.
  foreach(target tenon ${clients})
    target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../lib" "$ORIGIN/../lib/tenon")
    set_property(TARGET ${target} PROPERTY BUILD_WITH_INSTALL_RPATH ON)
  endforeach()
  # CMake cannot follow the dependencies of a library for another processor.
  if(NOT CMAKE_CROSSCOMPILING)
    set(bundle RUNTIME_DEPENDENCY_SET bundled)
  endif()
  install(TARGETS tenon EXPORT Tenon ${bundle} LIBRARY DESTINATION lib INCLUDES DESTINATION include)
  install(TARGETS ${clients} ${bundle} RUNTIME DESTINATION bin LIBRARY DESTINATION lib)

  # In lib/ itself, under /usr/local, they would replace the system's copies for every program.
  # A wheel gets them from auditwheel, under names that no other package in the process can have.
  if(bundle AND NOT SKBUILD)
    install(${bundle} DESTINATION lib/tenon
            PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
  elseif(TENON_CROSS_DEPENDENCIES)
    file(COPY ${TENON_CROSS_DEPENDENCIES}/lib/libexif.so.12 DESTINATION ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tenon)
    install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tenon DESTINATION lib)
  endif()
endif()
install(DIRECTORY include/tenon DESTINATION include)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(TenonConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT Tenon NAMESPACE Tenon:: FILE TenonConfig.cmake DESTINATION lib/cmake/Tenon)
install(FILES ${PROJECT_BINARY_DIR}/TenonConfigVersion.cmake DESTINATION lib/cmake/Tenon)
configure_file(cmake/tenon.pc.in tenon.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tenon.pc DESTINATION lib/pkgconfig)

set(licenses share/licenses/tenon)
install(FILES LICENSE DESTINATION ${licenses} RENAME tenon)
install(FILES ${TENON_ONNX_SCHEMA_DIR}/reference/ops/GGML_LICENSE DESTINATION ${licenses} RENAME ggml)
if(TARGET tenon_onnxruntime)
  install(FILES ${TENON_ORT_INCLUDE_DIR}/../LICENSE DESTINATION ${licenses} RENAME onnxruntime OPTIONAL)
endif()
foreach(package libcli11-dev libflatbuffers-dev libfmt-dev libhwy-dev libprotobuf-dev libxxhash-dev
                nlohmann-json3-dev libexif-dev libjpeg62-turbo libjpeg-turbo8 libpng-dev zlib1g)
  if(EXISTS /usr/share/doc/${package}/copyright)
    file(REAL_PATH /usr/share/doc/${package}/copyright notice)
    string(REGEX REPLACE "-dev$" "" library ${package})
    install(FILES ${notice} DESTINATION ${licenses} RENAME ${library})
  endif()
endforeach()
if(MINGW)
  install(FILES /usr/share/doc/gcc-mingw-w64-base/copyright DESTINATION ${licenses} RENAME gcc OPTIONAL)
  install(FILES /usr/share/doc/mingw-w64-common/copyright DESTINATION ${licenses} RENAME mingw-w64 OPTIONAL)
endif()
# libexif's notice only points to it.
install(FILES /usr/share/common-licenses/LGPL-2.1 DESTINATION ${licenses} OPTIONAL)

if(WIN32)
  set(CPACK_GENERATOR ZIP)
else()
  set(CPACK_GENERATOR TGZ)
endif()
string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
set(CPACK_PACKAGE_FILE_NAME tenon-${PROJECT_VERSION}-${system}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/package)
set(CPACK_OUTPUT_FILE_PREFIX ${PROJECT_SOURCE_DIR}/dist)
set(CPACK_STRIP_FILES ON)
include(CPack)
