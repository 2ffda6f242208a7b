#include "einkorn/store/transaction/transaction.h"

#include <fmt/core.h>

#include "einkorn/base/blame.h"
#include "einkorn/base/entropy.h"
#include "einkorn/base/interpreter.h"
#include "einkorn/base/threads.h"
#include "einkorn/store/transaction/commit.h"

namespace einkorn {
namespace {

std::exception_ptr abort_error() {
  return std::make_exception_ptr(CancelledError("the transaction was aborted"));
}

bool are_current(std::span<const Condition> conditions) {
  try {
    check_conditions(conditions);
    return true;
  } catch (const StaleReadError&) {
    return false;
  }
}

}  // namespace

Transaction::~Transaction() {
  if (process_ == fork_generation() && is_open()) future_.state()->set_error(abort_error());
}

void Transaction::refuse_use() const {
  if (process_ != fork_generation()) {
    throw InvalidArgumentError(
        "the transaction belongs to the process that this one was forked from");
  }
  throw InvalidArgumentError(is_aborted() ? "the transaction is not open: it was aborted"
                                          : "the transaction is not open: its commit has started");
}

const Future<Done>& Transaction::commit() {
  if (process_ != fork_generation()) refuse_use();
  {
    const std::lock_guard lock(mutex_);
    if (!is_open()) return future_;
    state_ = State::closing;
    ++operations_;
  }
  end_operation();
  return future_;
}

void Transaction::abort() {
  State expected = State::open;
  if (process_ != fork_generation() || !state_.compare_exchange_strong(expected, State::aborted)) {
    return;
  }
  changes_.clear();
  future_.state()->set_error(abort_error());
}

std::shared_ptr<void> Transaction::begin_operation() {
  if (process_ != fork_generation()) refuse_use();
  {
    const std::lock_guard lock(mutex_);
    if (!is_open()) refuse_use();
    ++operations_;
  }
  // If there is no memory for the handle, the operation ends at once, and that takes the lock.
  return {this, [self = shared_from_this()](void*) { self->end_operation(); }};
}

void Transaction::end_operation() {
  if (process_ != fork_generation()) return;
  {
    const std::lock_guard lock(mutex_);
    if (--operations_ > 0 || state_ != State::closing) return;
    state_ = State::committing;
  }
  post_elastic([self = shared_from_this()] { self->run_commit(); });
}

HeldChanges& Transaction::changes() {
  if (process_ != fork_generation() || (!is_open() && state_ != State::closing)) refuse_use();
  return changes_;
}

void Transaction::change(const std::function<void(HeldChanges&)>& work) {
  // The commit must not begin halfway.
  {
    const std::lock_guard lock(mutex_);
    changes();
    ++operations_;
  }
  const std::shared_ptr<void> running(this, [this](void*) { end_operation(); });
  try {
    work(changes_);
  } catch (...) {
    fail(capture_error());
    throw;
  }
}

void Transaction::fail(std::exception_ptr error) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = std::move(error);
}

void Transaction::after_commit(const std::string& name, std::function<void()> callback) {
  const std::lock_guard lock(mutex_);
  callbacks_[name].swap(callback);
}

std::shared_ptr<const void> Transaction::share(
    const std::shared_ptr<const void>& owner,
    const std::function<std::shared_ptr<const void>()>& make) {
  const auto known = [&](const std::shared_ptr<const void>& made) {
    const std::lock_guard lock(mutex_);
    std::weak_ptr<const void>& kept = shared_[owner];
    if (std::shared_ptr<const void> alive = kept.lock()) return alive;
    kept = made;
    return made;
  };
  const std::shared_ptr<const void> found = known(nullptr);
  return found ? found : known(make());
}

void Transaction::run_commit() {
  std::exception_ptr error = failure_;
  try {
    if (!error) {
      CommitPlan plan = changes_.plan();
      // Most conflicts show here, before anything is staged. For a transaction that only reads,
      // this is the commit: what has not changed since it was read was all true at once.
      if (plan.changes.size() != 1 || !plan.conditions.empty()) {
        check_conditions(changes_.conditions(true));
      }
      commit_plan(std::move(plan));
    }
  } catch (...) {
    error = capture_error();
  }
  changes_.clear();
  for (const auto& [name, callback] : std::exchange(callbacks_, {})) {
    try {
      callback();
    } catch (const std::exception&) {
      // It only refreshes what this process remembers, and the commit stands.
      continue;
    }
  }
  unlock_interpreter();
  if (error) future_.state()->set_error(error);
  future_.state()->set_value(Done());
}

std::optional<std::string> Transaction::attempt(
    const std::function<void(const TransactionPtr&)>& function) {
  try {
    function(shared_from_this());
  } catch (...) {
    const std::exception_ptr error = capture_error();
    unlock_interpreter();
    const std::vector<Condition> read = changes_.conditions(true);
    const bool was_open = is_open();
    abort();
    // A function that has seen two commits' data may fail in any way.
    if (was_open && !is_interrupt(error) && (changes_.is_stale() || !are_current(read))) {
      return "what it read was changed by another writer";
    }
    std::rethrow_exception(error);
  }
  try {
    commit().get();
    return std::nullopt;
  } catch (const StaleReadError& error) {
    return error.what();
  }
}

void check_rebinding(const TransactionPtr& current) {
  if (current && !current->commit_started()) {
    throw InvalidArgumentError("it is in a transaction already, which has not been committed");
  }
}

void transact(const std::function<void(const TransactionPtr&)>& function, int max_attempts) {
  for (int attempts = 1;; back_off(2 + attempts++)) {
    const TransactionOptions options{.atomic = true, .repeatable_read = true};
    const auto conflict = std::make_shared<Transaction>(options)->attempt(function);
    if (!conflict) return;
    if (attempts >= max_attempts) {
      throw ConflictError(
          fmt::format("the transaction met a conflict in each of {} attempts; in the last, {}",
                      attempts, *conflict));
    }
  }
}

}  // namespace einkorn
