#include "samples/folder.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "base/error.h"
#include "image/image.h"
#include "import/onnx/import.h"
#include "samples/npy.h"

namespace tenon::samples {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr std::string_view kDigits = "0123456789";

std::string lower_case(std::string text) {
  for (char& letter : text) letter = letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
  return text;
}

bool has_extension(const fs::path& path, std::string_view extension) {
  return lower_case(path.extension().string()) == extension;
}

bool has_any_extension(const fs::path& path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::any_of(extensions,
                             [&](std::string_view extension) { return has_extension(path, extension); });
}

// Also of the formats that cannot be read, which must be refused rather than left out.
bool is_image(const fs::path& path) {
  return has_any_extension(
      path, {".jpg", ".jpeg", ".jfif", ".png", ".avif", ".bmp", ".gif", ".heic", ".tif", ".tiff", ".webp"});
}

bool holds_text(const fs::path& path) { return has_any_extension(path, {".txt", ".md", ".json"}); }

// Sorts "2" before "10": each number is given the length of the longest name that a file can have.
std::pair<std::string, std::string> natural_key(const fs::path& path) {
  const std::string name = path.filename().string();
  std::string key;
  for (size_t at = 0; at < name.size();) {
    const size_t digits = std::min(name.find_first_not_of(kDigits, at), name.size()) - at;
    key += digits == 0 ? name.substr(at, 1) : fmt::format("{:0>255}", name.substr(at, digits));
    at += std::max<size_t>(digits, 1);
  }
  return {key, name};
}

// Also what Windows and macOS hide without a dot.
bool is_passed_over(const fs::path& path) {
  const std::string name = lower_case(path.filename().string());
  return name.starts_with('.') || name == "thumbs.db" || name == "desktop.ini" || name == "__macosx" ||
         (name.starts_with("readme") && !name.ends_with(".npy"));
}

// The K of "input_K" or "output_K".
std::optional<size_t> position_in(const fs::path& file, std::string_view prefix) {
  const std::string stem = file.stem().string();
  if (!stem.starts_with(prefix)) return std::nullopt;
  size_t position = 0;
  const char* last = stem.data() + stem.size();
  const auto [end, error] = std::from_chars(stem.data() + prefix.size(), last, position);
  return error == std::errc() && end == last ? std::optional(position) : std::nullopt;
}

// Each list is in natural order.
struct Listing {
  Paths folders, npy_inputs, onnx_inputs, outputs, images, others;

  explicit Listing(const fs::path& folder) {
    std::map<std::pair<std::string, std::string>, fs::path> sorted;
    for (const fs::path& path : fs::directory_iterator(folder)) {
      if (!is_passed_over(path)) sorted.emplace(natural_key(path), path);
    }
    for (const auto& [key, path] : sorted) list_for(path).push_back(path);
  }

