#include "import/onnx/tensor_reader.h"

#include <onnx.pb.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <limits>

#include "base/error.h"
#include "base/system.h"
#include "base/system_search.h"
#include "import/onnx/import.h"
#include "import/onnx/model.h"
#include "ir/limits.h"

namespace tenon::onnx {
namespace {

namespace fs = std::filesystem;
using proto::TensorProto;

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is used in place");

// A typed field holds each element in the low bytes of one entry, 16-bit floats included.
template <class Entry>
Bytes pack(const google::protobuf::RepeatedField<Entry>& entries, DType dtype) {
  std::string bytes;
  bytes.reserve(static_cast<size_t>(entries.size()) * size_of(dtype));
  for (const Entry& entry : entries) bytes.append(reinterpret_cast<const char*>(&entry), size_of(dtype));
  return Bytes(std::move(bytes));
}

Bytes typed_data(const TensorProto& tensor, DType dtype) {
  switch (dtype) {
    case DType::kFp32: return pack(tensor.float_data(), dtype);
    case DType::kFp64: return pack(tensor.double_data(), dtype);
    case DType::kInt64: return pack(tensor.int64_data(), dtype);
    case DType::kUint32:
    case DType::kUint64: return pack(tensor.uint64_data(), dtype);
    default: return pack(tensor.int32_data(), dtype);
  }
}

template <class Tensor>
ir::Extents stored_shape(const Tensor& tensor) {
  ir::Extents shape(tensor.dims().begin(), tensor.dims().end());
  ir::check_limits(shape);
  return shape;
}

// ONNX fills each byte with elements of under 8 bits, from its lowest bits up.
int64_t stored_size(DType dtype, const ir::Extents& shape) {
  return ceil_div(ir::product(shape) * bits_of(dtype), 8);
}

Bytes one_element_per_byte(const Bytes& packed, DType dtype, const ir::Extents& shape) {
  if (std::ssize(packed) != stored_size(dtype, shape))
    throw bad_input("{} bytes do not make a tensor of {}", packed.size(),
                    ir::TensorType{dtype, ir::to_shape(shape)});
  const size_t bits = bits_of(dtype);
  std::string bytes(ir::product(shape), 0);
  for (size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = static_cast<char>((std::to_integer<int>(packed.data()[i * bits / 8]) >> (i * bits % 8)) %
                                 (1 << bits));
  return Bytes(std::move(bytes));
}

size_t to_count(const proto::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  size_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw bad_input("the {} of its external data must be a number of bytes, but is '{}'", entry.key(), text);
  }
  return count;
}

// With links followed, as far as the path exists.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path result = with_links_followed(path, error);
  if (error) throw bad_input("cannot read {}: {}", path.string(), error.message());
  return result;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

constexpr int64_t kMaxDensifiedBytes = 1 << 30;

using TypeCode = std::pair<int, DType>;
constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {TensorProto::FLOAT, DType::kFp32},
    {TensorProto::FLOAT16, DType::kFp16},
    {TensorProto::BFLOAT16, DType::kBf16},
    {TensorProto::DOUBLE, DType::kFp64},
    {TensorProto::INT8, DType::kInt8},
    {TensorProto::INT16, DType::kInt16},
    {TensorProto::INT32, DType::kInt32},
    {TensorProto::INT64, DType::kInt64},
    {TensorProto::UINT8, DType::kUint8},
    {TensorProto::UINT16, DType::kUint16},
    {TensorProto::UINT32, DType::kUint32},
    {TensorProto::UINT64, DType::kUint64},
    {TensorProto::BOOL, DType::kBool},
    {TensorProto::FLOAT8E4M3FN, DType::kFp8E4M3Fn},
    {TensorProto::FLOAT8E4M3FNUZ, DType::kFp8E4M3Fnuz},
    {TensorProto::FLOAT8E5M2, DType::kFp8E5M2},
    {TensorProto::FLOAT8E5M2FNUZ, DType::kFp8E5M2Fnuz},
    {TensorProto::FLOAT8E8M0, DType::kFp8E8M0},
    {TensorProto::FLOAT4E2M1, DType::kFp4E2M1},
    {TensorProto::INT4, DType::kInt4},
    {TensorProto::UINT4, DType::kUint4},
    {TensorProto::INT2, DType::kInt2},
    {TensorProto::UINT2, DType::kUint2},
});

}  // namespace

std::optional<DType> find_dtype(int64_t code) {
  const auto* known = std::ranges::find(kTypeCodes, code, &TypeCode::first);
  return known == kTypeCodes.end() ? std::nullopt : std::optional(known->second);
}

int code_of(DType dtype) { return std::ranges::find(kTypeCodes, dtype, &TypeCode::second)->first; }

DType to_dtype(int64_t code) {
  if (const std::optional<DType> dtype = find_dtype(code)) return *dtype;
  const bool has_name = code >= 0 && code <= TensorProto::DataType_MAX;
  throw bad_input("the element type {} is not supported",
                  has_name ? TensorProto::DataType_Name(static_cast<int>(code)) : std::to_string(code));
}

NamedTensor read_tensor_file(const fs::path& path) {
  const Bytes file = map_file(path);
  return with_context(path.string(), [&]() -> NamedTensor {
    TensorProto tensor;
    // The elements of a sequence or an optional are in the field where a tensor has its segment.
    if (file.size() > std::numeric_limits<int>::max() ||
        !tensor.ParseFromArray(file.data(), static_cast<int>(file.size())) || !tensor.has_data_type() ||
        tensor.has_segment()) {
      throw bad_input("expected an ONNX tensor, but its {} bytes are cut short, damaged or of another kind",
                      file.size());
    }
    return {tensor.name(), TensorReader(path).take(tensor)};
  });
}

