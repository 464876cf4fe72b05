#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <memory>

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming): Asio's name for it.
}

namespace sparkd::platform {

// The one thread that owns a daemon's state. Any thread may hand it work.
class Loop {
 public:
  Loop();
  ~Loop();

  void post(std::function<void()> work);
  // Runs `work` on the loop and waits for its result. A call from the loop itself ends the program.
  template <typename Work>
  auto call(Work work) {
    assert_not_current();
    auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
    auto result = task->get_future();
    post([task] { (*task)(); });
    return result.get();
  }
  void after(std::chrono::milliseconds delay, std::function<void()> work);
  void every(std::chrono::milliseconds period, std::function<void()> work);

  // Ends the program if the caller is another thread, while the loop runs.
  void assert_current() const;

  // Ends the thread. Work posted from now on is dropped.
  void stop();
  // Returns the context for sockets that live on the loop. Stop the loop before they are destroyed.
  boost::asio::io_context& context();

 private:
  void assert_not_current() const;

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sparkd::platform
