#pragma once

// NumPy's .npy format. It has no bf16, which is stored as two opaque bytes ("V2"), as ml_dtypes does.

#include <filesystem>

#include "tenon/array.h"

namespace tenon::cli {

// The result is row-major and in this machine's byte order, whatever the file's.
Array read_npy(const std::filesystem::path& path);

void write_npy(const std::filesystem::path& path, const Array& array);

}  // namespace tenon::cli
