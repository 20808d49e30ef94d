//===- WorkingCopies.cpp - Weights and gradients at hand ------------------===//

#include "passes/schedule/WorkingCopies.h"

using namespace mlir;
using namespace oslo;
using Events = Timeline::Events;

/// Uses this near share a working copy. Further apart, the first copy is back
/// in storage before the second is fetched.
static constexpr int64_t kReach = 3;

BucketUses::BucketUses(ArrayRef<Slot> slots, const Parts &parts,
                       const StageState &state) {
  for (auto [position, slot] : llvm::enumerate(slots)) {
    for (Phase phase : slot.phases) {
      for (Routine::Argument argument :
           parts.getRoutine(slot.call, phase).arguments) {
        Value outer = getOuterValue(slot.call, {argument.kind, argument.index});
        if (auto parameter =
                outer ? outer.getDefiningOp<ParameterOp>() : nullptr)
          (argument.kind == PortKind::Operand
               ? weights
               : grads)[state.getMember(parameter).bucket]
              .push_back(int64_t(position));
      }
    }
  }
}

/// The buffer in which a pool's gradients add up, unless each call has its own.
static Value getStepGrads(const Pool &pool) {
  return pool.wholeGrads ? pool.wholeGrads : pool.sums;
}

/// Of a whole bucket in any element type.
static Extent getMemberExtent(const BucketMember &member, int64_t bucketBytes) {
  int64_t width = bucketBytes / member.bucket->getWholeElements();
  return {nullptr, member.first * width, member.elements * width};
}

/// Starts to sum `whole` over the replicas: into this rank's `share`, or in
/// place.
static Events reduce(BodyBuilder &b, FlatRoutines &routines,
                     const StageState &state, const Bucket &bucket, Value whole,
                     Value share) {
  for (ParameterOp parameter : bucket.parameters) {
    if (!routines.isPadded(parameter))
      continue;
    Extent part = getMemberExtent(state.getMember(parameter),
                                  exec::getBufferBytes(whole));
    routines.clearPadding(b, parameter, b.view(whole, part.offset, part.bytes));
  }
  AxisSet replicas = bucket.pool->replicaAxes;
  if (!replicas)
    return {};
  return {b.startCollective(share == whole ? Collective::AllReduce
                                           : Collective::ReduceScatter,
                            replicas, b.getF32Type(), whole, share)};
}

Value oslo::startGather(BodyBuilder &b, const Bucket &bucket) {
  const Pool &pool = *bucket.pool;
  Value share = b.get(bucket.in(pool.weights));
  return b.startCollective(Collective::AllGather, pool.replicaAxes,
                           pool.computeType, share,
                           b.get(bucket.in(pool.wholeWeights)));
}

Events oslo::startReduction(BodyBuilder &b, FlatRoutines &routines,
                            const StageState &state, const Bucket &bucket) {
  const Pool &pool = *bucket.pool;
  Value sums = b.get(bucket.in(pool.sums));
  return reduce(b, routines, state, bucket,
                pool.wholeGrads ? b.get(bucket.in(pool.wholeGrads)) : sums,
                sums);
}

WorkingCopies::WorkingCopies(BodyBuilder &b, Timeline &timeline,
                             FlatRoutines &routines, const StageState &state,
                             const BucketUses &uses, const Duties &duties)
    : b(b), timeline(timeline), routines(routines), state(state) {
  // Weights come first, since compute waits for them.
  planWeights(uses.weights, duties);
  planGrads(uses.grads, duties);
  planReductions(uses.grads, duties);
}

ArrayRef<WorkingCopies::Visit> WorkingCopies::addVisits(Visits &visits,
                                                        const Bucket &bucket,
                                                        ArrayRef<int64_t> slots,
                                                        int64_t width,
                                                        StringRef purpose) {
  SmallVector<Visit, 1> &list = visits[&bucket];
  for (int64_t slot : slots) {
    if (list.empty() || slot - list.back().last > kReach)
      list.push_back(
          {slot, slot,
           b.alloc(b.getBufferType(width * bucket.getWholeElements()),
                   purpose)});
    list.back().last = slot;
  }
  return list;
}

Value WorkingCopies::getPart(const Visits &visits, ParameterOp parameter,
                             int64_t slot, Value flat) {
  const BucketMember &member = state.getMember(parameter);
  auto found = visits.find(member.bucket);
  if (found == visits.end()) {
    Extent whole = member.bucket->in(flat);
    Extent part = getMemberExtent(member, whole.bytes);
    return b.get(Extent{flat, whole.offset + part.offset, part.bytes});
  }
  Value whole = llvm::find_if(found->second, [&](Visit visit) {
                  return slot <= visit.last;
                })->whole;
  Extent part = getMemberExtent(member, exec::getBufferBytes(whole));
  return b.view(whole, part.offset, part.bytes);
}

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

Value WorkingCopies::getWeights(ParameterOp parameter, int64_t slot) {
  const Pool &pool = *state.getMember(parameter).bucket->pool;
  return getPart(weightVisits, parameter, slot,
                 pool.wholeWeights ? pool.wholeWeights : pool.weights);
}

