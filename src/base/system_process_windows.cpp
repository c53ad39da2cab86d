#include <algorithm>
#include <array>
#include <cwchar>
#include <map>
#include <optional>
#include <random>

#include "base/at_exit.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "base/system_process.h"
#include "base/win32.h"

namespace tenon {
namespace {

constexpr DWORD kPipeBytes = 1 << 16;

// `transfer` is ReadFile or WriteFile.
template <class Transfer, class Byte>
bool transfer_all(Transfer transfer, HANDLE pipe, Byte* bytes, size_t size) {
  for (DWORD done = 0; size > 0; bytes += done, size -= done) {
    if (!transfer(pipe, bytes, static_cast<DWORD>(std::min<size_t>(size, kPipeBytes)), &done, nullptr) ||
        done == 0)
      return false;
  }
  return true;
}

bool send_message(HANDLE pipe, std::string_view message) {
  const uint64_t size = message.size();
  return transfer_all(WriteFile, pipe, reinterpret_cast<const char*>(&size), sizeof size) &&
         transfer_all(WriteFile, pipe, message.data(), size);
}

std::optional<std::string> receive_message(HANDLE pipe) {
  uint64_t size = 0;
  if (!transfer_all(ReadFile, pipe, reinterpret_cast<char*>(&size), sizeof size)) return std::nullopt;
  std::string message(size, '\0');
  return transfer_all(ReadFile, pipe, message.data(), size) ? std::optional(std::move(message))
                                                            : std::nullopt;
}

// As the C runtime splits a command line: backslashes are special only before a quote.
std::wstring as_one_word(std::wstring_view argument) {
  std::wstring text = L"\"";
  size_t backslashes = 0;
  for (const wchar_t character : argument) {
    if (character == L'"') text.append(backslashes + 1, L'\\');
    backslashes = character == L'\\' ? backslashes + 1 : 0;
    text += character;
  }
  return text.append(backslashes, L'\\') + L'"';
}

// Windows wants the variables sorted by their names in capitals.
std::wstring environment_block(const std::vector<std::string>& variables) {
  std::map<std::wstring, std::wstring> by_name;
  const auto add = [&](const std::wstring& variable) {
    std::wstring name = variable.substr(0, variable.find(L'=', 1));
    CharUpperW(name.data());
    by_name.try_emplace(name, variable);
  };
  for (const std::string& variable : variables) add(win32::widen(variable));
  const std::unique_ptr<wchar_t, decltype(&FreeEnvironmentStringsW)> inherited(GetEnvironmentStringsW(),
                                                                               FreeEnvironmentStringsW);
  for (const wchar_t* entry = inherited.get(); *entry != L'\0'; entry += std::wcslen(entry) + 1) add(entry);
  std::wstring block;
  for (const auto& [name, variable] : by_name) block += variable + L'\0';
  return block + L'\0';
}

struct Spawned {
  win32::Handle process, channel;
};

// The program has a two-way pipe as its standard stream `connected`, and nothing behind the other two.
Spawned spawn(const Command& command, HANDLE STARTUPINFOW::*connected) {
  const auto cannot_start = [&] {
    const DWORD code = GetLastError();
    return unavailable("cannot start {}: {}", command.program.string(), win32::describe(code));
  };
  const auto require = [&](HANDLE made) {
    win32::Handle handle = win32::owned(made);
    if (handle == nullptr) throw cannot_start();
    return handle;
  };
  const auto open_for_child = [&](const wchar_t* name) {
    SECURITY_ATTRIBUTES inheritable{sizeof inheritable, nullptr, TRUE};
    return require(
        CreateFileW(name, GENERIC_READ | GENERIC_WRITE, 0, &inheritable, OPEN_EXISTING, 0, nullptr));
  };
  // Only a pipe with a name goes both ways. It takes one client, so nobody else can join it.
  const std::wstring name =
      win32::widen(fmt::format(R"(\\.\pipe\tenon-{}-{:08x})", GetCurrentProcessId(), std::random_device()()));
  win32::Handle channel =
      require(CreateNamedPipeW(name.c_str(), PIPE_ACCESS_DUPLEX | FILE_FLAG_FIRST_PIPE_INSTANCE,
                               PIPE_REJECT_REMOTE_CLIENTS, 1, kPipeBytes, kPipeBytes, 0, nullptr));
  const win32::Handle far_end = open_for_child(name.c_str());
  const win32::Handle nothing = open_for_child(L"NUL");

  STARTUPINFOEXW startup{{.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES}};
  startup.StartupInfo.hStdInput = startup.StartupInfo.hStdOutput = startup.StartupInfo.hStdError =
      nothing.get();
  startup.StartupInfo.*connected = far_end.get();
  // Without a list, it would also inherit the pipes that other threads are making, and keep them open.
  SIZE_T list_bytes = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &list_bytes);
  std::vector<std::byte> list(list_bytes);
  startup.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(list.data());
  if (!InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &list_bytes)) throw cannot_start();
  const AtExit clean_up([&] { DeleteProcThreadAttributeList(startup.lpAttributeList); });
  std::array inherited{far_end.get(), nothing.get()};
  UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, inherited.data(),
                            sizeof inherited, nullptr, nullptr);

  std::wstring line = as_one_word(command.program.native());
  for (const std::string& argument : command.arguments) line += L' ' + as_one_word(win32::widen(argument));
  PROCESS_INFORMATION child{};
  if (!CreateProcessW(command.program.c_str(), line.data(), nullptr, nullptr, TRUE,
                      EXTENDED_STARTUPINFO_PRESENT | CREATE_UNICODE_ENVIRONMENT | DETACHED_PROCESS,
                      environment_block(command.variables).data(), nullptr, &startup.StartupInfo, &child))
    throw cannot_start();
  CloseHandle(child.hThread);
  return {win32::owned(child.hProcess), std::move(channel)};
}

