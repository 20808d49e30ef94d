//===- Context.h - The driver's state, for its libraries --------*- C++ -*-===//

#ifndef OSLO_TEST_STANDINS_CONTEXT_H
#define OSLO_TEST_STANDINS_CONTEXT_H

namespace oslo::standins {

/// The ordinal of this thread's GPU. Refuses if no context is current.
int currentGpu();

} // namespace oslo::standins

#endif // OSLO_TEST_STANDINS_CONTEXT_H
