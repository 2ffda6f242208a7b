#include <fmt/core.h>

#include <algorithm>

#include "einkorn/array/data/selection.h"
#include "einkorn/array/views/views.h"
#include "einkorn/base/threads.h"
#include "einkorn/index/dim_expression.h"

namespace einkorn::arrays {
namespace {

// Adds boxes that make up `box` without `hole`, which lies in it.
void add_remainder(Box box, const Box& hole, std::vector<Box>& boxes) {
  for (std::size_t i = 0; i < box.size(); ++i) {
    for (const Interval side :
         {Interval{box[i].min, hole[i].min - 1}, Interval{hole[i].end(), box[i].max}}) {
      if (!side.empty()) boxes.emplace_back(box)[i] = side;
    }
    box[i] = hole[i];
  }
}

// Done when all the futures are, with the first error among them.
Future<Done> when_all(const std::vector<Future<Done>>& futures) {
  const Future<Done> all;
  const auto left = std::make_shared<std::atomic<std::size_t>>(futures.size());
  const auto states = std::make_shared<std::vector<Future<Done>>>(futures);
  for (const Future<Done>& future : futures) {
    future.state()->when_done([all, left, states] {
      if (--*left > 0) return;
      for (const Future<Done>& each : *states) {
        if (each.state()->error()) all.state()->set_error(each.state()->error());
      }
      all.state()->set_value(Done());
    });
  }
  return all;
}

class OverlayDriver final : public Driver {
 public:
  OverlayDriver(std::vector<Array> layers, Schema schema)
      : layers_(std::move(layers)), schema_(std::move(schema)), dtype_(layers_[0].dtype()) {
    for (const Array& layer : layers_) {
      for (const Dim& dim : layer.domain()) bounds_.push_back(dim.bounds);
    }
  }

  const DataType& dtype() const override { return dtype_; }
  IndexDomain domain() const override { return schema_.domain.value_or(IndexDomain()); }
  Schema schema() const override { return schema_; }

  Json spec(SpecDetail detail) const override {
    Json json = {{"driver", "stack"}, {"schema", schema_.to_json()}};
    json["schema"].erase("rank");
    json["schema"].erase("dtype");
    for (const Array& layer : layers_) json["layers"].push_back(layer.spec(detail));
    return json;
  }

  void read(const IndexTransform& transform, const NdArray& out,
            const FutureState* task) const override {
    const std::vector<Piece> pieces = split(transform, out);
    std::vector<ScopePtr> scopes;
    for (const Piece& piece : pieces) {
      if (pieces.size() > 1) piece.part.driver->add_scopes(scopes);
    }
    const auto read_piece = [&](std::size_t i) {
      const auto& [selection, part] = pieces[i];
      if (const std::optional<NdArray> view = selection.view_of(out))
        return part.read_into(*view, task);
      selection.scatter(part.read_now(Order::c, task), out);
    };
    read_isolated(scopes, [&] { blocking_for(pieces.size(), core_count(), read_piece); });
  }

  bool is_quick(const IndexTransform& transform) const override {
    const Box shown = transform.output_box();
    const std::vector<const Array*> met = layers_meeting(shown);
    if (met.size() != 1) return false;
    const Array& layer = *met[0];
    return intersect(shown, box_of(layer.domain())) == shown &&
           layer.driver->is_quick(substitute(layer.transform, transform));
  }

  Future<Done> write(const IndexTransform& transform, const NdArray& source) const override {
    std::vector<Future<Done>> commits;
    for (const auto& [selection, part] : split(transform, source)) {
      const std::optional<NdArray> view = selection.view_of(source);
      commits.push_back(
          part.driver->write(part.fixed_transform(), view ? *view : selection.gather(source)));
    }
    return when_all(commits);
  }

  void add_parts(const Box& box, std::vector<Part>& parts) const override {
    for (const Array* layer : layers_meeting(box)) {
      (*layer)[IndexTransform::identity(domain_of_box(intersect(box, box_of(layer->domain()))))]
          .add_parts(parts);
    }
  }

  void add_scopes(std::vector<ScopePtr>& scopes) const override {
    for (const Array& layer : layers_) layer.driver->add_scopes(scopes);
  }
  TransactionPtr transaction() const override { return layers_[0].driver->transaction(); }
  DriverPtr with_transaction(const TransactionPtr& transaction) const override {
    std::vector<Array> bound;
    for (const Array& layer : layers_) bound.push_back(layer.with_transaction(transaction));
    return std::make_shared<OverlayDriver>(std::move(bound), schema_);
  }

 private:
  struct Piece {
    Selection selection;
    Array part;
  };

  std::vector<const Array*> layers_meeting(const Box& box) const {
    std::vector<const Array*> met;
    const Interval* sides = bounds_.data();
    for (const Array& layer : layers_) {
      std::size_t i = 0;
      while (i < box.size() &&
             std::max(box[i].min, sides[i].min) <= std::min(box[i].max, sides[i].max))
        ++i;
      if (i == box.size()) met.push_back(&layer);
      sides += box.size();
    }
    return met;
  }

