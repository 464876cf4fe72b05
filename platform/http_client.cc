#include "platform/http_client.h"

#include <curl/curl.h>

#include <array>
#include <memory>

namespace sparkd::platform {
namespace {

constexpr size_t kLargestBody = size_t{16} << 20U;

struct Transfer {
  const HttpRequest* request;
  CURL* easy;
  HttpReply reply;
  bool ended_by_reader = false;
};

size_t receive(char* data, size_t /*one*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  curl_easy_getinfo(transfer.easy, CURLINFO_RESPONSE_CODE, &transfer.reply.status);
  if (transfer.request->on_data && transfer.reply.ok()) {
    transfer.ended_by_reader = !transfer.request->on_data({data, size});
    return transfer.ended_by_reader ? 0 : size;
  }
  transfer.reply.body.append(data, size);
  return transfer.reply.body.size() > kLargestBody ? 0 : size;
}

// The multi interface, because only it can be woken the moment a stop is requested.
CURLcode perform(CURL* easy, const std::stop_token& stop) {
  const std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi(curl_multi_init(), curl_multi_cleanup);
  const std::stop_callback on_stop(stop, [&] { curl_multi_wakeup(multi.get()); });
  curl_multi_add_handle(multi.get(), easy);
  int running = 1;
  while (!stop.stop_requested() && curl_multi_perform(multi.get(), &running) == CURLM_OK && running > 0) {
    curl_multi_poll(multi.get(), nullptr, 0, 60'000, nullptr);
  }
  int left = 0;
  const CURLMsg* message = curl_multi_info_read(multi.get(), &left);
  const CURLcode code = message != nullptr ? message->data.result : CURLE_ABORTED_BY_CALLBACK;
  curl_multi_remove_handle(multi.get(), easy);
  return code;
}

}  // namespace

Result<HttpReply> http(const HttpRequest& request, const std::stop_token& stop) {
  [[maybe_unused]] static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  curl_slist* list = curl_slist_append(nullptr, "Expect:");
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(list, curl_slist_free_all);
  for (const std::string& header : request.headers) curl_slist_append(list, header.c_str());
  std::array<char, CURL_ERROR_SIZE> why{};
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* easy = handle.get();
  Transfer transfer{&request, easy};

  curl_easy_setopt(easy, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (request.method == "POST") {
    curl_slist_append(list, "Content-Type: application/json");
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request.json.c_str());
  }
  if (!request.unix_socket.empty()) curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, request.unix_socket.c_str());
  curl_easy_setopt(easy, CURLOPT_HTTPHEADER, list);
  if (!request.remote) curl_easy_setopt(easy, CURLOPT_PROXY, "");
  curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, request.remote ? 1L : 0L);
  curl_easy_setopt(easy, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(easy, CURLOPT_REDIR_PROTOCOLS_STR, request.url.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, request.remote ? 10'000L : 3000L);
  curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, static_cast<long>(request.timeout.count()));
  curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, why.data());
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, &transfer);

  const CURLcode code = perform(easy, stop);
  if (code != CURLE_OK && !transfer.ended_by_reader) {
    return unavailable(why[0] != 0 && code != CURLE_COULDNT_CONNECT ? why.data() : curl_easy_strerror(code));
  }
  curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &transfer.reply.status);
  return std::move(transfer.reply);
}

std::string url_escape(std::string_view text) {
  if (text.empty()) return {};
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return escaped.get();
}

}  // namespace sparkd::platform
