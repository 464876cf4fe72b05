#include "platform/loop.h"

#include <thread>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

namespace sparkd::platform {

namespace asio = boost::asio;

struct Loop::State {
  asio::io_context io;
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

void Loop::every(std::chrono::milliseconds period, std::function<void()> work) {
  auto timer = std::make_shared<asio::steady_timer>(state_->io, period);
  timer->async_wait([this, timer, period, work = std::move(work)](const boost::system::error_code& error) mutable {
    if (error) return;
    work();
    every(period, std::move(work));
  });
}

void Loop::stop() {
  state_->io.stop();
  if (state_->thread.joinable()) state_->thread.join();
}

}  // namespace sparkd::platform
