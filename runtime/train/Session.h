//===- Session.h - One process of a task ------------------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_TRAIN_SESSION_H
#define OSLO_RUNTIME_TRAIN_SESSION_H

#include "runtime/backend/Backend.h"
#include "runtime/launch/Heartbeat.h"
#include "runtime/train/Task.h"

namespace oslo::runtime {

/// Makes this process what the task needs: its only rank, one rank of several,
/// or the launcher of them all, which runs each as `command` and the task's
/// words. Gives the exit status. Once it has met other ranks, a failure ends
/// the process; before that, it throws.
int runTask(const program::Program &program, Backend &backend,
            const std::string &command, const Task &task);

/// The exit status and the message for the exception that is being handled.
Verdict describeException();

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_TRAIN_SESSION_H
