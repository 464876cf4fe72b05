#pragma once

#include <grpcpp/server_builder.h>
#include <grpcpp/support/sync_stream.h>

#include "core/model/fault.h"
#include "core/text/text.h"
#include "daemon/api/servers.h"

// The gRPC plumbing that both services share: errors as statuses, files as chunks, and the server. Any thread.
namespace sparkd::daemon {

inline grpc::Status to_status(const Error& error) {
  const auto code = error.kind == Error::Kind::kBadInput      ? grpc::INVALID_ARGUMENT
                    : error.kind == Error::Kind::kUnavailable ? grpc::UNAVAILABLE
                                                              : grpc::FAILED_PRECONDITION;
  // The details travel in a header, and headers are limited to 8 KiB.
  constexpr size_t kMaxPartBytes = 900;
  Error brief{error.kind, error.cause.substr(0, kMaxPartBytes), error.place.substr(0, kMaxPartBytes),
              error.remedy.substr(0, kMaxPartBytes)};
  return {code, core::printable(brief.cause).substr(0, kMaxPartBytes), core::to_fault(brief).SerializeAsString()};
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

inline grpc::Status answer(const Result<>& result, v1::Empty* /*reply*/) {
  return to_status(result);
}

// Returns false once the client has gone.
inline bool write_chunk(grpc::ServerWriter<v1::Chunk>* writer, std::string_view data) {
  v1::Chunk chunk;
  chunk.set_data(std::string(data));
  return writer->Write(chunk);
}

inline grpc::Status send_blob(const platform::BlobStore& blobs, const std::string& digest,
                              grpc::ServerWriter<v1::Chunk>* writer) {
  const Result<std::string> content = blobs.get(digest);
  if (!content) return to_status(content.error());
  for (size_t at = 0; at < content->size(); at += platform::kMiB) {
    if (!write_chunk(writer, std::string_view(*content).substr(at, platform::kMiB))) break;
  }
  return grpc::Status::OK;
}

// Returns null if the server cannot listen.
inline std::unique_ptr<RpcServer> start_server(grpc::ServerBuilder& builder, std::unique_ptr<grpc::Service> service) {
  auto running = std::make_unique<RpcServer>();
  running->service = std::move(service);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Reuse would hide a busy port.
  running->server = builder.RegisterService(running->service.get()).BuildAndStart();
  return running->server ? std::move(running) : nullptr;
}

}  // namespace sparkd::daemon
