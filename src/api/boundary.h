#pragma once

#include <filesystem>
#include <new>
#include <stdexcept>
#include <system_error>

#include "base/error.h"

namespace tenon::api {

// Runs the body of a public function, and turns the standard library's failures into Errors. What the user's
// own callbacks throw otherwise passes through.
template <class Body>
decltype(auto) guarded(const Body& body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    throw unavailable("out of host memory");
  } catch (const std::length_error&) {
    throw unavailable("out of host memory");
  } catch (const std::filesystem::filesystem_error& error) {
    throw bad_input("cannot use {}: {}", error.path1().string(), error.code().message());
  } catch (const std::system_error& error) {
    throw unavailable("the system refused a resource: {}", error.what());
  }
}

// The same, and every Error names `file`.
template <class Body>
decltype(auto) guarded(const std::filesystem::path& file, const Body& body) {
  return with_context(file.string(), [&] { return guarded(body); });
}

}  // namespace tenon::api
