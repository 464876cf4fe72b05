#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

// Engines read prompts in the order of their arrival, so a batch that has all been sent holds up whatever comes after
// it. These classes let the gateway keep the batch in its own queue instead. Pure; one thread at a time.
namespace sparkd::core {

// The requests that one engine has, and those among them that it has not begun.
class EngineQueue {
 public:
  // About 2,000 tokens, which a Spark reads in a second or so.
  static constexpr size_t kShareBytes = size_t{8} * 1024;
  static constexpr size_t kLeastRequestBytes = 1024;  // However short its prompt, a request takes a place.

  // `number` grows with each request.
  void add(uint64_t number, const std::string& key, size_t bytes, bool streams);
  void note_output(uint64_t number) { silent_.erase(number); }
  void remove(uint64_t number, bool streams);
  // Takes the engine's own count of the requests that it is working on, if it has one.
  void set_running(std::optional<uint32_t> running);

  uint32_t in_flight() const { return in_flight_; }
  // Returns whether the key's requests that wait in the engine come to its share. A stream shows at once that it has
  // begun, so holding streams back costs next to nothing. For the others that is known only seconds later.
  bool has_share_of(const std::string& key, bool only_streams) const;

 private:
  struct Request {
    std::string key;
    size_t bytes = 0;
    bool streams = false;
  };

  uint32_t in_flight_ = 0;
  std::optional<uint32_t> running_;
  std::map<uint64_t, Request> silent_;  // Those without output so far, by number.
};

// Tells whether a deployment is in use by several keys.
class RecentKeys {
 public:
  using Time = std::chrono::milliseconds;
  static constexpr std::chrono::minutes kMemory{10};

  void note(const std::string& key, Time now);
  bool has_other_than(const std::string& key, Time now) const;

 private:
  std::string last_key_;
  std::optional<Time> last_;
  std::optional<Time> other_;  // The last time of any key but the last.
};

}  // namespace sparkd::core
