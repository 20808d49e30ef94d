//===- StreamLink.h - Messages over streams of bytes ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_STREAMLINK_H
#define OSLO_RUNTIME_CPU_STREAMLINK_H

#include "runtime/cpu/Link.h"

namespace oslo::runtime::cpu {

/// Over one stream from each rank to each other. Both sides know the size of
/// every message, so the streams carry nothing else.
class StreamLink : public Link {
public:
  void send(int rank, std::span<const std::byte> bytes) final;
  void receive(int rank, std::span<std::byte> bytes) final;
  void finish() final;

protected:
  struct Posted {
    int rank;
    bool isSend;
    std::span<std::byte> rest;
  };

  explicit StreamLink(const Placement &placement);

  /// These move as many bytes as they can without waiting, and give the count.
  virtual size_t write(int rank, std::span<const std::byte> bytes) = 0;
  virtual size_t read(int rank, std::span<std::byte> bytes) = 0;
  /// Returns once one of `stuck` may move, or after `kNapMilliseconds`.
  virtual void await(std::span<const Posted> stuck) = 0;

  static constexpr int kNapMilliseconds = 20;
  SideChannel &channel;
  int self, size;

private:
  bool advance();

  std::vector<Posted> posted;
  /// By rank and direction: the last pass in which a message was left over.
  std::vector<uint64_t> blockedIn;
  uint64_t pass = 0;
};

} // namespace oslo::runtime::cpu

#endif // OSLO_RUNTIME_CPU_STREAMLINK_H
