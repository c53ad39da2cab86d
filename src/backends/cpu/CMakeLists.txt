find_package(hwy REQUIRED)

tenon_layer(cpu USES backends LINKS hwy::hwy)
# The loops over a cell's units are left to the compiler to vectorise.
set_property(SOURCE recurrence.cpp PROPERTY COMPILE_OPTIONS -O3)
# Highway includes these again for each instruction set.
file(GLOB vectorised simd_*.cpp)
set_property(SOURCE ${vectorised} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
