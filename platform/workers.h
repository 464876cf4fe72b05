#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <stop_token>
#include <thread>

namespace sparkd::platform {

// Threads for blocking work. Use it from one thread. Destroying it stops and joins them all.
class Workers {
 public:
  Workers() = default;
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop(); }

  std::stop_source start(std::function<void(const std::stop_token&)> work) {
    workers_.remove_if([](const Worker& worker) { return worker.done.load(); });
    Worker& worker = workers_.emplace_back();
    worker.thread = std::jthread([&worker, work = std::move(work)](const std::stop_token& token) {
      work(token);
      worker.done = true;
    });
    return worker.thread.get_stop_source();
  }

  void stop() {
    for (Worker& worker : workers_) worker.thread.request_stop();
    workers_.clear();
  }

 private:
  struct Worker {
    std::atomic<bool> done = false;
    std::jthread thread;
  };
  std::list<Worker> workers_;
};

}  // namespace sparkd::platform
