#include "einkorn/store/network/transfer.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/text.h"
#include "einkorn/store/network/loop.h"

namespace einkorn::network {
namespace {

constexpr std::size_t most_error_bytes = 64 << 10;
constexpr std::size_t most_header_count = 1000;
constexpr double most_working_seconds = 3600;
// Below the size at which malloc maps fresh pages for each transfer.
constexpr long socket_read_bytes = 96 << 10;

bool is_lasting_fault(int code) {
  constexpr CURLcode lasting[] = {CURLE_UNSUPPORTED_PROTOCOL,
                                  CURLE_URL_MALFORMAT,
                                  CURLE_NOT_BUILT_IN,
                                  CURLE_OUT_OF_MEMORY,
                                  CURLE_PEER_FAILED_VERIFICATION,
                                  CURLE_SSL_CACERT_BADFILE,
                                  CURLE_SSL_ISSUER_ERROR};
  return std::ranges::count(lasting, code) > 0;
}

}  // namespace

Transfer::Transfer(Request request, EnvironmentPtr environment, double stall_seconds, Callback done)
    : request_(std::move(request)),
      environment_(std::move(environment)),
      stall_seconds_(stall_seconds),
      done_(std::move(done)) {
  static_assert(sizeof error_text_ >= CURL_ERROR_SIZE);
}

Transfer::~Transfer() {
  curl_easy_cleanup(handle_);
  curl_slist_free_all(header_lines_);
}

void* Transfer::begin(double now) {
  moved_at_ = now;
  handle_ = curl_easy_init();
  if (handle_ == nullptr) return nullptr;
  curl_easy_setopt(handle_, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle_, CURLOPT_ERRORBUFFER, error_text_);
  curl_easy_setopt(handle_, CURLOPT_BUFFERSIZE, socket_read_bytes);
  curl_easy_setopt(handle_, CURLOPT_USERAGENT, "einkorn");
  if (find_field(request_.headers, "accept-encoding").empty()) {
    header_lines_ = curl_slist_append(header_lines_, "Accept-Encoding: identity");
  }
  if (request_.method == "PUT" || request_.method == "POST") {
    curl_easy_setopt(handle_, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(handle_, CURLOPT_INFILESIZE_LARGE,
                     static_cast<curl_off_t>(total_size(request_.body)));
    header_lines_ = curl_slist_append(header_lines_, "Expect:");
  }
  if (request_.method == "HEAD") curl_easy_setopt(handle_, CURLOPT_NOBODY, 1L);
  curl_easy_setopt(handle_, CURLOPT_CUSTOMREQUEST, request_.method.c_str());
  for (const auto& [name, value] : request_.headers) {
    std::string line = value.empty() ? name + ";" : fmt::format("{}: {}", name, value);
    std::erase_if(line, [](char c) { return c == '\r' || c == '\n'; });
    header_lines_ = curl_slist_append(header_lines_, line.c_str());
  }
  curl_easy_setopt(handle_, CURLOPT_HTTPHEADER, header_lines_);
  set_route();
  set_callbacks();
  return handle_;
}

void Transfer::set_route() {
  curl_easy_setopt(handle_, CURLOPT_URL, request_.url.c_str());
  curl_easy_setopt(handle_, CURLOPT_PROTOCOLS_STR, "http,https");
  // "." and ".." mean nothing in a key.
  curl_easy_setopt(handle_, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(handle_, CURLOPT_TCP_KEEPALIVE, 1L);
  // Servers close idle connections, and a write on one that has just closed has an unknown outcome.
  curl_easy_setopt(handle_, CURLOPT_MAXAGE_CONN, 15L);
  const std::string proxy = request_.avoids_proxy ? "" : environment_->proxy_for(request_.url);
  curl_easy_setopt(handle_, CURLOPT_PROXY, proxy.c_str());
  curl_easy_setopt(handle_, CURLOPT_NOPROXY,
                   environment_->first_of({"no_proxy", "NO_PROXY"}).c_str());
  curl_easy_setopt(handle_, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  const std::string& file = environment_->ca_file();
  const std::string folder = environment_->ca_folder();
  if (file.empty() && folder.empty()) return;
  // libcurl parses a bundle only once if it is given no folder.
  for (const CURLoption option : {CURLOPT_CAINFO, CURLOPT_PROXY_CAINFO}) {
    curl_easy_setopt(handle_, option, file.empty() ? nullptr : file.c_str());
  }
  for (const CURLoption option : {CURLOPT_CAPATH, CURLOPT_PROXY_CAPATH}) {
    curl_easy_setopt(handle_, option, folder.empty() ? nullptr : folder.c_str());
  }
}

void Transfer::set_callbacks() {
  for (const CURLoption data : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_READDATA,
                                CURLOPT_SEEKDATA, CURLOPT_PREREQDATA}) {
    curl_easy_setopt(handle_, data, this);
  }
  const curl_write_callback header = [](char* data, std::size_t, std::size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    transfer.receive_header({data, size});
    return transfer.response_.headers.size() <= most_header_count ? size : 0;
  };
  const curl_write_callback body = [](char* data, std::size_t, std::size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      return transfer.receive_body({data, size}) ? size : 0;
    } catch (const std::exception&) {
      transfer.response_.fault = Fault::lasting;
      transfer.response_.fault_text = "there is no memory for the response";
      return std::size_t{0};
    }
  };
  const curl_read_callback upload = [](char* out, std::size_t, std::size_t room, void* self) {
    return static_cast<Transfer*>(self)->send_body(out, room);
  };
  const curl_seek_callback rewind = [](void* self, curl_off_t offset, int origin) {
    auto& transfer = *static_cast<Transfer*>(self);
    transfer.part_ = transfer.sent_of_part_ = 0;
    return offset == 0 && origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_FAIL;
  };
  // libcurl sends a request again by itself if a connection that it reused closes with no reply.
  const curl_prereq_callback count = [](void* self, char*, char*, int, int) {
    ++static_cast<Transfer*>(self)->response_.times_sent;
    return CURL_PREREQFUNC_OK;
  };
  const curl_sockopt_callback close_on_exec = [](void*, curl_socket_t socket, curlsocktype) {
    ::fcntl(socket, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
  };
  curl_easy_setopt(handle_, CURLOPT_HEADERFUNCTION, header);
  curl_easy_setopt(handle_, CURLOPT_WRITEFUNCTION, body);
  curl_easy_setopt(handle_, CURLOPT_READFUNCTION, upload);
  curl_easy_setopt(handle_, CURLOPT_SEEKFUNCTION, rewind);
  curl_easy_setopt(handle_, CURLOPT_PREREQFUNCTION, count);
  curl_easy_setopt(handle_, CURLOPT_SOCKOPTFUNCTION, close_on_exec);
}

void Transfer::receive_header(std::string_view line) {
  if (line.starts_with("HTTP/")) {
    const auto status = parse_count(line.substr(line.find(' ') + 1, 3));
    response_.status = static_cast<int>(status.value_or(0));
    response_.headers.clear();
    has_all_headers_ = false;
  } else if (trim(line).empty()) {
    has_all_headers_ = response_.status >= 200;
    if (has_all_headers_) moved_ += 1024;
  } else if (auto field = parse_field(line)) {
    const auto same =
        std::ranges::find(response_.headers, field->first, &Fields::value_type::first);
    if (same == response_.headers.end()) {
      response_.headers.push_back(std::move(*field));
    } else if (same->second != field->second) {
      same->second += ", " + field->second;
    }
  }
}

bool Transfer::receive_body(std::string_view bytes) {
  note_moved(bytes.size());
  const std::uint64_t most = response_.succeeded() ? request_.most_bytes : most_error_bytes;
  if (!response_.succeeded() && received_ + bytes.size() > most) {
    bytes = bytes.substr(0, most - received_);
    response_.too_large = true;
  }
  const std::uint64_t needed = received_ + bytes.size();
  if (needed > response_.body.size()) {
    const std::uint64_t claimed = parse_count(response_.header("content-length")).value_or(0);
    if (response_.succeeded() && std::max(needed, claimed) > most) {
      response_.too_large = true;
      received_ = 0;
      return false;
    }
    Buffer larger = Buffer::allocate(std::min(most, claimed >= needed ? claimed : 2 * needed));
    std::copy_n(response_.body.data(), received_, larger.data());
    response_.body = std::move(larger);
  }
  std::ranges::copy(bytes, reinterpret_cast<char*>(response_.body.data()) + received_);
  received_ = needed;
  return !response_.too_large;
}

std::size_t Transfer::send_body(char* out, std::size_t room) {
  std::size_t filled = 0;
  while (filled < room && part_ < request_.body.size()) {
    const std::string_view part = request_.body[part_].view();
    const std::size_t copied = part.copy(out + filled, room - filled, sent_of_part_);
    filled += copied;
    sent_of_part_ += copied;
    if (sent_of_part_ < part.size()) continue;
    ++part_;
    sent_of_part_ = 0;
  }
  note_moved(filled);
  return filled;
}

void Transfer::note_moved(std::size_t bytes) {
  moved_ += bytes;
  const double now = steady_seconds();
  if (!first_moved_at_) first_moved_at_ = now;
  response_.moving_seconds = now - *first_moved_at_;
}

bool Transfer::has_stalled(double now) {
  const bool is_working = request_.is_kept_alive && response_.moving_seconds < most_working_seconds;
  if (moved_ >= (is_working ? 1 : 1024)) {
    moved_ = 0;
    moved_at_ = now;
  }
  if (now - moved_at_ < stall_seconds_) return false;
  response_.fault = Fault::stalled;
  response_.fault_text = fmt::format("the server was silent for {:.3g} s", stall_seconds_);
  return true;
}

std::function<void()> Transfer::end(int code) {
  if (code == CURLE_OK && !has_all_headers_) code = CURLE_GOT_NOTHING;
  if (code != CURLE_OK && !response_.too_large && response_.fault == Fault::none) {
    response_.fault = is_lasting_fault(code) ? Fault::lasting : Fault::broken;
    response_.fault_text =
        error_text_[0] != '\0' ? error_text_ : curl_easy_strerror(static_cast<CURLcode>(code));
  }
  response_.body = response_.body.slice(0, received_);
  // The body goes along so that its owners, like the callback's, are dropped without the lock.
  return [done = std::move(done_), response = std::move(response_),
          body = std::move(request_.body)]() mutable { done(std::move(response)); };
}

}  // namespace einkorn::network
