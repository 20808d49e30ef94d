//===- Exchange.h - Messages between the processes of ranks -----*- C++ -*-===//
//
// A message is a file, which its receiver removes. So a send ends only once its
// receive has run, which is the least that NCCL promises.
//
//===----------------------------------------------------------------------===//

#ifndef OSLO_TEST_STANDINS_EXCHANGE_H
#define OSLO_TEST_STANDINS_EXCHANGE_H

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace oslo::standins {

/// Sends and receives that are in flight together.
struct Exchange {
  struct Message {
    int peer;
    std::filesystem::path file;
    std::optional<std::string> payload;
  };

  /// What the caller asked for. Both ends of a message must agree on it.
  std::string signature;
  std::vector<Message> sends, receives;
  /// Gives what to send, when the exchange starts.
  std::function<std::string()> read;
  /// Takes what has been received, in the order of `receives`.
  std::function<void(std::vector<std::string>)> write;

  /// Never blocks. True once it has ended.
  bool advance();
  /// Takes back what has not been received.
  void cancel() const;

  enum class State : uint8_t { New, Started, Ended } state = State::New;
};

} // namespace oslo::standins

#endif // OSLO_TEST_STANDINS_EXCHANGE_H
