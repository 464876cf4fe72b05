#include "platform/http_client.h"

#include <curl/curl.h>
#include <boost/algorithm/string/case_conv.hpp>

#include <algorithm>
#include <array>
#include <memory>

#include "platform/process.h"

namespace sparkd::platform {
namespace {

constexpr size_t kMaxBodyBytes = size_t{16} << 20U;
constexpr long kBulkBuffer = 262'144;

struct Transfer {
  const HttpRequest* request;
  CURL* easy;
  HttpReply reply;
  bool ended_by_reader = false;
  bool begun = false;
};

// Copies the status and the headers of the latest response.
void read_head(Transfer& transfer) {
  curl_easy_getinfo(transfer.easy, CURLINFO_RESPONSE_CODE, &transfer.reply.status);
  for (curl_header* it = nullptr; (it = curl_easy_nextheader(transfer.easy, CURLH_HEADER, -1, it)) != nullptr;)
    transfer.reply.headers[boost::algorithm::to_lower_copy(std::string(it->name))] = it->value;
}

size_t receive(char* data, size_t /*one*/, size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  const bool first = !std::exchange(transfer.begun, true);
  if (first) read_head(transfer);
  if (transfer.request->on_data && transfer.reply.ok()) {
    transfer.ended_by_reader = (first && transfer.request->on_head && !transfer.request->on_head(transfer.reply)) ||
                               !transfer.request->on_data({data, size});
    return transfer.ended_by_reader ? 0 : size;
  }
  transfer.reply.body.append(data, size);
  return transfer.reply.body.size() > kMaxBodyBytes ? 0 : size;
}

size_t give(char* data, size_t /*one*/, size_t size, void* context) {
  return static_cast<Transfer*>(context)->request->upload({data, size}).value_or(CURL_READFUNC_ABORT);
}

curl_mime* make_form(CURL* easy, const std::vector<FormField>& fields) {
  curl_mime* form = curl_mime_init(easy);
  for (const FormField& field : fields) {
    curl_mimepart* part = curl_mime_addpart(form);
    curl_mime_name(part, field.name.c_str());
    curl_mime_data(part, field.value.data(), field.value.size());
    if (!field.file_name.empty()) curl_mime_filename(part, field.file_name.c_str());
    if (!field.content_type.empty()) curl_mime_type(part, field.content_type.c_str());
  }
  return form;
}

// The variables are those that the Hub's own client reads.
void set_up_remote(CURL* easy) {
  for (const char* variable : {"REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const auto file = environment_variable(variable)) curl_easy_setopt(easy, CURLOPT_CAINFO, file->c_str());
  }
  curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, 60L);
  curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
}

// Uses the multi interface, because only that can be woken the moment a stop is requested.
CURLcode perform(CURL* easy, const HttpConnection& connection, const std::stop_token& stop) {
  CURLM* multi = connection.multi();
  const std::stop_callback on_stop(stop, [&] { curl_multi_wakeup(multi); });
  curl_multi_add_handle(multi, easy);
  int running = 1;
  while (!stop.stop_requested() && curl_multi_perform(multi, &running) == CURLM_OK && running > 0) {
    curl_multi_poll(multi, nullptr, 0, 60'000, nullptr);
  }
  int left = 0;
  const CURLMsg* message = curl_multi_info_read(multi, &left);
  const CURLcode code = message != nullptr ? message->data.result : CURLE_ABORTED_BY_CALLBACK;
  curl_multi_remove_handle(multi, easy);
  return code;
}

}  // namespace

HttpConnection::HttpConnection() {
  [[maybe_unused]] static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  multi_.reset(curl_multi_init(), curl_multi_cleanup);
}

Result<HttpReply> http(const HttpRequest& request, const std::stop_token& stop) {
  const HttpConnection connection = request.connection != nullptr ? *request.connection : HttpConnection();
  curl_slist* list = curl_slist_append(nullptr, "Expect:");
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(list, curl_slist_free_all);
  for (const std::string& header : request.headers) curl_slist_append(list, header.c_str());
  std::array<char, CURL_ERROR_SIZE> why{};
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* easy = handle.get();
  Transfer transfer{&request, easy};

  curl_easy_setopt(easy, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (request.remote) set_up_remote(easy);
  const std::unique_ptr<curl_mime, decltype(&curl_mime_free)> form(make_form(easy, request.form), curl_mime_free);
  if (!request.form.empty()) {
    curl_easy_setopt(easy, CURLOPT_MIMEPOST, form.get());
  } else if (request.upload) {
    curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, kBulkBuffer);
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, give);
    curl_easy_setopt(easy, CURLOPT_READDATA, &transfer);
  } else if (request.method == "POST") {
    if (std::ranges::none_of(request.headers, [](const std::string& it) { return it.starts_with("Content-Type:"); }))
      curl_slist_append(list, "Content-Type: application/json");
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request.body.data());
  }
  if (!request.unix_socket.empty()) curl_easy_setopt(easy, CURLOPT_UNIX_SOCKET_PATH, request.unix_socket.c_str());
  curl_easy_setopt(easy, CURLOPT_HTTPHEADER, list);
  if (!request.remote) curl_easy_setopt(easy, CURLOPT_PROXY, "");
  curl_easy_setopt(easy, CURLOPT_FOLLOWLOCATION, request.remote && request.follow ? 1L : 0L);
  curl_easy_setopt(easy, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(easy, CURLOPT_REDIR_PROTOCOLS_STR, request.url.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, request.remote ? 10'000L : 3000L);
  curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, static_cast<long>(request.timeout.count()));
  curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, why.data());
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, &transfer);
  if (request.on_head) curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, kBulkBuffer);

  const CURLcode code = perform(easy, connection, stop);
  if (code != CURLE_OK && !transfer.ended_by_reader) {
    return unavailable(why[0] != 0 && code != CURLE_COULDNT_CONNECT ? why.data() : curl_easy_strerror(code));
  }
  read_head(transfer);
  const char* redirect = nullptr;
  curl_easy_getinfo(easy, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) transfer.reply.redirect = redirect;
  return std::move(transfer.reply);
}

std::string url_escape(std::string_view text) {
  if (text.empty()) return {};
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return escaped.get();
}

}  // namespace sparkd::platform
