#pragma once

#include <netinet/in.h>
#include <poll.h>

#include "agent/payload/nccl_probe/note.h"

namespace probe {

inline constexpr int kMostRanks = 256;

struct Invitation {
  int rank = 0;
  int ranks = 1;
  sockaddr_in host{};          // Where rank 0 listens.
  std::array<char, 64> tag{};  // Tells the ranks from whatever else connects.
};

// Connects each rank to rank 0, so that all of them end every step with the same verdict.
class Meeting {
 public:
  explicit Meeting(const Invitation& invitation) : own_(invitation) {}

  Note open(double deadline);
  // Waits for this rank's note on the descriptor `step`, and for every other rank's. The result is the first that has
  // not passed, or else rank 0's. Nothing if the deadline comes first, and then tell() should say where this rank is.
  bool agree(int step, double deadline, Note& agreed);
  Note tell(const Note& own) const;
  // Rank 0 goes last, so that its port is free at once for whatever runs next.
  void leave();

 private:
  Note admit(double deadline);
  Note join(double deadline);
  Note signed_by(int rank, const Note& unsigned_note) const;
  void send_to_all(const Note& sent) const;

  const Invitation own_;
  std::array<int, kMostRanks> peers_{};  // By rank. 0 for none.
};

}  // namespace probe
