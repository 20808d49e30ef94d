//===- Roster.cpp - Which rank is to blame --------------------------------===//

#include "runtime/launch/Roster.h"

#include "runtime/launch/Signals.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <set>

namespace oslo::runtime {
namespace {

/// Keeps a message about thousands of ranks to a line.
std::string listFew(const std::vector<std::string> &items,
                    std::string_view separator) {
  constexpr size_t kMost = 6;
  std::string text;
  for (size_t i = 0; i < std::min(kMost, items.size()); ++i)
    text += concat(i == 0 ? "" : separator, items[i]);
  return items.size() > kMost ? concat(text, separator, "...") : text;
}

const char *byNumber(const std::vector<int> &ranks, const char *one,
                     const char *many) {
  return ranks.size() == 1 ? one : many;
}

} // namespace

std::string nameRanks(const std::vector<int> &ranks) {
  std::vector<std::string> runs;
  for (size_t first = 0, end = 1; first < ranks.size(); first = end++) {
    while (end < ranks.size() && ranks[end] == ranks[end - 1] + 1)
      ++end;
    runs.push_back(end - first == 1
                       ? concat(ranks[first])
                       : concat(ranks[first], "-", ranks[end - 1]));
  }
  return byNumber(ranks, "rank ", "ranks ") + listFew(runs, ", ");
}

Roster::Roster(const std::vector<std::string> &hosts, Pace pace, bool isLocal)
    : seats(hosts.size()), pace(pace), isLocal(isLocal) {
  for (size_t rank = 0; rank < hosts.size(); ++rank)
    seats[rank].host = hosts[rank];
}

//===----------------------------------------------------------------------===//
// Taking notes
//===----------------------------------------------------------------------===//

bool Roster::noteArrival(uint32_t rank, const std::string &host, double now) {
  if (rank >= seats.size() || seats[rank].hasArrived) {
    mismatch = Verdict(concat(
        "a process on ", host, " calls itself rank ", rank, ", but ",
        rank >= seats.size() ? concat("this run has ", size(), " ranks")
                             : concat("so does one on ", seats[rank].host),
        "; check the launcher's counts, and that no other job has this --out"));
    return false;
  }
  Seat &seat = seats[rank];
  if (seat.host.empty())
    seat.host = host;
  seat.hasArrived = true;
  seat.heard = seat.progressed = now;
  ++arrivals;
  return true;
}

void Roster::noteBeat(int rank, const Heartbeat &beat, double now) {
  Seat &seat = seats[rank];
  seat.beat = beat;
  seat.heard = now;
  if (beat.hasProgressed)
    seat.progressed = now;
  if (beat.isStopping)
    noteStopRequest(now);
}

void Roster::noteDeath(int rank, const std::string &how, double now) {
  if (!how.empty() || !seats[rank].death)
    seats[rank].death = how.empty() ? "died" : how;
  troubleSince = troubleSince.value_or(now);
}

void Roster::noteFailure(int rank, const Verdict &verdict, double now) {
  if (!troubleSince)
    failure = {rank, verdict};
  troubleSince = troubleSince.value_or(now);
  if (failure && rank == 0)
    failure->isRankZerosToo =
        std::string_view(verdict.what()) == failure->verdict.what();
}

void Roster::noteStopRequest(double now) {
  stopSince = stopSince.value_or(now);
}

bool Roster::noteFacts(int rank, const Facts &facts) {
  opinions[facts].push_back(rank);
  if (++answers < size())
    return false;
  if (opinions.size() > 1)
    mismatch = Verdict(describeDifference());
  answers = 0;
  opinions.clear();
  return !mismatch;
}

//===----------------------------------------------------------------------===//
// Naming
//===----------------------------------------------------------------------===//

Roster::Ranks
Roster::select(const std::function<bool(const Seat &)> &isChosen) const {
  Ranks ranks;
  for (int rank = 0; rank < size(); ++rank)
    if (isChosen(seats[rank]))
      ranks.push_back(rank);
  return ranks;
}

std::string Roster::name(const Ranks &ranks) const {
  std::set<std::string> hosts;
  for (int rank : ranks)
    hosts.insert(seats[rank].host);
  hosts.erase("");
  return nameRanks(ranks) +
         (hosts.empty()
              ? ""
              : concat(" (on ", listFew({hosts.begin(), hosts.end()}, ", "),
                       ")"));
}

std::string Roster::describeWaits(const Ranks &culprits) const {
  std::map<std::string, Ranks> byOperation;
  for (int rank : select([](const Seat &seat) {
         return seat.hasArrived && seat.beat.isHeldUp();
       }))
    if (!std::ranges::binary_search(culprits, rank))
      byOperation[seats[rank].beat.operation.describe()].push_back(rank);
  std::vector<std::string> waits;
  for (const auto &[operation, ranks] : byOperation)
    waits.push_back(concat(culprits.empty() ? name(ranks) : nameRanks(ranks),
                           byNumber(ranks, " waits in ", " wait in "),
                           operation));
  if (!waits.empty())
    return "; " + listFew(waits, "; ");
  if (culprits.empty() || !seats[culprits[0]].hasArrived)
    return "";
  return concat("; rank ", culprits[0], " had come as far as ",
                seats[culprits[0]].beat.operation.describe());
}

std::string Roster::describeDifference() const {
  std::set<std::string> keys;
  for (const auto &[facts, ranks] : opinions)
    for (const auto &[key, value] : facts)
      keys.insert(key);
  std::vector<std::string> differences;
  for (const std::string &key : keys) {
    std::map<std::string, Ranks> byValue;
    for (const auto &[facts, ranks] : opinions) {
      auto fact = facts.find(key);
      Ranks &holders =
          byValue[fact == facts.end()    ? "no " + key
                  : fact->second.empty() ? key
                                         : key + " " + fact->second];
      holders.insert(holders.end(), ranks.begin(), ranks.end());
    }
    std::vector<std::string> sides;
    for (auto &[value, ranks] : byValue) {
      std::ranges::sort(ranks);
      sides.insert(ranks[0] == 0 ? sides.begin() : sides.end(),
                   name(ranks) + byNumber(ranks, " has ", " have ") + value);
    }
    if (sides.size() > 1)
      differences.push_back(listFew(sides, ", but "));
  }
  return concat("the ranks differ: ", listFew(differences, "; "),
                "; give them all the same binary, flags and files");
}

//===----------------------------------------------------------------------===//
// Judging
//===----------------------------------------------------------------------===//

std::optional<Verdict> Roster::judge(double now) const {
  if (mismatch)
    return mismatch;
  if (troubleSince)
    return judgeTrouble(now);
  bool isCalledOff = stopSince && now - *stopSince > pace.stopping;
  if (isFull() || (now <= pace.limit && !isCalledOff))
    return isFull() ? judgeStall(now) : std::nullopt;
  std::string absent =
      name(select([](const Seat &seat) { return !seat.hasArrived; }));
  if (isCalledOff)
    return Verdict(concat("stopped before ", absent, " arrived"),
                   kStoppedStatus);
  return Verdict(concat(absent, " did not arrive within --timeout",
                        describeWaits({}),
                        "; check that all ranks start, with one --out and a "
                        "network between them"));
}

std::optional<Verdict> Roster::judgeTrouble(double now) const {
  bool isLate = now - *troubleSince > pace.inquiry;
  if (failure) {
    if (failure->isRankZerosToo && isLocal)
      return failure->verdict;
    if (!failure->isRankZerosToo && !isLate)
      return std::nullopt;
    return Verdict(concat(name({failure->rank}), ": ", failure->verdict.what()),
                   failure->verdict.status);
  }
  // The others need a moment to run into the gap, and to say where.
  Ranks dead = select([](const Seat &seat) { return seat.death.has_value(); });
  if (!isLate && !std::ranges::all_of(seats, [&](const Seat &seat) {
        return seat.death ||
               (seat.beat.isHeldUp() && seat.heard > *troubleSince + pace.beat);
      }))
    return std::nullopt;
  std::map<std::string, Ranks> byDeath;
  for (int rank : dead)
    byDeath[*seats[rank].death].push_back(rank);
  std::vector<std::string> deaths;
  for (const auto &[how, ranks] : byDeath)
    deaths.push_back(name(ranks) + " " + how);
  return Verdict(listFew(deaths, "; ") + describeWaits(dead));
}

std::optional<Verdict> Roster::judgeStall(double now) const {
  auto isSilent = [&](const Seat &seat, double seconds) {
    return now - seat.heard > seconds;
  };
  auto isHung = [&](const Seat &seat, double seconds) {
    return !seat.beat.isWaiting && now - seat.progressed > seconds;
  };
  bool anyMoves = false, anyIsLate = false;
  for (const Seat &seat : seats) {
    anyMoves |= now - seat.progressed <= pace.limit;
    anyIsLate |= isSilent(seat, pace.limit) || isHung(seat, pace.limit);
  }
  if (anyMoves && !anyIsLate)
    return std::nullopt;

  // Ranks that stalled together reach the limit a few beats apart.
  double nearly = pace.limit / 2;
  std::string time = pace.describeLimit();
  if (Ranks silent = select([&](const Seat &s) { return isSilent(s, nearly); });
      !silent.empty())
    return Verdict(concat(name(silent), byNumber(silent, " has ", " have "),
                          pace.describeSilence(), describeWaits(silent)));
  if (Ranks hung = select([&](const Seat &s) { return isHung(s, nearly); });
      !hung.empty())
    return Verdict(concat(name(hung), byNumber(hung, " has", " have"),
                          " made no progress for ", time, describeWaits(hung),
                          "; if such a pause is normal, raise --timeout"));
  return Verdict(concat("all ranks have waited for each other for ", time,
                        ", so a link between them is down", describeWaits({})));
}

} // namespace oslo::runtime
