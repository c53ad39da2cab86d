#pragma once

#include <memory>

#include "backends/cuda/device.h"

namespace tenon::backends::cuda {

std::unique_ptr<Stream> open_stream(Gpu& gpu, StreamUse use);

}  // namespace tenon::backends::cuda