  Paths& list_for(const fs::path& path) {
    if (fs::is_directory(path)) return folders;
    if (is_image(path)) return images;
    const bool is_npy = has_extension(path, ".npy");
    if (!is_npy && !has_extension(path, ".pb")) return others;
    if (position_in(path, "output_")) return outputs;
    if (is_npy) return npy_inputs;
    return position_in(path, "input_") ? onnx_inputs : others;
  }
};

bool holds_arrays(const fs::path& folder) {
  const Listing listing(folder);
  const auto leads_to_arrays = [](const fs::path& inner) {
    return !fs::is_symlink(inner) && holds_arrays(inner);
  };
  return !listing.npy_inputs.empty() || !listing.onnx_inputs.empty() || !listing.outputs.empty() ||
         std::ranges::any_of(listing.folders, leads_to_arrays);
}

// Those of the folder itself, or else of one folder for each class. The classes take turns, so that the first
// samples are typical. Labels may lie beside them.
Paths find_images(const Listing& listing) {
  if (!listing.images.empty()) return listing.images;
  std::multimap<size_t, fs::path> by_turn;
  for (const fs::path& folder : listing.folders) {
    const Paths own = Listing(folder).images;
    for (size_t turn = 0; turn < own.size(); ++turn) by_turn.emplace(turn, own[turn]);
  }
  Paths images;
  for (const auto& [turn, path] : by_turn) images.push_back(path);
  return images;
}

Error mixed(const fs::path& one, const fs::path& other) {
  return bad_input("expected samples in one layout, but found both {} and {}", one.string(), other.string());
}

// A gap would shift the later arrays onto the wrong inputs or outputs.
std::vector<ArrayFile> by_position(Paths paths, std::string_view prefix) {
  std::ranges::stable_sort(paths, {}, [&](const fs::path& path) { return position_in(path, prefix); });
  std::vector<ArrayFile> files;
  for (const fs::path& path : paths) {
    const size_t position = position_in(path, prefix).value();
    if (position < files.size()) throw mixed(files.back().path, path);
    if (position > files.size()) {
      throw bad_input("{}: expected {}{}{} beside it, but found none", path.string(), prefix, files.size(),
                      path.extension().string());
    }
    files.push_back({path});
  }
  return files;
}

// An input whose name has a '/' lies in a folder of its own.
void add_named_inputs(const Listing& listing, const std::string& prefix, std::vector<ArrayFile>& inputs) {
  for (const fs::path& path : listing.npy_inputs) inputs.push_back({path, prefix + path.stem().string()});
  for (const fs::path& folder : listing.folders) {
    if (!fs::is_symlink(folder))
      add_named_inputs(Listing(folder), prefix + folder.filename().string() + "/", inputs);
  }
}

SampleFiles folder_as_sample(const fs::path& folder, const Listing& listing) {
  SampleFiles sample{.name = folder.string(), .outputs = by_position(listing.outputs, "output_")};
  add_named_inputs(listing, "", sample.inputs);
  if (!listing.onnx_inputs.empty()) {
    if (!sample.inputs.empty()) throw mixed(listing.onnx_inputs.front(), sample.inputs.front().path);
    sample.inputs = by_position(listing.onnx_inputs, "input_");
  }
  if (sample.inputs.empty() && sample.outputs.empty()) {
    throw bad_input(
        "{}: expected a sample, with a NAME.npy or an input_K.pb for each input, but found neither",
        folder.string());
  }
  return sample;
}

NamedArray read_array(const ArrayFile& file) {
  if (is_image(file.path)) return {file.name, image::read_file(file.path)};
  if (has_extension(file.path, ".npy")) return {file.name, read_npy_file(file.path)};
  const auto [name, tensor] = onnx::read_tensor_file(file.path);
  // An Array may be written to, and the tensor may lie in a mapped file.
  const std::shared_ptr<std::byte> copy = allocate_zeroed(tensor.bytes().size());
  std::ranges::copy(tensor.bytes().span(), copy.get());
  return {name, {.type = tensor.dtype(), .shape = tensor.shape(), .data = copy.get(), .owner = copy}};
}

}  // namespace

std::vector<SampleFiles> find_samples(const fs::path& folder) {
  const Listing listing(folder);
  if (!listing.onnx_inputs.empty() || !listing.outputs.empty()) {
    // Samples below it must not go unread.
    for (const fs::path& inner : listing.folders) {
      const Listing below(inner);
      if (!below.onnx_inputs.empty() || !below.outputs.empty())
        throw mixed((listing.outputs.empty() ? listing.onnx_inputs : listing.outputs).front(), inner);
    }
    return {folder_as_sample(folder, listing)};
  }

  std::vector<SampleFiles> samples;
  if (listing.npy_inputs.empty() && std::ranges::none_of(listing.folders, holds_arrays)) {
    for (const fs::path& file : find_images(listing)) samples.push_back({file.string(), {{file}}});
    if (!samples.empty()) return samples;
  }
  if (listing.npy_inputs.empty()) {
    // ONNX's layout keeps the model and its notes beside these.
    for (const fs::path& inner : listing.folders) samples.push_back(folder_as_sample(inner, Listing(inner)));
  } else {
    if (!listing.folders.empty()) throw mixed(listing.npy_inputs.front(), listing.folders.front());
    if (!listing.images.empty()) throw mixed(listing.npy_inputs.front(), listing.images.front());
    if (const auto other = std::ranges::find_if_not(listing.others, holds_text);
        other != listing.others.end())
      throw mixed(listing.npy_inputs.front(), *other);
    for (const fs::path& file : listing.npy_inputs) samples.push_back({file.string(), {{file}}});
  }
  if (samples.empty()) {
    throw bad_input("{}: expected a .npy file, an image or a folder for each sample, but found {}",
                    folder.string(),
                    listing.others.empty() ? "none" : "only files like " + listing.others.front().string());
  }
  return samples;
}

Sample read_sample(const SampleFiles& files) {
  Sample sample{.name = files.name};
  for (const ArrayFile& file : files.inputs) sample.inputs.push_back(read_array(file));
  for (const ArrayFile& file : files.outputs) sample.outputs.push_back(read_array(file));
  return sample;
}

}  // namespace tenon::samples
