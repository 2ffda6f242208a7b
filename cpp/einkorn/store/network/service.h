// A server as its client knows it: where it is, how to prove who asks, and what its errors mean.
// This base speaks plain HTTP. It is shared by threads, and its methods run on the loop's.
#pragma once

#include <any>
#include <functional>
#include <memory>
#include <string>

#include "einkorn/base/future.h"
#include "einkorn/store/network/credentials.h"
#include "einkorn/store/network/environment.h"
#include "einkorn/store/network/message.h"
#include "einkorn/store/network/options.h"

namespace einkorn::network {

// A response that was no success.
struct Refusal {
  std::string message{};
  bool is_passing = false;
  // Whether the server cannot have carried out the request.
  bool is_certain = true;
  // Whether other credentials might be accepted.
  bool blames_credentials = false;
};

// What an interpreter throws for a response that another try may improve.
class PassingError : public IoError {
 public:
  using IoError::IoError;
};

// What an interpreter returns to have the request, which it has changed, sent again.
struct SendAgain {};

// Turns a response into the result, on the loop's thread. Returns nothing to leave the response to
// Service::refusal(). It is given neither faults nor redirects.
using Interpreter = std::function<std::any(Request&, const Response&)>;

class Service : public std::enable_shared_from_this<Service> {
 public:
  // With its defaults filled in.
  struct Policy {
    int most_requests;
    int most_retries;
    double first_delay;
    double longest_delay;
    double stall;
    double deadline;
    // The deadline while no connection to the origin has ever been made.
    double first_contact;
  };

  Service(std::string origin, RequestOptions options, EnvironmentPtr environment,
          std::shared_ptr<CredentialCache> credentials = nullptr);
  virtual ~Service() = default;

  // Sends the request until the interpreter has a T, the failure is lasting, or the deadline has
  // passed. Cancelling the result drops the request.
  template <typename T>
  Future<T> start(Request request, Interpreter interpreter) const {
    const Future<T> result;
    start_call(std::move(request), std::move(interpreter), result.state());
    return result;
  }
  // Waits for a response that succeeded, or that has one of the `tolerated` statuses.
  Response send(Request request, std::vector<int> tolerated = {}) const;
  // Sends a request whose result nobody waits for. An exit waits for it a little.
  void send_and_forget(Request request) const;

  // Only requests to this origin are authorized.
  virtual std::string origin() const { return origin_; }
  virtual void authorize(Request& /*request*/, const Credentials& /*credentials*/) const {}
  // Learns from the response to `sent`. True if the request should now be sent again at once.
  virtual bool adapt(const Request& /*sent*/, const Response& /*response*/) const { return false; }
  virtual Refusal refusal(const Response& response) const;

  const Policy& policy() const { return policy_; }
  const RequestOptions& options() const { return options_; }
  const EnvironmentPtr& environment() const { return environment_; }
  // Null if the service needs none.
  const std::shared_ptr<CredentialCache>& credentials() const { return credentials_; }

 private:
  void start_call(Request request, Interpreter interpreter,
                  const std::shared_ptr<FutureState>& result) const;

  std::string origin_;
  RequestOptions options_;
  EnvironmentPtr environment_;
  std::shared_ptr<CredentialCache> credentials_;
  Policy policy_;
};
using ServicePtr = std::shared_ptr<const Service>;

}  // namespace einkorn::network
