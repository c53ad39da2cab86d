find_package(GTest REQUIRED)

# GNU's linker for Windows takes minutes over unoptimised code.
find_program(TENON_LLD ld.lld)
if(MINGW AND TENON_LLD)
  file(CREATE_LINK ${TENON_LLD} ${CMAKE_CURRENT_BINARY_DIR}/ld.lld SYMBOLIC)
  add_link_options(-fuse-ld=lld -B${CMAKE_CURRENT_BINARY_DIR})
endif()

# tenon_tests(FOLDER library...) makes bin/FOLDER_tests from the sources in tests/FOLDER.
function(tenon_tests folder)
  tenon_sources(sources ${folder}/*.cpp)
  tenon_program(${folder}_tests ${sources})
  target_include_directories(${folder}_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  # Tests spend their time in the libraries; optimising their own code would only slow the build.
  target_compile_options(${folder}_tests PRIVATE -O0)
  target_link_libraries(${folder}_tests PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_tests --gtest_filter=-HostedCuda.*)
  # Some measure the device's time or memory.
  set_tests_properties(${folder} PROPERTIES RESOURCE_LOCK device)
endfunction()

tenon_tests(base tenon_base)
tenon_program(test_child base/child/child.cpp)
target_link_libraries(test_child PRIVATE tenon_base)
add_dependencies(base_tests test_child)
set(child_command $<TARGET_FILE:test_child>)
# Wine starts a program of Windows by itself, but QEMU passes an exec on to the kernel.
if(CMAKE_CROSSCOMPILING AND NOT WIN32)
  list(PREPEND child_command ${CMAKE_CROSSCOMPILING_EMULATOR})
  target_compile_definitions(base_tests PRIVATE TENON_CHILD_IS_EMULATED)
endif()
list(JOIN child_command [[","]] child_command)
target_compile_definitions(base_tests PRIVATE "TENON_CHILD_COMMAND=\"${child_command}\"")
tenon_tests(ir tenon_ir)
tenon_tests(runtime tenon_runtime)
target_compile_definitions(runtime_tests PRIVATE TENON_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_include_directories(runtime_tests SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src/runtime/generated)
# The library and the layer ir both define Size, which Windows allows only in this order.
tenon_tests(api tenon_runtime tenon_ir tenon)
target_compile_definitions(api_tests PRIVATE TENON_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")

add_library(test_harness STATIC support/harness.cpp support/net.cpp)
target_include_directories(test_harness PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_harness PUBLIC tenon_builder tenon_cpu GTest::gtest)
tenon_tests(reference tenon_reference)
tenon_tests(passes test_harness)
tenon_tests(lowering test_harness)
tenon_tests(quantization test_harness)
tenon_tests(builder test_harness)
tenon_tests(cpu test_harness)
tenon_tests(suite test_harness tenon_cuda)
# It takes longer than all the others together, and so runs beside them, in parts. It needs a compiler for the
# system that it runs on.
if(NOT CMAKE_CROSSCOMPILING AND NOT WIN32)
  foreach(shard RANGE 5)
    add_test(NAME hosted_cuda_${shard} COMMAND suite_tests --gtest_filter=HostedCuda.*)
    set_tests_properties(hosted_cuda_${shard} PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=6;GTEST_SHARD_INDEX=${shard}")
  endforeach()
endif()
tenon_tests(cuda test_harness tenon_cuda)
add_dependencies(cuda_tests tenon_cli) # Copies of it compile kernels.
if(TENON_WINDOWS_PYTHON)
  # Tenon looks for NVIDIA's wheels in the folders above its library.
  file(CREATE_LINK ${TENON_WINDOWS_PYTHON}/Lib/site-packages/nvidia ${PROJECT_BINARY_DIR}/nvidia SYMBOLIC)
endif()
if(NOT WIN32)
  add_subdirectory(fakes)
endif()

find_package(fmt REQUIRED)
add_executable(sample_pages page/sample_pages.cpp)
target_compile_options(sample_pages PRIVATE -O0)
target_link_libraries(sample_pages PRIVATE tenon_page fmt::fmt)
