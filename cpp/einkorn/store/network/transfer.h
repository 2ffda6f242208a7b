// One sending of a request by libcurl, and the response as it arrives. Only the loop's thread may
// use one, and only while it holds lock_libraries().
#pragma once

#include <functional>

#include "einkorn/store/network/environment.h"
#include "einkorn/store/network/message.h"

struct curl_slist;

namespace einkorn::network {

class Transfer {
 public:
  using Callback = std::function<void(Response)>;

  // It has stalled once it moves less than a kilobyte in `stall_seconds`.
  Transfer(Request request, EnvironmentPtr environment, double stall_seconds, Callback done);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer();

  // Returns the easy handle, or null if there is no memory for one.
  void* begin(double now);
  void* handle() const { return handle_; }
  bool has_stalled(double now);
  // Takes libcurl's result, and returns the call of the callback, to be made without the lock.
  std::function<void()> end(int code);

 private:
  void set_route();
  void set_callbacks();
  void receive_header(std::string_view line);
  bool receive_body(std::string_view bytes);
  std::size_t send_body(char* out, std::size_t room);
  void note_moved(std::size_t bytes);

  Request request_;
  EnvironmentPtr environment_;
  double stall_seconds_;
  Callback done_;

  void* handle_ = nullptr;
  curl_slist* header_lines_ = nullptr;
  char error_text_[256] = {};
  Response response_;
  bool has_all_headers_ = false;
  std::size_t received_ = 0;
  std::size_t part_ = 0;
  std::size_t sent_of_part_ = 0;
  std::uint64_t moved_ = 0;  // Bytes in either direction since `moved_at_`.
  double moved_at_ = 0;
  std::optional<double> first_moved_at_;
};

}  // namespace einkorn::network
