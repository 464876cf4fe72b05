#pragma once

#include <chrono>
#include <memory>

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/sync_stream.h>

#include "core/model/fault.h"
#include "core/text/text.h"
#include "daemon/api/servers.h"

// What both services need of gRPC.
namespace sparkd::daemon {

inline grpc::Status to_status(const Error& error) {
  const auto code = error.kind == Error::Kind::kBadInput      ? grpc::INVALID_ARGUMENT
                    : error.kind == Error::Kind::kUnavailable ? grpc::UNAVAILABLE
                                                              : grpc::FAILED_PRECONDITION;
  // The details travel in a header, and headers are limited to 8 KiB.
  constexpr size_t kLongestPart = 900;
  Error brief{error.kind, error.cause.substr(0, kLongestPart), error.place.substr(0, kLongestPart),
              error.remedy.substr(0, kLongestPart)};
  return {code, core::printable(brief.cause).substr(0, kLongestPart), core::to_fault(brief).SerializeAsString()};
}

inline grpc::Status to_status(const Result<>& result) {
  return result ? grpc::Status::OK : to_status(result.error());
}

template <typename Reply>
grpc::Status answer(Result<Reply> result, Reply* reply) {
  if (!result) return to_status(result.error());
  *reply = *std::move(result);
  return grpc::Status::OK;
}

inline grpc::Status send_blob(const Controller& controller, const std::string& digest,
                              grpc::ServerWriter<v1::Chunk>& writer) {
  const Result<std::string> content = controller.blobs.get(digest);
  if (!content) return to_status(content.error());
  v1::Chunk chunk;
  for (size_t at = 0; at < content->size(); at += platform::kMiB) {
    chunk.set_data(content->substr(at, platform::kMiB));
    if (!writer.Write(chunk)) break;
  }
  return grpc::Status::OK;
}

// A service and the server that offers it.
template <typename Service>
class ServiceServer final : public RpcServer {
 public:
  explicit ServiceServer(Controller& controller) : service_(controller) {}
  ~ServiceServer() override {
    if (server_) server_->Shutdown(std::chrono::system_clock::now());
  }

  bool start(grpc::ServerBuilder& builder) {
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // It would hide a busy port.
    builder.RegisterService(&service_);
    server_ = builder.BuildAndStart();
    return server_ != nullptr;
  }

 private:
  Service service_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace sparkd::daemon
