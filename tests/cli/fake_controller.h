#pragma once

#include <mutex>

#include <google/protobuf/text_format.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "tests/cli/run_cli.h"

namespace sparkd::test {

// Serves the client API on a socket of its own. Each method answers with one fixed message, by default an empty one,
// and the requests are recorded. gRPC's threads answer; the test's thread calls the public functions.
class FakeController : private grpc::CallbackGenericService {
 public:
  // Messages in protobuf's text format, by the name of the method.
  using Replies = std::map<std::string, std::string>;

  explicit FakeController(const Replies& replies = {}) {
    for (const auto& [method, text] : replies) {
      const auto reply = new_message(find_method(method).output_type());
      if (!google::protobuf::TextFormat::ParseFromString(text, reply.get()))
        throw std::runtime_error("bad reply: " + text);
      replies_[method] = reply->SerializeAsString();
    }
    grpc::ServerBuilder builder;
    builder.AddListeningPort("unix:" + (home / "sparkd.sock").native(), grpc::InsecureServerCredentials());
    server_ = builder.RegisterCallbackGenericService(this).BuildAndStart();
  }

  // Runs a command line, whose words are separated by blanks, in `home` and with UTC as the time zone.
  CliResult run(const std::string& line) const {
    return run_cli(core::words_of(line), {{"SPARKD_SOCKET", home / "sparkd.sock"}, {"TZ", "UTC"}}, home.path());
  }

  // One line for each request so far: the method's name, then the message in text format.
  core::Strings requests() const {
    const std::scoped_lock lock(mutex_);
    return requests_;
  }

  const TempFolder home;

 private:
  class Call : public grpc::ServerGenericBidiReactor {
   public:
    Call(FakeController& controller, std::string method) : controller_(controller), method_(std::move(method)) {
      StartRead(&buffer_);
    }
    void OnReadDone(bool /*ok*/) override {
      grpc::Slice request;
      (void)buffer_.DumpToSingleSlice(&request);
      const grpc::Slice reply(controller_.answer(method_, {request.begin(), request.end()}));
      buffer_ = grpc::ByteBuffer(&reply, 1);
      StartWriteAndFinish(&buffer_, {}, grpc::Status::OK);
    }
    void OnDone() override { delete this; }

   private:
    FakeController& controller_;
    const std::string method_;
    grpc::ByteBuffer buffer_;
  };

  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    return new Call(*this, core::split(context->method(), '/').back());
  }

  std::string answer(const std::string& method, const std::string& bytes) {
    const auto request = new_message(find_method(method).input_type());
    request->ParseFromString(bytes);
    google::protobuf::TextFormat::Printer printer;
    printer.SetSingleLineMode(true);
    std::string text;
    printer.PrintToString(*request, &text);
    const std::scoped_lock lock(mutex_);
    requests_.emplace_back(core::trim(method + " " + text));
    return replies_[method];
  }

  static const google::protobuf::MethodDescriptor& find_method(const std::string& name) {
    const auto* method =
        v1::RunRequest::descriptor()->file()->FindServiceByName("ClientService")->FindMethodByName(name);
    if (method == nullptr) throw std::runtime_error("no method " + name);
    return *method;
  }

  static std::unique_ptr<google::protobuf::Message> new_message(const google::protobuf::Descriptor* type) {
    return std::unique_ptr<google::protobuf::Message>(
        google::protobuf::MessageFactory::generated_factory()->GetPrototype(type)->New());
  }

  mutable std::mutex mutex_;
  std::map<std::string, std::string> replies_;
  core::Strings requests_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace sparkd::test
