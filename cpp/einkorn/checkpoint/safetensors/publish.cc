#include "einkorn/checkpoint/safetensors/publish.h"

#include <fmt/core.h>

#include <algorithm>

#include "einkorn/checkpoint/failure.h"
#include "einkorn/checkpoint/orbax/marks.h"
#include "einkorn/checkpoint/safetensors/meeting.h"
#include "einkorn/checkpoint/zarr_reader.h"
#include "einkorn/store/posix/file_upload.h"
#include "einkorn/store/posix/folder.h"
#include "einkorn/store/waiting.h"

namespace einkorn::checkpoint::safetensors {
namespace {

// One host's part in one save.
class Publication {
 public:
  Publication(const KvStore& place, std::shared_ptr<Tensors> tensors, Description description,
              SaveOptions options)
      : place_(names_file(place.path) ? place : place.subfolder("")),
        folder_(place_),
        tensors_(std::move(tensors)),
        description_(std::move(description)),
        options_(std::move(options)) {
    folder_.path = folder_of(place_.path);
    description_.metadata.emplace("format", "pt");
  }

  void check_free() const {
    // Release 0.1 saved a folder of its own format under such a name.
    const bool has_own = place_.subfolder("").open_value(manifest_key) != nullptr;
    if ((is_file() && has_own) ||
        (!is_file() && orbax::find_state(folder_) == orbax::State::finished)) {
      throw AlreadyExistsError(fmt::format(
          "{} is a checkpoint of another format; save to another place", place_.describe("")));
    }
    if (options_.overwrite) return;
    if (has_own || folder_.open_value(name_of_lone()) ||
        (!is_file() && folder_.open_value(index_name)))
      refuse_existing(place_);
    if (is_file()) return;
    // With no index such files are what a killed save has left. With one, they are a model.
    for (const std::string& name : list_weights(folder_)) {
      if (names_index(name) && std::ranges::any_of(files_in_index(name), names_own_part))
        refuse_existing(place_);
    }
  }

  void run() {
    check_free();
    try {
      if (!is_file()) old_files_ = files_in_index(index_name);
      tensors_->hosts() == 1 ? run_alone() : run_with_others();
    } catch (const Error& error) {
      // While the old index stands, these are of no use to anyone.
      if (!may_be_indexed_) try_to([&] { folder_.remove(added_); });
      throw_error(error.kind(), fmt::format("cannot save the checkpoint {}: {}",
                                            place_.describe(""), error.what()));
    }
  }

 private:
  bool is_file() const { return place_.path != folder_.path; }
  bool is_sharded() const { return tensors_->file_count() > 1; }
  std::string name_of_lone() const {
    return is_file() ? place_.path.substr(folder_.path.size()) : lone_name;
  }
  std::string name_of(std::size_t file) const {
    return is_sharded() ? file_name(file, tensors_->file_count()) : name_of_lone();
  }

  std::string relay_name() const {
    return is_file() ? "." + name_of_lone() + ".saving/" : ".saving/";
  }

  std::set<std::string> files_in_index(const std::string& name) const try {
    std::set<std::string> files;
    if (const ObjectPtr index = folder_.open_value(name)) {
      for (const auto& [tensor, file] : parse_index(*index, name)) files.insert(file);
    }
    return files;
  } catch (const CorruptDataError&) {
    // No model loads from it.
    return {};
  }

  void run_alone() {
    stage_files();
    remove_old_index();
    commit_files();
    conclude();
  }

  void run_with_others() {
    const KvStore relay = folder_.subfolder(relay_name());
    const Description relayed{
        nullptr,
        Json::object(),
        tensors_->digests(),
        {description_.outline, description_.metadata, tensors_->fingerprint()},
        description_.agreed};
    const std::string data =
        save_now(relay, tensors_->relayed(), relayed, {true, options_.timeout_seconds});
    Meeting meeting(relay.subfolder(data), tensors_->host(), tensors_->hosts(),
                    options_.timeout_seconds);
    const auto leave = [&] {
      // The others may be asking there for their next save already.
      if (meeting.leave()) return Remains::find(relay).remove_from(relay);
      if (tensors_->host() == 0) remove_subfolder(relay, data + "arrays/");
    };
    try {
      meeting.step([&] { open_relay(relay, data), stage_files(); }, [&] { remove_old_index(); });
      meeting.step([&] { commit_files(); }, [&] { conclude(); });
    } catch (const Error&) {
      try_to(leave);
      throw;
    }
    // The model is whole, and the next save clears away whatever stays.
    try_to(leave);
  }

