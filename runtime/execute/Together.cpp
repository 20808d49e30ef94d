//===- Together.cpp - Failing on all ranks, with one message --------------===//

#include "runtime/execute/Together.h"

#include "runtime/support/Text.h"

#include <filesystem>

namespace oslo::runtime {

std::string shareFirst(const Rank &rank, const std::string &own) {
  Communicator &ranks = rank.communicator;
  uint64_t priority = program::numRanks(rank.program.mesh) - rank.index;
  uint64_t highest = ranks.maxOverRanks(own.empty() ? 0 : priority);
  if (highest == 0)
    return "";
  bool speaks = priority == highest;
  std::string text(ranks.maxOverRanks(speaks ? own.size() : 0), '\0');
  for (size_t i = 0; i < text.size(); ++i)
    text[i] = char(ranks.maxOverRanks(speaks ? uint8_t(own[i]) : 0));
  return text;
}

std::string catchFailure(const std::function<void()> &work) {
  try {
    work();
    return "";
  } catch (const std::bad_alloc &) {
    return "out of memory";
  } catch (const std::filesystem::filesystem_error &error) {
    return concat("cannot use ", error.path1(), ": ",
                  describeErrno(error.code().value()));
  } catch (const std::exception &error) {
    return error.what();
  }
}

void runTogether(const Rank &rank, const std::function<void()> &work) {
  if (std::string failure = shareFirst(rank, catchFailure(work));
      !failure.empty())
    fail(failure);
}

} // namespace oslo::runtime
