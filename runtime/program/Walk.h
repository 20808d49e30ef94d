//===- Walk.h - Visiting the instructions of a stage ------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_PROGRAM_WALK_H
#define OSLO_RUNTIME_PROGRAM_WALK_H

#include "runtime/program/Program.h"

namespace oslo::program {

/// Calls `visit` once on each instruction of kind `T` that `stage` can reach
/// from any entry point, however often its routine is called. The fallback of
/// an epilogue counts as a launch.
template <typename T, typename Visit>
void forEachInstruction(const Program &program, const Stage &stage,
                        Visit visit) {
  std::vector<bool> reached(program.routines.size());
  std::vector<const Routine *> routines{&stage.step, &stage.evaluate.body,
                                        &stage.predict.body};
  for (size_t next = 0; next < routines.size(); ++next) {
    for (const Instruction &instruction : routines[next]->body) {
      if (const auto *match = std::get_if<T>(&instruction))
        visit(*match);
      if constexpr (std::is_same_v<T, Launch>)
        if (const auto *matmul = std::get_if<Matmul>(&instruction);
            matmul && matmul->epilogue)
          visit(matmul->epilogue->fallback);
      const auto *call = std::get_if<Call>(&instruction);
      if (call && !reached.at(call->routine)) {
        reached[call->routine] = true;
        routines.push_back(&program.routines[call->routine]);
      }
    }
  }
}

/// Whether any stage reaches an instruction of kind `T` that passes `test`.
template <typename T, typename Test>
bool hasInstruction(const Program &program, Test test) {
  bool found = false;
  for (const Stage &stage : program.stages)
    forEachInstruction<T>(program, stage, [&](const T &instruction) {
      found |= test(instruction);
    });
  return found;
}

} // namespace oslo::program

#endif // OSLO_RUNTIME_PROGRAM_WALK_H