// A process that has a time limit, and is killed with this object.
class Suspect {
 public:
  Suspect(const Command& command, HANDLE STARTUPINFOW::*connected, double seconds)
      : child_(spawn(command, connected)), seconds_(seconds) {}
  Suspect(const Suspect&) = delete;
  Suspect& operator=(const Suspect&) = delete;
  ~Suspect() {
    TerminateProcess(child_.process.get(), EXIT_FAILURE);
    // One that is stuck inside a driver does not die, and must not take its parent along.
    WaitForSingleObject(child_.process.get(), 2000);
  }

  HANDLE channel() const { return child_.channel.get(); }

  bool has_written() const {
    DWORD waiting = 0;
    return PeekNamedPipe(channel(), nullptr, 0, nullptr, &waiting, nullptr) && waiting > 0;
  }

  // Until it has written, or ended.
  void await_output() const {
    while (!has_written() && !ends_soon()) require_time();
  }

  void require_success() const {
    while (!ends_soon()) require_time();
    DWORD status = 0;
    GetExitCodeProcess(child_.process.get(), &status);
    // A process that an exception ends has the exception's code as its status.
    if (status >= ERROR_SEVERITY_WARNING) throw unavailable("it crashed (exception {:#x})", status);
    if (status != 0) throw unavailable("it ended with status {}", status);
  }

 private:
  void require_time() const {
    if (clock_.seconds() > seconds_) throw unavailable("it gave no answer in {:g} s", seconds_);
  }

  bool ends_soon() const { return WaitForSingleObject(child_.process.get(), 2) != WAIT_TIMEOUT; }

  Spawned child_;
  double seconds_;
  Stopwatch clock_;
};

HANDLE as_handle(int64_t number) { return reinterpret_cast<HANDLE>(number); }

}  // namespace

ChildProcess::ChildProcess(const Command& command) {
  Spawned child = spawn(command, &STARTUPINFOW::hStdInput);
  process_ = reinterpret_cast<int64_t>(child.process.release());
  channel_ = reinterpret_cast<int64_t>(child.channel.release());
}

void ChildProcess::hang_up() { DisconnectNamedPipe(as_handle(channel_)); }

ChildProcess::~ChildProcess() {
  CloseHandle(as_handle(channel_));
  WaitForSingleObject(as_handle(process_), INFINITE);
  CloseHandle(as_handle(process_));
}

std::string ChildProcess::ask(std::string_view request) {
  if (send_message(as_handle(channel_), request)) {
    if (std::optional<std::string> answer = receive_message(as_handle(channel_))) return std::move(*answer);
  }
  throw unavailable("process {} ended without an answer", GetProcessId(as_handle(process_)));
}

std::string ask_once(const Command& command, std::string_view request, double seconds) {
  const Suspect child(command, &STARTUPINFOW::hStdInput, seconds);
  if (send_message(child.channel(), request)) child.await_output();
  std::optional<std::string> answer = child.has_written() ? receive_message(child.channel()) : std::nullopt;
  if (answer) return std::move(*answer);
  child.require_success();
  throw unavailable("it ended without an answer");
}

std::string output_of(const Command& command, double seconds) {
  const Suspect child(command, &STARTUPINFOW::hStdOutput, seconds);
  child.require_success();
  std::string output(kPipeBytes, '\0');
  DWORD size = 0;
  if (child.has_written()) ReadFile(child.channel(), output.data(), kPipeBytes, &size, nullptr);
  output.resize(size);
  std::erase(output, '\r');
  return output;
}

void answer_requests(const std::function<std::string(std::string_view)>& answer) {
  SetPriorityClass(GetCurrentProcess(), BELOW_NORMAL_PRIORITY_CLASS);
  // The parent deals with a crash, which should open no dialog.
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  const HANDLE parent = GetStdHandle(STD_INPUT_HANDLE);
  while (const std::optional<std::string> request = receive_message(parent)) {
    if (!send_message(parent, answer(*request))) return;
  }
}

}  // namespace tenon
