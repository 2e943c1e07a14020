#pragma once

#include <optional>
#include <string>
#include <vector>

namespace yolamp::sim::nccl {

// A Unix socket to another process, which carries whole messages.
class Link {
 public:
  explicit Link(int socket = -1) : socket_(socket) {}
  Link(Link&& other) noexcept;
  Link& operator=(Link&& other) noexcept;
  ~Link();

  // Does nothing if the other end has gone, which receive() shows.
  void send(std::string_view message) const;
  // Nothing, once either end has gone.
  std::optional<std::string> receive() const;
  // Also wakes a thread that is in receive().
  void hang_up() const;

  // Links every rank that gives this `name` to every other. The result is by rank, with a blank for this one. It is
  // empty if some rank has not come within half a minute.
  static std::vector<Link> meet(const std::string& name, int rank, int ranks);

 private:
  int socket_;
};

}  // namespace yolamp::sim::nccl
