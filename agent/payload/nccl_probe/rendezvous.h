#pragma once

#include <netinet/in.h>
#include <poll.h>

#include "agent/payload/nccl_probe/outcome.h"

namespace nccl_probe {

inline constexpr int kMaxRanks = 256;

// Says who a rank is. Each rank sends this to rank 0 when it connects.
struct Hello {
  int rank = 0;
  int ranks = 1;
  sockaddr_in host{};          // Rank 0 listens at this address.
  std::array<char, 64> tag{};  // The tag tells the ranks from whatever else connects.
};

// Connects each rank to rank 0, so that all of them end every step with the same verdict. Main thread only.
class Rendezvous {
 public:
  explicit Rendezvous(const Hello& hello) : own_(hello) {}

  Outcome open(double deadline);
  // Waits for this rank's outcome on the descriptor `step`, and for every other rank's. `agreed` becomes the first that
  // has not passed, or else rank 0's. Returns false at the deadline, and the caller should then tell() the others.
  bool agree(int step, double deadline, Outcome& agreed);
  // Sends the outcome to the connected ranks, and returns it with this rank's number in its text.
  Outcome tell(const Outcome& own) const;
  // Rank 0 goes last, so that its port is free at once for whatever runs next.
  void leave();

 private:
  Outcome accept_ranks(double deadline);
  Outcome join(double deadline);
  Outcome attributed_to(int rank, const Outcome& bare) const;
  void send_to_all(const Outcome& sent) const;

  const Hello own_;
  std::array<int, kMaxRanks> peers_{};  // Each rank's socket, or 0 if it has none.
};

}  // namespace nccl_probe
