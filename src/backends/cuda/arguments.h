#pragma once

#include <cstddef>
#include <vector>

#include "backends/backend.h"
#include "backends/cuda/launch.h"

namespace tenon::backends::cuda {

// The bytes of the struct that the kernel takes. Only a tensor map needs the driver.
std::vector<std::byte> pack_arguments(const Launch& launch, const Call& call, const ir::Bindings& bindings,
                                      StreamUse use);

}  // namespace tenon::backends::cuda
