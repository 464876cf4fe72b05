#include "platform/loop.h"

#include <cstdlib>
#include <thread>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "platform/log.h"

namespace sparkd::platform {

namespace asio = boost::asio;

struct Loop::State {
  asio::io_context io{1};
  asio::executor_work_guard<asio::io_context::executor_type> guard{io.get_executor()};
  std::jthread thread{[this] { io.run(); }};
};

Loop::Loop() : state_(std::make_unique<State>()) {}

Loop::~Loop() {
  stop();
}

void Loop::post(std::function<void()> work) {
  asio::post(state_->io, std::move(work));
}

void Loop::after(std::chrono::milliseconds delay, std::function<void()> work) {
  auto timer = std::make_shared<asio::steady_timer>(state_->io, delay);
  timer->async_wait([timer, work = std::move(work)](const boost::system::error_code& error) {
    if (!error) work();
  });
}

void Loop::every(std::chrono::milliseconds period, std::function<void()> work) {
  after(period, [this, period, work = std::move(work)] {
    work();
    every(period, work);
  });
}

asio::io_context& Loop::context() {
  return state_->io;
}

void Loop::assert_current() const {
  if (state_->io.get_executor().running_in_this_thread() || state_->io.stopped()) return;
  log_warning("a thread has touched state that belongs to a loop; this is a bug in sparkd");
  std::abort();
}

void Loop::assert_not_current() const {
  if (!state_->io.get_executor().running_in_this_thread()) return;
  log_warning("a loop has waited for itself; this is a bug in sparkd");
  std::abort();
}

void Loop::stop() {
  state_->io.stop();
  if (state_->thread.joinable()) state_->thread.join();
}

}  // namespace sparkd::platform
