#include <algorithm>
#include <cstring>
#include <random>

#include "base/at_exit.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "base/system.h"
#include "base/system_search.h"
#include "base/win32.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

// A full or failing disk is the machine's fault; anything else is a wrong path.
Error file_error(std::string_view action, const fs::path& path) {
  const DWORD code = GetLastError();
  const bool machine = code == ERROR_DISK_FULL || code == ERROR_HANDLE_DISK_FULL || code == ERROR_IO_DEVICE ||
                       code == ERROR_CRC || code == ERROR_NOT_ENOUGH_MEMORY || code == ERROR_FILE_TOO_LARGE;
  return {machine ? ErrorKind::kUnavailable : ErrorKind::kBadInput,
          fmt::format("cannot {} {}: {}", action, path.string(), win32::describe(code))};
}

// Others may still replace or remove it. The flag lets a folder be opened, and so be told from a refusal.
win32::Handle open_file(const fs::path& path, DWORD access, DWORD disposition = OPEN_EXISTING) {
  constexpr DWORD kShared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  return win32::owned(
      CreateFileW(path.c_str(), access, kShared, nullptr, disposition, FILE_FLAG_BACKUP_SEMANTICS, nullptr));
}

// Throws for a folder, a pipe or a device.
size_t size_of_regular_file(HANDLE file, std::string_view action, const fs::path& path) {
  BY_HANDLE_FILE_INFORMATION facts{};
  if (GetFileType(file) != FILE_TYPE_DISK || !GetFileInformationByHandle(file, &facts) ||
      (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0)
    throw bad_input("cannot {} {}: it is not a regular file", action, path.string());
  return size_t{facts.nFileSizeHigh} << 32 | facts.nFileSizeLow;
}

// Renaming would put a file in the place of a link.
fs::path file_to_replace(const fs::path& path) {
  if (const win32::Handle file = open_file(path, FILE_READ_ATTRIBUTES))
    size_of_regular_file(file.get(), "write", path);
  std::error_code error;
  const fs::path target = with_links_followed(path, error);
  if (error) throw bad_input("cannot write {}: {}", path.string(), error.message());
  return target;
}

fs::path temporary_beside(fs::path file) {
  return file.replace_filename(fmt::format(".tenon-{:08x}.partial", std::random_device()()));
}

bool write_all(HANDLE file, std::span<const std::byte> bytes) {
  for (DWORD written = 0; !bytes.empty(); bytes = bytes.subspan(written)) {
    const auto piece = static_cast<DWORD>(std::min<size_t>(bytes.size(), 1 << 30));
    if (!WriteFile(file, bytes.data(), piece, &written, nullptr)) return false;
  }
  return true;
}

// Replaces even a file that is open, but only on NTFS, from Windows 10 on.
bool rename_as_posix_does(const fs::path& from, const fs::path& to) {
  constexpr auto kFileRenameInfoEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kReplaceWithPosixSemantics = 3;
  const size_t name_bytes = to.native().size() * sizeof(wchar_t);
  std::vector<std::byte> request(sizeof(FILE_RENAME_INFO) + name_bytes);
  // MinGW's headers lack the flags, which share the place of the first member.
  std::memcpy(request.data(), &kReplaceWithPosixSemantics, sizeof(DWORD));
  reinterpret_cast<FILE_RENAME_INFO*>(request.data())->FileNameLength = static_cast<DWORD>(name_bytes);
  std::memcpy(request.data() + offsetof(FILE_RENAME_INFO, FileName), to.c_str(), name_bytes);
  return SetFileInformationByHandle(open_file(from, DELETE).get(), kFileRenameInfoEx, request.data(),
                                    static_cast<DWORD>(request.size()));
}

// A mapped file can always be renamed. For a moment, readers find no file.
bool rename_after_moving_aside(const fs::path& from, const fs::path& to) {
  const fs::path aside = temporary_beside(to);
  if (!MoveFileW(to.c_str(), aside.c_str())) return false;
  const bool is_renamed = MoveFileW(from.c_str(), to.c_str());
  const DWORD cause = GetLastError();
  if (is_renamed || !MoveFileW(aside.c_str(), to.c_str())) DeleteFileW(aside.c_str());
  SetLastError(cause);
  return is_renamed;
}

bool rename_over(const fs::path& from, const fs::path& to) {
  // A reader or a virus scanner soon lets go, but an engine keeps its file mapped.
  constexpr double kPatienceSeconds = 1;
  for (const Stopwatch waiting; waiting.seconds() < kPatienceSeconds; Sleep(1)) {
    if (MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING)) return true;
    if (GetLastError() != ERROR_ACCESS_DENIED && GetLastError() != ERROR_SHARING_VIOLATION) return false;
    if (rename_as_posix_does(from, to)) return true;
  }
  return rename_after_moving_aside(from, to);
}