void WorkingCopies::fetchWeights(const Bucket &bucket, Visit visit) {
  const Pool &pool = *bucket.pool;
  Value stored = b.get(bucket.in(pool.weights));
  if (!pool.rules.isSpread())
    return timeline.addCopy(b, stored, visit.whole, visit.first - 1);

  std::vector<Timeline::Hop> hops;
  Value share = stored;
  if (exec::isOnHost(stored)) {
    share =
        b.alloc(b.getBufferType(exec::getBufferBytes(stored)), "parameters");
    hops.push_back({visit.first - 2,
                    [=, this] { return Events{b.startCopy(stored, share)}; }});
  }
  hops.push_back({visit.first - 1, [=, this, &pool] {
                    return Events{b.startCollective(
                        Collective::AllGather, pool.replicaAxes,
                        pool.computeType, share, visit.whole)};
                  }});
  timeline.add(std::move(hops), visit.first);
}

void WorkingCopies::planWeights(const BucketUses::Slots &uses,
                                const Duties &duties) {
  // A gather for the step runs beside all the calls of the bucket before it.
  int64_t previous = 0, current = 0;
  for (const auto &[bucket, slots] : uses) {
    const StateRules &rules = bucket->pool->rules;
    if (rules.getWeightCopy() == WorkingCopy::PerCall) {
      for (Visit visit :
           addVisits(weightVisits, *bucket, slots, rules.width, "parameters"))
        fetchWeights(*bucket, visit);
    } else if (duties.gathers.contains(bucket)) {
      if (slots.front() > current)
        previous = std::exchange(current, slots.front());
      timeline.add(
          {{previous,
            [this, bucket] { return Events{startGather(b, *bucket)}; }}},
          current);
    }
  }
}

//===----------------------------------------------------------------------===//
// Gradients
//===----------------------------------------------------------------------===//

Value WorkingCopies::getGrads(ParameterOp parameter, int64_t slot) {
  return getPart(gradVisits, parameter, slot,
                 getStepGrads(*state.getMember(parameter).bucket->pool));
}

void WorkingCopies::clear(Visit visit) {
  timeline.add({{visit.first,
                 [=, this] {
                   exec::ZeroOp::create(b, visit.whole);
                   return Events();
                 }}},
               visit.first);
}

/// Each rank adds its share of this visit's sum over `dp` to what it stores.
void WorkingCopies::scatterGrads(const Bucket &bucket, Visit visit,
                                 bool isFirst) {
  clear(visit);
  Value stored = b.get(bucket.in(bucket.pool->sums));
  auto allocShare = [&] {
    return b.alloc(b.getBufferType(exec::getBufferBytes(stored)), "gradients");
  };
  bool isOnHost = exec::isOnHost(stored);
  Value total = isOnHost ? allocShare() : stored;
  Value term = isFirst ? total : allocShare();

  auto start = [=, this, &bucket] {
    Events events = reduce(b, routines, state, bucket, visit.whole, term);
    if (isOnHost && !isFirst)
      events.push_back(b.startCopy(stored, total));
    return events;
  };
  auto finish = [=, this] {
    if (!isFirst)
      routines.add(b, total, term);
    return isOnHost ? Events{b.startCopy(total, stored)} : Events();
  };
  timeline.add({{visit.last + 1, start}, {visit.last + 2, finish}},
               visit.last + 3);
}

/// The calls add straight to the sums, which come from the host and go back.
void WorkingCopies::swapGrads(const Bucket &bucket, Visit visit, bool isFirst,
                              bool isLast) {
  Value stored = b.get(bucket.in(bucket.pool->sums));
  if (isFirst)
    clear(visit);
  else
    timeline.addCopy(b, stored, visit.whole, visit.first - 1);

  std::vector<Timeline::Hop> hops;
  int64_t gap = visit.last + 1;
  if (isLast) {
    hops.push_back({gap, [=, this, &bucket] {
                      return reduce(b, routines, state, bucket, visit.whole,
                                    visit.whole);
                    }});
    gap += bucket.pool->rules.replicas > 1;
  }
  hops.push_back(
      {gap, [=, this] { return Events{b.startCopy(visit.whole, stored)}; }});
  timeline.add(std::move(hops), gap + 1);
}

void WorkingCopies::planReductions(const BucketUses::Slots &uses,
                                   const Duties &duties) {
  DenseMap<const Pool *, int64_t> earliest;
  for (const Bucket *bucket : duties.closes) {
    if (bucket->pool->rules.getGradCopy() == WorkingCopy::PerCall)
      continue;
    int64_t gap = earliest.lookup(bucket->pool);
    if (const auto *used = uses.find(bucket); used != uses.end())
      gap = std::max(gap, used->second.back() + 1);
    if (bucket->pool->wholeGrads)
      earliest[bucket->pool] = gap;
    timeline.add({{gap,
                   [this, bucket] {
                     return startReduction(b, routines, state, *bucket);
                   }}},
                 Timeline::kEnd);
  }
}

void WorkingCopies::planGrads(const BucketUses::Slots &uses,
                              const Duties &duties) {
  for (const auto &[bucket, slots] : uses) {
    const StateRules &rules = bucket->pool->rules;
    if (rules.getGradCopy() != WorkingCopy::PerCall)
      continue;
    bool closes = duties.closes.contains(bucket);
    for (Visit visit :
         addVisits(gradVisits, *bucket, slots, sizeof(float), "gradients")) {
      bool isFirst =
          duties.opens.contains(bucket) && visit.first == slots.front();
      if (rules.isSpread())
        scatterGrads(*bucket, visit, isFirst);
      else
        swapGrads(*bucket, visit, isFirst,
                  closes && visit.last == slots.back());
    }
  }
}
