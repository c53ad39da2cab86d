#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace tenon::python {
namespace {

using ForeignArray = nb::ndarray<nb::ro>;

nb::dlpack::dtype_code dlpack_code(DType type) {
  using Code = nb::dlpack::dtype_code;
  switch (type) {
    case DType::kBf16: return Code::Bfloat;
    case DType::kBool: return Code::Bool;
    case DType::kFp8E4M3Fn: return Code::Float8_E4M3FN;
    case DType::kFp8E4M3Fnuz: return Code::Float8_E4M3FNUZ;
    case DType::kFp8E5M2: return Code::Float8_E5M2;
    case DType::kFp8E5M2Fnuz: return Code::Float8_E5M2FNUZ;
    case DType::kFp8E8M0: return Code::Float8_E8M0FNU;
    default: return is_float(type) ? Code::Float : is_signed_integer(type) ? Code::Int : Code::UInt;
  }
}

nb::dlpack::dtype dlpack_type(DType type) {
  return {.code = static_cast<uint8_t>(dlpack_code(type)),
          .bits = static_cast<uint8_t>(bits_of(type)),
          .lanes = 1};
}

Memory memory_of(bool on_gpu) { return on_gpu ? Memory::kCuda : Memory::kHost; }

Array at_address(std::string_view type, std::vector<int64_t> shape, uintptr_t address, bool on_gpu) {
  return {.type = parse_dtype(type),
          .shape = std::move(shape),
          .data = reinterpret_cast<void*>(address),  // NOLINT(performance-no-int-to-ptr)
          .memory = memory_of(on_gpu)};
}

bool is_row_major(const ForeignArray& array) {
  int64_t dense_stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0;) {
    if (array.shape(axis) > 1 && array.stride(axis) != dense_stride) return array.size() == 0;
    dense_stride *= array.shape_ptr()[axis];
  }
  return true;
}

std::optional<Array> from_dlpack(std::string_view type, const ForeignArray& array) {
  if (!is_row_major(array)) return std::nullopt;
  return Array{.type = parse_dtype(type),
               .shape = {array.shape_ptr(), array.shape_ptr() + array.ndim()},
               .data = const_cast<void*>(array.data()),
               .memory = memory_of(array.device_type() == nb::device::cuda::value),
               .owner = std::make_shared<ForeignArray>(array)};
}

nb::ndarray<nb::array_api> to_dlpack(const Array& array, int gpu) {
  const std::vector<size_t> shape(array.shape.begin(), array.shape.end());
  const nb::object owner = nb::cast(array, nb::rv_policy::copy);
  const bool on_gpu = array.memory == Memory::kCuda;
  return {array.data,
          shape.size(),
          shape.data(),
          owner,
          nullptr,
          dlpack_type(array.type),
          on_gpu ? nb::device::cuda::value : nb::device::cpu::value,
          on_gpu ? gpu : 0};
}

Array as_bytes(const Array& array) {
  return {DType::kUint8, {array.bytes()}, array.data, array.memory, array.owner};
}

}  // namespace

DType parse_dtype(std::string_view name) {
  if (const std::optional<DType> type = dtype_named(name)) return *type;
  throw Error(ErrorKind::kBadInput,
              "expected a type such as fp16 or fp32, found '" + std::string(name) + "'");
}

void bind_array(nb::module_& module) {
  nb::class_<Array>(module, "Array")
      .def_static("at_address", at_address)
      .def_static("from_dlpack", from_dlpack)
      .def_ro("shape", &Array::shape)
      .def("as_bytes", as_bytes)
      .def("to_dlpack", to_dlpack, nb::rv_policy::reference);
}

}  // namespace tenon::python