struct Unmap {
  void operator()(std::byte* mapped) const { UnmapViewOfFile(mapped); }
};

}  // namespace

fs::path with_links_followed(const fs::path& path, std::error_code& error) {
  const fs::path whole = fs::absolute(path, error);
  const win32::Handle file = open_file(whole, FILE_READ_ATTRIBUTES);
  if (file == nullptr)
    return whole.has_relative_path() ? with_links_followed(whole.parent_path(), error) / whole.filename()
                                     : whole;
  const std::wstring found = win32::text_from(
      [&](wchar_t* text, DWORD size) { return GetFinalPathNameByHandleW(file.get(), text, size, 0); });
  // Some virtual disks cannot say.
  if (found.empty()) return whole;
  // std::filesystem would take these for folders.
  constexpr std::wstring_view kPrefix = LR"(\\?\)", kNetworkPrefix = LR"(\\?\UNC\)";
  return found.starts_with(kNetworkPrefix) ? LR"(\\)" + found.substr(kNetworkPrefix.size())
                                           : found.substr(kPrefix.size());
}

Bytes map_file(const fs::path& path) {
  const win32::Handle file = open_file(path, GENERIC_READ);
  if (file == nullptr) throw file_error("read", path);
  const size_t size = size_of_regular_file(file.get(), "read", path);
  if (size == 0) return {};
  const win32::Handle mapping =
      win32::owned(CreateFileMappingW(file.get(), nullptr, PAGE_READONLY, 0, 0, nullptr));
  void* start = mapping == nullptr ? nullptr : MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, size);
  if (start == nullptr) throw file_error("map", path);
  return {{static_cast<std::byte*>(start), Unmap()}, size};
}

void release_pages(const Bytes& bytes) {
  // Unlocking pages that are not locked takes them out of the working set.
  if (std::get_deleter<Unmap>(bytes.owner()) != nullptr)
    VirtualUnlock(const_cast<std::byte*>(bytes.data()), bytes.size());
}

void write_file(const fs::path& path, std::span<const Bytes> pieces, Durability durability) {
  const fs::path target = file_to_replace(path);
  // A cache writes many files to one folder, and tidies it once.
  if (durability != Durability::kCache) remove_abandoned_files(target.parent_path());
  const fs::path temporary = temporary_beside(target);
  win32::Handle file = open_file(temporary, GENERIC_WRITE, CREATE_NEW);
  if (file == nullptr) throw file_error("write", path);
  const AtExit unless_renamed([&] { DeleteFileW(temporary.c_str()); });
  for (const Bytes& piece : pieces) {
    if (!write_all(file.get(), piece.span())) throw file_error("write", path);
  }
  if (durability == Durability::kSurvivesPowerLoss && !FlushFileBuffers(file.get()))
    throw file_error("write", path);
  file.reset();
  if (!rename_over(temporary, target)) throw file_error("write", path);
}

TemporaryFolder::TemporaryFolder() {
  // It lies in the user's profile, whose permissions the new folder inherits.
  const fs::path parent =
      win32::text_from([](wchar_t* text, DWORD size) { return GetTempPathW(size, text); });
  path_ = parent / fmt::format("tenon-{:08x}", std::random_device()());
  if (!CreateDirectoryW(path_.c_str(), nullptr))
    throw unavailable("{}. Set TMP to a folder with room", file_error("make", path_).what());
}

}  // namespace tenon
