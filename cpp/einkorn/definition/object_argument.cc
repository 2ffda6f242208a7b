#include "einkorn/definition/object_argument.h"

namespace einkorn {
namespace {

struct HeldArgument final : Opaque {
  explicit HeldArgument(ObjectArgument held) : argument(std::move(held)) {}

  bool open(Element& /*native*/) const override { return false; }
  bool coerce(Element& /*native*/) const override { return false; }
  std::size_t bytes() const override { return 0; }
  std::string type_name() const override { return "ObjectArgument"; }

  ObjectArgument argument;
};

}  // namespace

const ObjectArgument* ObjectArgument::in(const Element& value) {
  const auto* opaque = value.get<OpaquePtr>();
  const auto* held = opaque != nullptr ? dynamic_cast<const HeldArgument*>(opaque->get()) : nullptr;
  return held != nullptr ? &held->argument : nullptr;
}

Element ObjectArgument::as_element() const {
  return OpaquePtr(std::make_shared<HeldArgument>(*this));
}

}  // namespace einkorn
