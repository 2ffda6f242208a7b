#include "einkorn/pipeline/core/user_op.h"

#include <new>

#include "einkorn/base/blame.h"
#include "einkorn/base/error.h"

namespace einkorn {

void UserOp::apply(Element& element, OpContext& context) const {
  try {
    run(element, context);
  } catch (const Error& error) {
    throw_error(error.kind(), name_ + ": " + error.what());
  } catch (const InterpreterError&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw InvalidArgumentError(name_ + ": " + error.what());
  } catch (...) {
    capture_error();
    throw InvalidArgumentError(name_ + ": it threw something that is not a std::exception");
  }
}

void UserOp::identify(std::string name, std::optional<Dict> parameters) {
  name_ = std::move(name);
  parameters_ = std::move(parameters);
}

void Map::run(Element& element, OpContext& context) const {
  element = map(std::move(element), context);
}

void RandomMap::run(Element& element, OpContext& context) const {
  element = random_map(std::move(element), context.random(0), context);
}

void Filter::run(Element& element, OpContext& context) const {
  if (filter(element)) return;
  element = {};
  context.drop();
}

void FlatMap::run(Element& element, OpContext& /*context*/) const {
  element = List{flat_map(std::move(element))};
}

}  // namespace einkorn
