find_package(hwy REQUIRED)

tenon_layer(cpu USES backends LINKS hwy::hwy)
