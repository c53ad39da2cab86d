# Stand-ins for libraries, which tests/python/staging.py copies into a folder tree of each test's own.
add_custom_target(fakes)
# A unity file lies in the build folder, where clang-tidy would miss the settings of this one.
set(CMAKE_UNITY_BUILD OFF)
function(fake_library source file)
  add_library(fake_${source} SHARED ${source}.cpp)
  target_include_directories(fake_${source} SYSTEM PRIVATE ${TENON_CUDA_INCLUDE_DIR} ${TENON_NVTX_INCLUDE_DIR})
  target_link_libraries(fake_${source} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(fake_${source} PROPERTIES OUTPUT_NAME ${file} PREFIX "" SUFFIX ""
                                                  CXX_VISIBILITY_PRESET default
                                                  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fakes)
  add_dependencies(fakes fake_${source})
endfunction()

fake_library(driver libcuda.so.1)
fake_library(runtime libcudart.so)
# Apart, so that a search for it finds no fake driver.
set_target_properties(fake_runtime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fakes/runtime)
fake_library(toolkit libtoolkit.so)
fake_library(profiler libprofiler.so)
fake_library(tenon libtenon.so)
