#pragma once

// NumPy's .npy format. As in ml_dtypes, bf16 is stored as two opaque bytes ("V2"), and a compact type as one.

#include <filesystem>

#include "tenon/array.h"

namespace tenon::cli {

// The result is row-major and in this machine's byte order, whatever the file's. A compact type in it
// stands for any.
Array read_npy(const std::filesystem::path& path);

void write_npy(const std::filesystem::path& path, const Array& array);

}  // namespace tenon::cli
