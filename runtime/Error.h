//===- Error.h - The runtime's one failure type -----------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_ERROR_H
#define OSLO_RUNTIME_ERROR_H

#include <stdexcept>

namespace oslo::runtime {

/// The message is shown to the user as it is: it names the cause and, where
/// there is one, the way out.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// A wrong command line, which ends with exit status 2.
class UsageError : public Error {
public:
  using Error::Error;
};

} // namespace oslo::runtime

#endif // OSLO_RUNTIME_ERROR_H
