#include "einkorn/record/tar/samples.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/base/text.h"

namespace einkorn::tar {

std::optional<MemberName> MemberName::of(std::string_view path) {
  const std::size_t last = path.rfind('/') + 1;
  const std::size_t dot = path.find('.', last);
  if (dot == path.npos || dot == last) return std::nullopt;
  if (path.starts_with("__")) {
    const std::string_view top = path.substr(0, path.find('/'));
    if (top.size() >= 4 && top.ends_with("__")) return std::nullopt;
  }
  return MemberName{path.substr(0, dot), lower_case(path.substr(dot + 1))};
}

SampleBuilder::SampleBuilder(std::optional<std::vector<std::string>> fields)
    : has_fixed_fields_(fields.has_value()) {
  for (const std::string& field : fields.value_or(std::vector<std::string>())) {
    if (std::ranges::count(names_, lower_case(field)) == 0) names_.push_back(lower_case(field));
  }
}

bool SampleBuilder::wants(const std::string& field) const {
  return !has_fixed_fields_ || std::ranges::count(names_, field) > 0;
}

void SampleBuilder::begin(std::string_view key) {
  if (!has_fixed_fields_) names_.resize(1);
  values_.clear();
  values_.reserve(last_keys_ ? last_keys_->size() : 1);
  values_.resize(names_.size());
  Buffer text = memory_.allocate(key.size());
  key.copy(reinterpret_cast<char*>(text.data()), key.size());
  values_[0] = String{std::move(text)};
  fault_.reset();
}

void SampleBuilder::add(const std::string& field, const Member& member, Input& input) {
  constexpr std::size_t most_fields = 4096;
  if (fault_ || !wants(field)) return;
  const auto place = static_cast<std::size_t>(std::ranges::find(names_, field) - names_.begin());
  if (place == names_.size()) {
    names_.push_back(field);
    values_.emplace_back();
  }
  if (!values_[place].is_none()) {
    fault_ = CorruptDataError(fmt::format("it has the member {} twice", quote(member.name)));
  } else if (member.is_link) {
    fault_ = UnsupportedError(quote(member.name) +
                              " is a hard link; make the tar with --hard-dereference");
  } else if (member.size > max_member_bytes) {
    fault_ = LimitExceededError(fmt::format("the member {} is over 4 GiB", quote(member.name)));
  } else if (!has_fixed_fields_ && place > most_fields) {
    fault_ = LimitExceededError(
        fmt::format("{} is one of over {} members", quote(member.name), most_fields));
  } else {
    values_[place] = Bytes{input.copy(member.size, memory_)};
  }
}

Element SampleBuilder::finish() {
  if (fault_) throw_error(fault_->kind(), fault_->what());
  if (!last_keys_ || *last_keys_ != names_) last_keys_ = make_keys(names_);
  return Dict{last_keys_, std::move(values_)};
}

IndexTable load_index(const std::shared_ptr<const PinnedFile>& file, const SampleBuilder& chosen,
                      IndexKey key) {
  const auto scan = [&](const Object& object) {
    if (codec_of(object) != StreamCodec::none) {
      throw UnsupportedError(
          "it is compressed, so it can only be read in order; stream it with "
          "WebDatasetIterDataset, or decompress it");
    }
    std::vector<std::uint64_t> bounds;
    Input input(file, 0);
    std::string sample;
    bool has_wanted = false;
    for (Member member; next_member(input, member);) {
      const std::optional<MemberName> name = MemberName::of(member.name);
      if (!name) continue;
      // Until a member is wanted, the header of the first stands in, since it has the sample's key.
      if (name->key != sample) {
        sample = name->key;
        has_wanted = false;
        bounds.insert(bounds.end(), {member.begin, input.offset()});
      }
      if (!chosen.wants(name->field)) continue;
      if (!std::exchange(has_wanted, true)) bounds.end()[-2] = member.begin;
      bounds.back() = member.end;
    }
    return bounds;
  };
  return index_of_file(*file, std::move(key), scan);
}

Element read_sample(std::string_view bytes, std::uint64_t offset, SampleBuilder& builder) {
  Input input(bytes, offset);
  Member member;
  for (bool is_first = true; member.end < offset + bytes.size();) {
    const bool is_there = next_member(input, member);
    const std::optional<MemberName> name = MemberName::of(member.name);
    if (!is_there || (is_first && !name)) {
      throw ConflictError("it has changed since it was indexed; make the source again");
    }
    if (!name) continue;
    if (std::exchange(is_first, false)) builder.begin(name->key);
    builder.add(name->field, member, input);
  }
  return builder.finish();
}

}  // namespace einkorn::tar
