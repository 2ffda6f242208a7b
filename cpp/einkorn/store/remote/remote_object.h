// One version of a value on a server. Each range is asked for on the condition that the version is
// still stored, and each response is checked for it, so bytes of two versions are never mixed.
#pragma once

#include "einkorn/store/remote/remote_store.h"

namespace einkorn::network {

Future<ObjectPtr> open_remote_object(std::shared_ptr<const RemoteStore> store,
                                     const std::string& key, const ReadHint& hint);

}  // namespace einkorn::network
