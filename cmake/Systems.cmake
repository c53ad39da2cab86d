# What differs between the systems that Tenon is built for.

if(WIN32)
  enable_language(RC)
  add_compile_definitions(_WIN32_WINNT=0x0A00)
  set(TENON_SYSTEM windows)
else()
  set(TENON_SYSTEM posix)
endif()

if(MINGW)
  # A unit of a whole folder has more sections than a plain object file holds. And GCC spills AVX registers
  # with aligned moves, to a stack that it cannot align on Windows (its bug 54412).
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wa,-mbig-obj,-muse-unaligned-vector-move>")
  # Limits on nesting are set for the stack that Linux gives.
  add_link_options(LINKER:--stack,8388608)
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Plain arithmetic then rounds as on x86-64, where the baseline has no fused multiply-add.
  add_compile_options(-ffp-contract=off -Wno-psabi)
endif()

# tenon_sources(VARIABLE pattern...) lists the files that match, less NAME_posix.cpp or NAME_windows.cpp.
function(tenon_sources variable)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  set(own ${sources})
  list(FILTER own INCLUDE REGEX "_${TENON_SYSTEM}(_test)?\\.cpp$")
  list(FILTER sources EXCLUDE REGEX "_(posix|windows)(_test)?\\.cpp$")
  if(WIN32)
    # The macros of windows.h would reach the rest of the unit.
    set_property(SOURCE ${own} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
  list(APPEND sources ${own})
  list(SORT sources)
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# tenon_program(NAME source...) is add_executable. On Windows, a manifest makes its arguments UTF-8.
function(tenon_program name)
  add_executable(${name} ${ARGN})
  if(WIN32)
    target_sources(${name} PRIVATE ${PROJECT_SOURCE_DIR}/cmake/windows/program.rc)
  endif()
endfunction()