  void open_relay(const KvStore& relay, const std::string& data) {
    std::optional<Manifest> manifest = Manifest::find(relay);
    if (!manifest || manifest->data_folder != data)
      throw ConflictError("another job has begun to save there");
    if (!manifest->differing.empty()) {
      throw InvalidArgumentError(
          fmt::format("{} differs between the hosts, and safetensors holds one value; make them "
                      "agree, or save from one host alone",
                      *manifest->differing.begin()));
    }
    tensors_->read_relayed_from(make_zarr_reader(relay, std::move(*manifest)));
  }

  void stage_files() {
    const std::vector<std::size_t> files = tensors_->own_files();
    staged_.resize(files.size());
    std::mutex mutex;
    // Each file that is read from elsewhere holds a share of memory.
    const int threads = tensors_->has_origin() ? 1 : (folder_.store->is_remote() ? 4 : 2);
    awaiting_for(files.size(), threads, [&](std::size_t i) {
      const std::string name = name_of(files[i]);
      std::unique_ptr<Upload> upload = folder_.store->begin_upload(folder_.full_key(name));
      tensors_->write_file(files[i], description_.metadata, *upload);
      upload->stage();
      if (!is_sharded() || old_files_.contains(name)) {
        staged_[i] = std::move(upload);
        return;
      }
      upload->commit();
      const std::lock_guard lock(mutex);
      added_.push_back(name);
    });
  }

  void remove_old_index() const {
    throw_if_cancelled();
    if (is_file()) return;
    folder_.write_value(index_name, std::nullopt, std::nullopt);
    // Without its index, a part of the old model would pass for the whole.
    if (old_files_.contains(lone_name)) folder_.write_value(lone_name, std::nullopt, std::nullopt);
  }

  void commit_files() {
    may_be_indexed_ = true;
    std::erase(staged_, nullptr);
    awaiting_for(staged_.size(), 8,
                 [&](std::size_t i) { std::exchange(staged_[i], nullptr)->commit(); });
  }

  void conclude() const {
    if (!is_file()) complete_folder();
    // The model is whole, whatever becomes of these.
    try_to([&] { remove_remains(); });
  }

  void remove_remains() const {
    if (tensors_->hosts() == 1) remove_subfolder(folder_, relay_name());
    if (!folder_.store->is_local()) return;
    // Where every file has a name, a killed save leaves those that it had staged.
    for (const FolderEntry& entry :
         read_folder(folder_.path + (is_file() ? name_of_lone() : "model"))) {
      const std::optional<std::string> path = path_staged_as(entry.path);
      if (path && (is_file() ? path == place_.path : names_file(*path))) remove_file(entry.path);
    }
  }

  void complete_folder() const {
    if (is_sharded()) {
      // Other readers prefer it to an index.
      folder_.write_value(lone_name, std::nullopt, std::nullopt);
      folder_.write_value(index_name, tensors_->index(), std::nullopt);
    }
    Remains::find(folder_).remove_from(folder_);
    std::set<std::string> unused = old_files_;
    for (const std::string& name : list_weights(folder_)) {
      if (names_own_part(name)) unused.insert(name);
    }
    std::erase_if(unused, [](const std::string& name) { return !names_file(name); });
    for (std::size_t file = 0; file < tensors_->file_count(); ++file) unused.erase(name_of(file));
    if (!unused.empty()) folder_.remove(std::vector(unused.begin(), unused.end()));
  }

  KvStore place_;
  KvStore folder_;
  std::shared_ptr<Tensors> tensors_;
  Description description_;
  SaveOptions options_;
  std::set<std::string> old_files_;  // As the old index lists them.
  std::vector<std::unique_ptr<Upload>> staged_;
  std::vector<std::string> added_;
  bool may_be_indexed_ = false;
};

}  // namespace

Future<Done> publish(const KvStore& place, std::shared_ptr<Tensors> tensors,
                     Description description, SaveOptions options) {
  auto publication =
      std::make_shared<Publication>(place, tensors, std::move(description), std::move(options));
  // The caller is not kept waiting for a server.
  if (!place.store->is_remote()) publication->check_free();
  std::exchange(tensors, nullptr)->finish();
  return start_saving([publication = std::move(publication)] { publication->run(); });
}

}  // namespace einkorn::checkpoint::safetensors
