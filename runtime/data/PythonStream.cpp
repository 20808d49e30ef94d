//===- PythonStream.cpp - Batches that Python makes on request ------------===//

#include "runtime/data/PythonStream.h"

#include "runtime/support/File.h"
#include "runtime/support/Pulse.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace oslo::runtime {

namespace fs = std::filesystem;

/// `move` is send(2) or recv(2).
template <typename Byte, typename Move>
static void moveAll(int socket, std::span<Byte> bytes, Move move) {
  while (!bytes.empty()) {
    ssize_t moved = move(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (moved < 0 && errno == EINTR)
      continue;
    if (moved <= 0)
      fail("Python has stopped sending data");
    bytes = bytes.subspan(moved);
  }
}

fs::path PythonStream::batchFile(const fs::path &example) {
  return example.parent_path() / "batch";
}

PythonStream::PythonStream(const fs::path &example) {
  // A socket's path has at most 107 bytes, and a temporary folder's may be
  // long.
  File folder(fs::absolute(example).parent_path(), O_RDONLY | O_DIRECTORY);
  sockaddr_un address{AF_UNIX, {}};
  concat("/proc/self/fd/", folder.descriptor(), "/socket")
      .copy(address.sun_path, sizeof(address.sun_path) - 1);
  socket = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (::connect(socket, reinterpret_cast<sockaddr *>(&address),
                sizeof(address)) == 0)
    return;
  std::string reason = describeErrno(errno);
  ::close(socket);
  fail("cannot reach the Python that streams the data: ", reason,
       "; a stream feeds only the ranks of its own machine, so for others "
       "write the data to files");
}

PythonStream::~PythonStream() { ::close(socket); }

PythonStream::Reply PythonStream::fetch(const Request &request,
                                        std::span<const int64_t> rows) {
  Reply reply{};
  moveAll(socket, std::as_bytes(std::span(&request, 1)), ::send);
  moveAll(socket, std::as_bytes(rows), ::send);
  while (reply.samples == 0) {
    moveAll(socket, std::as_writable_bytes(std::span(&reply, 1)), ::recv);
    noteProgress();
  }
  return reply;
}

void PythonStream::interrupt() { ::shutdown(socket, SHUT_RDWR); }

} // namespace oslo::runtime