ir::Tensor TensorReader::take(TensorProto& tensor) {
  if (model_path_) {
    TensorProto emptied;
    emptied.set_name(tensor.name());
    emptied.add_int64_data(std::ssize(taken_));
    taken_.push_back(decode(std::exchange(tensor, emptied)));
  }
  if (tensor.int64_data_size() != 1 || static_cast<size_t>(tensor.int64_data(0)) >= taken_.size())
    throw bad_input("its data is not among the {} stored tensors", taken_.size());
  return taken_[tensor.int64_data(0)];
}

ir::Tensor TensorReader::take(proto::SparseTensorProto& tensor) {
  const ir::Tensor values = take(*tensor.mutable_values());
  const std::vector<int64_t> indices = take(*tensor.mutable_indices()).to_vector<int64_t>();
  const ir::Extents shape = stored_shape(tensor);
  // An index is a row of coordinates, or one position in the flat tensor.
  const ir::Extents indexed = std::ssize(indices) == values.size() ? ir::Extents{ir::product(shape)} : shape;
  if (indices.size() != values.size() * indexed.size()) {
    throw bad_input("{} indices do not place {} values in the shape {}", indices.size(), values.size(),
                    bracketed(shape));
  }
  const int64_t width = size_of(values.dtype());
  const size_t bytes = ir::product(shape) * width;
  densified_bytes_ += static_cast<int64_t>(bytes);
  if (densified_bytes_ > kMaxDensifiedBytes) {
    throw bad_input(
        "a model's sparse tensors may take at most {} bytes when dense, but these take {} or more",
        kMaxDensifiedBytes, densified_bytes_);
  }
  const std::shared_ptr<std::byte> dense = allocate_zeroed(bytes);
  auto index = indices.begin();
  for (int64_t value = 0; value < values.size(); ++value) {
    int64_t position = 0;
    for (const int64_t size : indexed) {
      if (*index < 0 || *index >= size) throw bad_input("its index {} must be below {}", *index, size);
      position = position * size + *index++;
    }
    std::memcpy(dense.get() + position * width, values.bytes().data() + value * width, width);
  }
  return {values.dtype(), shape, Bytes(dense, bytes)};
}

ir::Tensor TensorReader::decode(TensorProto tensor) {
  const DType dtype = to_dtype(tensor.data_type());
  const ir::Extents shape = stored_shape(tensor);
  Bytes bytes;
  if (tensor.data_location() == TensorProto::EXTERNAL) {
    bytes = external_data(tensor);
  } else {
    bytes = tensor.has_raw_data() ? Bytes(std::move(*tensor.mutable_raw_data())) : typed_data(tensor, dtype);
  }
  if (bits_of(dtype) < 8) bytes = one_element_per_byte(bytes, dtype, shape);
  // A bool is read as a byte, which makes any that is not zero a proper true.
  return ir::Tensor(dtype == DType::kBool ? DType::kUint8 : dtype, shape, bytes).cast(dtype);
}

Bytes TensorReader::external_data(const TensorProto& tensor) {
  std::string location;
  size_t offset = 0;
  std::optional<size_t> stated_length;
  for (const proto::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = to_count(entry);
    if (entry.key() == "length") stated_length = to_count(entry);
  }
  if (location.empty()) throw bad_input("its data is external, but has no location");
  const size_t length =
      stated_length ? *stated_length : stored_size(to_dtype(tensor.data_type()), stored_shape(tensor));
  const Bytes& file = external_file(location);
  if (offset > file.size() || length > file.size() - offset) {
    throw bad_input("its data should be {} bytes from byte {} of '{}', but that file has only {} bytes",
                    length, offset, location, file.size());
  }
  return file.slice(offset, length);
}

bool TensorReader::has_read(const fs::path& file) const {
  return fs::exists(file) && std::ranges::any_of(files_, [&](const auto& entry) {
           return fs::equivalent(model_path_.value().parent_path() / entry.first, file);
         });
}

const Bytes& TensorReader::external_file(const fs::path& location) {
  if (const auto known = files_.find(location); known != files_.end()) return known->second;
  if (model_path_.value().empty())
    throw bad_input("its data is in the file '{}', which only a model that is read from a file can find",
                    location.string());
  const fs::path model = fs::absolute(model_path_.value());
  // On Windows, merely resolving an absolute path can reach another machine.
  const bool is_rooted = kOnWindows && location.has_root_path();
  const fs::path file = is_rooted ? location : resolved(model.parent_path() / location);
  // Download caches make both the model and its data links into one other folder.
  const bool is_near =
      lies_in(file, resolved(model.parent_path())) || lies_in(file, resolved(model).parent_path());
  if (!lies_in(location.lexically_normal(), ".") || !is_near) {
    throw bad_input("its external data must lie in the model's folder, but '{}' leads to {}",
                    location.string(), file.string());
  }
  return files_.emplace(location, map_file(file)).first->second;
}

std::string raw_data_of(const ir::Tensor& tensor) {
  const size_t bits = bits_of(tensor.dtype());
  if (bits >= 8) return std::string(tensor.bytes().text());
  std::string packed(stored_size(tensor.dtype(), tensor.shape()), 0);
  for (size_t i = 0; i < tensor.bytes().size(); ++i)
    packed[i * bits / 8] |=
        static_cast<char>(std::to_integer<int>(tensor.bytes().data()[i]) % (1 << bits) << (i * bits % 8));
  return packed;
}

}  // namespace tenon::onnx
