#include <gmock/gmock.h>

#include "base/stopwatch.h"
#include "base/system.h"
#include "base/system_process.h"
#include "support/failures.h"
#include "support/variables.h"

namespace tenon {
namespace {

constexpr double kAmpleSeconds = 60;

Command child(std::vector<std::string> arguments, std::vector<std::string> variables = {}) {
  // Under an emulator, that comes first.
  std::vector<std::string> words{TENON_CHILD_COMMAND};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return {words.front(), {words.begin() + 1, words.end()}, std::move(variables)};
}

TEST(Processes, MessagesOfAnySizeAndContentGoBothWays) {
  ChildProcess process(child({"serve"}));
  EXPECT_EQ(process.ask(std::string("a\r\n\0\x1a", 5)), std::string("\x1a\0\n\ra", 5));
  EXPECT_EQ(process.ask(""), "");
  const std::string filler(1 << 20, 'x');
  EXPECT_TRUE(process.ask(filler + "!") == "!" + filler);
  process.hang_up();
  EXPECT_TRUE(fails(ErrorKind::kUnavailable, [&] { process.ask("more"); }, {"ended without an answer"}));
}

TEST(Processes, ArgumentsArriveAsTheyWereGiven) {
  EXPECT_EQ(output_of(child({"print", "a b", "", R"(c:\d e\)", R"(\"q")", "é日本", "*"}), kAmpleSeconds),
            "<a b>\n<>\n<c:\\d e\\>\n<\\\"q\">\n<é日本>\n<*>\n");
}

TEST(Processes, GivenVariablesGoOnTopOfInheritedOnes) {
  const ScopedVariable kept("TENON_TEST_KEPT", "outer"), replaced("TENON_TEST_REPLACED", "outer");
  ChildProcess process(child({"serve"}, {"TENON_TEST_NEW=é 日本", "TENON_TEST_EMPTY="}));
  EXPECT_EQ(process.ask("$TENON_TEST_KEPT"), "outer");
  EXPECT_EQ(process.ask("$TENON_TEST_NEW"), "é 日本");
  EXPECT_EQ(process.ask("$TENON_TEST_EMPTY"), "unset");
#ifndef TENON_CHILD_IS_EMULATED  // The shell that starts the emulator keeps the last of two with one name.
  EXPECT_EQ(ask_once(child({"serve"}, {"TENON_TEST_REPLACED=inner"}), "$TENON_TEST_REPLACED", kAmpleSeconds),
            "inner");
#endif
}

TEST(Processes, AFailureSaysWhatBecameOfTheChild) {
  const auto asking = [](const char* request, double seconds) {
    return [=] { ask_once(child({"serve"}), request, seconds); };
  };
  EXPECT_TRUE(fails(ErrorKind::kUnavailable, asking("exit", kAmpleSeconds), {"ended with status 7"}));
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // They turn a crash into an exit.
  EXPECT_TRUE(fails(ErrorKind::kUnavailable, asking("crash", kAmpleSeconds), {"it crashed"}));
#endif
  const Stopwatch waiting;
  EXPECT_TRUE(fails(ErrorKind::kUnavailable, asking("hang", 0.5), {"no answer in 0.5 s"}));
  EXPECT_LT(waiting.seconds(), 30);
}

TEST(Processes, ThisOneIsAlive) {
  EXPECT_TRUE(process_is_alive(process_id()));
  EXPECT_FALSE(process_is_alive(0));
  EXPECT_FALSE(process_is_alive(0x7ffffff0));
}

}  // namespace
}  // namespace tenon