  std::vector<Piece> split(const IndexTransform& transform, const NdArray& memory) const {
    const Selection whole(transform, memory.strides);
    std::vector<Piece> pieces;
    std::vector<Box> open{whole.bounds()};
    const std::vector<const Array*> met = layers_meeting(open[0]);
    for (auto layer = met.rbegin(); layer != met.rend() && !open.empty(); ++layer) {
      for (Box& box : std::exchange(open, {})) {
        const Box shared = intersect(box, box_of((*layer)->domain()));
        if (std::ranges::any_of(shared, &Interval::empty)) {
          open.push_back(std::move(box));
          continue;
        }
        if (const auto part = whole.within(shared))
          pieces.push_back({*part, (**layer)[part->transform()]});
        add_remainder(box, shared, open);
      }
    }
    for (const Box& box : open) {
      if (whole.within(box)) {
        throw OutOfRangeError(fmt::format("no layer covers {}", domain_text(domain_of_box(box))));
      }
    }
    return pieces;
  }

  std::vector<Array> layers_;
  std::vector<Interval> bounds_;  // Each layer's, side by side, so that many are soon passed over.
  Schema schema_;
  DataType dtype_;
};

void fix_layer_bounds(std::vector<Array>& layers) {
  if (layers.empty()) throw InvalidArgumentError("there must be at least one layer");
  for (Array& layer : layers) {
    for (Dim& dim : layer.transform.domain) dim.implicit_lower = dim.implicit_upper = false;
  }
}

}  // namespace

Array overlay(std::vector<Array> layers, const Schema& wanted) {
  fix_layer_bounds(layers);
  if (wanted.codec || wanted.fill_value)
    throw InvalidArgumentError("layers have no joint codec or fill value");
  Schema schema = wanted;
  IndexDomain hull = layers[0].domain();
  std::vector<std::optional<Unit>> units(hull.size());
  std::vector<bool> disputed(hull.size());
  for (const Array& layer : layers) {
    if (layer.driver->transaction() != layers[0].driver->transaction()) {
      throw InvalidArgumentError("the layers must all be in one transaction, or in none");
    }
    Schema own;
    own.rank = layer.transform.rank();
    own.dtype = layer.dtype();
    schema.merge(own);
    const Schema full = layer.schema();
    for (std::size_t i = 0; i < hull.size(); ++i) {
      hull[i] = hull[i].hull(layer.domain()[i]);
      if (i >= full.units.size() || !full.units[i]) continue;
      disputed[i] = disputed[i] || (units[i] && units[i] != full.units[i]);
      units[i] = full.units[i];
    }
  }
  schema.units.resize(hull.size());
  for (std::size_t i = 0; i < hull.size(); ++i) {
    if (!schema.units[i] && !disputed[i]) schema.units[i] = units[i];
    if (!wanted.domain) continue;
    const Dim& given = (*wanted.domain)[i];
    if (!given.implicit_lower || given.bounds.min != -infinity)
      hull[i].bounds.min = given.bounds.min;
    if (!given.implicit_upper || given.bounds.max != infinity)
      hull[i].bounds.max = given.bounds.max;
    hull[i].bounds = Interval::closed(hull[i].bounds.min, hull[i].bounds.max);
    hull[i].label = hull[i].hull(given).label;
  }
  check_domain(hull);
  schema.set_domain(hull);
  const bool readable = std::ranges::all_of(layers, &Array::readable);
  const bool writable = std::ranges::all_of(layers, &Array::writable);
  return Array::of(std::make_shared<OverlayDriver>(std::move(layers), schema), readable, writable);
}

Array stack(std::vector<Array> layers, Index axis, const Schema& schema) {
  fix_layer_bounds(layers);
  Index position = 0;
  for (Array& layer : layers) {
    const Selected widened =
        select_and_index(layer.transform, {axis}, {{NewAxis()}, IndexMode::numpy, true});
    layer.transform = translate(widened, std::optional(position++), Translation::to).transform;
  }
  return overlay(std::move(layers), schema);
}

Array concat(std::vector<Array> layers, const std::variant<Index, std::string>& axis,
             const Schema& schema) {
  fix_layer_bounds(layers);
  IndexDomain labels = layers[0].domain();
  for (const Array& layer : layers) {
    if (layer.transform.rank() != labels.size())
      throw InvalidArgumentError("the layers must have one rank");
    for (std::size_t i = 0; i < labels.size(); ++i) labels[i] = labels[i].hull(layer.domain()[i]);
  }
  const Dims dims =
      select_dims(labels, {std::visit([](const auto& dim) { return DimSpec(dim); }, axis)});
  Index position = layers[0].domain()[dims[0]].bounds.min;
  for (Array& layer : layers) {
    layer.transform =
        translate({layer.transform, dims}, std::optional(position), Translation::to).transform;
    position = layer.domain()[dims[0]].bounds.end();
  }
  return overlay(std::move(layers), schema);
}

}  // namespace einkorn::arrays
