#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <stop_token>
#include <thread>

namespace sparkd::platform {

// Threads for blocking work. Only one thread may use this object. Destroying it stops and joins them all.
class Workers {
 public:
  Workers() = default;
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop(); }

  std::stop_source start(std::function<void(const std::stop_token&)> work) {
    // A thread that is destroyed unjoined has its stop requested, and whoever holds the source would take its finished
    // work for cancelled.
    workers_.remove_if([](Worker& worker) {
      if (worker.done) worker.thread.join();
      return !worker.thread.joinable();
    });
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
