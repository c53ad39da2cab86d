# Sets TENON_CUDA_INCLUDE_DIR to the folder with cuda.h and nvrtc.h: a toolkit's, or that of NVIDIA's wheels.
# Nothing of CUDA is linked.
find_package(Python COMPONENTS Interpreter)
find_path(
  TENON_CUDA_INCLUDE_DIR nvrtc.h
  HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include ${Python_SITELIB}/nvidia/cu13/include
  PATH_SUFFIXES nvidia/cu13/include # For pip's build environment, which is in CMAKE_PREFIX_PATH.
  DOC "The folder with cuda.h and nvrtc.h")
if(NOT EXISTS ${TENON_CUDA_INCLUDE_DIR}/cuda.h)
  message(FATAL_ERROR "cuda.h and nvrtc.h were not found. Run `make`, which installs them, or set "
                      "TENON_CUDA_INCLUDE_DIR to their folder")
endif()
