//===- Hostfile.cpp - Which ranks run on which host -----------------------===//

#include "runtime/launch/Hostfile.h"

#include "runtime/support/SavedText.h"
#include "runtime/support/Text.h"

#include <algorithm>
#include <iterator>

namespace oslo::runtime {
namespace {

struct Entry {
  std::string name;
  std::optional<int64_t> slots;
};

/// ssh would take a leading dash for an option, and may hand a name to a shell.
bool isHostName(std::string_view name) {
  return !name.starts_with('-') && std::ranges::all_of(name, [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) ||
           std::string_view("-._:@").find(letter) != std::string_view::npos;
  });
}

std::optional<Entry> parseLine(const std::vector<std::string> &words) {
  constexpr std::string_view kSlots = "slots=";
  if (words.size() > 2 || !isHostName(words[0]))
    return std::nullopt;
  if (words.size() == 1)
    return Entry{words[0], std::nullopt};
  std::optional<int> slots =
      words[1].starts_with(kSlots)
          ? parseNumber<int>(words[1].substr(kSlots.size()))
          : std::nullopt;
  return slots > 0 ? std::optional(Entry{words[0], slots}) : std::nullopt;
}

std::vector<Entry> readEntries(const std::filesystem::path &path) {
  std::string contents = readSmallText(path, concat(path));
  char lineEnd = contents.find('\n') == std::string::npos ? '\r' : '\n';
  std::istringstream file(contents);
  std::vector<Entry> entries;
  std::string line;
  for (int number = 1; std::getline(file, line, lineEnd); ++number) {
    std::istringstream text(line.substr(0, line.find('#')));
    std::vector<std::string> words{std::istream_iterator<std::string>(text),
                                   {}};
    if (words.empty())
      continue;
    std::optional<Entry> entry = parseLine(words);
    if (!entry)
      fail("line ", number, " of ", path,
           " must be a host's name, alone or with slots=N for N ranks");
    entries.push_back(*entry);
  }
  if (entries.empty())
    fail(path, " names no host; write one on each line");
  return entries;
}

} // namespace

std::vector<Host> readHostfile(const std::filesystem::path &path, int ranks,
                               std::optional<int64_t> ranksPerHost) {
  std::vector<Entry> entries = readEntries(path);
  int64_t total = 0, open = 0;
  for (const Entry &entry : entries) {
    total += entry.slots.value_or(0);
    open += !entry.slots;
  }
  if (open > 0 && !ranksPerHost && (total >= ranks || (ranks - total) % open))
    fail("the ", open, " hosts without slots=N in ", path,
         " cannot take equal shares of ", std::max<int64_t>(0, ranks - total),
         " ranks; give each its slots, for ", ranks, " in all");
  int64_t share = open == 0 ? 0 : ranksPerHost.value_or((ranks - total) / open);
  total += open * std::min<int64_t>(share, INT32_MAX);
  if (total != ranks)
    fail(path, " places ", total, " ranks, but this program was planned for ",
         ranks);

  std::vector<Host> hosts;
  for (const Entry &entry : entries) {
    auto host = std::ranges::find(hosts, entry.name, &Host::name);
    if (host == hosts.end())
      host = hosts.insert(host, {entry.name});
    host->ranks += int(entry.slots.value_or(share));
  }
  for (size_t i = 1; i < hosts.size(); ++i)
    hosts[i].firstRank = hosts[i - 1].firstRank + hosts[i - 1].ranks;
  return hosts;
}

} // namespace oslo::runtime
