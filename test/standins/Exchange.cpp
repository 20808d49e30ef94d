//===- Exchange.cpp - Messages between the processes of ranks -------------===//

#include "test/standins/Exchange.h"

#include "test/standins/Support.h"

#include <algorithm>
#include <fstream>

namespace oslo::standins {

namespace fs = std::filesystem;

static void post(const fs::path &file, const std::string &signature,
                 const std::string &payload) {
  fs::path draft = file.string() + ".draft";
  require(bool(std::ofstream(draft) << signature << '\n'
                                    << payload << std::flush),
          "cannot write ", draft);
  fs::rename(draft, file);
}

static bool collect(Exchange::Message &message, const std::string &signature) {
  if (message.payload)
    return true;
  std::ifstream file(message.file);
  std::string theirs;
  if (!std::getline(file, theirs))
    return false;
  require(theirs == signature, "mismatched NCCL calls: this rank makes '",
          signature, "', but rank ", message.peer, " makes '", theirs, "'");
  message.payload.emplace(std::istreambuf_iterator<char>(file),
                          std::istreambuf_iterator<char>());
  fs::remove(message.file);
  return true;
}

bool Exchange::advance() {
  if (state == State::Ended)
    return true;
  if (state == State::New && read) {
    std::string payload = read();
    for (const Message &message : sends)
      post(message.file, signature, payload);
  }
  state = State::Started;

  bool hasAll = true;
  for (Message &message : receives)
    hasAll &= collect(message, signature);
  if (!hasAll || std::ranges::any_of(sends, [](const Message &message) {
        return fs::exists(message.file);
      }))
    return false;

  std::vector<std::string> payloads;
  for (Message &message : receives)
    payloads.push_back(std::move(*message.payload));
  if (write)
    write(std::move(payloads));
  state = State::Ended;
  return true;
}

void Exchange::cancel() const {
  for (const Message &message : sends)
    fs::remove(message.file);
}

} // namespace oslo::standins
