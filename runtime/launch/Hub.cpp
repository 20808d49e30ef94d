//===- Hub.cpp - The middle of the side channel ---------------------------===//

#include "runtime/launch/Hub.h"

#include "runtime/launch/Signals.h"
#include "runtime/support/Text.h"

namespace oslo::runtime {

Hub::Hub(const Settings &settings)
    : holder(concat(settings.holder, " (on ", hostName(), ")")),
      pace(settings.pace), clock(pace),
      roster(settings.hosts, pace,
             /*isLocal=*/settings.addresses == Fields{kLoopback}),
      door(settings.addresses, roster.size()), lines(roster.size()) {
  poller.add(door.descriptor());
}

void Hub::serve() {
  std::optional<int> ready = poller.wait(nextJudgement - clock.read());
  double now = clock.read();
  if (ready == door.descriptor().get())
    admit();
  else if (ready)
    listenTo(*ready, now);
  if (now < nextJudgement)
    return;
  nextJudgement = now + pace.beat / 2;
  if (stopRequested())
    roster.noteStopRequest(now);
  if (!isOver() && (judged = roster.judge(now)))
    tellAll(Topic::Fail, {std::to_string(judged->status), judged->what()});
}

void Hub::noteDeath(int rank, const std::string &how) {
  roster.noteDeath(rank, how, clock.read());
}

std::optional<int> Hub::finalStatus() const {
  return finished == roster.size() ? std::optional(status) : std::nullopt;
}

// A rank may come through several addresses at once, and answers on one.
void Hub::admit() {
  std::optional<Door::Guest> guest = door.admit();
  if (!guest)
    return;
  int descriptor = guest->socket.get();
  poller.add(guest->socket);
  guests.emplace(descriptor, Guest{Line(std::move(guest->socket)), guest->rank})
      .first->second.line.send(Topic::Hello, {holder});
}

void Hub::listenTo(int descriptor, double now) {
  Guest &guest = guests.at(descriptor);
  while (std::optional<Line::Note> note = guest.line.receive())
    answer(guest, *note, now);
  if (!guest.line.hasEnded())
    return;
  if (guest.isSeated) {
    lines[guest.rank] = nullptr;
    roster.noteDeath(int(guest.rank), /*how=*/"", now);
  }
  poller.remove(guest.line.socket());
  guests.erase(descriptor);
}

void Hub::answer(Guest &guest, const Line::Note &note, double now) {
  int rank = int(guest.rank);
  if (note.topic == Topic::Hello) {
    guest.isSeated = roster.noteArrival(guest.rank, note.fields(1)[0], now);
    if (guest.isSeated)
      lines[rank] = &guest.line;
  }
  if (!guest.isSeated)
    return;
  if (note.topic == Topic::Beat) {
    auto beat = note.as<Heartbeat>();
    roster.noteBeat(rank, beat, now);
    beat.isStopping = stopRequested();
    return guest.line.sendValue(Topic::Beat, beat);
  }
  Fields fields = note.fields(2);
  if (note.topic == Topic::Agree) {
    Facts facts;
    for (size_t i = 0; i + 1 < fields.size(); i += 2)
      facts[fields[i]] = fields[i + 1];
    facts.erase("");
    if (roster.noteFacts(rank, facts))
      tellAll(Topic::Agree);
  } else if (note.topic == Topic::Value) {
    values[fields[0]] = fields[1];
    while (auto waiter = wanted.extract(fields[0]))
      if (Line *line = lines[waiter.mapped()])
        line->send(Topic::Value, fields);
  } else if (note.topic == Topic::Want) {
    if (values.contains(fields[0]))
      guest.line.send(Topic::Value, {fields[0], values[fields[0]]});
    else
      wanted.emplace(fields[0], rank);
  } else if (note.topic == Topic::Finish) {
    status = std::max(status, parseNumber<int>(fields[0]).value_or(1));
    if (++finished == roster.size())
      tellAll(Topic::Finish);
  } else if (note.topic == Topic::Fail) {
    roster.noteFailure(
        rank, Verdict(fields[1], parseNumber<int>(fields[0]).value_or(1)), now);
  }
}

// Rank 0 hears last, since this hub may end with it.
void Hub::tellAll(Topic topic, const Fields &fields) {
  for (auto &[descriptor, guest] : guests)
    if (&guest.line != lines[0])
      guest.line.send(topic, fields);
  if (lines[0])
    lines[0]->send(topic, fields);
}

} // namespace oslo::runtime
