#include "einkorn/store/ocdbt/tree_writer.h"

#include <algorithm>
#include <chrono>

#include "einkorn/base/entropy.h"

namespace einkorn::ocdbt {
namespace {

// A node is written whole at each change to it, so more than this would only slow commits.
constexpr std::uint64_t largest_written_node = max_node_bytes / 2;
// More than the numbers of an entry take.
constexpr std::uint64_t entry_overhead = 40;

using Entries = std::vector<Entry>;

std::uint64_t encoded_bound(const Entry& entry) {
  return entry.key.size() + entry.inline_value.size() + entry_overhead +
         (entry.place.file ? entry.place.file->path.size() : 0);
}

class TreeWriter {
 public:
  TreeWriter(const Database& database, const Config& config, DataWriter& writer)
      : database_(database), config_(config), writer_(writer) {}

  Version write_tree(const Version& old, const Mutations& mutations) {
    const NodePtr root = old.root.file ? database_.read_child({"", old.root}, old.root_height)
                                       : std::make_shared<Node>();
    int height = root->height;
    Entries entries = change(*root, mutations.begin(), mutations.end());
    if (entries.empty()) return {};
    // A root inherits no prefix.
    while (height == 0 || entries.size() > 1 || entries[0].common > 0) {
      entries = write_nodes(height++, std::move(entries));
    }
    return {0, height - 1, entries[0].place, entries[0].totals};
  }

  // Moves the manifest's full list of versions into a node.
  void retire_versions(History& history) {
    VersionLink child = write_history({{}, std::exchange(history.versions, {})}, 0);
    for (int height = 1;; ++height) {
      const auto above = [&](const VersionLink& link) { return link.height > height; };
      const auto old = std::ranges::find_if_not(history.links, above);
      if (old == history.links.end() || old->height != height) {
        history.links.insert(old, write_history({{child}, {}}, height));
        return;
      }
      const int shift = std::min(63, config_.arity_log2 * (height + 1));
      if ((old->last_generation - 1) >> shift == (child.last_generation - 1) >> shift) {
        History node = database_.read_history(*old);
        node.links.push_back(child);
        *old = write_history(node, height);
        return;
      }
      child = std::exchange(*old, write_history({{child}, {}}, height));
    }
  }

 private:
  using Next = Mutations::const_iterator;

  // The entries that take the place of the node's.
  Entries change(const Node& node, Next next, Next end) {
    Entries entries;
    for (auto at = node.entries.begin(); at != node.entries.end() || next != end;) {
      if (node.height == 0) {
        if (next == end || (at != node.entries.end() && at->key < next->first)) {
          entries.push_back(*at++);
          continue;
        }
        if (at != node.entries.end() && at->key == next->first) ++at;
        if (const std::optional<Entry>& entry = (next++)->second) entries.push_back(*entry);
        continue;
      }
      const Entry& child = *at++;
      const Next first = next;
      while (next != end && (at == node.entries.end() || next->first < at->key)) ++next;
      if (first == next) {
        entries.push_back(child);
        continue;
      }
      Entries changed = change(*database_.read_child(child, node.height - 1), first, next);
      std::ranges::move(write_nodes(node.height - 1, std::move(changed)),
                        std::back_inserter(entries));
    }
    return entries;
  }

  // Nodes of about one size. Returns the entries that lead to them.
  Entries write_nodes(int height, Entries entries) {
    const std::uint64_t limit =
        config_.max_decoded_node_bytes == 0
            ? largest_written_node
            : std::min(config_.max_decoded_node_bytes, largest_written_node);
    std::uint64_t total = 0;
    for (const Entry& entry : entries) total += encoded_bound(entry);
    const std::uint64_t share = total / (total / limit + 1);
    // With fewer, the tree would grow for ever.
    const std::size_t fewest = height == 0 ? 1 : 2;
    Entries parents;
    for (auto at = entries.begin(); at != entries.end();) {
      Node node{height, {}};
      for (std::uint64_t size = 0; at != entries.end() && node.entries.size() < max_node_entries;
           ++at) {
        if (node.entries.size() >= fewest && (size > share || size + encoded_bound(*at) > limit))
          break;
        size += encoded_bound(*at);
        node.entries.push_back(std::move(*at));
      }
      parents.push_back(write_node(std::move(node)));
    }
    return parents;
  }

  Entry write_node(Node node) {
    const Buffer frame = Buffer::copy_of(encode_node(node, config_));
    Entry parent{node.entries[0].key, writer_.append(writer_.options().node_prefix, {&frame, 1})};
    Totals& totals = parent.totals = {0, frame.size(), 0};
    for (const Entry& entry : node.entries) {
      const Totals own =
          node.height > 0 ? entry.totals : Totals{1, 0, entry.place.file ? entry.place.length : 0};
      totals = {totals.keys + own.keys, totals.tree_bytes + own.tree_bytes,
                totals.outside_bytes + own.outside_bytes};
    }
    database_.remember(parent.place, std::move(node));
    return parent;
  }

  VersionLink write_history(const History& history, int height) {
    const Buffer frame = Buffer::copy_of(encode_version_node(history, height, config_));
    const Place place = writer_.append(writer_.options().version_node_prefix, {&frame, 1});
    const auto& [links, versions] = history;
    if (height == 0)
      return {versions.back().generation, place, versions.size(), versions[0].time, 0};
    std::uint64_t count = 0;
    for (const VersionLink& link : links) count += link.generations;
    return {links.back().last_generation, place, count, links[0].first_time, height};
  }

  const Database& database_;
  const Config& config_;
  DataWriter& writer_;
};

}  // namespace

Place DataWriter::append(const std::string& prefix, std::span<const Buffer> parts) {
  OpenFile& file = files_[prefix];
  if (file.upload && options_.target_size > 0 && file.size >= options_.target_size) {
    std::exchange(file, {}).upload->commit();
  }
  if (!file.upload) {
    file.name = std::make_shared<DataFile>(DataFile{prefix + random_name() + random_name()});
    file.upload = folder_.store->begin_upload(folder_.key + file.name->path);
  }
  const std::uint64_t offset = file.size;
  for (const Buffer& part : parts) {
    file.upload->append(part.view());
    file.size += part.size();
  }
  return {file.name, offset, file.size - offset};
}

void DataWriter::commit() {
  for (const auto& [prefix, file] : std::exchange(files_, {})) file.upload->commit();
}

Manifest write_version(const Database& database, Manifest before, const Mutations& mutations,
                       DataWriter& writer) {
  History& history = before.history;
  const Version old = history.versions.empty() ? Version() : history.versions.back();
  TreeWriter tree(database, before.config, writer);
  Version version = tree.write_tree(old, mutations);
  version.generation = old.generation + 1;
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  version.time = std::max<std::uint64_t>(now.count(), old.time + 1);
  if (old.generation > 0 && old.generation % (std::uint64_t{1} << before.config.arity_log2) == 0) {
    tree.retire_versions(history);
  }
  history.versions.push_back(version);
  return before;
}

}  // namespace einkorn::ocdbt
